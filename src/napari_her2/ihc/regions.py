"""The places on a graded slide that need a human eye."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.geometry.regions import Point
from napari_her2.guidelines.her2 import Score
from napari_her2.guidelines.patches import EQUIVOCAL, Grade
from napari_her2.ihc.patches import Mask, Patches
from napari_her2.ihc.scoring import Shares

_SIDE = 16
"""In patches: what one view at 20x shows well."""


@dataclass(frozen=True, eq=False)
class Region:
    """The patches of one kind within one square of the slide."""

    grade: Grade
    """1.5 or 2.5+; or 2+ or 3+ for a focus that the rest of the slide does not bear out."""
    decisive: bool
    """Whether regions of its kind can change the score."""
    places: NDArray[np.int64]
    """Rows and columns in the arrays of `patches`."""
    patches: Patches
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
        return point == self.point


def open_focus(shares: Shares, patches: Patches) -> tuple[Grade, Mask] | None:
    """The unchecked patches of a focus that stands against the score, or that the score rests on alone."""
    for grade in (Grade.THREE, Grade.TWO):
        minor = 10 * sum(shares.counts[Grade.TWO if grade is Grade.THREE else Grade.ONE_AND_A_HALF :]) <= shares.total
        foci = shares.foci(grade) if minor and shares.score is not Score.THREE else None
        if foci is not None and (unchecked := foci & ~patches.by_hand).any():
            return grade, unchecked
    return None


def regions_to_review(shares: Shares, patches: Patches) -> list[Region]:
    """Those that can change the score first, and among them the larger."""
    kinds = [(g, shares.can_change_score(g), shares.grades == g) for g in EQUIVOCAL if shares.counts[g]]
    if focus := open_focus(shares, patches):
        kinds.append((focus[0], True, focus[1] & ~np.isin(shares.grades, EQUIVOCAL)))
    regions = []
    for grade, decisive, mask in kinds:
        places = np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1]))
        squares = (places // _SIDE) @ (mask.shape[1], 1)
        order = squares.argsort(kind="stable")
        places, starts = places[order], [0, *(np.flatnonzero(np.diff(squares[order])) + 1).tolist(), len(places)]
        regions += [Region(grade, decisive, places[a:b], patches) for a, b in pairwise(starts) if b > a]
    return sorted(regions, key=lambda region: (not region.decisive, region.grade in EQUIVOCAL, -len(region.places)))
