"""The places on a graded slide that need a human eye."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.ihc.patches import Mask, PatchGrades
from napari_her2.assays.ihc.pieces import Piece
from napari_her2.assays.ihc.scoring import GradeCounts
from napari_her2.geometry.regions import Point
from napari_her2.guidelines.her2 import Score
from napari_her2.guidelines.patches import EQUIVOCAL, Grade

_SIDE = 16
"""In patches: what one view at 20x shows well."""


@dataclass(frozen=True, eq=False)
class Region:
    """The patches of one kind within one square of the slide."""

    grade: Grade
    """1.5 or 2.5+; or the grade of what `open_focus` gives."""
    decisive: bool
    """Whether the score could change with the classes given to the listed regions."""
    places: NDArray[np.int64]
    """Rows and columns in the arrays of `patches`."""
    patches: PatchGrades
    decided: bool = False

    @cached_property
    def point(self) -> Point:
        row, column = self.places[0].tolist()
        box, step = self.patches.box, self.patches.step
        return (column + box.left + 0.5) * step, (row + box.top + 0.5) * step

    @cached_property
    def outline(self) -> shapely.Geometry:
        corner, mask = self.places.min(axis=0), np.zeros((_SIDE, _SIDE), bool)
        mask[tuple((self.places - corner).T)] = True
        return self.patches.outline(mask, tuple(corner))

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        return self.outline.bounds  # type: ignore[no-any-return]

    def holds(self, point: Point) -> bool:
        """Whether it is the region that a point stands for in the queue."""
        return point == self.point


def open_focus(shares: GradeCounts, patches: PatchGrades) -> tuple[Grade, Mask] | None:
    """The unchecked patches of a focus that stands against the score, or that the score rests on alone.

    Its grade is 1+ where 0+ rests on fewer stained patches in usable tissue than make a focus.
    """
    for grade in (Grade.THREE, Grade.TWO):
        minor = 10 * sum(shares.counts[Grade.TWO if grade is Grade.THREE else Grade.ONE_AND_A_HALF :]) <= shares.total
        foci = shares.foci(grade) if minor and shares.score is not Score.THREE else None
        if foci is not None and (unchecked := foci & ~patches.by_hand).any():
            return grade, unchecked
    if shares.ultralow and shares.usable_stained < shares.focus:
        stained = shares.grades >= Grade.ONE
        return None if (stained & patches.by_hand).any() else (Grade.ONE, stained)
    return None


def is_settled(
    shares: GradeCounts, patches: PatchGrades, pieces: Sequence[Piece], unusable: Mask | None = None
) -> bool:
    """Whether the score stays as it is, whichever classes a person gives to the regions and the `unusable` patches.

    A person is not bound to the model's two likeliest classes. So all the equivocal patches are tried as 0, as 3+
    and as no tumour: any mixture of answers lies between those.
    """
    if open_focus(shares, patches):
        return False
    if unusable is None and not any(shares.counts[grade] for grade in EQUIVOCAL):
        return True
    listed = np.isin(shares.grades, EQUIVOCAL) | (False if unusable is None else unusable)
    lowest, highest, fewest = (
        np.where(listed, np.uint8(grade), shares.grades) for grade in (Grade.ZERO, Grade.THREE, Grade.BACKGROUND)
    )
    extremes = [lowest, highest, fewest]
    if (at_risk := _may_be_left_out(pieces, lowest, highest, shares.focus)).any():
        extremes += [np.where(at_risk, np.minimum(lowest, Grade.ZERO), lowest), highest * ~at_risk, fewest * ~at_risk]
    return all(
        (other.score, other.ultralow) == (shares.score, shares.ultralow) and not open_focus(other, patches)
        for other in (replace(shares, grades=grades.astype(np.uint8)) for grades in extremes)
    )


def _may_be_left_out(
    pieces: Sequence[Piece], lowest: NDArray[np.uint8], highest: NDArray[np.uint8], focus: int
) -> Mask:
    """The pieces that could come to score above the patient's, and would then be set aside as possible controls."""
    at_risk = np.zeros(lowest.shape, bool)
    if others := [piece for piece in pieces if piece.counted and not piece.taken_as_patients]:
        patients = (piece.score_in(lowest, focus) or Score.ZERO for piece in pieces if piece.taken_as_patients)
        least = min(patients, default=Score.ZERO)
        for piece in (piece for piece in others if (piece.score_in(highest, focus) or Score.ZERO) > least):
            at_risk[piece.window.slices] |= piece.mask
    return at_risk


def regions_to_review(shares: GradeCounts, patches: PatchGrades, settled: bool) -> list[Region]:
    """First those that change the score by the model's own doubt, and among them the larger."""
    kinds = [(g, shares.can_change_score(g), shares.grades == g) for g in EQUIVOCAL if shares.counts[g]]
    if focus := open_focus(shares, patches):
        kinds.append((focus[0], True, focus[1] & ~np.isin(shares.grades, EQUIVOCAL)))
    regions, urgent = [], {grade for grade, pressing, _ in kinds if pressing}
    for grade, _, mask in kinds:
        places = np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1]))
        squares = (places // _SIDE) @ (mask.shape[1], 1)
        order = squares.argsort(kind="stable")
        places, starts = places[order], [0, *(np.flatnonzero(np.diff(squares[order])) + 1).tolist(), len(places)]
        regions += [Region(grade, not settled, places[a:b], patches) for a, b in pairwise(starts) if b > a]
    return sorted(regions, key=lambda each: (each.grade not in urgent, each.grade in EQUIVOCAL, -len(each.places)))
