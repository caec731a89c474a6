"""What a slide's graded patches and corrections add up to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from napari_her2.assays.base import SlideResult
from napari_her2.assays.ihc.patches import PatchGrades
from napari_her2.assays.ihc.pieces import Piece
from napari_her2.assays.ihc.regions import Region, is_settled, open_focus, regions_to_review
from napari_her2.assays.ihc.scoring import GradeCounts
from napari_her2.assays.ihc.unusable import UnusablePatches
from napari_her2.assays.unassessed import UnassessedArea
from napari_her2.geometry.units import area_mm2
from napari_her2.guidelines.her2 import ULTRALOW, Score
from napari_her2.guidelines.patches import Grade
from napari_her2.guidelines.quality import Weakness

_SETTLED = "Nothing that is left can change the score."
_LOOK_AT = {
    Grade.ONE: "Very few patches are stained: see whether that is real.",
    Grade.TWO: "A 2+ focus needs a look.",
    Grade.THREE: "A 3+ focus needs a look.",
}
_MEANINGS = {Score.ZERO: "negative", Score.ONE: "negative", Score.TWO: "equivocal", Score.THREE: "positive"}


@dataclass(frozen=True)
class IhcResult(SlideResult):
    """The HER2 score of one IHC slide, and what it rests on."""

    patches: PatchGrades | None
    shares: GradeCounts
    """Of the tumour that counts."""
    pieces: tuple[Piece, ...]
    invasive: shapely.Geometry | None
    unusable: UnusablePatches | None = None
    """None where there are none that could count."""
    weakness: Weakness | None = None
    """Why its stain may look weaker than it is."""
    area_confirmed: bool = False
    final_score: Score | None = None
    """The pathologist's own."""
    final_ultralow: bool = False
    """Whether that is 0+."""
    final_up_to_date: bool = True
    """Whether it was given after the last run, and so speaks for the tissue which that could not judge."""
    uncorrected: "Callable[[], IhcResult] | None" = None
    """Gives the result without any edit; None where there has been none."""

    @property
    def automatic_score(self) -> Score | None:
        """What the model alone gave."""
        return (self.uncorrected() if self.uncorrected else self).score

    @property
    def automatic_label(self) -> str:
        """The same in words, ultralow included."""
        own = self.uncorrected() if self.uncorrected else self
        return ULTRALOW if own.ultralow else own.score or "none"

    @cached_property
    def reason(self) -> str | None:
        """Why there is no score."""
        if self.patches is None or (self.coverage.reason and self.shares.score is not Score.THREE and not self.partial):
            return self.coverage.reason
        if self.unassessed.holding_back and self.shares.score not in (Score.TWO, Score.THREE):
            return self.unassessed.reason()
        if self.shares.score is None:
            where = "outside what may be a control" if self.suspects else "in the area that counts"
            return f"Too little tumour was found {where}; paint any that was missed."
        return None

    @property
    def partial(self) -> bool:
        """Whether the score speaks for a chosen region alone."""
        return self.coverage.region is not None and self.coverage.gaps is None

    @property
    def score(self) -> Score | None:
        return None if self.reason else self.shares.score

    @property
    def why_too_low(self) -> str | None:
        """Why the score may be too low, which only the pathologist's own score can settle."""
        if self.weakness is None or self.score in (None, Score.THREE):
            return None
        return f"The slide is {self.weakness}, so the score may be too low: check its control and give your own score."

    @cached_property
    def range(self) -> tuple[Score, Score] | None:
        """What the equivocal patches, the possible controls, the unusable tissue and a weakened stain allow."""
        in_play = [piece for piece in self.pieces if piece.counted or piece.suspect] if self.suspects else []
        scores = [*(self.shares.range or ()), *(piece.score for piece in in_play if piece.score)]
        if self.unusable and self.unassessed.holding_back:
            scores += [self.unusable.bounds()[0], Score.THREE]
        if self.why_too_low:
            scores.append(Score.THREE if self.score is Score.TWO else Score.TWO)
        return (min(scores), max(scores)) if self.score else None

    @property
    def suspects(self) -> list[Piece]:
        return [piece for piece in self.pieces if piece.suspect]

    @cached_property
    def queue(self) -> list[Piece | UnassessedArea | Region]:
        regions = regions_to_review(self.shares, self.patches, self._settled) if self.patches else []
        return [*self.suspects, *self.unassessed.waiting, *regions]

    @property
    def to_look_at(self) -> Sequence[UnassessedArea]:
        return () if self.final_score and self.final_up_to_date else super().to_look_at

    @cached_property
    def needs_review(self) -> bool:
        """Whether anything that is left can change the score."""
        unsettled = self.score and not self._settled
        return bool(self.suspects or self.unassessed.holding_back or self.why_too_low or unsettled)

    @cached_property
    def _settled(self) -> bool:
        if self.unusable:
            return not self.unassessed.holding_back and self.unusable.is_settled(self.pieces)
        return self.patches is None or is_settled(self.shares, self.patches, self.pieces)

    @property
    def ultralow(self) -> bool:
        """Whether the score that stands, the pathologist's or else the computed one, is 0+."""
        return self.final_ultralow if self.final_score else self.score is Score.ZERO and self.shares.ultralow

    @property
    def note(self) -> str | None:
        score = self.final_score or self.score
        if score is Score.ZERO:
            return "0+, ultralow" if self.ultralow else None
        return {Score.ONE: "HER2-low", Score.TWO: "ISH is next"}.get(score) if score else None

    @property
    def confirmed_score(self) -> Score | None:
        """One that a person has given or signed, which alone may be used with ISH."""
        return self.final_score or (self.score if self.reviewed else None)

    @property
    def fractions(self) -> dict[str, float] | None:
        total = self.shares.total
        return {grade.label: self.shares.counts[grade] / total for grade in Grade if grade} if total else None

    @property
    def paper_score(self) -> Score | None:
        return self.shares.paper_score if self.score else None

    @property
    def assessable(self) -> bool:
        return bool(self.final_score or self.score)

    @property
    def needs_attention(self) -> bool:
        return not self.reviewed and (self.needs_review or self.score is None)

    def reading_of(self, entry: UnassessedArea) -> Score | None:
        """The score of the tumour that the model sees in an entry, or None if it sees too little."""
        if (patches := self.patches) is None:
            return None
        window, inside = patches.under(entry.outline)
        return GradeCounts(patches.grades[window] * (patches.tumour[window] & inside), self.shares.focus).score

    def mm2(self, patches: int) -> float | None:
        """The area of so many patches."""
        patch_um = self.patches and self.slide.mpp and self.patches.step * self.slide.mpp
        return round(area_mm2(patches, patch_um), 4) if patch_um else None

    def headline(self) -> str:
        if (score := self.final_score or self.score) is None:
            return f"Not assessable: {(self.reason or '')[:1].lower()}{(self.reason or '')[1:]}"
        text = f"{score}, {_MEANINGS[score]}" + (f" ({self.note})" if self.note else "")
        if self.final_score:
            computed = ULTRALOW if self.score and self.shares.ultralow else self.score
            return f"{text}, by the pathologist; computed: {computed or 'none'}."
        if self.range and self.range[0] != self.range[1]:
            text += f", but anything from {self.range[0]} to {self.range[1]} until reviewed"
        return f"{text}, in the region graded." if self.partial else f"{text}."

    def details(self) -> list[str]:
        """What a reader needs beside the headline."""
        lines = []
        if left_out := [piece for piece in self.suspects if not piece.counted]:
            named = ", ".join(f"{piece.number} ({piece.score})" for piece in left_out)
            lines.append(f"Left out as a possible control: piece {named}.")
        elif self.suspects:
            lines.append("The pieces of tissue differ in score: one may be a control.")
        if self.score and self.coverage.reason and not self.partial:
            lines.append(self.coverage.reason)
        if self.score and not self.final_score:
            lines.append(self.unassessed.reason() or self.why_too_low or "")
        if self.score and self.patches and not (self.suspects or self.unassessed.holding_back or self.why_too_low):
            focus = open_focus(self.shares, self.patches)
            left = "The regions listed could alter the score." if self.needs_review else _SETTLED
            lines.append(_LOOK_AT[focus[0]] if focus else "" if self.reviewed else left)
        if self.score and not self.area_confirmed:
            lines.append("The invasive area is not confirmed.")
        return [line for line in lines if line]

    def lines(self) -> list[str]:
        shares = ", ".join(f"{label} {share:.1%}" for label, share in (self.fractions or {}).items())
        own = [f"By the model alone: {self.automatic_label}."] if self.uncorrected and self.patches else []
        return [f"Of the tumour: {shares}."] * bool(self.score) + own + self.details() + super().lines()

    def to_json(self) -> dict[str, Any]:
        patches, counted = self.patches, self.shares.grades > 0
        confidence = (
            round(float(np.mean(patches.confidence[counted])) / 100, 3) if patches and self.shares.total else None
        )
        return super().to_json() | {
            "score": self.score,
            "score_range": self.range,
            "final_score": self.final_score,
            "automatic_score": self.automatic_score,
            "ultralow": self.ultralow,
            "paper_score": self.paper_score,
            "note": self.note,
            "fractions": self.fractions,
            "mean_confidence": confidence,
            "needs_review": self.needs_review,
            "complete": self.coverage.reason is None and not self.unassessed.holding_back,
            "reason": self.reason or self.coverage.reason or self.unassessed.reason() or self.why_too_low,
            "tissue_mm2": self.coverage.tissue_mm2 and round(self.coverage.tissue_mm2, 4),
            "tumour_mm2": self.mm2(self.shares.total),
            "pieces": [
                {
                    "x": round(piece.point[0]),
                    "y": round(piece.point[1]),
                    "tissue_mm2": self.mm2(piece.tissue),
                    "score": piece.score,
                    "possible_control": piece.suspect,
                    "counted": piece.counted,
                }
                for piece in self.pieces
            ],
            "area_confirmed": self.area_confirmed,
            "reviewed": self.reviewed,
        }
