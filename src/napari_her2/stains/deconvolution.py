"""Haematoxylin and DAB, apart and together."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

HAEMATOXYLIN = np.array([1.0, 0.92, 0.42])
DAB = np.array([0.45, 0.74, 1.0])
"""Optical densities in red, green and blue for one unit of each stain."""
STAINS = np.column_stack([HAEMATOXYLIN, DAB, np.cross(HAEMATOXYLIN, DAB)])
"""The third is whatever neither stain explains."""


def unmix(density: NDArray[Any]) -> NDArray[np.float32]:
    """Separate an image of optical densities into the amounts (y, x, 3) of `STAINS`."""
    return np.asarray(cv2.transform(density.astype(np.float32), np.linalg.inv(STAINS)), np.float32)


def mix(amounts: NDArray[np.float32], stains: NDArray[Any] = STAINS, glass: Any = 242) -> NDArray[np.uint8]:
    """Render amounts of stains as an RGB image, which reverses `unmix`."""
    return np.asarray(np.clip(glass * np.exp(-cv2.transform(amounts, stains)) + 0.5, 0, 255), np.uint8)


def membrane_strength(dab: NDArray[np.float32]) -> NDArray[np.float32]:
    """Measure how strong the thin lines of DAB are around each place, in an image at 1 µm per pixel.

    It is an upper quantile over a few cells, so it falls both as membranes grow faint and as they break up.
    Even brown in cytoplasm or nuclei adds nothing.
    """
    smooth = cv2.GaussianBlur(dab, (0, 0), 0.6)
    lines = cv2.morphologyEx(smooth, cv2.MORPH_TOPHAT, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
    crests = cv2.dilate(np.clip(lines * 150, 0, 255).astype(np.uint8), np.ones((4, 4), np.uint8))
    return np.asarray(cv2.medianBlur(crests, 21) / 150, np.float32)
