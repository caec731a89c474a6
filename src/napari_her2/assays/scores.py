"""An IHC score that a person gave, for a slide or for the block of an ISH count."""

from typing import Self

from napari_her2.cases.edits import Details
from napari_her2.guidelines.her2 import ULTRALOW, Score, given_score


class GivenScore(Details):
    """The details of the edit that gives a score, or with None takes it back."""

    score: Score | None
    ultralow: bool | None = None
    """Whether a 0 is 0+. Format 1 does not say."""

    @classmethod
    def of(cls, given: object) -> Self:
        """From 0, 0+, 1+, 2+ or 3+, with or without the plus, or None."""
        return cls(score=None) if given is None else cls(score=Score.of(given), ultralow=given_score(given) == ULTRALOW)
