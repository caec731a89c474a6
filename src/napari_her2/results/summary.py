"""A case's three assays together, at one moment."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from napari_her2.assays.ihc.result import IhcResult
from napari_her2.assays.ish.result import IshResult
from napari_her2.assays.metastasis.result import SlideResult
from napari_her2.assays.metastasis.staging import Stage, stage
from napari_her2.assays.review import review_state
from napari_her2.cases.edits import Edit
from napari_her2.cases.slides import SlideRecord
from napari_her2.guidelines.her2 import Score, Status, Verdict, her2_status


class WorklistState(StrEnum):
    NEEDS_REVIEW = "needs review"
    PROVISIONAL = "provisional"
    INCOMPLETE = "incomplete"
    """Reviewed, but without one stage or a final HER2 status, as when ISH is still to come."""
    DONE = "done"


@dataclass(frozen=True)
class Summary:
    nodes: list[SlideResult]
    ihc: list[IhcResult]
    ish: IshResult | None
    signatures: list[tuple[str, Edit | None]]
    """Each thing that can be reviewed, with the mark that stands on it."""
    unknown: list[str]
    """The IHC and ISH slides that have given no result, and so may be of nodes after all."""

    @cached_property
    def stage(self) -> Stage:
        return stage(self.nodes, self.unknown)

    @property
    def ihc_score(self) -> Score | None:
        """The highest that a person has given or confirmed."""
        scores = [result.confirmed_score for result in self.ihc] + [self.ish.ihc if self.ish else None]
        return max(filter(None, scores), default=None)

    @property
    def her2(self) -> Verdict | None:
        """A slide whose score nobody has confirmed can overturn a negative, and so holds it back."""
        ultralow = any(result.confirmed_score and result.ultralow for result in self.ihc)
        verdict = her2_status(
            self.ihc_score, self.ish.verdict if self.ish else None, ultralow or bool(self.ish and self.ish.ultralow)
        )
        waiting = [result for result in self.ihc if result.confirmed_score is None]
        if verdict and verdict.status is Status.NEGATIVE:
            highest = [result.range[1] if result.range else Score.THREE for result in waiting]
            # In group 3, IHC 2+ leads to a positive, whichever block the ISH was taken to be of.
            decisive = Score.TWO if self.ish and self.ish.group == 3 else Score.THREE
            if max([*highest, self.ihc_score or Score.ZERO]) >= decisive or (waiting and not self.ish):
                return Verdict(Status.NEEDS_REVIEW, "An IHC slide could overturn this negative: settle its score.")
            for slide, result in ((result.slide, result) for result in self.nodes):
                if result.category is None and (slide.assay is None or result.coverage.wrong_assay):
                    question = f"{slide.name} has no result, and could overturn this negative: analyse or remove it."
                    return Verdict(Status.NEEDS_REVIEW, question)
        return verdict

    @property
    def her2_comment(self) -> str | None:
        if self.her2:
            return self.her2.comment
        return "The IHC score is not confirmed." if self.ihc else "The case holds no HER2 assay."

    @property
    def reviewed(self) -> bool:
        return bool(self.signatures) and all(mark for _, mark in self.signatures)

    @property
    def worklist_state(self) -> WorklistState:
        """A case needs review while something in it is undecided, failed or contradictory."""
        open_status = self.her2 and self.her2.status in (
            Status.NEEDS_REVIEW,
            Status.NEEDS_RECOUNT,
            Status.NOT_ASSESSABLE,
        )
        if self.reviewed and not open_status and not any(result.needs_decisions for result in self.nodes):
            final = self.her2 is None or self.her2.status in (Status.POSITIVE, Status.NEGATIVE)
            return WorklistState.DONE if final and (self.stage.settled or not self.nodes) else WorklistState.INCOMPLETE
        nodes = any(
            result.needs_decisions if result.reviewed else result.candidates or not result.complete
            for result in self.nodes
        )
        ihc = any(not result.reviewed and (result.needs_review or result.score is None) for result in self.ihc)
        return WorklistState.NEEDS_REVIEW if open_status or nodes or ihc else WorklistState.PROVISIONAL

    @property
    def slides(self) -> list[SlideRecord]:
        """Those of every assay."""
        fields = self.ish.fields if self.ish else ()
        return [*(r.slide for r in self.nodes), *(r.slide for r in self.ihc), *(field.slide for field in fields)]

    @property
    def notes(self) -> list[str]:
        """What a reader must know about any of the slides, each with its name."""
        paths = Counter(slide.path for slide in self.slides if not slide.is_placeholder)
        twice = "Two images were last seen at this path, and both count. Take the overwritten one out."
        notes = [f"{slide.name}: {note}" for slide in self.slides for note in slide.notes]
        return notes + [f"{path.name}: {twice}" for path, count in paths.items() if count > 1]

    @property
    def models(self) -> list[str]:
        used = [result.coverage.model for result in (*self.nodes, *self.ihc)]  # type: ignore[attr-defined]
        return list(
            dict.fromkeys(filter(None, used + [field.model for field in (self.ish.fields if self.ish else ())]))
        )

    def her2_headline(self) -> str:
        if self.her2 is None:
            return f"HER2: no status. {self.her2_comment}"
        reviewed = all(result.reviewed for result in self.ihc) and (self.ish is None or self.ish.reviewed)
        comment = "" if self.ish and self.her2 is self.ish.verdict else f" {self.her2.comment or ''}".rstrip()
        state = "" if reviewed and self.her2.status is Status.NEEDS_REVIEW else f", {review_state(reviewed)}"
        return f"HER2 {self.her2.status.label}{state}.{comment}"

    def headline(self) -> str:
        """A slide without an assay holds back the stage, but does not by itself make this a case of nodes."""
        parts = [self.her2_headline()] if self.ihc or self.ish else []
        if any(result.slide.assay or result.deposits for result in self.nodes):
            parts.insert(0, f"Nodes: {self.stage.headline()}")
        elif self.nodes:
            more = f" and {len(self.nodes) - 1} more" if self.nodes[1:] else ""
            parts.append(f"Still to analyse: {self.nodes[0].slide.name}{more}.")
        return " ".join(parts)

    def to_json(self) -> dict[str, Any]:
        return {
            "metastasis": {"slides": [r.to_json() for r in self.nodes], **self.stage.to_json()} if self.nodes else None,
            "ihc": graded_json(self.ihc) if self.ihc else None,
            "ish": self.ish and self.ish.to_json(),
            "her2_status": self.her2 and self.her2.status,
            "reason": self.her2_comment,
            "notes": self.notes,
            "reviewed": self.reviewed,
        }


def graded_json(results: list[IhcResult]) -> dict[str, Any]:
    return {"slides": [result.to_json() for result in results], "reviewed": all(result.reviewed for result in results)}
