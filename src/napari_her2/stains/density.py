"""Optical density against the slide's own glass, and the haematoxylin and DAB that make it up."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

HAEMATOXYLIN = np.array([1.0, 0.92, 0.42])
DAB = np.array([0.45, 0.74, 1.0])
"""Optical densities in red, green and blue for one unit of each stain."""
STAINS = np.column_stack([HAEMATOXYLIN, DAB, np.cross(HAEMATOXYLIN, DAB)])
"""The third is whatever neither stain explains."""


def optical_density(pixels: NDArray[Any], glass: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert RGB pixels to optical densities (natural logarithm) against the colour of bare glass."""
    return np.asarray(np.log((glass + 1) / (pixels + 1.0)))


def unmix(density: NDArray[Any]) -> NDArray[np.float32]:
    """Separate an image of optical densities into the amounts (y, x, 3) of `STAINS`."""
    return np.asarray(cv2.transform(density.astype(np.float32), np.linalg.inv(STAINS)), np.float32)


def mix(amounts: NDArray[np.float32], stains: NDArray[Any] = STAINS, glass: Any = 242) -> NDArray[np.uint8]:
    """Render amounts of stains as an RGB image, which reverses `unmix`."""
    return np.asarray(np.clip(glass * np.exp(-cv2.transform(amounts, stains)) + 0.5, 0, 255), np.uint8)
