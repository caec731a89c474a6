"""The seven classes of a HER2 IHC patch, and how they follow from a grader's probabilities."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from napari_her2.errors import Her2Error

CLASSES = ("background", "0", "1+", "1.5", "2+", "2.5+", "3+")
OTHER = "other"  # a further output that a grader may have: tissue that is not tumour
FOCUS = 20  # how many touching patches make a focus
EQUIVOCAL_BELOW = 0.7  # the confidence under which a patch between two neighbouring scores is equivocal


class Grade(IntEnum):
    """The class of one IHC patch, as an index into `CLASSES`."""

    BACKGROUND = 0
    ZERO = 1
    ONE = 2
    ONE_AND_A_HALF = 3
    TWO = 4
    TWO_AND_A_HALF = 5
    THREE = 6

    @property
    def label(self) -> str:
        return CLASSES[self]

    @classmethod
    def of(cls, label: str) -> "Grade":
        """Look up a grade by its label, such as "2+"."""
        if label not in CLASSES:
            raise Her2Error(f"'{label}' is not a class of patch: choose {', '.join(CLASSES)}.")
        return cls(CLASSES.index(label))


EQUIVOCAL = (Grade.ONE_AND_A_HALF, Grade.TWO_AND_A_HALF)


def seven_classes(
    probabilities: NDArray[np.float32], outputs: Sequence[str], equivocal_below: float = EQUIVOCAL_BELOW
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Turn a grader's outputs (first axis) into the probabilities of `CLASSES`, and that of tumour given tissue.

    A five-class grader's patch is 1.5 where its top two scores are 1+ and 2+ and it is under `equivocal_below` sure,
    and 2.5+ likewise. Other tissue is class 0, as in the paper; a grader without that output calls all tissue tumour.
    """
    seven = np.zeros((len(CLASSES), *probabilities.shape[1:]), np.float32)
    other = probabilities[outputs.index(OTHER)] if OTHER in outputs else seven[0].copy()
    for name, plane in zip(outputs, probabilities, strict=True):
        if name != OTHER:
            seven[CLASSES.index(name)] = plane
    scored = seven[1:].sum(axis=0)
    tumour = scored / np.maximum(scored + other, 1e-9)
    for grade in (grade for grade in EQUIVOCAL if grade.label not in outputs):
        lower, upper = seven[grade - 1], seven[grade + 1]
        rest = np.max([seven[index] for index in Grade if index and abs(index - grade) > 1], axis=0)
        unsure = (np.minimum(lower, upper) >= rest) & (np.maximum(lower, upper) < equivocal_below * scored)
        seven[grade] = (lower + upper) * unsure
        seven[[grade - 1, grade + 1]] *= ~unsure
    # Where a patch is tumour on balance, the chance that it is not says nothing about its score.
    is_tumour = tumour >= 0.5
    seven[1:] /= np.where(is_tumour, tumour, 1)
    seven[Grade.ZERO] += other * ~is_tumour
    return seven, tumour
