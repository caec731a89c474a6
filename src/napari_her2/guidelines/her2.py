"""HER2 by IHC and by dual-probe ISH, after ASCO/CAP 2018 (affirmed 2023)."""

from enum import StrEnum
from typing import NamedTuple

from napari_her2.errors import Her2Error

LEAST_NUCLEI = 20
COARSEST_ISH_MPP = 0.4  # in coarser pixels, neighbouring signals cannot be told apart
IHC_SCORE = "ihc"
"""The key under which a block's IHC score is listed in a manifest, stored with its ISH and printed."""
ULTRALOW = "0+"  # a score of 0 with some membrane staining: negative, but it bears on treatment
_GROUPS = {
    2: "The ratio is high only because there are few CEN17 signals; HER2 itself is under 4 a nucleus.",
    3: "HER2 is 6 or more a nucleus, but CEN17 is raised with it, so the ratio stays under 2.",
    4: "HER2 is from 4 to under 6 a nucleus, and the ratio is under 2.",
}
_NEGATIVE = {
    2: "The few such patients in the trials did not appear to gain from trastuzumab, so without IHC 3+ it is negative.",
    3: "Too few such patients were in the trials to show a benefit, and with IHC 0 or 1+ it is reported as negative.",
    4: "A benefit from HER2-directed treatment is uncertain without IHC 3+, so it is reported as negative. "
    "This close to the thresholds, a repeat test may fall on the other side by chance.",
}


class Score(StrEnum):
    """A HER2 IHC score."""

    ZERO = "0"
    ONE = "1+"
    TWO = "2+"
    THREE = "3+"

    @classmethod
    def of(cls, text: object) -> "Score":
        """Read a score with or without its plus. 0+ is a 0."""
        for score in cls:
            if str(text).strip().removesuffix("+") == score.removesuffix("+"):
                return score
        raise Her2Error(f"'{text}' is not an IHC score: give 0, 0+, 1+, 2+ or 3+.")


GIVEN_SCORES = (Score.ZERO.value, ULTRALOW, Score.ONE.value, Score.TWO.value, Score.THREE.value)
"""What a pathologist can give."""


def given_score(text: object) -> str:
    """Read a pathologist's score, with or without its plus, as one of `GIVEN_SCORES`."""
    return ULTRALOW if str(text).strip() == ULTRALOW else Score.of(text).value


class Status(StrEnum):
    """A HER2 status: positive, negative, or what is still needed to decide."""

    POSITIVE = "positive"
    NEGATIVE = "negative"
    NEEDS_IHC = "needs_ihc"
    NEEDS_ISH = "needs_ish"
    NEEDS_RECOUNT = "needs_recount"
    NEEDS_REVIEW = "needs_review"
    NOT_ASSESSABLE = "not_assessable"

    @property
    def label(self) -> str:
        return self.replace("_", " ").replace("ihc", "IHC").replace("ish", "ISH")


class Verdict(NamedTuple):
    """A HER2 status, with the reason for it where a report should give one."""

    status: Status
    comment: str | None = None


def ihc_score(tumour: int, one: int, two: int, three: int, focus_of_three: bool) -> Score:
    """Score a slide from its numbers of tumour patches, in all and of each grade. Exactly 10% does not pass."""
    if 10 * three > tumour:
        return Score.THREE
    if 10 * (two + three) > tumour or focus_of_three:
        return Score.TWO
    if 10 * (one + two + three) > tumour:
        return Score.ONE
    return Score.ZERO


def ish_group(her2: int, cen17: int, nuclei: int) -> int:
    """Give the ASCO/CAP group, 1 to 5, from whole-number totals, so that no rounding can cross a threshold."""
    if her2 >= 2 * cen17:
        return 1 if her2 >= 4 * nuclei else 2
    if her2 >= 6 * nuclei:
        return 3
    return 4 if her2 >= 4 * nuclei else 5


def needs_more_nuclei(her2: int, cen17: int, nuclei: int) -> bool:
    """Whether a second 20 nuclei must be counted, as the kits ask at a ratio of 1.8 to 2.2."""
    return 18 * cen17 <= 10 * her2 <= 22 * cen17 and nuclei < 2 * LEAST_NUCLEI


def ish_status(group: int, ihc: Score | None, second_group: int | None) -> Verdict:
    """Decide the status from the ISH group, the IHC score, and the group of a second observer's blinded count."""
    if group in (1, 5):
        return Verdict(Status.POSITIVE if group == 1 else Status.NEGATIVE)
    if ihc is None:
        return Verdict(Status.NEEDS_IHC, f"Group {group} is decided by the IHC score of the same block.")
    if ihc is not Score.TWO:
        return Verdict(Status.POSITIVE if ihc is Score.THREE else Status.NEGATIVE, f"Decided by IHC {ihc}.")
    if second_group is None:
        return Verdict(
            Status.NEEDS_RECOUNT, f"With IHC 2+, a second observer must count {LEAST_NUCLEI} nuclei, blinded."
        )
    if second_group != group:
        return Verdict(Status.NEEDS_REVIEW, f"The second count gave group {second_group}: this needs adjudication.")
    return Verdict(Status.POSITIVE if group == 3 else Status.NEGATIVE, "IHC is 2+ and the second count agrees.")


def her2_status(ihc: Score | None, ish: Verdict | None, ultralow: bool = False) -> Verdict | None:
    """Combine IHC and ISH into one status, if either is known. `ihc` is a score that a person gave or confirmed."""
    low = "HER2-low." if ihc in (Score.ONE, Score.TWO) else "HER2-ultralow." if ultralow else None
    if ish is not None and ish.status is Status.POSITIVE:
        discordant = ihc in (Score.ZERO, Score.ONE)
        return Verdict(Status.POSITIVE, f"Discordant: ISH is positive and IHC is {ihc}." if discordant else None)
    if ish is not None and ish.status is Status.NEGATIVE:
        if ihc is Score.THREE:
            return Verdict(Status.NEEDS_REVIEW, "Discordant: IHC is 3+ and ISH is negative.")
        return Verdict(Status.NEGATIVE, low)
    if ihc is Score.THREE:
        return Verdict(Status.POSITIVE, "IHC is 3+; ISH is not settled." if ish else None)
    if ish is not None or ihc is None:  # an ISH that was begun may yet overturn a negative IHC
        return ish
    return Verdict(Status.NEEDS_ISH, "IHC 2+ is equivocal.") if ihc is Score.TWO else Verdict(Status.NEGATIVE, low)


def group_comment(group: int | None, status: Status) -> str | None:
    """The comment that a report must carry for ISH groups 2 to 4; None for any other."""
    if group is None or group not in _GROUPS:
        return None
    return f"Group {group}: {_GROUPS[group]}" + f" {_NEGATIVE[group]}" * (status is Status.NEGATIVE)
