"""A slide's findings with a person's corrections on top."""

import copy
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import shapely
from scipy.special import expit, logit

from napari_her2.assays.metastasis import ASSAY
from napari_her2.assays.metastasis.deposits import Deposit, DepositFinder
from napari_her2.assays.metastasis.mask import Fragment, Mask, MaskChange
from napari_her2.assays.metastasis.result import SlideResult
from napari_her2.assays.queue import ReviewQueue
from napari_her2.assays.review import Review
from napari_her2.cases.coverage import coverage
from napari_her2.cases.database import Database
from napari_her2.cases.edits import Edit, EditLog
from napari_her2.cases.runs import Run, list_runs, read_findings, standing_runs
from napari_her2.cases.slides import slide_record
from napari_her2.errors import Her2Error
from napari_her2.geometry.regions import EMPTY, polygons, valid_area
from napari_her2.geometry.units import missing_pixel_size
from napari_her2.guidelines.nodes import Category, worst

SENSITIVITIES = range(-3, 4)
_LOG_ODDS_PER_STEP = 0.5
MOST_CANDIDATES = 20
"""How many are listed at a time. The next comes up whenever one is decided."""
OVERRULING = {"add", "remove", "accept", "reject", "checked", "import"}
"""Edits that say: inside `area` the tumour is exactly `outline`, whatever any run finds, before or after."""


