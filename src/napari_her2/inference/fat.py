"""Fat that has no group of cells in it, and so needs no search for tumour."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.geometry.frames import Grid
from napari_her2.inference.tissue import Tissue
from napari_her2.stains.density import optical_density
from napari_her2.stains.light import GLASS

_FULL_STAIN = 0.6
"""The red density of the darkest tissue on a well-stained node. On a paler slide both limits fall in step."""
_CELLS, _CELLS_PX = 0.2, 3
"""A spot of this red density, and of this many pixels of the overview, may be a group of nuclei."""
_SOLID, _SOLID_PX = 0.25, 5
"""Tissue with this green density, over this many pixels, is more than the walls of fat cells."""


def plain_fat(tissue: Tissue, grid: Grid) -> NDArray[np.bool_]:
    """The engine's cells on `grid` that hold tissue, but nothing except fat."""
    red, green, _ = cv2.split(tissue.overview)
    red, green = cv2.blur(red, (_CELLS_PX, _CELLS_PX)), cv2.blur(green, (_SOLID_PX, _SOLID_PX))
    darkest = np.percentile(red[tissue.mask], 1, keepdims=True) if tissue.mask.any() else np.zeros(1)
    strength = min(1, float(optical_density(darkest[:, None], GLASS)[0, 0]) / _FULL_STAIN)
    more = (red < GLASS[0] * np.exp(-_CELLS * strength)) | (green < GLASS[1] * np.exp(-_SOLID * strength))
    for gap in tissue.unseen:
        more[gap.slices] = True
    return tissue.cells(grid) & ~replace(tissue, mask=more).cells(grid)
