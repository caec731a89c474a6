"""The last step of a run: outlining the nodes, and counting the cells of the small finds."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.metastasis.counting import count_cells
from napari_her2.assays.metastasis.outlining import outline_nodes
from napari_her2.assays.quality import Inspection
from napari_her2.cases.runs import Finding, StoredOutline
from napari_her2.geometry.regions import clusters, greatest_extent, rasterise
from napari_her2.guidelines.nodes import JOIN_UM
from napari_her2.inference.lymphoid import NuclearStain, nuclear_stain
from napari_her2.inference.resampling import CELL, Resampled
from napari_her2.inference.tissue import Tissue
from napari_her2.progress import Progress, Work

_COUNTED_UM = 500  # a larger deposit is a micrometastasis by its size, even once it has been trimmed
_MOST_COUNTED = 300  # finds, best first; that many hold over 200 cells
_MOSTLY = 0.5
_NEARLY = 0.8  # a soft scan lowers the count of nuclei in all its nodes alike


def survey(
    inspection: Inspection,
    findings: Sequence[Finding],
    confident_score: float,
    unusable: shapely.Geometry,
    bluest: NuclearStain,
) -> Work[dict[str, Any]]:
    """Give the fields that a run's outcome has for its final `findings`. A run on a region outlines no node."""
    outlines = np.array([outline for outline, _ in findings], object)
    scores = np.array([score for _, score in findings])
    yield Progress("Finding nodes", 0, 1)
    nodes = None
    if inspection.area is None:
        close_look = partial(is_lymphoid, inspection.tissue, inspection.search.view, unusable, bluest)
        found = outline_nodes(inspection.tissue, list(outlines[scores >= confident_score]), close_look)
        nodes = [StoredOutline(wkt=StoredOutline.as_text(outline)) for outline in found]
    small = _small(outlines, scores >= confident_score, inspection.mpp)
    chosen, cells = sorted(small, key=lambda index: -scores[index])[:_MOST_COUNTED], {}
    for done, index in enumerate(chosen):
        yield Progress("Counting cells", done, len(chosen))
        cells[index] = round(count_cells(inspection.search.view, outlines[index]), 1)
    return {"nodes": nodes, "cells": cells}


def is_lymphoid(
    tissue: Tissue, view: Resampled, unusable: shapely.Geometry, bluest: NuclearStain, region: shapely.Geometry
) -> bool:
    """Whether a region has crowded nuclei in `view`, or nearly as many as a slide whose `bluest` tissue is lymphoid."""
    box, step = view.grid.box.scaled(1 / CELL), view.grid.step * CELL
    squares = rasterise([region], box, step)
    usable = squares & ~rasterise([unusable], box, step)
    if usable.sum() < _MOSTLY * squares.sum():  # the nuclei cannot be seen, so the overview's word stands
        return True
    own = nuclear_stain(tissue, view, usable)
    return own.is_lymphoid or (bluest.is_lymphoid and own.nuclei >= _NEARLY * bluest.nuclei)


def _small(outlines: NDArray[Any], confident: NDArray[Any], mpp: float) -> list[int]:
    """The finds that are small themselves, and no part of a large deposit."""
    if not len(outlines):
        return []
    sure = np.flatnonzero(confident)
    pairs = shapely.STRtree(outlines[sure]).query(outlines[sure], "dwithin", JOIN_UM / mpp)
    numbers = clusters(len(outlines), sure[pairs])
    large = [n for n in np.unique(numbers) if math.dist(*greatest_extent(outlines[numbers == n])) * mpp > _COUNTED_UM]
    return [int(index) for index in np.flatnonzero(~np.isin(numbers, large))]
