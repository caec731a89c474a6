"""Random changes that imitate other laboratories and scanners."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

DENSITY_OF = -np.log((np.arange(256, dtype=np.float32) + 4) / 259)
"""The optical density of each 8-bit value. The offset of 4 keeps black finite."""


def restain(image: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    """Vary the stains' hue and strength, and the tint of the glass."""
    mixing = (np.eye(3) + random.normal(0, 0.05, (3, 3))) * np.exp(random.normal(-0.05, 0.22))
    tint = random.normal(0, 0.02, 3) + random.normal(0.01, 0.03)
    return to_pixels(cv2.transform(cv2.LUT(image, DENSITY_OF), np.column_stack([mixing, tint])))


def rescan(image: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    """Vary contrast, colourfulness, focus and JPEG loss."""
    pixels: NDArray[Any] = image.astype(np.float32)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None]
    pixels = grey + (pixels - grey) * random.uniform(0.7, 1.25)
    pixels += (grey - grey.mean()) * random.uniform(-0.3, 0.15)
    if random.random() < 0.6:
        blurred = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.5, 1.1))
        pixels += (blurred - pixels) * random.uniform(-0.7, 1)  # below zero this sharpens
    pixels = np.clip(pixels, 0, 255).astype(np.uint8)
    if random.random() < 0.25:
        pixels = compressed(pixels, int(random.integers(45, 95)))
    return pixels


def to_pixels(density: NDArray[Any]) -> NDArray[np.uint8]:
    """Turn optical densities back into 8-bit values."""
    return np.asarray(np.clip(259 * np.exp(-density) - 3.5, 0, 255), np.uint8)


def blurred(image: NDArray[Any], sigma: float) -> NDArray[np.float32]:
    """Blur an image with a Gaussian of `sigma` pixels."""
    return np.asarray(cv2.GaussianBlur(image.astype(np.float32), (0, 0), max(sigma, 0.05)), np.float32)


def compressed(image: NDArray[np.uint8], quality: int) -> NDArray[np.uint8]:
    """Compress an RGB image as JPEG, and decode it again."""
    _, encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), np.uint8)


def spread(low: float, high: float, random: np.random.Generator) -> float:
    """Draw a number between `low` and `high` from a log-uniform distribution."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))
