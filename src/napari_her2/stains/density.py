"""Optical density against the slide's own glass."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_SAMPLE = 200_000  # pixels at most, which keeps statistics quick
_GLASS_GRAIN, _GLASS_TINT = 3, 25  # 8-bit levels by which glass varies: between neighbours, and between its colours
_DARKEST_GLASS, _LEAST_GLASS = 170, 0.002  # an 8-bit level, and the share of pixels needed to measure the glass


def glass_colour(overview: NDArray[np.uint8]) -> NDArray[np.float64]:
    """The colour of bare glass in an RGB overview: bright, nearly neutral, and smoother than any tissue."""
    smooth = cv2.morphologyEx(cv2.extractChannel(overview, 1), cv2.MORPH_GRADIENT, np.ones((3, 3))) <= _GLASS_GRAIN
    pixels = sample(overview, np.ones_like(smooth))
    bright = sample(overview, smooth)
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
