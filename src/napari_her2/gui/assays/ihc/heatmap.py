"""Graded patches as labels of the overlay."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.assays.ihc.exchange import GRADE_COLOURS
from napari_her2.assays.ihc.patches import GradedBlock, classify
from napari_her2.assays.ihc.result import IhcResult
from napari_her2.geometry.frames import Box, Grid
from napari_her2.guidelines.patches import EQUIVOCAL, EQUIVOCAL_BELOW, Grade

FIRST = 20
"""Added to a `Grade` to give its label."""
NOT_COUNTED = FIRST + len(Grade)
NAMES = {FIRST + grade: grade.label for grade in GRADE_COLOURS} | {NOT_COUNTED: "Not counted"}
COLOURS = {FIRST + grade: colour for grade, colour in GRADE_COLOURS.items()} | {NOT_COUNTED: (130, 130, 130)}
DOUBTFUL = [FIRST + grade for grade in EQUIVOCAL]


@dataclass(frozen=True, eq=False)
class Heatmap:
    labels: NDArray[np.uint8]
    box: Box
    step: float

    @classmethod
    def of(cls, result: IhcResult) -> Self | None:
        if (patches := result.patches) is None:
            return None
        table = np.array([0, *range(FIRST + 1, NOT_COUNTED + 1), *[0] * (255 - len(Grade))], np.uint8)
        uncounted = ((patches.grades > 0) & (result.shares.grades == 0)).view(np.uint8) * np.uint8(len(Grade))
        return cls(np.asarray(cv2.LUT(result.shares.grades + uncounted, table), np.uint8), patches.box, patches.step)

    @classmethod
    def blank(cls, grid: Grid) -> Self:
        return cls(np.zeros(grid.box.shape, np.uint8), grid.box, grid.step)

    def fill_in(self, block: GradedBlock) -> None:
        grades, _, tumour = classify(block.values, block.outputs, EQUIVOCAL_BELOW)
        self.labels[block.box.slices] = (FIRST + grades) * tumour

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
