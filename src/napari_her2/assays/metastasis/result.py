"""What a slide's runs and corrections add up to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import shapely

from napari_her2.assays.base import SlideResult
from napari_her2.assays.metastasis.deposits import Deposit
from napari_her2.assays.unassessed import UnassessedArea
from napari_her2.guidelines.nodes import Category, worst

_PRINTED = 10
"""How many deposits, and how many candidates, a command prints."""


@dataclass(frozen=True)
class NodeResult(SlideResult):
    """The tumour on one slide of lymph nodes."""

    deposits: tuple[Deposit, ...]
    """Most suspicious first."""
    candidates: tuple[Deposit, ...]
    """Worth a look, but not counted until accepted."""
    more_candidates: int
    """How many wait behind those listed."""
    overrides: dict[Category | None, Category]
    """The category that a person has set, under each measured one for which it holds. Under any other it lapses."""
    overrides_whole_slide: bool
    """Whether that category also speaks for what the program has not assessed."""
    node: str | None
    """The node that the whole slide is of."""
    deposit_nodes: dict[Deposit, str]
    sentinel: bool
    uncorrected: Callable[[], Category] | None
    """Gives the category of the model's own deposits; None where nothing has been edited."""

    @property
    def undecided(self) -> int:
        """How many candidates there are, listed or not."""
        return len(self.candidates) + self.more_candidates

    @property
    def needs_decisions(self) -> bool:
        """Whether any candidate could change the category."""
        return bool(self.candidates) and self.category is not Category.MACRO and not self._given_in_full

    @property
    def to_look_at(self) -> Sequence[UnassessedArea]:
        return () if self._given_in_full else super().to_look_at

    @property
    def automatic_category(self) -> Category | None:
        """What the model alone gave."""
        category = self.uncorrected() if self.uncorrected else self.measured
        unfounded = category is Category.NEGATIVE and (self.coverage.reason or self.unassessed.as_found.holding_back)
        return None if unfounded else category

    @property
    def finds(self) -> tuple[Deposit, ...]:
        """Deposits, then candidates."""
        return self.deposits + self.candidates

    @cached_property
    def queue(self) -> tuple[Deposit | UnassessedArea, ...]:
        """Deposits, the tissue to look at yourself, candidates, and last the tissue that has been looked at."""
        looked_at = (entry for entry in self.unassessed.entries if entry.decided)
        return (*self.deposits, *self.unassessed.waiting, *self.candidates, *looked_at)

    @property
    def complete(self) -> bool:
        """If not, there may be more tumour than `category` says."""
        return self.reason is None or self._given_in_full

    @cached_property
    def reason(self) -> str | None:
        """Why what was measured does not speak for the whole slide."""
        return self.coverage.reason or self.unassessed.reason()

    @property
    def _given_in_full(self) -> bool:
        return self.overrides_whole_slide and self.override is not None

    @cached_property
    def measured(self) -> Category | None:
        """The category of the largest deposit, before any override."""
        if self.deposits or self.reason is None:
            return worst(deposit.category for deposit in self.deposits)
        return None

    @property
    def override(self) -> Category | None:
        return self.overrides.get(self.measured)

    @property
    def category(self) -> Category | None:
        """None where the slide is not assessable: it is negative only if all its tissue was judged."""
        category = self.override or self.measured
        return None if category is Category.NEGATIVE and not self.complete else category

    @property
    def tissue_mm2(self) -> float | None:
        return self.coverage.tissue_mm2

    @property
    def tumour_mm2(self) -> float | None:
        looked = self.deposits or self.tissue_mm2 is not None
        return sum(deposit.area_mm2 for deposit in self.deposits) if looked else None

    @property
    def not_analysed(self) -> shapely.Geometry:
        coverage, canvas = self.coverage, self.slide.canvas
        if coverage.model is None:
            return canvas
        return shapely.union_all([coverage.gaps, canvas - (coverage.region or canvas)])

    @property
    def assessable(self) -> bool:
        return self.category is not None

    @property
    def needs_attention(self) -> bool:
        return self.needs_decisions if self.reviewed else bool(self.candidates) or not self.complete

    def node_of(self, deposit: Deposit) -> str | None:
        """The name of the node that a deposit lies in, if it has one."""
        return self.deposit_nodes.get(deposit, self.node)

    def headline(self) -> str:
        reason = self.reason[0].lower() + self.reason[1:] if self.reason else ""
        if self.category is None:
            partial = self.coverage.region or self.coverage.gaps or not self.coverage.reason
            found = "No deposit in the part analysed. " if partial and not self.deposits else ""
            return f"{found}Not assessable: {reason}"
        if self.override:
            measured = self.measured.label if self.measured else "nothing"
            extent = " for the whole slide" * bool(reason and self.complete)
            finding = f"{self.override.label}, set by hand{extent} (measured: {measured})"
        elif self.deposits:
            finding = f"{self.category.label}, largest deposit {max(d.size_mm for d in self.deposits):.3f} mm"
        else:
            count = self.undecided
            finding = f"negative only if no candidate is tumour ({count} to check)" if count else "negative"
        return f"{finding.capitalize()}." if self.complete else f"At least {finding}: {reason}"

    def lines(self) -> list[str]:
        lines = []
        for kind, finds in (("deposit", self.deposits), ("candidate", self.candidates)):
            for find in finds[:_PRINTED]:
                x, y = find.point
                lines.append(f"{kind:10}{find.size_mm:7.3f} mm  score {find.score:.2f}  at x {x:.0f}, y {y:.0f}")
            if finds[_PRINTED:]:
                lines.append(f"and {len(finds) - _PRINTED} more; --json lists them all")
        if self.more_candidates:
            lines.append(f"Further candidates, which come up as these are decided: {self.more_candidates}.")
        return lines + super().lines()

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "tissue_mm2": None if self.tissue_mm2 is None else round(self.tissue_mm2, 4),
            "tumour_mm2": None if self.tumour_mm2 is None else round(self.tumour_mm2, 6),
            "category": self.category,
            "final_category": self.override,
            "measured_category": self.measured,
            "automatic_category": self.automatic_category,
            "complete": self.complete,
            "reason": self.reason,
            "reviewed": self.reviewed,
            "sentinel": self.sentinel,
            "deposits": [deposit.to_json() | {"node": self.node_of(deposit)} for deposit in self.deposits],
            "candidates": [candidate.to_json() | {"node": None} for candidate in self.candidates],
            "more_candidates": self.more_candidates,
        }
