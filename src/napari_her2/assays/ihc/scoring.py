"""From counted patches to a score."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.assays.ihc.patches import Mask
from napari_her2.guidelines.her2 import Score, ihc_score
from napari_her2.guidelines.patches import FOCUS, Grade

LEAST_PATCHES = 20  # of tumour, or about 30 cells; fewer in much tissue may be stray calls


@dataclass(frozen=True, eq=False)
class GradeCounts:
    """How many tumour patches have each grade, and the IHC score that follows."""

    grades: NDArray[np.uint8]  # of the patches that count, with background for all others
    focus: int = FOCUS
    tissue: int = 10 * LEAST_PATCHES  # tissue patches in all; in a small field, a tenth of them is enough to score
    unusable: Mask | None = None  # the patches in tissue that could not be judged, and that nobody has looked at
    _foci: dict[Grade, Mask | None] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def counts(self) -> list[int]:
        """The number of patches of each `Grade`, with 0 for background."""
        return [0, *np.bincount(self.grades[self.grades > 0], minlength=len(Grade))[1:].tolist()]

    @property
    def total(self) -> int:
        return sum(self.counts)

    @property
    def score(self) -> Score | None:
        """The score, or None with too little tumour. Both equivocal classes count as 2+, which leads to ISH."""
        return self.score_if(True, False)

    @property
    def range(self) -> tuple[Score, Score] | None:
        """The lowest and highest score that the equivocal patches allow."""
        low, high = self.score_if(False, False), self.score_if(True, True)
        return (low, high) if low and high else None

    @property
    def ultralow(self) -> bool:
        """Whether the score is 0 with any stained tumour, however scattered."""
        return self.score is Score.ZERO and self.total > self.counts[Grade.ZERO]

    @property
    def usable_stained(self) -> int:
        """How many patches are 1+ or more outside unusable tissue, where a fold may be taken for stain."""
        doubtful = 0 if self.unusable is None else np.count_nonzero(self.grades[self.unusable] >= Grade.ONE)
        return sum(self.counts[Grade.ONE :]) - int(doubtful)

    def score_if(self, lower_up: bool, upper_up: bool) -> Score | None:
        """The score if the 1.5 patches (`lower_up`) and the 2.5+ patches (`upper_up`) are counted up, or down."""
        if self.total < np.clip(self.tissue / 10, 5, LEAST_PATCHES):
            return None
        _, _, one, lower, two, upper, three = self.counts
        counts = (
            one + lower * (not lower_up),
            two + lower * lower_up + upper * (not upper_up),
            three + upper * upper_up,
        )
        score = ihc_score(self.total, *counts, focus_of_three=False)
        if score < Score.TWO and self.foci(Grade.TWO_AND_A_HALF if upper_up else Grade.THREE) is not None:
            return ihc_score(self.total, *counts, focus_of_three=True)
        return score

    def can_change_score(self, grade: Grade) -> bool:
        """Whether it matters to the score if the patches of an equivocal grade are counted up or down."""
        if grade is Grade.ONE_AND_A_HALF:
            return any(self.score_if(False, up) != self.score_if(True, up) for up in (False, True))
        return any(self.score_if(up, False) != self.score_if(up, True) for up in (False, True))

    def foci(self, least: Grade) -> Mask | None:
        """The patches of grade `least` or above that lie in a focus, or None if there is no focus."""
        if least not in self._foci:
            self._foci[least] = None
            if sum(self.counts[least:]) >= self.focus:
                stained = self.grades >= least
                numbers = np.asarray(cv2.connectedComponents(stained.view(np.uint8))[1], np.int32)[stained]
                if (large := np.bincount(numbers) >= self.focus).any():
                    stained[stained] = large[numbers]
                    self._foci[least] = stained
        return self._foci[least]

    @property
    def paper_score(self) -> Score | None:
        """The score by the paper's rule: both equivocal classes count up, against all tissue, and 10% passes."""
        _, _, one, lower, two, upper, three = self.counts
        shares = {Score.THREE: three + upper, Score.TWO: two + lower, Score.ONE: one}
        passing = (score for score, count in shares.items() if 10 * count >= self.tissue)
        return next(passing, Score.ZERO) if self.tissue else None
