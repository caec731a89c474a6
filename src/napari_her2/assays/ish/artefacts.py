"""The parts of an ISH image in which nothing can be counted: out of focus, under pen or a fold, blank or too pale."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.ish.colours import STRAY_LIGHT, Plane
from napari_her2.assays.ish.focus import CELL_PX, CELL_WIDTHS, Mask, Signals, blurred_cells
from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import outline_of, valid_area
from napari_her2.guidelines.quality import Artefact

_LEAST_CELLS = 3  # a cover or a blank is wider in every direction, which no nucleus or scale bar is
_BLACK = 0.02  # of the brightest light; no stained section is as dark
_NATURAL_ZEROS = 0.02  # where more of the ground between fluorescent nuclei is zero, the camera has clipped it
_LAMP_PERCENTILE = 95  # of the cells' brightest pixels
_COVER_OD = 0.6  # a cover absorbs this much of some colour even where it is thinnest
_SAME_HUE = 0.985  # the least cosine between the densities of a fold and of the nuclei; ink has a hue of its own
_LEAST_SIGNAL_OD = 0.25  # sound probes have 0.3 to 2; where the usual signal is fainter, many are too faint to be found


def find_artefacts(
    planes: Sequence[NDArray[Any]],
    signals: Signals,
    owners: NDArray[np.int32],
    width: float,
    surround: Mask | None,
) -> dict[Artefact, shapely.Geometry]:
    """Outline each artefact, in shares of the image's width and height.

    `planes` is a bright-field picture alone, or the channels of both probes and the counterstain. `owners` labels the
    nuclei, which are `width` pixels wide, and `surround` marks what lies outside an eyepiece's field.
    """
    columns, rows = (max(1, round(side / (CELL_WIDTHS * width))) for side in owners.shape[::-1])
    size = columns * CELL_PX, rows * CELL_PX
    overview = np.dstack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes]).astype(np.float32)
    nuclei = cv2.resize(owners, size, interpolation=cv2.INTER_NEAREST) > 0
    if len(planes) > 1:
        cells, pale = {Artefact.BLANK: _unlit_cells(overview, nuclei)}, False
        blurred = blurred_cells([[each] for each in signals], overview[..., 2].copy(), owners, width)
    else:
        density = -np.asarray(cv2.log(overview + np.float32(1 + STRAY_LIGHT * overview.max())), np.float32)
        cells = _covered_cells(overview, density, nuclei)
        grey = np.asarray(cv2.transform(density, np.ones((1, 3))), np.float32)
        blurred = blurred_cells([signals], grey, owners, width)
        pale = any(spots.height < _LEAST_SIGNAL_OD for _, spots in signals)
    taken = np.zeros_like(blurred)
    if surround is not None:
        taken = cv2.resize(surround.view(np.uint8), (columns, rows), interpolation=cv2.INTER_NEAREST) > 0
    outlines = {}
    for artefact, found in (
        cells | {Artefact.OUT_OF_FOCUS: blurred, Artefact.PALE: np.full_like(blurred, pale)}
    ).items():
        if (own := found & ~taken).any():
            outlines[artefact] = _outline(own)
            taken |= own
    return outlines


def _unlit_cells(overview: Plane, nuclei: Mask) -> Mask:
    """Where a fluorescence image has no light at all, although its ground has some everywhere else."""
    unlit = (overview[..., 0] <= 0) & (overview[..., 1] <= 0) & (overview[..., 2] <= 0)
    blank = _wide(_brightest((~unlit).view(np.uint8)) == 0)
    ground = ~nuclei & ~_with_rim(blank).repeat(CELL_PX, 0).repeat(CELL_PX, 1)
    return _with_rim(blank & (np.count_nonzero(unlit & ground) < _NATURAL_ZEROS * np.count_nonzero(ground)))


def _covered_cells(overview: Plane, density: Plane, nuclei: Mask) -> dict[Artefact, Mask]:
    """Where a bright-field picture is black, or has no gap that lets the light through."""
    blank = _wide(_brightest(overview).max(axis=2) <= _BLACK * overview.max())
    thinnest = -_brightest(-density)
    lamp = np.percentile(thinnest, 100 - _LAMP_PERCENTILE, axis=(0, 1))
    cover = _wide((thinnest - lamp).max(axis=2) > _COVER_OD) & ~_with_rim(blank)
    cells = {Artefact.BLANK: _with_rim(blank)}
    if cover.any():
        bare = nuclei & ~cover.repeat(CELL_PX, 0).repeat(CELL_PX, 1)
        own, stain = thinnest[cover].mean(axis=0) - lamp, (density[bare] - lamp).sum(axis=0)
        alike = own @ stain > _SAME_HUE * np.linalg.norm(own) * np.linalg.norm(stain)
        cells[Artefact.FOLD if alike else Artefact.PEN] = _with_rim(cover)
    return cells


def _brightest(overview: NDArray[Any]) -> NDArray[Any]:
    """The highest value in each cell."""
    return cv2.dilate(overview, np.ones((CELL_PX, CELL_PX), np.uint8), anchor=(0, 0))[::CELL_PX, ::CELL_PX]


def _wide(cells: Mask) -> Mask:
    window = np.ones((_LEAST_CELLS, _LEAST_CELLS), np.uint8)
    return cv2.morphologyEx(cells.view(np.uint8), cv2.MORPH_OPEN, window, borderValue=(0,)) > 0


def _with_rim(cells: Mask) -> Mask:
    """Add the cells that are only partly covered."""
    return cv2.dilate(cells.view(np.uint8), np.ones((3, 3), np.uint8)) > 0


def _outline(cells: Mask) -> shapely.Geometry:
    # The padding keeps the image's corners from being cut.
    outline = outline_of(np.pad(cells, 1, "edge"), Box(0, 0, *cells.shape[::-1]).grown(1), 1)
    shares = shapely.transform(outline.simplify(0), lambda xy: xy / cells.shape[::-1])
    return valid_area(shares, shapely.box(0, 0, 1, 1))
