"""An estimate of how many tumour cells a small find holds, from its nuclei."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box
from napari_her2.geometry.units import area_mm2
from napari_her2.inference.resampling import Resampled
from napari_her2.stains.density import optical_density
from napari_her2.stains.light import GLASS

_SIGMAS_UM = 1, 2, 2.5, 5  # a tumour cell's nucleus stands out between the last two, and a lymphocyte's at finer scales
_SURROUNDINGS_UM = 7  # the sigma within which a nucleus's neighbours show whether it lies among lymphocytes
_MARGIN_UM = 24
_LEAST_CONTRAST, _LEAST_DENSITY = 0.03, 0.05
WEIGHTS = np.array([-5.46, 1.96, -18.7, 6.71])
"""Of a peak's features in the log odds that it is a tumour cell's nucleus. `recipes/node_checks.py` fits them."""
_EVEN_ODDS = -1  # log odds at which a peak is half a cell; below 0, as some nuclei give no peak of their own
_STEEPNESS = 3  # so that thousands of unlikely lymphocytes do not add up
_LEAST_PER_MM2 = 2000  # few carcinomas have fewer cells, and one with small dark nuclei would pass for lymphocytes
_DENSITY_OF = optical_density(np.arange(256), GLASS[:1]).astype(np.float32)


def nuclear_peaks(pixels: NDArray[np.uint8]) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """The x and y of each peak of haematoxylin in an image at 1 µm a pixel, and its features.

    They are relative to the stain around it: how small and sharp it is, its contrast, and how grainy its setting is.
    """
    density = _DENSITY_OF[pixels[..., 0]]
    finest, fine, nucleus, around = (cv2.GaussianBlur(density, (0, 0), sigma) for sigma in _SIGMAS_UM)
    grain = np.sqrt(cv2.GaussianBlur((finest - fine) ** 2, (0, 0), _SURROUNDINGS_UM))
    rise, stain = nucleus - around, np.maximum(around, _LEAST_DENSITY)
    peaks = (rise == cv2.dilate(rise, np.ones((5, 5)))) & (rise > _LEAST_CONTRAST * stain)
    sharpness, contrast, graininess = (each[peaks] / stain[peaks] for each in (fine - nucleus, rise, grain))
    features = np.column_stack([sharpness, np.log(contrast), graininess, np.ones_like(contrast)])
    return np.argwhere(peaks)[:, ::-1], features


def count_cells(view: Resampled, outline: shapely.Geometry) -> float:
    """Estimate the tumour cells in an outline of level-0 pixels. `view` shows the slide at 1 µm a pixel."""
    step = view.grid.step
    box = Box.around(outline.bounds, step).grown(_MARGIN_UM)
    places, features = nuclear_peaks(view.read(box).values)
    inside = shapely.intersects_xy(outline, *((places + np.add(box[:2], 0.5)) * step).T)
    cells = (1 + np.tanh(_STEEPNESS * (features[inside] @ WEIGHTS - _EVEN_ODDS) / 2)).sum() / 2
    return max(float(cells), _LEAST_PER_MM2 * area_mm2(outline.area, 1 / step))
