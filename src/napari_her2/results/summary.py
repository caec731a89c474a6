"""A case's assays together, at one moment."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, cast

from napari_her2.assays.base import Conclusion, Result, review_state
from napari_her2.assays.ihc.result import IhcResult
from napari_her2.assays.ish.result import IshResult
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.assays.metastasis.staging import Stage
from napari_her2.assays.registry import ASSAYS
from napari_her2.cases.edits import Edit
from napari_her2.cases.slides import SlideRecord
from napari_her2.guidelines.her2 import Score, Status, Verdict, her2_status


class WorklistState(StrEnum):
    """How far a case has come."""

    NEEDS_REVIEW = "needs review"
    PROVISIONAL = "provisional"
    INCOMPLETE = "incomplete"
    """Reviewed, but without one stage or a final HER2 status, as when ISH is still to come."""
    DONE = "done"


@dataclass(frozen=True)
class Summary:
    """Every result of a case, and the HER2 status that IHC and ISH give together."""

    slides: list[SlideRecord]
    results: dict[str, list[Any]]
    """By the name of the assay."""
    signatures: list[tuple[str, Edit[Any] | None]]
    """Each thing that can be reviewed, with the mark that stands on it."""

    @property
    def nodes(self) -> list[NodeResult]:
        return self.results["metastasis"]

    @property
    def ihc(self) -> list[IhcResult]:
        return self.results["ihc"]

    @property
    def ish(self) -> IshResult | None:
        return next(iter(self.results["ish"]), None)

    @cached_property
    def stage(self) -> Stage:
        return cast(Stage, self.conclusion("metastasis"))

    def conclusion(self, assay: str) -> Conclusion | None:
        """What all the slides of an assay say together."""
        return ASSAYS[assay].conclude(self.results[assay], self.slides)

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
            for result in self.nodes:
                if result.category is None and (result.slide.assay is None or result.coverage.wrong_assay):
                    question = f"{result.name} has no result, and could overturn this negative: analyse or remove it."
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
        status = self.her2.status if self.her2 else None
        is_open = status in (Status.NEEDS_REVIEW, Status.NEEDS_RECOUNT, Status.NOT_ASSESSABLE)
        if is_open or any(result.needs_attention or result.to_look_at for result in self.every_result):
            return WorklistState.NEEDS_REVIEW
        if not self.reviewed:
            return WorklistState.PROVISIONAL
        final = status in (None, Status.POSITIVE, Status.NEGATIVE) and (self.stage.settled or not self.nodes)
        return WorklistState.DONE if final else WorklistState.INCOMPLETE

    @property
    def every_result(self) -> list[Result]:
        return [result for results in self.results.values() for result in results]

    @property
    def notes(self) -> list[str]:
        """What a reader must know about any of the slides, each with its name."""
        paths = Counter(slide.path for slide in self.slides if not slide.is_placeholder)
        twice = "Two images were last seen at this path, and both count. Take the overwritten one out."
        notes = [f"{slide.name}: {note}" for result in self.every_result for slide, note in result.notes]
        return notes + [f"{path.name}: {twice}" for path, count in paths.items() if count > 1]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(model for each in self.every_result for model in each.models.values() if model))

    def her2_headline(self) -> str:
        """The combined status in a sentence or two."""
        if self.her2 is None:
            return f"HER2: no status. {self.her2_comment}"
        reviewed = all(result.reviewed for result in self.ihc) and (self.ish is None or self.ish.reviewed)
        comment = "" if self.ish and self.her2 is self.ish.verdict else f" {self.her2.comment or ''}".rstrip()
        state = "" if reviewed and self.her2.status is Status.NEEDS_REVIEW else f", {review_state(reviewed)}"
        return f"HER2 {self.her2.status.label}{state}.{comment}"

    def headline(self) -> str:
        """The stage and the HER2 status. A slide without an assay does not by itself make this a case of nodes."""
        parts = [self.her2_headline()] if self.ihc or self.ish else []
        if any(result.slide.assay or result.deposits for result in self.nodes):
            parts.insert(0, f"Nodes: {self.stage.headline()}")
        elif self.nodes:
            more = f" and {len(self.nodes) - 1} more" if self.nodes[1:] else ""
            parts.append(f"Still to analyse: {self.nodes[0].slide.name}{more}.")
        return " ".join(parts)

    def to_json(self) -> dict[str, Any]:
        """Each assay's results under its name, null where the case has none, and then what they say together."""
        return {
            **{
                name: ASSAYS[name].to_json(each, self.conclusion(name)) if each else None
                for name, each in self.results.items()
            },
            "her2_status": self.her2 and self.her2.status,
            "reason": self.her2_comment,
            "notes": self.notes,
            "reviewed": self.reviewed,
        }
