"""What a slide's runs and corrections add up to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import shapely

from napari_her2.cases.runs import Run
from napari_her2.cases.slides import SlideRecord
from napari_her2.geometry.units import area_mm2
from napari_her2.guidelines.nodes import Category, worst
from napari_her2.metastasis.deposits import Deposit


@dataclass(frozen=True)
class Coverage:
    """How much of the slide the model has seen."""

    reason: str | None
    """Why the runs do not speak for the whole slide; None when they do."""
    tissue_mm2: float | None = None
    region: shapely.Geometry | None = None
    """Where the runs covered only a part."""
    gaps: shapely.Geometry | None = None
    model: str | None = None
    """The name and the start of the checksum of the last run's model."""


def coverage(slide: SlideRecord, standing: list[Run], every: list[Run]) -> Coverage:
    assessed = [run for run in standing if "reason" not in run.outcome]
    if not assessed:
        if standing:
            return Coverage(standing[-1].outcome["reason"])
        if every and every[-1].finished:
            return Coverage("Its pixel size has changed since it was segmented, so segment it again.")
        return Coverage("Its segmentation has not finished." if every else "It has not been segmented.")
    last = assessed[-1]
    gaps = shapely.union_all([run.gaps for run in assessed])
    tissue = last.outcome["tissue_mm2"] if len(assessed) == 1 else None
    region = None if last.area is None else shapely.union_all([run.area for run in assessed])
    reason = None
    if region is not None:
        reason = "Only a region of it was analysed."
    elif gaps.area:
        reason = f"{area_mm2(gaps.area, last.mpp):.2g} mm² of its tissue could not be read."
    elif scenes := last.outcome["other_scenes"]:
        reason = f"{slide.name} holds {scenes + 1} scans, and only one was analysed."
    model = f"{last.settings['model']} {last.settings['model_checksum'][:12]}"
    return Coverage(reason, tissue, region, gaps if gaps.area else None, model)


@dataclass(frozen=True)
class SlideResult:
    slide: SlideRecord
    coverage: Coverage
    deposits: tuple[Deposit, ...]
    """Most suspicious first."""
    candidates: tuple[Deposit, ...]
    """Worth a look, but not counted until accepted."""
    reviewed: bool
    overrides: dict[Category | None, Category]
    """The category that a person has set, under the measured one that they saw. It lapses if that changes."""
    node: str | None
    """The node that the whole slide is of."""
    deposit_nodes: dict[Deposit, str]
    sentinel: bool

    @property
    def finds(self) -> tuple[Deposit, ...]:
        """The review queue: deposits, then candidates."""
        return self.deposits + self.candidates

    @property
    def complete(self) -> bool:
        """If not, there may be more tumour than `category` says."""
        return self.coverage.reason is None

    @property
    def reason(self) -> str | None:
        return self.coverage.reason

    @cached_property
    def measured(self) -> Category | None:
        if self.deposits or self.complete:
            return worst(deposit.category for deposit in self.deposits)
        return None

    @property
    def override(self) -> Category | None:
        return self.overrides.get(self.measured)

    @property
    def category(self) -> Category | None:
        """None where the slide is not assessable: it is negative only if all its tissue was analysed."""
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
    def status(self) -> str:
        return "reviewed" if self.reviewed else "provisional"

    def node_of(self, deposit: Deposit) -> str | None:
        return self.deposit_nodes.get(deposit, self.node)

    def headline(self) -> str:
        """The result in a sentence or two."""
        reason = self.reason[0].lower() + self.reason[1:] if self.reason else ""
        if self.category is None:
            found = "No deposit in the part analysed. " if self.coverage.region or self.coverage.gaps else ""
            return f"{found}Not assessable: {reason}"
        if self.override:
            finding = (
                f"{self.override.label}, set by hand (measured: {self.measured.label if self.measured else 'nothing'})"
            )
        elif self.deposits:
            finding = f"{self.category.label}, largest deposit {max(d.size_mm for d in self.deposits):.3f} mm"
        else:
            count = len(self.candidates)
            finding = f"negative only if no candidate is tumour ({count} to check)" if count else "negative"
        return f"At least {finding}: {reason}" if reason else f"{finding.capitalize()}."

    def to_json(self) -> dict[str, Any]:
        return {
            "path": str(self.slide.path),
            "mpp": self.slide.mpp,
            "model": self.coverage.model,
            "tissue_mm2": None if self.tissue_mm2 is None else round(self.tissue_mm2, 4),
            "tumour_mm2": None if self.tumour_mm2 is None else round(self.tumour_mm2, 6),
            "category": self.category,
            "measured_category": self.measured,
            "complete": self.complete,
            "reason": self.coverage.reason,
            "reviewed": self.reviewed,
            "sentinel": self.sentinel,
            "deposits": [deposit.to_json() | {"node": self.node_of(deposit)} for deposit in self.deposits],
            "candidates": [candidate.to_json() | {"node": None} for candidate in self.candidates],
        }
