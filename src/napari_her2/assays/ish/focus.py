"""Where an ISH image is too blurred to count.

Blur merges signals and drowns the faint ones, and the counts fall without a sign. It is measured by how much a little
more blur flattens a slope, in which light and exposure play no part. Lengths are in widths of a nucleus, unless stated.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from napari_her2.assays.ish.colours import FLUORESCENT, Colour, Plane
from napari_her2.assays.ish.signals import Spots

Mask = NDArray[np.bool_]
Signals = Sequence[tuple[Colour, Spots]]

CELL_WIDTHS, CELL_PX = 0.5, 8  # an image is judged in square cells, each of so many pixels of its overview
# Signals. Their spread is the sigma of the Gaussian spot that has their slopes.
_MORE_BLUR, _SLOPE_REACH = 0.05, 0.08  # the sigma that is added, and how far from a signal's middle it is steepest
_OWN_BLUR_PX2 = 0.8  # the variance that smoothing a plane and taking its slope add to every spread
_STRONG = 0.5  # of the usual contrast; a fainter signal may lie outside the focal plane in any image
_SHARP_SPREAD = 0.04  # sharp signals have 0.02 to 0.035, and counts begin to fall at about 0.045
_DENSE_SPREAD = 0.085  # dense chromogen is this wide by itself, so only a wider spread shows blur
# Edges of the counterstain, by how many times the added blur flattens the sharpest one in a window.
_OVERVIEW_BLUR_PX, _OVERVIEW_REACH_PX = 1.6, 2  # the sigma that is added, and how far it moves the steepest place
_SOFT_EDGE = 1.7  # even sharp stroma and DAPI give more, and most tissue that is blurred by 0.1 less
_CRISP_EDGE = 3.3  # an edge that gives more is in focus, and signals are missing there for another reason
_LEAST_SLOPE = 0.25  # of the slope at the nuclei that were found; a cell with less holds no tissue
# Windows, in cells.
_WINDOW = 7  # holds about ten nuclei, so that the few which lie outside the focal plane do not decide
_LEAST_BLURRED, _BLURRED_PER_SHARP = 5, 6  # with blurred signals: at least so many, and so many for each sharp one
_LEAST_DUE, _DUE_PER_SHARP = 6, 8  # the same for the sharp signals that its nuclei would have elsewhere in the image
_LEAST_TISSUE = 12  # a quarter of the window, which one nucleus outside the focal plane does not fill


def blurred_cells(exposures: Sequence[Signals], counterstain: Plane, owners: NDArray[np.int32], width: float) -> Mask:
    """Mark the cells of the windows whose signals are blurred, or are missing where the edges are soft.

    `exposures` were focused apart: there is one in DISH, and one for each probe in FISH. `counterstain` is the image's
    overview, and `owners` labels the nuclei, which are `width` pixels wide.
    """
    rows, columns = (side // CELL_PX for side in counterstain.shape)
    nuclei = cv2.resize(owners, (columns, rows), interpolation=cv2.INTER_NEAREST) > 0
    found = np.zeros_like(nuclei)
    if not nuclei.any():
        return found
    tissue, edges = _edges(counterstain, nuclei)
    for exposure in exposures:
        sharp, blurred = np.zeros((2, rows, columns), bool)
        for colour, spots in exposure:
            cells = (spots.places[:, ::-1] / owners.shape * (rows, columns)).astype(int)
            are_sharp, are_blurred = _judge(colour, spots, width) & (spots.at(owners) > 0)
            sharp[*cells[are_sharp].T] = blurred[*cells[are_blurred].T] = True
        seen, room = _in_window(sharp), _in_window(nuclei)
        due = room * (np.median(seen[sharp] / np.maximum(room[sharp], 1)) if sharp.any() else 0)
        found |= _in_window(blurred & ~sharp) >= np.maximum(_LEAST_BLURRED, _BLURRED_PER_SHARP * seen)
        found |= (due >= np.maximum(_LEAST_DUE, _DUE_PER_SHARP * seen)) & (edges < _CRISP_EDGE)
        found |= (seen == 0) & (_in_window(tissue) >= _LEAST_TISSUE) & (edges < _SOFT_EDGE)
    return _highest(found.view(np.uint8), _WINDOW) > 0


def _judge(colour: Colour, spots: Spots, width: float) -> Mask:
    """Two rows: which of the spots are sharp, and which are blurred. Some are neither."""
    sigma, reach = _MORE_BLUR * width, round(_SLOPE_REACH * width) + 1
    offsets = np.arange(-(margin := reach + round(3 * sigma)), margin + 1)
    # The edge of a fluorescent nucleus shows through, and would flatten less than the signal on it.
    plane = colour.signals if colour.dye is FLUORESCENT else colour.whole
    padded = cv2.copyMakeBorder(plane, margin, margin, margin, margin, cv2.BORDER_REFLECT)
    patches = spots.at(sliding_window_view(padded, (len(offsets),) * 2)).astype(np.float32)
    middle = slice(margin - reach, margin + reach + 1)
    blur = np.exp(-0.5 * ((offsets[middle, None] - offsets) / sigma) ** 2, dtype=np.float32)
    blur /= blur.sum(axis=1, keepdims=True)
    slope, flattened = _steepest(patches[:, middle, middle]), _steepest(blur @ patches @ blur.T)

    def spreads_less_than(spread: float) -> Mask:
        # A Gaussian spot's steepest slope falls with the cube of its sigma.
        return np.asarray(slope > flattened * (1 + sigma**2 / ((spread * width) ** 2 + _OWN_BLUR_PX2)) ** 1.5)

    dense = slope * width > colour.dye.dense_slope
    sharp = spreads_less_than(_SHARP_SPREAD) | (dense & spreads_less_than(colour.dye.dense_spread))
    return np.array([sharp, ~sharp & (spots.strengths > _STRONG) & ~(dense & spreads_less_than(_DENSE_SPREAD))])


def _steepest(patches: NDArray[Any]) -> NDArray[Any]:
    """The highest slope within each of a stack of square patches."""
    if not len(patches):
        return np.empty(0)
    slopes = _slopes(patches.reshape(-1, patches.shape[2])).reshape(patches.shape)
    return np.asarray(slopes[:, 1:-1, 1:-1].max(axis=(1, 2)))


def _edges(counterstain: Plane, nuclei: Mask) -> tuple[Mask, NDArray[Any]]:
    """The cells that hold tissue, and how sharp the sharpest of them is in the window around each cell."""
    smoothed, middles = cv2.GaussianBlur(counterstain, (0, 0), _OVERVIEW_BLUR_PX), slice(CELL_PX // 2, None, CELL_PX)
    slope = _highest(_slopes(counterstain), CELL_PX)[middles, middles]
    flattened = _highest(_slopes(smoothed), CELL_PX + 2 * _OVERVIEW_REACH_PX)[middles, middles]
    tissue = flattened > _LEAST_SLOPE * np.median(flattened[nuclei])
    return tissue, _highest(np.divide(slope, flattened, out=np.zeros_like(slope), where=tissue), _WINDOW)


def _slopes(plane: NDArray[Any]) -> NDArray[Any]:
    """How steep a plane is at each place, per pixel."""
    return cv2.magnitude(cv2.Sobel(plane, -1, 1, 0, scale=1 / 8), cv2.Sobel(plane, -1, 0, 1, scale=1 / 8))


def _highest(plane: NDArray[Any], side: int) -> NDArray[Any]:
    return cv2.dilate(plane, np.ones((side, side), np.uint8))


def _in_window(cells: Mask) -> NDArray[Any]:
    """How many of the marked cells lie in the window around each cell."""
    window = (_WINDOW, _WINDOW)
    return cv2.boxFilter(cells.view(np.uint8), cv2.CV_32S, window, normalize=False, borderType=cv2.BORDER_CONSTANT)
