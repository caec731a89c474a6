"""Running a model over a slide's tissue into a stored prediction. What is stored already is not computed again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.cases.database import Database
from napari_her2.cases.predictions import NOT_COMPUTED, Prediction
from napari_her2.geometry.frames import Box, Grid
from napari_her2.inference.resampling import CELL
from napari_her2.inference.symmetry import MOST_CELLS
from napari_her2.progress import Progress, Work
from napari_her2.slides.level import Level

if TYPE_CHECKING:
    from napari_her2.inference.artefacts import ArtefactSearch
    from napari_her2.inference.engine import Block
    from napari_her2.inference.model import Model
    from napari_her2.inference.tissue import Tissue


@dataclass(frozen=True)
class Computed:
    """The part of a run that has just been finished, for display."""

    tiling: Tiling
    box: Box
    """On the prediction's grid. It is empty before the first block."""
    values: NDArray[np.uint8]
    waiting: NDArray[np.bool_]
    """The cells of tissue that are not done yet."""


class Tiling:
    """The chunks of a prediction that hold tissue within an area. A grader's has one pixel for each patch."""

    def __init__(
        self,
        tissue: Tissue,
        mpp: float,
        model: Model,
        area: shapely.Geometry | None,
        side: int,
        search: ArtefactSearch | None = None,
    ) -> None:
        """`side` is that of a chunk. `view` is then the slide at the model's scale, and `cells` its tissue.

        `search` is shown the pixels that are read, if it works at the same scale.
        """
        self.mpp, self.model, self._side = mpp, model, side
        self.view = view = model.view(tissue.image, mpp)
        self._show = search.look if search and search.view.grid == view.grid else None
        self.cells = tissue.cells(view.grid)
        self._patch = model.runner.patch
        self._per_cell = CELL // self._patch
        self.grid = Grid(view.grid.step * self._patch, *view.grid.box.scaled(1 / self._patch)[2:])
        chunks = [tile.clipped(self.grid.box) for tile in self.grid.box.tiles(side)]
        shapely.prepare(area)
        self.chunks = [
            chunk
            for chunk in chunks
            if self.cells[self._cells_of(chunk)].any()
            and (area is None or area.intersects(shapely.box(*self.grid.bounds(chunk))))
        ]

    def predict(
        self,
        database: Database,
        name: str,
        classes: int,
        encode: Callable[[Block], NDArray[np.uint8]],
        stage: str,
        first: Box | None,
        spared: NDArray[np.bool_] | None = None,
    ) -> Work[Level]:
        """Fill in the store called `name`, beginning at `first`, and return a reader of it.

        `encode` gives a block's values: one plane, or `classes` planes. The model is not run on `spared` cells.
        """
        from napari_her2.inference.engine import run_blocks  # it brings in torch, and the panel needs only `Computed`

        prediction = Prediction(database, name, self.grid, self.mpp, classes, self._side)
        stored, waiting, to_do = prediction.snapshot(), np.zeros_like(self.cells), set()
        for done, chunk in enumerate(self.chunks):
            if prediction.has_chunk(chunk):
                yield Progress("Checking earlier work", done, len(self.chunks))
                if not self._missing(stored, chunk).any():
                    continue
            to_do.add(chunk)
            waiting[self._cells_of(chunk)] = self.cells[self._cells_of(chunk)]
        total = int(waiting.sum())
        yield Progress(stage, 0, total, Computed(self, Box(0, 0, 0, 0), np.empty((0, 0), np.uint8), waiting.copy()))
        view, runner, show = self.view, self.model.runner, self._show
        if self._patch > 1 and np.count_nonzero(self.cells) <= MOST_CELLS:
            view, runner, show = view.centred(self._patch), runner.symmetric(), None
        with closing(run_blocks(view, runner, waiting.copy(), None, first, show, spared)) as blocks:
            for block in blocks:
                box, values = block.box.scaled(1 / self._patch), encode(block)
                for gap in block.gaps:
                    values[..., *gap.scaled(1 / self._patch).clipped(box).within(box)] = NOT_COMPUTED
                for chunk in to_do.intersection(tile.clipped(box) for tile in box.tiles(self._side)):
                    prediction.write(chunk, values[..., *chunk.within(box)])
                waiting[self._cells_of(box)] = False
                yield Progress(stage, total - int(waiting.sum()), total, Computed(self, box, values, waiting.copy()))
        return prediction.snapshot()

    def gaps(self, stored: Level, chunk: Box) -> Iterator[shapely.Geometry]:
        """The tissue of a chunk for which the store really has no prediction, in level-0 pixels."""
        for row, column in np.argwhere(self._missing(stored, chunk)):
            cell = Box(column, row, column + 1, row + 1).scaled(self._per_cell).moved(chunk.left, chunk.top)
            yield shapely.box(*self.grid.bounds(cell.clipped(self.grid.box)))

    def _cells_of(self, box: Box) -> tuple[slice, slice]:
        return box.scaled(1 / self._per_cell).slices

    def _missing(self, stored: Level, chunk: Box) -> NDArray[np.bool_]:
        lacking = stored.read(chunk).values[..., 0] == NOT_COMPUTED
        for axis in (1, 0):
            lacking = np.logical_or.reduceat(lacking, np.arange(0, lacking.shape[axis], self._per_cell), axis)
        missing: NDArray[np.bool_] = lacking & self.cells[self._cells_of(chunk)]
        return missing
