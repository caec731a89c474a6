"""Whether a slide shows the detail that a model needs."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box
from napari_her2.inference.resampling import CELL, Resampled

_SAMPLES = 48  # cells that are read at most, which keeps the check quick on any slide
_STAINED = 0.2  # the least optical density of a place that can be judged
_LEAST_DETAIL = 0.02  # sharp sections at 1 µm a pixel give over 0.05; most fall below this under a 3 µm blur
_DETAIL_SIGMAS_PX, _MEMBRANE_SIGMAS_PX = (0.8, 1.6), (0.7, 1.4, 2.8)  # octaves, from the finest that JPEG leaves intact
_FLAT_OD = 0.002  # a place that varies less is glass, whose ratio would be that of noise
_SHARPER_PERCENTILE = 75  # fat and necrosis lack detail however sharp they are, so the sharper places decide
_LEAST_SHARPNESS = 0.56  # sharp IHC gives 0.6 to 1.4, and under 0.5 after a 2 µm blur, which turns 2+ into 0


def sampled_cells(image: Resampled, cells: NDArray[np.bool_]) -> Iterator[NDArray[np.uint8]]:
    """Read the RGB pixels of an evenly spread sample of `cells`."""
    places = np.argwhere(cells).tolist()
    for row, column in places[:: len(places) // _SAMPLES + 1]:
        yield image.read(Box(column, row, column + 1, row + 1).scaled(CELL)).values


def is_out_of_focus(image: Resampled, cells: NDArray[np.bool_]) -> bool:
    """True if even the sharper places of a sample are blurred. A blurred part of a sharp slide goes unnoticed."""
    details = []
    for pixels in sampled_cells(image, cells):
        density = np.log(256 / (pixels[..., 1] + np.float32(1)))
        if np.median(density) > _STAINED:
            fine, coarse = (cv2.GaussianBlur(density, (0, 0), sigma) for sigma in _DETAIL_SIGMAS_PX)
            details.append((fine - coarse).std() / (density.mean() + 0.05))
    return bool(details) and bool(np.percentile(details, _SHARPER_PERCENTILE) < _LEAST_DETAIL)


def blurs_membranes(image: Resampled, cells: NDArray[np.bool_]) -> bool:
    """Whether IHC is too blurred to grade. It compares the two finest scales of detail, so contrast plays no part."""
    ratios = []
    for pixels in sampled_cells(image, cells):
        density = np.log(256 / (pixels[..., 1] + np.float32(1)))
        fine, middle, coarse = (cv2.GaussianBlur(density, (0, 0), sigma) for sigma in _MEMBRANE_SIGMAS_PX)
        if (middle - coarse).std() > _FLAT_OD:
            ratios.append((fine - middle).std() / (middle - coarse).std())
    return bool(ratios) and bool(np.percentile(ratios, _SHARPER_PERCENTILE) < _LEAST_SHARPNESS)
