"""A slide's findings with a person's corrections on top."""

import copy
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import shapely

from napari_her2.annotations.reading import Corrections
from napari_her2.assays.metastasis.deposits import Deposit, DepositFinder
from napari_her2.assays.metastasis.mask import Fragment, Mask
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.assays.metastasis.stored import (
    EDIT_TYPES,
    NAME,
    SENSITIVITIES,
    CategoryOverride,
    NodeName,
    Overruling,
    Segmentation,
    SegmentationOutcome,
    SegmentationSettings,
    Sensitivity,
    Sentinel,
)
from napari_her2.assays.queue import ReviewQueue
from napari_her2.assays.review import Change, Review
from napari_her2.assays.unassessed import Unassessed, UnassessedArea
from napari_her2.cases.edits import Edit
from napari_her2.cases.runs import coverage, read_findings
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import Her2Error
from napari_her2.geometry.regions import EMPTY, clusters, greatest_extent, polygons, valid_area
from napari_her2.geometry.units import missing_pixel_size
from napari_her2.guidelines.nodes import JOIN_UM, Category, deposit_category, worst

_LOG_ODDS_PER_STEP = 0.5
"""How far one step of sensitivity moves both thresholds."""
MOST_CANDIDATES = 20
"""How many are listed at a time. The next comes up whenever one is decided."""


class NodeReview(Review[NodeResult]):
    """A node slide's deposits, and the means to correct them. Regions are in level-0 pixels."""

    settings_type, outcome_type, edit_types = SegmentationSettings, SegmentationOutcome, EDIT_TYPES
    outlines_are_tumour = True
    listed_column = "node"
    mask: Mask

    def add(self, region: shapely.Geometry) -> None:
        """Mark a region as tumour."""
        self._overrule("add", region, region)

    def remove(self, region: shapely.Geometry) -> None:
        """Mark a region as free of tumour."""
        self._overrule("remove", region, EMPTY)

    def accept(self, deposit: Deposit) -> None:
        """Count a deposit or candidate, with its outline as it is now."""
        self._record(Edit("accept", Overruling(score=deposit.score), deposit.parts, deposit.parts))

    def reject(self, deposit: Deposit) -> None:
        """State that a deposit or candidate is not tumour."""
        self._record(Edit("reject", Overruling(), deposit.parts, EMPTY))

    def mark_checked(self, region: shapely.Geometry) -> None:
        """State that in the analysed part of `region` the deposits as they stand are all the tumour there is."""
        region = valid_area(valid_area(region, self.result.slide.canvas) - self.result.not_analysed)
        if not region.area:
            raise Her2Error("That area has not been segmented, so it has no mask to check.")
        near = set(self.mask.within(region.bounds))
        counted = [piece.outline for deposit in self.result.deposits for piece in deposit.pieces if piece in near]
        tumour = shapely.GeometryCollection(polygons(shapely.intersection(counted, region)))
        self._record(Edit("checked", Overruling(), region, tumour))

    def import_outlines(self, slide: SlideRecord, corrections: Corrections, source: str) -> None:
        self._overrule("import", corrections.area, corrections.tumour, source)

    def set_category(self, category: Category | None) -> None:
        """Give your own category for the whole slide, whatever was analysed; None goes back to measuring."""
        if category not in (None, *Category):
            raise Her2Error(f"'{category}' is not a category: give {', '.join(Category)}.")
        measured, mpp = self.result.measured, self.result.slide.mpp
        given = CategoryOverride(category=category, measured=measured, runs=self.run_times, mpp=mpp)
        self._record(Edit("category", given))

    def set_node(self, node: str | None, deposit: Deposit | None = None) -> None:
        """Name the node that a deposit lies in or, without one, that the whole slide is of."""
        self._record(Edit("node", NodeName(node=str(node or "").strip() or None), deposit and deposit.parts))

    set_listed = set_node

    @property
    def listed(self) -> str | None:
        return self.result.node

    def set_sentinel(self, sentinel: bool) -> None:
        """State whether the slide is of sentinel nodes."""
        self._record(Edit("sentinel", Sentinel(sentinel=bool(sentinel))))

    def set_sensitivity(self, steps: int) -> None:
        """Above 0, lower scores are counted and listed; below 0, only higher ones."""
        if steps not in SENSITIVITIES:
            raise Her2Error(f"The sensitivity must be a whole number from {SENSITIVITIES[0]} to {SENSITIVITIES[-1]}.")
        self._record(Edit("sensitivity", Sensitivity(steps=int(steps))))

    def why_not_signable(self) -> str | None:
        if self.result.needs_decisions:
            return f"Accept or reject the candidates first ({self.result.undecided}): any could change the result."
        return super().why_not_signable()

    def find_at(self, place: shapely.Geometry) -> Deposit | None:
        """The first deposit or candidate that reaches into `place`."""
        pieces = set(self.mask.touching(place))
        return next((find for find in self.result.finds if not pieces.isdisjoint(find.pieces)), None)

    @property
    def sensitivity(self) -> int:
        return given.steps if (given := self.log.last(Sensitivity)) else 0

    @property
    def checked(self) -> list[shapely.Geometry]:
        """The areas that a person has marked as checked."""
        return [edit.area for edit in self.log.edits if edit.kind == "checked"]

    def _begin(self) -> None:
        self.queue = ReviewQueue[Deposit | UnassessedArea](
            self._database, f"{NAME} {self._slide_id}", lambda: self.result.queue
        )
        self._loaded: object = None

    def _statement(self) -> list[Any]:
        return [self.result.category, self.result.complete]

    def _differs_from_format_1(self) -> bool:
        return self._override_is_outdated()

    def _override_is_outdated(self) -> bool:
        """Whether a person has drawn or accepted tumour since they lowered the category, which must not hide it."""
        marked = False
        for edit in reversed(self.log.edits):
            if isinstance(given := edit.details, CategoryOverride):
                return marked and bool(given.category and given.measured and given.category.rank < given.measured.rank)
            marked = marked or (edit.kind in ("add", "accept", "import") and bool(edit.outline))
        return False

    def _derive(self, kept: int) -> NodeResult:
        (slide,), (history,) = self.slides, self.runs.values()
        standing = self._standing(slide)
        if self._loaded != self._provenance:
            self._load(standing, slide.mpp or math.nan)
            self._loaded = self._provenance
        while len(self._changes) > kept:
            self.mask.apply(self._changes.pop().reversed())
        self._changes += [self._apply(edit) for edit in self.log.edits[len(self._changes) :]]
        if self._only_run and standing and standing[0].area:
            self.mask.replace(slide.canvas - standing[0].area, [])

        found = self._finder.find(*_thresholds(standing, self.sensitivity))
        deposits = tuple(deposit for deposit in found if deposit.counted)
        candidates = found[len(deposits) :]
        override = None if self._only_run or self._override_is_outdated() else self.log.last(CategoryOverride)
        up_to_date = override is not None and override.has_seen(self.run_times, slide.mpp)
        name, sentinel = self.log.last(NodeName), self.log.last(Sentinel)
        unassessed = self._unassessed(slide, standing)
        return NodeResult(
            slide,
            coverage(slide, standing, history, "segmented"),
            deposits,
            tuple(candidates[:MOST_CANDIDATES]),
            len(candidates[MOST_CANDIDATES:]),
            unassessed=unassessed.held_back_by(_could_upstage(unassessed, deposits)),
            overrides=override.by_measured(up_to_date) if override else {},
            overrides_whole_slide=up_to_date,
            node=name.node if name else None,
            deposit_nodes=self._deposit_nodes(deposits),
            sentinel=bool(sentinel and sentinel.sentinel),
            uncorrected=self._uncorrected if self.log.edits and not self._only_run else None,
        )

    def _load(self, runs: list[Segmentation], mpp: float) -> None:
        mask = Mask(mpp)
        for run in runs:
            pieces = tuple(Fragment(*finding) for finding in read_findings(self._database, run))
            if run.area is None:
                mask.apply(Change(added=pieces))
            else:
                mask.replace(run.area, pieces)
        self.mask, self._finder, self._changes = mask, DepositFinder(mask, mpp), list[Change[Fragment]]()
        self._uncorrected = _category_later(copy.copy(mask), mpp, runs)

    def _apply(self, edit: Edit[Any]) -> Change[Fragment]:
        if not isinstance(edit.details, Overruling):
            return Change()
        return self.mask.overrule(edit.area, edit.outline, edit.details.score)

    def _deposit_nodes(self, deposits: tuple[Deposit, ...]) -> dict[Deposit, str]:
        edits = [edit for edit in self.log.of(NodeName) if edit.area is not None]
        owners = {piece: deposit for deposit in deposits for piece in deposit.pieces} if edits else {}
        named = {owners[p]: edit.details.node for edit in edits for p in self.mask.touching(edit.area) if p in owners}
        return {deposit: node for deposit, node in named.items() if node}

    def _overrule(self, kind: str, area: shapely.Geometry, tumour: shapely.Geometry, source: str | None = None) -> None:
        slide = self.result.slide
        if slide.mpp is None:
            raise missing_pixel_size(slide.name)
        self._record(Edit(kind, Overruling(source=source), slide.clip(area), valid_area(tumour, slide.canvas)))


