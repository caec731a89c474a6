"""Whether an H&E slide holds lymphoid tissue, and whether its nuclei are stained well enough to be read."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_her2.geometry.frames import Box
from napari_her2.inference.resampling import CELL, Resampled
from napari_her2.inference.tissue import Tissue
from napari_her2.stains.density import optical_density
from napari_her2.stains.light import GLASS

_PLACES = 16  # squares of 64 µm, from the bluest of all down through the bluest quarter of the tissue
_EOSIN_RED = 0.3  # eosin and blood absorb at most this much red for each unit of green, and haematoxylin about twice it
_NUCLEUS_SIGMAS_UM = 1.5, 3.5  # what stands out between these scales is of the size of a lymphocyte's nucleus
_LEAST_PEAK, _LEAST_DARKNESS = 0.06, 0.6  # of the density of the darker nuclei: how a nucleus stands out, and its own
_LYMPHOID_NUCLEI = 40  # in a square: lymphoid tissue has 55 to 85, and inflamed fat or the wall of a vessel up to 35
_FADED_OD = 0.22  # of the nuclei; sound slides have 0.35 to 1.4, and a subtle deposit is lost from about 0.2 down


@dataclass(frozen=True)
class NuclearStain:
    """What the bluest parts of a slide show."""

    nuclei: float
    """How many lie in the more crowded of the squares."""
    density: float
    """The optical density, in red, of the darker nuclei."""

    @property
    def is_lymphoid(self) -> bool:
        return self.nuclei >= _LYMPHOID_NUCLEI

    @property
    def is_faded(self) -> bool:
        return self.density < _FADED_OD


def nuclear_stain(tissue: Tissue, view: Resampled) -> NuclearStain:
    """Count and measure the nuclei in a few squares of `view`, which shows the tissue at 1 µm a pixel."""
    rows, columns = (cells := tissue.cells(view.grid)).nonzero()
    colours = cv2.resize(tissue.overview, cells.shape[::-1], interpolation=cv2.INTER_AREA)[cells]
    red, green, _ = optical_density(colours, GLASS).T
    ranks = np.geomspace(1, max(len(rows) / 4, min(len(rows), _PLACES)), _PLACES).astype(int) - 1
    counts, densities = [], []
    for place in np.argsort(_EOSIN_RED * green - red)[np.unique(ranks)]:
        x, y = int(columns[place]), int(rows[place])
        density = optical_density(view.read(Box(x, y, x + 1, y + 1).scaled(CELL)).values, GLASS).astype(np.float32)
        fine, coarse = (cv2.GaussianBlur(density, (0, 0), sigma) for sigma in _NUCLEUS_SIGMAS_UM)
        peaks, darker = fine[..., 0] - coarse[..., 0], np.percentile(fine[..., 0], 95)
        blue = fine[..., 0] > np.maximum(_EOSIN_RED * fine[..., 1], _LEAST_DARKNESS * darker)
        middles = (peaks == cv2.dilate(peaks, np.ones((5, 5)))) & (peaks > _LEAST_PEAK * darker)
        counts.append(np.count_nonzero(middles & blue))
        densities.append(darker)
    return NuclearStain(float(np.percentile(counts, 75)), float(np.median(densities)))
