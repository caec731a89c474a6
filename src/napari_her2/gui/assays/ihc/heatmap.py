"""Graded patches as labels of the overlay."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.ihc.exchange import GRADE_COLOURS
from napari_her2.assays.ihc.patches import classify
from napari_her2.assays.ihc.result import IhcResult
from napari_her2.assays.tiled import Computed
from napari_her2.geometry.frames import Box, Grid
from napari_her2.geometry.regions import rasterise
from napari_her2.gui.viewer.overlay import Colour, Labelling
from napari_her2.guidelines.patches import EQUIVOCAL, EQUIVOCAL_BELOW, Grade
from napari_her2.progress import Progress

FIRST = 20
"""Added to a `Grade` to give its label."""
NOT_COUNTED = FIRST + len(Grade)
NAMES = {FIRST + grade: grade.label for grade in GRADE_COLOURS} | {NOT_COUNTED: "Not counted"}
COLOURS = {FIRST + grade: colour for grade, colour in GRADE_COLOURS.items()} | {NOT_COUNTED: (130, 130, 130)}
DOUBTFUL = [FIRST + grade for grade in EQUIVOCAL]


@dataclass(frozen=True, eq=False)
class Heatmap:
    """A label for each patch in `box` of a grid of `step` level-0 pixels."""

    labels: NDArray[np.uint8]
    box: Box
    step: float

    @classmethod
    def of(cls, result: IhcResult) -> Self | None:
        """The patches of a result, with those that do not count set apart."""
        if (patches := result.patches) is None:
            return None
        table = np.array([0, *range(FIRST + 1, NOT_COUNTED + 1), *[0] * (255 - len(Grade))], np.uint8)
        uncounted = ((patches.grades > 0) & (result.shares.grades == 0)).view(np.uint8) * np.uint8(len(Grade))
        return cls(np.asarray(cv2.LUT(result.shares.grades + uncounted, table), np.uint8), patches.box, patches.step)

    def draw(self, grid: Grid, box: Box, hidden: set[int]) -> NDArray[np.uint8]:
        """Each pixel takes the patch under its middle. Equivocal patches stay three pixels wide at any zoom."""
        rows, columns = (
            np.floor((np.r_[span] + 0.5) * grid.step / self.step).astype(int) - start
            for span, start in zip(box.slices, (self.box.top, self.box.left), strict=True)
        )
        labels: NDArray[np.uint8] = self.labels.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        labels[(rows < 0) | (rows >= self.box.height)] = 0
        labels[:, (columns < 0) | (columns >= self.box.width)] = 0
        if self.step < 3 * grid.step:
            for label in set(DOUBTFUL) - hidden:
                places = (self._middles[label] / grid.step).astype(int) - (box.top, box.left)
                marks = np.zeros(box.shape, np.uint8)
                marks[tuple(places[((places >= 0) & (places < box.shape)).all(axis=1)].T)] = 1
                labels[cv2.dilate(marks, np.ones((3, 3), np.uint8)) > 0] = label
        return labels

    @cached_property
    def _middles(self) -> dict[int, NDArray[np.float64]]:
        corner = (self.box.top + 0.5, self.box.left + 0.5)
        places = {label: np.divmod(np.flatnonzero(self.labels == label), self.box.width) for label in DOUBTFUL}
        return {label: (np.column_stack(found) + corner) * self.step for label, found in places.items()}


class IhcLabelling(Labelling):
    """The heatmap, with any tissue that could not be read marked over it."""

    classes = {3: ("Not analysed", (90, 90, 90))}

    def __init__(self, slide_id: int) -> None:
        super().__init__(slide_id)
        self.hidden = {NOT_COUNTED}
        self.uncovered: shapely.Geometry | None = None
        """The region under review, which is left clear so that its staining can be judged."""
        self._heatmap: Heatmap | None = None
        self._graded: Heatmap | None = None

    def take(self, result: IhcResult, blinded: bool) -> bool:
        self._heatmap = Heatmap.of(result)
        self.set_regions({label: [result.coverage.gaps] for label in self.classes})
        return True

    def digest(self, progress: Progress) -> None:
        if isinstance(block := progress.preview, Computed) and block.box.area:
            grid = block.tiling.grid
            self._graded = self._graded or Heatmap(np.zeros(grid.box.shape, np.uint8), grid.box, grid.step)
            grades, _, tumour = classify(block.values, block.tiling.model.card.classes, EQUIVOCAL_BELOW)
            self._graded.labels[block.box.slices] = (FIRST + grades) * tumour

    def take_progress(self, progress: Progress) -> bool:
        if self._graded is not None:
            self._heatmap = replace(self._graded)
            self.set_regions({})
        return self._graded is not None

    def colours(self, fill: float) -> dict[int, tuple[Colour, float]]:
        opacity = dict.fromkeys(DOUBTFUL, max(0.6, min(1, 2.5 * fill))) | dict.fromkeys(self.hidden, 0)
        return super().colours(fill) | {label: (colour, opacity.get(label, fill)) for label, colour in COLOURS.items()}

    def features(self) -> dict[str, list[Any]]:
        own = super().features()
        return {"index": [*own["index"], *NAMES], "class": [*own["class"], *NAMES.values()]}

    def _ground(self, grid: Grid, box: Box) -> NDArray[Any]:
        labels = self._heatmap.draw(grid, box, self.hidden) if self._heatmap else super()._ground(grid, box)
        if self.uncovered is not None:
            labels[rasterise([self.uncovered], box, grid.step)] = 0
        return labels
