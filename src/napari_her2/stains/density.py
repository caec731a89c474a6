"""Optical density against the slide's own glass, and the haematoxylin and DAB that make it up."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_SAMPLE = 200_000  # pixels at most, which keeps statistics quick
_GLASS_GRAIN, _GLASS_TINT = 3, 25  # 8-bit levels by which glass varies: between neighbours, and between its colours
_DARKEST_GLASS, _LEAST_GLASS = 170, 0.002  # an 8-bit level, and the share of pixels needed to measure the glass
HAEMATOXYLIN = np.array([1.0, 0.92, 0.42])
DAB = np.array([0.45, 0.74, 1.0])
"""Optical densities in red, green and blue for one unit of each stain."""
STAINS = np.column_stack([HAEMATOXYLIN, DAB, np.cross(HAEMATOXYLIN, DAB)])
"""The third is whatever neither stain explains."""


def glass_colour(overview: NDArray[np.uint8], ignored: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
    """The colour of bare glass in an RGB overview: bright, nearly neutral, and smoother than any tissue."""
    smooth = cv2.morphologyEx(cv2.extractChannel(overview, 1), cv2.MORPH_GRADIENT, np.ones((3, 3))) <= _GLASS_GRAIN
    seen = np.ones_like(smooth) if ignored is None else ~ignored
    pixels = sample(overview, seen)
    bright = sample(overview, smooth if ignored is None else smooth & seen)
    darkest = bright.min(axis=1)
    # Pure white is left out: scanners pad with it, and their glass is darker.
    glass = bright[(darkest > _DARKEST_GLASS) & (darkest < 254) & (np.ptp(bright, axis=1) < _GLASS_TINT)]
    if len(glass) < _LEAST_GLASS * len(pixels):
        return np.full(3, 255.0 if len(darkest) and darkest.max() >= 254 else 245.0)
    return np.asarray(np.median(glass, axis=0))


def optical_density(pixels: NDArray[Any], glass: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert RGB pixels to optical densities (natural logarithm) against the colour of bare glass."""
    return np.asarray(np.log((glass + 1) / (pixels + 1.0)))


def sample(image: NDArray[np.uint8], where: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """The pixels under `where` on a lattice coarse enough to keep statistics quick."""
    step = int(np.sqrt(where.size / _SAMPLE)) + 1
    return image[::step, ::step][where[::step, ::step]]


def unmix(density: NDArray[Any]) -> NDArray[np.float32]:
    """Separate an image of optical densities into the amounts (y, x, 3) of `STAINS`."""
    return np.asarray(cv2.transform(density.astype(np.float32), np.linalg.inv(STAINS)), np.float32)


def mix(amounts: NDArray[np.float32], stains: NDArray[Any] = STAINS, glass: Any = 242) -> NDArray[np.uint8]:
    """Render amounts of stains as an RGB image, which reverses `unmix`."""
    return np.asarray(np.clip(glass * np.exp(-cv2.transform(amounts, stains)) + 0.5, 0, 255), np.uint8)
