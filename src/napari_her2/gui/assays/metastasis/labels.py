"""Deposits and candidates as labels of the overlay."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.metastasis.exchange import CANDIDATE_COLOUR, NOT_ANALYSED_COLOUR, TUMOUR_COLOUR
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.assays.metastasis.tracing import join_scores, scored_outlines
from napari_her2.assays.tiled import Computed
from napari_her2.cases.predictions import decode
from napari_her2.geometry.frames import Box, Grid
from napari_her2.geometry.regions import Point
from napari_her2.gui.viewer.overlay import Colour, Labelling
from napari_her2.inference.resampling import CELL
from napari_her2.progress import Progress

TUMOUR, CANDIDATE, NOT_ANALYSED = 1, 2, 3
_MOST_LANDMARKS = 500


class NodeLabelling(Labelling):
    """During a run, the tissue that is waiting is veiled, and finds appear as their blocks are done."""

    classes = {
        TUMOUR: ("Tumour", TUMOUR_COLOUR),
        CANDIDATE: ("Candidate", CANDIDATE_COLOUR),
        NOT_ANALYSED: ("Not analysed", NOT_ANALYSED_COLOUR),
    }

    def __init__(self, slide_id: int) -> None:
        super().__init__(slide_id)
        self._result: NodeResult | None = None
        self._computed: Computed | None = None
        self._found: deque[tuple[int, shapely.Geometry]] = deque()

    def take(self, result: NodeResult, blinded: bool) -> bool:
        self._result = result
        regions = {NOT_ANALYSED: [result.not_analysed]} if result.coverage.region or result.coverage.gaps else {}
        for label, finds in ((CANDIDATE, result.candidates), (TUMOUR, result.deposits)):
            regions[label] = [piece.outline for find in finds for piece in find.pieces]
        self.set_regions(regions)
        return True

    def digest(self, progress: Progress) -> None:
        """Scores may yet rise where blocks meet. What still awaits a second look is shown as a candidate."""
        if isinstance(block := progress.preview, Computed) and block.box.area:
            step, card = block.tiling.grid.step, block.tiling.model.card
            outlines = scored_outlines(decode(block.values), block.box, block.box, step, card)
            is_final = block.tiling.model.second_look is None
            self._found.extend(
                (TUMOUR if is_final and score >= card.confident_score else CANDIDATE, outline)
                for outline, score in join_scores(outlines, step, block.tiling.mpp)
                if score >= card.candidate_score
            )

    def take_progress(self, progress: Progress) -> bool:
        if isinstance(progress.preview, Computed):
            self._computed, found = progress.preview, self._found.copy()
            self.set_regions({kind: [shape for label, shape in found if label == kind] for kind in (CANDIDATE, TUMOUR)})
        return progress.preview is not None

    def landmarks(self) -> Iterator[tuple[Colour, Point]]:
        if result := self._result:
            for colour, finds in ((CANDIDATE_COLOUR, result.candidates), (TUMOUR_COLOUR, result.deposits)):
                yield from ((colour, find.point) for find in finds[:_MOST_LANDMARKS])

    def _ground(self, grid: Grid, box: Box) -> NDArray[Any]:
        if self._computed is None:
            return super()._ground(grid, box)
        cell = CELL * self._computed.tiling.grid.step
        rows, columns = (((np.r_[span] + 0.5) * grid.step / cell).astype(int) for span in box.slices)
        waiting = self._computed.waiting.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        return np.asarray(waiting * np.uint8(NOT_ANALYSED))
