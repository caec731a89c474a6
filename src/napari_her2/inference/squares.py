"""Cutting an image into the squares in which artefacts are judged."""

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.networks.quality import CLOSE_UP_PX, SQUARE_PX, THUMBNAIL_PX


def views_of(pixels: NDArray[np.uint8], chosen: NDArray[np.bool_]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The close-ups and the thumbnails of the `chosen` squares of an RGB image that is made of whole squares."""
    rows, columns = chosen.shape
    middle = slice((SQUARE_PX - CLOSE_UP_PX) // 2, (SQUARE_PX + CLOSE_UP_PX) // 2)
    close_ups = pixels.reshape(rows, SQUARE_PX, columns, SQUARE_PX, 3)[:, middle, :, middle].swapaxes(1, 2)[chosen]
    # Sampling a quarter of the pixels first is several times quicker than averaging them all.
    half = cv2.resize(pixels, (2 * columns * THUMBNAIL_PX, 2 * rows * THUMBNAIL_PX), interpolation=cv2.INTER_LINEAR)
    small = np.asarray(cv2.resize(half, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)
    return close_ups, small.reshape(rows, THUMBNAIL_PX, columns, THUMBNAIL_PX, 3).swapaxes(1, 2)[chosen]
