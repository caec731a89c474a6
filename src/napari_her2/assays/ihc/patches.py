"""A slide's patches, each with its class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.ihc.stored import Grading
from napari_her2.cases.database import Database
from napari_her2.cases.predictions import NOT_COMPUTED, Prediction, decode
from napari_her2.geometry.frames import Box, Grid
from napari_her2.geometry.regions import rasterise_exactly
from napari_her2.guidelines.patches import Grade, seven_classes

CHUNK = 64
"""Patches along the side of a stored chunk."""
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class PatchGrades:
    """Each patch's class, as arrays over `box` of a grid whose cells are `step` level-0 pixels wide."""

    step: float
    box: Box
    grades: NDArray[np.uint8]
    confidence: NDArray[np.uint8]
    """In percent."""
    tumour: Mask
    by_hand: Mask
    beyond: NDArray[np.uint8]
    """The grades of the tumour that was predicted on the way, outside the regions asked for."""

    def under(self, area: shapely.Geometry) -> tuple[tuple[slice, slice], Mask]:
        """A window of the arrays, and in it the patches whose middles lie in `area`."""
        box = Box.around(area.bounds, self.step).clipped(self.box) if area.area else Box(0, 0, 0, 0)
        if not box.area:
            return np.s_[:0, :0], np.zeros((0, 0), bool)
        return box.within(self.box), rasterise_exactly(area, box, self.step)

    def mask_of(self, area: shapely.Geometry) -> Mask:
        """The patches whose middles lie in `area`."""
        mask = np.zeros(self.box.shape, bool)
        window, inside = self.under(area)
        mask[window] = inside
        return mask

    def outline(self, mask: Mask, corner: tuple[int, int] = (0, 0)) -> shapely.Geometry:
        """The patches of a mask whose first row and column are `corner` of the arrays, in level-0 pixels."""
        rows, edges = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
        y, x = rows[::2] + corner[0] + self.box.top, edges + corner[1] + self.box.left
        joined = shapely.union_all(shapely.box(x[::2], y, x[1::2], y + 1)).simplify(0)
        return shapely.transform(joined, lambda points: points * self.step)

    def borrowed(self, counted: Mask) -> Mask:
        """The patches on the rim of what counts whose stain is only that of the tumour left out beside them.

        A grader sees a patch's surroundings, so stained in-situ carcinoma would make a 0 next to it a 0+.
        """

        def highest_near(values: NDArray[Any]) -> NDArray[Any]:
            return cv2.dilate(values.astype(np.uint8), np.ones((3, 3), np.uint8))

        grades = self.grades * self.tumour
        outside = highest_near(np.where(counted, 0, np.maximum(grades, self.beyond)))
        within = highest_near(grades * (counted & (outside <= Grade.ZERO)))
        return np.asarray(counted & ~self.by_hand & (within > 0) & (grades > within) & (grades <= outside))

    def relabel(self, area: shapely.Geometry, grade: Grade | None) -> None:
        """Call the tissue in `area` tumour of a grade or, with None, not tumour. Glass stays glass."""
        window, inside = self.under(area)
        self._give(window, inside & (self.grades[window] != Grade.BACKGROUND), grade)

    def reclassify(self, area: shapely.Geometry, grade: Grade | None, throughout: bool) -> None:
        """The same for the tumour in `area`, or `throughout` it. What a person has painted stays as it is."""
        window, inside = self.under(area)
        self._give(window, inside & ~self.by_hand[window] & (throughout | self.tumour[window]), grade)

    def _give(self, window: tuple[slice, slice], inside: Mask, grade: Grade | None) -> None:
        self.grades[window][inside] = Grade.ZERO if grade is None else grade
        self.tumour[window][inside] = bool(grade)
        self.confidence[window][inside] = 100
        self.by_hand[window][inside] = True


def read_patches(database: Database, runs: list[Grading], equivocal_below: float) -> PatchGrades | None:
    """What some runs on one grid predicted, the later over the earlier. None if their stores have been damaged."""
    grid = Grid(*runs[-1].outcome.grid or ())
    chunks = [[Box(x, y, x + CHUNK, y + CHUNK).clipped(grid.box) for x, y in run.outcome.chunks or ()] for run in runs]
    box = Box.spanning(chunk for some in chunks for chunk in some)
    grades, confidence, beyond = np.zeros((3, *box.shape), np.uint8)
    tumour, by_hand = np.zeros((2, *box.shape), bool)
    patches = PatchGrades(grid.step, box, grades, confidence, tumour, by_hand, beyond)
    for run, some in zip(runs, chunks, strict=True):
        outputs = run.settings.outputs
        stored = Prediction.stored(database, run.settings.prediction, grid, len(outputs), CHUNK)
        wanted = np.ones(box.shape, bool) if run.area is None else patches.mask_of(run.area)
        for chunk in some:
            values, window = np.moveaxis(stored.read(chunk).values, 2, 0), chunk.within(box)
            lost = (values[0] == NOT_COMPUTED).all()
            if lost and not (run.gaps and run.gaps.intersects(shapely.box(*grid.bounds(chunk)))):
                return None
            classified = classify(values, outputs, equivocal_below)
            np.copyto(beyond[window], classified[0] * classified[2], "unsafe", ~wanted[window])
            for plane, new in zip((grades, confidence, patches.tumour), classified, strict=True):
                np.copyto(plane[window], new, "unsafe", wanted[window])
    return patches


def classify(
    values: NDArray[np.uint8], outputs: Sequence[str], equivocal_below: float
) -> tuple[NDArray[Any], NDArray[Any], Mask]:
    """The grades, the confidence in them and the tumour, from stored probabilities."""
    seven, tumour = seven_classes(decode(values), outputs, equivocal_below)
    tissue = (values[0] != NOT_COMPUTED) & (seven[Grade.BACKGROUND] < 0.5) & (seven.sum(axis=0) > 0.5)
    is_tumour = tissue & (tumour >= 0.5)
    grades = np.where(is_tumour, seven[1:].argmax(axis=0) + 1, tissue)
    return grades, np.rint(100 * np.take_along_axis(seven, grades[None], 0)[0]).clip(0, 100), is_tumour
