"""Optical density against the slide's own glass."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_SAMPLE = 200_000


def glass_colour(overview: NDArray[np.uint8]) -> NDArray[np.float64]:
    """The colour of bare glass in an RGB overview: bright, nearly neutral, and smoother than any tissue."""
    smooth = cv2.morphologyEx(cv2.extractChannel(overview, 1), cv2.MORPH_GRADIENT, np.ones((3, 3))) <= 3
    pixels = sample(overview, np.ones_like(smooth))
    bright = sample(overview, smooth)
    darkest = bright.min(axis=1)
    # Pure white is left out: scanners pad with it, and their glass is darker.
    glass = bright[(darkest > 170) & (darkest < 254) & (np.ptp(bright, axis=1) < 25)]
    if len(glass) < 0.002 * len(pixels):
        return np.full(3, 255.0 if len(darkest) and darkest.max() >= 254 else 245.0)
    colour: NDArray[np.float64] = np.median(glass, axis=0)
    return colour


def optical_density(pixels: NDArray[Any], glass: NDArray[np.float64]) -> NDArray[np.float64]:
    density: NDArray[np.float64] = np.log((glass + 1) / (pixels + 1.0))
    return density


def sample(image: NDArray[np.uint8], where: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """The pixels under `where` on a lattice coarse enough to keep statistics quick."""
    step = int(np.sqrt(where.size / _SAMPLE)) + 1
    return image[::step, ::step][where[::step, ::step]]
