"""Random changes that imitate other laboratories and scanners."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 4) / 259)


def reframe(layers: list[NDArray[Any]], size: int, random: np.random.Generator) -> list[NDArray[Any]]:
    """Crop, rescale, turn and mirror an image and then its masks alike, to `size` pixels square."""
    full = len(layers[0])
    side = min(full, round(size * random.uniform(0.86, 1.16))) if random.random() < 0.5 else size
    top, left = random.integers(0, full - side + 1, 2)
    turns, mirror = int(random.integers(4)), random.choice([1, -1])
    framed = []
    for index, layer in enumerate(layers):
        crop = np.ascontiguousarray(np.rot90(layer[top : top + side, left : left + side], turns)[::mirror])
        method = cv2.INTER_NEAREST if index else cv2.INTER_CUBIC
        framed.append(cv2.resize(crop, (size, size), interpolation=method))
    return framed


def restain(image: NDArray[np.uint8], other: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    """Shift the hue toward that of `other`, a patch of any class, and vary the stains' strength.

    Borrowing hues across classes keeps a model from learning which laboratory supplied which class.
    """
    density = _DENSITY[image]
    mixing = np.eye(3) + random.normal(0, 0.06, (3, 3))
    if random.random() < 0.5:
        gain = _hue(_DENSITY[other]) / _hue(density)
        mixing *= gain[:, None] ** random.uniform(0.5, 1.1)
    mixing *= np.exp(random.normal(0, 0.22))
    density = cv2.transform(density, np.column_stack([mixing, random.normal(0, 0.02, 3) + random.normal(0, 0.03)]))
    stained: NDArray[np.uint8] = np.clip(259 * np.exp(-density) - 3.5, 0, 255).astype(np.uint8)
    return stained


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
        _, encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(45, 95))])
        pixels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
    return pixels


def _hue(density: NDArray[np.float32]) -> NDArray[np.float64]:
    # The constant makes near-empty glass neutral instead of a wild ratio.
    mean = np.array(cv2.mean(density)[:3]) + 0.1
    hue: NDArray[np.float64] = mean / mean.mean()
    return hue
