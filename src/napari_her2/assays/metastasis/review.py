"""A slide's findings with a person's corrections on top."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import shapely

from napari_her2.annotations.reading import Corrections
from napari_her2.assays.metastasis.deposits import Deposit
from napari_her2.assays.metastasis.findings import Findings, Tumour
from napari_her2.assays.metastasis.mask import Mask
from napari_her2.assays.metastasis.nodes import Node, tumour_mm2
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.assays.metastasis.sections import Section, covered, merged, replacing, split
from napari_her2.assays.metastasis.stored import (
    EDIT_TYPES,
    NAME,
    SENSITIVITIES,
    CategoryOverride,
    InVessel,
    NodeFacts,
    NodeName,
    Overruling,
    SegmentationOutcome,
    SegmentationSettings,
    Sensitivity,
    Sentinel,
)
from napari_her2.assays.queue import ReviewQueue
from napari_her2.assays.review import Review
from napari_her2.assays.unassessed import Unassessed, UnassessedArea
from napari_her2.cases.edits import Edit
from napari_her2.cases.runs import RunHistory, coverage
from napari_her2.cases.slides import SlideRecord, list_slides
from napari_her2.errors import Her2Error
from napari_her2.geometry.regions import EMPTY, clusters, greatest_extent, polygons, valid_area
from napari_her2.geometry.units import missing_pixel_size
from napari_her2.guidelines.nodes import JOIN_UM, Category, Extension, Site, deposit_category

MOST_CANDIDATES = 20
"""How many are listed at a time. The next comes up whenever one is decided."""


class NodeReview(Review[NodeResult]):
    """A node slide's nodes and deposits, and the means to correct them. Regions are in level-0 pixels."""

    settings_type, outcome_type, edit_types = SegmentationSettings, SegmentationOutcome, EDIT_TYPES
    outlines_are_tumour = True
    listed_column = "node"

    @property
    def mask(self) -> Mask:
        """The tumour as it stands, candidates included."""
        return self._findings.mask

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

    def add_node(self, outline: shapely.Geometry) -> None:
        """Outline a node. It takes the place, and the name, of those that it mostly covers."""
        self._require_mpp()
        old = covered(self.result.tumour.sections, outline := self.result.slide.clip(outline))
        self._reshape("add node", old, [Section(outline, merged(old).facts)])

    def remove_node(self, node: Node) -> None:
        """State that a section is no node. Any tumour in it stays, to be classed."""
        self._reshape("remove node", [node.section], [])

    def split_node(self, line: shapely.LineString) -> None:
        """Make two nodes of the one that a line runs right across."""
        tumour = [piece.outline for deposit in self.result.deposits for piece in deposit.pieces]
        section, parts = split(self.result.tumour.sections, line, tumour)
        if self.result.node and not (section.facts.name or section.facts.nodule):
            raise Her2Error(f"The whole slide is named as one node, {self.result.node}: clear that name first.")
        self._reshape("split node", [section], parts)

    def merge_nodes(self, nodes: Sequence[Node]) -> None:
        """State that some sections on this slide are one node."""
        if len(sections := list(dict.fromkeys(node.section for node in nodes))) < 2:
            raise Her2Error("Merging takes two nodes or more: draw a line from one into the other.")
        self._reshape("merge nodes", sections, [merged(sections)])

    def name_node(self, node: Node, name: str | None) -> None:
        """Name a section. Those of one name are one node, on whichever slides they lie."""
        self._restate("name node", [node], name=str(name or "").strip() or None)

    def confirm_nodes(self) -> None:
        """State that the outlines are right, and that each section without a name is on no other slide of the case."""
        if not self.result.nodes:
            raise Her2Error("The slide has no node to confirm: outline those that you see.")
        identities = tuple(slide.identity for slide in list_slides(self._database))
        self._restate("confirm nodes", self.result.nodes, confirmed_with=identities)

    def set_extension(self, node: Node, extension: Extension | None) -> None:
        """State a node's extranodal extension; None goes back to the suggestion."""
        if extension not in (None, *Extension):
            raise Her2Error(f"'{extension}' is not an extranodal extension: give {', '.join(Extension)}.")
        if extension and node.category is Category.NEGATIVE:
            raise Her2Error("Draw or accept the node's tumour first.")
        self._restate(
            "extension", [node], extension=extension and Extension(extension), suggested=node.suggested_extension
        )

    def set_over_200_cells(self, node: Node, over: bool | None) -> None:
        """State whether you count more than 200 tumour cells in a section; None goes back to the estimate."""
        if over is not None and not node.deposits:
            raise Her2Error("Draw or accept the node's tumour first.")
        by_cells = None if over is None else Category.MICRO if over else Category.ITC
        self._restate("cells", [node], by_cells=by_cells, counted_mm2=tumour_mm2(node.deposits))

    def set_site(self, deposit: Deposit, site: Site) -> None:
        """Accept a find, and class it: as part of the nearest node, as a nodule in fat, or as tumour in a vessel."""
        if site not in (Site.NODE, Site.NODULE, Site.VESSEL):
            raise Her2Error(f"'{site}' is not a class of tumour: give node, nodule or vessel.")
        if site == Site.VESSEL:
            return self._record(Edit("vessel", InVessel(score=deposit.score), deposit.parts, deposit.parts))
        tumour = self.result.tumour
        nodes = [section for section in tumour.sections if not section.facts.nodule]
        if site == Site.NODE and not nodes:
            raise Her2Error("The slide has no node for it to belong to: outline the node.")
        if deposit in tumour.in_vessels:
            self._record(Edit("no vessel", Overruling(score=deposit.score), deposit.parts, deposit.parts))
        elif not deposit.decided:
            self.accept(deposit)
        accepted = next((each for each in self.result.deposits if each.holds(deposit.point)), None)
        if accepted is None or (self.result.site_of(accepted) == site and self.result.node_with(accepted)):
            return None
        tumour = self.result.tumour
        # Tumour may curve round a node that it is no part of.
        own = [place.section for place in tumour.places[accepted]]
        others = shapely.union_all([EMPTY, *(section.outline for section in tumour.sections if section not in own)])
        hull = valid_area(accepted.parts.convex_hull - others)
        if site == Site.NODULE:
            return self._reshape("nodule", [], [Section(hull, NodeFacts(nodule=True))])
        nearest = min(nodes, key=lambda section: section.outline.distance(hull))
        whole = nearest.facts.merged or len(polygons(nearest.outline)) == 1
        wider = Section(nearest.outline | hull, nearest.facts.model_copy(update={"merged": whole}))
        return self._reshape("in node", [nearest], [wider])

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
        if self.result.needs_classing:
            return "First class the tumour that lies outside the nodes: the slide's category rests on it."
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
        self._earlier: dict[object, Category] = {}

    def _statement(self) -> list[Any]:
        return [self.result.category, self.result.complete]

    def _differs_from_format_1(self) -> bool:
        return self._override_is_outdated()

    def _override_is_outdated(self) -> bool:
        """Whether a person has drawn, accepted or counted tumour since they lowered the category."""
        marked = False
        for edit in reversed(self.log.edits):
            if isinstance(given := edit.details, CategoryOverride):
                return marked and bool(given.category and given.measured and given.category.rank < given.measured.rank)
            marked |= edit.kind in ("add", "accept", "import", "no vessel", "in node", "nodule") and bool(edit.outline)
            marked |= edit.kind == "cells" and given.nodes[0].by_cells is Category.MICRO
        return False

    def _derive(self, kept: int) -> NodeResult:
        (slide,), (history,), edits = self.slides, self.runs.values(), self.log.edits
        standing = self._standing(slide)
        if self._loaded != self._provenance:
            self._findings, self._loaded = Findings.read(self._database, standing, slide.mpp), self._provenance
            unedited = self._findings.unedited()
            self._uncorrected = cache(lambda: unedited.measure().category)  # only reports and exports ask for it
        self._findings.follow(edits, kept)
        if self._only_run and standing and standing[0].area:
            self.mask.replace(slide.canvas - standing[0].area, [])

        tumour = self._findings.measure(edits)
        deposits = tuple(tumour.places)
        override = None if self._only_run else self._override()
        up_to_date = override is not None and override.has_seen(self.run_times, slide.mpp)
        name, sentinel = self.log.last(NodeName), self.log.last(Sentinel)
        unassessed = self._unassessed(slide, standing)
        return NodeResult(
            slide,
            coverage(slide, standing, history, "segmented"),
            deposits,
            tuple(tumour.candidates[:MOST_CANDIDATES]),
            len(tumour.candidates[MOST_CANDIDATES:]),
            tumour,
            unassessed=unassessed.held_back_by(_could_upstage(unassessed, tumour)),
            overrides=override.by_measured(up_to_date) if override else {},
            overrides_whole_slide=up_to_date,
            node=name.node if name else None,
            deposit_nodes=self._deposit_nodes(deposits),
            sentinel=bool(sentinel and sentinel.sentinel),
            uncorrected=self._uncorrected if edits and not self._only_run else None,
        )

    def _override(self) -> CategoryOverride | None:
        """The category that a person last gave, unless it has lapsed for good."""
        given = self.log.of(CategoryOverride)
        if not given or self._override_is_outdated():
            return None
        (slide,), (history,), override = self.slides, self.runs.values(), given[-1].details
        if override.category is None or override.runs is None:
            return override
        # What made it lapse may since have gone with its run or its pixel size, and that must not bring it back.
        runs = history.heeded
        for count in range(len(override.runs), len(runs) + 1):
            first = count == len(override.runs)
            mpp = override.mpp if first else runs[count - 1].mpp
            if count < len(runs) or mpp != slide.mpp:
                edits = [edit for edit in self.log.edits if count == len(runs) or edit.time < runs[count].finished]
                measured = self._measured_then(RunHistory(runs[:count], {}), mpp, edits)
                if measured not in override.by_measured(first):
                    return None
        return override

    def _measured_then(self, history: RunHistory, mpp: float | None, edits: list[Edit[Any]]) -> Category:
        """The measured category in an earlier state of the slide."""
        key = len(history.finished), mpp, tuple(edit.time for edit in edits)
        if key not in self._earlier:
            tumour = Findings.read(self._database, history.standing(mpp), mpp).follow(edits).measure(edits)
            self._earlier[key] = tumour.category
        return self._earlier[key]

    def _reshape(self, kind: str, old: Sequence[Section], new: Sequence[Section]) -> None:
        if not set(old).issubset(self.result.tumour.sections):
            raise Her2Error("That node has been changed since: take it from the slide's present result.")
        self._record(replacing(kind, old, new))

    def _restate(self, kind: str, nodes: Sequence[Node], **facts: Any) -> None:
        new = [Section(node.outline, node.section.facts.model_copy(update=facts)) for node in nodes]
        self._reshape(kind, [node.section for node in nodes], new)

    def _require_mpp(self) -> None:
        if (slide := self.result.slide).mpp is None:
            raise missing_pixel_size(slide.name)

    def _deposit_nodes(self, deposits: tuple[Deposit, ...]) -> dict[Deposit, str]:
        edits = [edit for edit in self.log.of(NodeName) if edit.area is not None]
        owners = {piece: deposit for deposit in deposits for piece in deposit.pieces} if edits else {}
        named = {owners[p]: edit.details.node for edit in edits for p in self.mask.touching(edit.area) if p in owners}
        return {deposit: node for deposit, node in named.items() if node}

    def _overrule(self, kind: str, area: shapely.Geometry, tumour: shapely.Geometry, source: str | None = None) -> None:
        self._require_mpp()
        slide = self.result.slide
        self._record(Edit(kind, Overruling(source=source), slide.clip(area), valid_area(tumour, slide.canvas)))


