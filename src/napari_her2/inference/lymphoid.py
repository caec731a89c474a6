"""How crowded and how darkly stained a slide's nuclei are, which shows lymphoid tissue and a faded stain."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box
from napari_her2.inference.resampling import CELL, Resampled
from napari_her2.inference.tissue import Tissue
from napari_her2.stains.density import optical_density
from napari_her2.stains.light import GLASS

_PLACES = 16  # squares of 64 µm, from the bluest of all down through the bluest quarter of the tissue
_GREY = 0.8  # haematoxylin absorbs twice as much red as blue, and pigment and dirt both alike
_EOSIN_RED = 0.3  # eosin and blood absorb at most this much red for each unit of green, and haematoxylin about twice it
_NUCLEUS_SIGMAS_UM = 1.5, 3.5  # what stands out between these scales is of the size of a lymphocyte's nucleus
_LEAST_PEAK, _LEAST_DARKNESS = 0.06, 0.6  # of the density of the darker nuclei: how a nucleus stands out, and its own
_LYMPHOID_NUCLEI = 44  # in a square: lymphoid tissue has 55 to 85, and inflamed fat or the wall of a vessel under 40
_BLUE_LEAD = 1.1  # a nucleus with little DAB or pigment over it absorbs at least this many times more red than blue
_DARKEST_NUCLEI = 5  # the counterstain is read from the last of so many, since a few may be specks of dye
_DENSITY_OF = optical_density(np.arange(256), GLASS[:1]).astype(np.float32)


@dataclass(frozen=True)
class NuclearStain:
    """What the bluest parts of a slide show."""

    nuclei: float
    """How many lie in the more crowded of the squares."""
    density: float
    """The optical density, in red and green, of what is darkest in the usual square."""
    counterstain: float
    """The optical density, in red, of the darkest nuclei that are blue. It is 0 if there are too few of them."""

    @property
    def is_lymphoid(self) -> bool:
        return self.nuclei >= _LYMPHOID_NUCLEI


def nuclear_stain(tissue: Tissue, view: Resampled, cells: NDArray[np.bool_]) -> NuclearStain:
    """Count and measure the nuclei in a few of the `cells` of `view`, which shows the tissue at 1 µm a pixel."""
    rows, columns = cells.nonzero()
    colours = cv2.resize(tissue.overview, cells.shape[::-1], interpolation=cv2.INTER_AREA)[cells]
    red, _, blue = optical_density(colours, GLASS).T
    ranks = np.geomspace(1, max(len(rows) / 4, min(len(rows), _PLACES)), _PLACES).astype(int) - 1
    counts, densities, blue_nuclei = [], [], [0.0] * _DARKEST_NUCLEI
    for place in np.argsort(_GREY * blue - red)[np.unique(ranks)]:
        x, y = int(columns[place]), int(rows[place])
        density = cv2.LUT(view.read(Box(x, y, x + 1, y + 1).scaled(CELL)).values, _DENSITY_OF)
        fine, coarse = (cv2.GaussianBlur(density, (0, 0), sigma) for sigma in _NUCLEUS_SIGMAS_UM)
        peaks, darker = fine[..., 0] - coarse[..., 0], np.percentile(fine[..., 0], 95)
        dark = fine[..., 0] > np.maximum(_EOSIN_RED * fine[..., 1], _LEAST_DARKNESS * darker)
        middles = (peaks == cv2.dilate(peaks, np.ones((5, 5)))) & (peaks > _LEAST_PEAK * darker)
        counts.append(np.count_nonzero(middles & dark))
        densities.append(np.percentile(fine[..., 0] + fine[..., 1], 99) / 2)
        blue_nuclei += fine[middles & (fine[..., 0] > _BLUE_LEAD * fine[..., 2]), 0].tolist()
    counterstain = sorted(blue_nuclei)[-_DARKEST_NUCLEI]
    return NuclearStain(float(np.percentile(counts, 75)), float(np.median(densities)), counterstain)