def _could_upstage(unassessed: Unassessed, deposits: tuple[Deposit, ...]) -> list[shapely.Geometry]:
    """The areas that would raise the slide's category if the deposits beside them went on under them.

    Even a thin line may cut a deposit in two.
    """
    category = worst(deposit.category for deposit in deposits)
    if category in (Category.NEGATIVE, Category.MACRO):
        return []
    mpp, pieces = deposits[0].mpp, (piece.outline for deposit in deposits for piece in deposit.pieces)
    if not (areas := unassessed.meeting(pieces, JOIN_UM / mpp)):
        return []
    shapes = np.array([*areas, *(deposit.parts for deposit in deposits)], object)
    numbers = clusters(len(shapes), shapely.STRtree(shapes).query(areas, "dwithin", JOIN_UM / mpp))
    sizes_mm = {n: math.dist(*greatest_extent(shapes[numbers == n])) * mpp / 1000 for n in set(numbers[: len(areas)])}
    return [area for area, n in zip(areas, numbers, strict=False) if deposit_category(sizes_mm[n]).rank > category.rank]


def _thresholds(runs: list[Segmentation], sensitivity: int) -> list[float]:
    """The scores for deposits and for candidates; of several runs, the lowest."""
    scores = np.min([(1, 1), *((run.settings.confident_score, run.settings.candidate_score) for run in runs)], axis=0)
    return list((scores / (scores + (1 - scores) * math.exp(sensitivity * _LOG_ODDS_PER_STEP))).round(6))


def _category_later(mask: Mask, mpp: float, runs: list[Segmentation]) -> Callable[[], Category]:
    """The category of an unedited mask, which is measured only if a report or an export asks for it."""
    confident_score = _thresholds(runs, 0)[0]
    return cache(lambda: worst(d.category for d in DepositFinder(mask, mpp).find(confident_score, confident_score)))