def _could_upstage(unassessed: Unassessed, tumour: Tumour) -> list[shapely.Geometry]:
    """The areas that would raise the slide's category, or make a node positive, if deposits went on under them.

    Even a thin line may cut a deposit in two.
    """
    category, deposits = tumour.category, [each for each in tumour.places if each not in tumour.in_vessels]
    positive = {focus.section for focus in tumour.foci if focus.category.is_positive}
    isolated = {focus.deposit for focus in tumour.foci if focus.section and focus.section not in positive}
    if category is Category.MACRO:
        deposits = [each for each in deposits if each in isolated]
    if not deposits:
        return []
    mpp, pieces = deposits[0].mpp, (piece.outline for deposit in deposits for piece in deposit.pieces)
    if not (areas := unassessed.meeting(pieces, JOIN_UM / mpp)):
        return []
    shapes = np.array([*areas, *(deposit.parts for deposit in deposits)], object)
    numbers = clusters(len(shapes), shapely.STRtree(shapes).query(areas, "dwithin", JOIN_UM / mpp))
    sizes_mm = {n: math.dist(*greatest_extent(shapes[numbers == n])) * mpp / 1000 for n in set(numbers[: len(areas)])}
    lower = {n for deposit, n in zip(deposits, numbers[len(areas) :], strict=True) if deposit in isolated}
    raised = {
        n for n, mm in sizes_mm.items() if deposit_category(mm).rank > (Category.ITC if n in lower else category).rank
    }
    return [area for area, n in zip(areas, numbers, strict=False) if n in raised]