class SlideReview(Review[SlideResult]):
    mask: Mask

    def __init__(self, database: Database, slide_id: int, only_run: int | None = None) -> None:
        """With `only_run`, the result is that of one run on a region and speaks for that region alone."""
        self._database, self._slide_id, self._only_run = database, slide_id, only_run
        self.log = EditLog(database, slide_id, ASSAY)
        self.queue = ReviewQueue(database, f"{ASSAY} {slide_id}", lambda: self.result.finds)
        self._basis = {}
        self._seen: object = None
        self._changes: list[MaskChange] = []
        self.refresh()

    def add(self, region: shapely.Geometry) -> None:
        self._overrule("add", region, region)

    def remove(self, region: shapely.Geometry) -> None:
        self._overrule("remove", region, EMPTY)

    def accept(self, deposit: Deposit) -> None:
        """Count a deposit or candidate, with its outline as it is now."""
        self._record(Edit("accept", deposit.parts, deposit.parts, {"score": deposit.score}))

    def reject(self, deposit: Deposit) -> None:
        self._record(Edit("reject", deposit.parts, EMPTY))

    def mark_checked(self, region: shapely.Geometry) -> None:
        """State that in the analysed part of `region` the deposits as they stand are all the tumour there is."""
        region = valid_area(valid_area(region, self.result.slide.canvas) - self.result.not_analysed)
        if not region.area:
            raise Her2Error("That area has not been segmented, so it has no mask to check.")
        near = set(self.mask.within(region.bounds))
        counted = [piece.outline for deposit in self.result.deposits for piece in deposit.pieces if piece in near]
        self._record(
            Edit("checked", region, shapely.GeometryCollection(polygons(shapely.intersection(counted, region))))
        )

    def import_outlines(self, area: shapely.Geometry, tumour: shapely.Geometry, source: str) -> None:
        self._overrule("import", area, tumour, source=source)

    def set_category(self, category: Category | None) -> None:
        """Override the slide's category, as the rule of 200 cells may require; None goes back to measuring."""
        if category not in (None, *Category):
            raise Her2Error(f"'{category}' is not a category: give {', '.join(Category)}.")
        details = {"category": category and Category(category), "measured": self.result.measured}
        self._record(Edit("category", details=details))

    def set_node(self, node: str | None, deposit: Deposit | None = None) -> None:
        """Name the node that a deposit lies in or, without one, that the whole slide is of."""
        self._record(Edit("node", deposit and deposit.parts, details={"node": str(node or "").strip() or None}))

    def set_sentinel(self, sentinel: bool) -> None:
        self._record(Edit("sentinel", details={"sentinel": bool(sentinel)}))

    def set_sensitivity(self, steps: int) -> None:
        """Above 0, lower scores are counted and listed; below 0, only higher ones."""
        if steps not in SENSITIVITIES:
            raise Her2Error(f"The sensitivity must be a whole number from {SENSITIVITIES[0]} to {SENSITIVITIES[-1]}.")
        self._record(Edit("sensitivity", details={"steps": int(steps)}))

    def unfinished(self) -> str | None:
        if self.result.category is None:
            return f"There is no result to sign. {self.result.reason}"
        if self.result.needs_decisions:
            return f"Accept or reject the candidates first ({self.result.undecided}): any could change the result."
        return None

    def find_at(self, place: shapely.Geometry) -> Deposit | None:
        """The first deposit or candidate that reaches into `place`."""
        pieces = set(self.mask.touching(place))
        return next((find for find in self.result.finds if not pieces.isdisjoint(find.pieces)), None)

    @property
    def sensitivity(self) -> int:
        return int(self.log.last("sensitivity").get("steps", 0))

    @property
    def checked(self) -> list[shapely.Geometry]:
        return [edit.area for edit in self.log.edits if edit.kind == "checked"]

    def _statement(self) -> list[Any]:
        return [self.result.category, self.result.complete]

    def _differs_from_format_1(self) -> bool:
        return self._override_is_outdated()

    def _override_is_outdated(self) -> bool:
        """Whether a person has drawn or accepted tumour since they lowered the category, which must not hide it."""
        marked = False
        for edit in reversed(self.log.edits):
            if edit.kind == "category":
                given, measured = (Category(edit.details[key] or Category.NEGATIVE) for key in ("category", "measured"))
                return marked and bool(edit.details["category"]) and given.rank < measured.rank
            marked = marked or (edit.kind in ("add", "accept", "import") and bool(edit.outline))
        return False

    def _refresh(self) -> None:
        slide = slide_record(self._database, self._slide_id)
        runs = list_runs(self._database, slide, ASSAY)
        standing = standing_runs([run for run in runs if self._only_run in (None, run.id)], slide.mpp)
        basis = {"runs": [run.finished for run in runs if run.finished], "mpp": slide.mpp}
        if basis != self._basis:
            self._load(standing, slide.mpp or math.nan)
            self._basis = basis
        kept = self.log.refresh()
        if (slide, len(runs), basis) == self._seen and kept == len(self._changes) == len(self.log.edits):
            return
        self._seen = (slide, len(runs), basis)
        while len(self._changes) > kept:
            self.mask.apply(self._changes.pop().reversed())
        self._changes += [self._apply(edit) for edit in self.log.edits[len(self._changes) :]]
        if self._only_run and standing and standing[0].area:
            outside = slide.canvas - standing[0].area
            self.mask.replace(outside, [])

        found = self._finder.find(*_thresholds(standing, self.sensitivity))
        deposits = tuple(deposit for deposit in found if deposit.counted)
        override = {} if self._only_run or self._override_is_outdated() else self.log.last("category")
        candidates = found[len(deposits) :]
        result = SlideResult(
            slide,
            coverage(slide, standing, runs, "segmented"),
            deposits,
            tuple(candidates[:MOST_CANDIDATES]),
            len(candidates[MOST_CANDIDATES:]),
            reviewed=False,
            overrides={override["measured"]: Category(override["category"])} if override.get("category") else {},
            node=self.log.last("node").get("node"),
            deposit_nodes=self._deposit_nodes(deposits),
            sentinel=self.log.last("sentinel").get("sentinel", False),
            uncorrected=self._uncorrected if self.log.edits and not self._only_run else None,
        )
        self._publish(result)

    def _load(self, runs: list[Run], mpp: float) -> None:
        mask = Mask(mpp)
        for run in runs:
            pieces = tuple(Fragment(*finding) for finding in read_findings(self._database, run))
            if run.area is None:
                mask.apply(MaskChange(added=pieces))
            else:
                mask.replace(run.area, pieces)
        self.mask, self._finder, self._changes = mask, DepositFinder(mask, mpp), []
        self._uncorrected = _category_later(copy.copy(mask), mpp, runs)

    def _apply(self, edit: Edit) -> MaskChange:
        if edit.kind not in OVERRULING:
            return MaskChange()
        return self.mask.overrule(edit.area, edit.outline, edit.details.get("score", 1.0))

    def _deposit_nodes(self, deposits: tuple[Deposit, ...]) -> dict[Deposit, str]:
        edits = [edit for edit in self.log.edits if edit.kind == "node" and edit.area is not None]
        owners = {piece: deposit for deposit in deposits for piece in deposit.pieces} if edits else {}
        named = {
            owners[piece]: edit.details["node"]
            for edit in edits
            for piece in self.mask.touching(edit.area)
            if piece in owners
        }
        return {deposit: node for deposit, node in named.items() if node}

    def _overrule(self, kind: str, area: shapely.Geometry, tumour: shapely.Geometry, **details: Any) -> None:
        slide = self.result.slide
        if slide.mpp is None:
            raise missing_pixel_size(slide.name)
        self._record(Edit(kind, slide.clip(area), valid_area(tumour, slide.canvas), details))


def _thresholds(runs: list[Run], sensitivity: int) -> list[float]:
    """The scores for deposits and for candidates; of several runs, the lowest."""
    scores = [min((run.settings[name] for run in runs), default=1) for name in ("confident_score", "candidate_score")]
    return list(expit(logit(scores) - sensitivity * _LOG_ODDS_PER_STEP).round(6))


def _category_later(mask: Mask, mpp: float, runs: list[Run]) -> Callable[[], Category]:
    """The category of an unedited mask, which is measured only if a report or an export asks for it."""
    confident_score = _thresholds(runs, 0)[0]
    return cache(lambda: worst(d.category for d in DepositFinder(mask, mpp).find(confident_score, confident_score)))
