"""What a slide's runs and corrections add up to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import shapely

from napari_her2.assays.base import SlideResult
from napari_her2.assays.metastasis.deposits import Deposit
from napari_her2.assays.metastasis.findings import Tumour
from napari_her2.assays.metastasis.nodes import REACH_UM, Focus, Node
from napari_her2.assays.metastasis.sections import Section
from napari_her2.assays.unassessed import UnassessedArea
from napari_her2.guidelines.nodes import Category, Site, deposit_category, worst

_PRINTED = 10
"""How many deposits, and how many candidates, a command prints."""
_NO_NODE = "No lymph node was found on it; outline any that you see."


@dataclass(frozen=True)
class NodeResult(SlideResult):
    """The nodes on one slide, and the tumour in and beside them."""

    deposits: tuple[Deposit, ...]
    """Most suspicious first."""
    candidates: tuple[Deposit, ...]
    """Worth a look, but not counted until accepted."""
    more_candidates: int
    """How many wait behind those listed."""
    tumour: Tumour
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
    def needs_classing(self) -> bool:
        """Whether the category rests on tumour outside the nodes that nobody has looked at."""
        unseen = {deposit for deposit in self.apart if not deposit.decided}
        rest = worst(focus.category for focus in self.tumour.foci if focus.deposit not in unseen)
        return rest is not self.tumour.category and not self._given_in_full

    @property
    def outlined(self) -> bool:
        """Whether `nodes` are all that the slide has. If not, they have not been sought."""
        return self.tumour.outlined

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """The sections of nodes, and the nodules in fat, from left to right."""
        return tuple(self._node(number, section) for number, section in enumerate(self._sections, 1))

    @property
    def _sections(self) -> list[Section]:
        """A nodule is its tumour, so a slide that a person calls negative has none."""
        return [each for each in self.tumour.sections if not (each.facts.nodule and self.override is Category.NEGATIVE)]

    @cached_property
    def apart(self) -> tuple[Deposit, ...]:
        """The deposits that lie outside every node, and that a person has still to class."""
        return tuple(deposit for deposit in self.deposits if self.site_of(deposit) is Site.UNCLASSED)

    @cached_property
    def foci(self) -> Sequence[Focus]:
        """What the stage counts. An override becomes the category of the worst, and the ceiling for the others."""
        foci, override, sections = self.tumour.foci, self.override, self._sections
        if override is None:
            return foci
        foci = [focus for focus in foci if focus.section in (None, *sections)]
        if not foci:
            return [Focus(None, sections[0] if len(sections) == 1 else None, 0, *[override] * 3)]
        first, *others = sorted(foci, key=lambda focus: -focus.category.rank)
        capped = (Focus(*each[:3], *(min(c, override, key=lambda c: c.rank) for c in each[3:])) for each in others)
        return [Focus(*first[:3], *[override] * 3), *capped]

    @property
    def cells_in_doubt(self) -> bool:
        """Whether a node's number of tumour cells is too near 200 to give its category."""
        return any(focus.lowest is not focus.highest for focus in self.foci)

    @property
    def unplaced(self) -> Category | None:
        """A category that a person gave without drawing the tumour, and that may be of any of the slide's nodes."""
        several = not self.tumour.foci and len(self.tumour.sections) > 1
        return self.override if several and self.override is not Category.NEGATIVE else None

    @cached_property
    def count_rests_on_candidates(self) -> bool:
        """Whether a candidate lies in a node that is not positive, and that it could make so."""
        if not (self.slide.mpp and self.candidates) or (self.override and not self.override.is_positive):
            return False
        nodes = [node.outline for node in self.nodes if not (node.category and node.category.is_positive)]
        pieces = shapely.STRtree([piece.outline for each in self.tumour.candidates for piece in each.pieces])
        return any(pieces.query(node, "dwithin", REACH_UM / self.slide.mpp).size for node in nodes)

    @property
    def to_look_at(self) -> Sequence[UnassessedArea]:
        return () if self._given_in_full else super().to_look_at

    @property
    def automatic_category(self) -> Category | None:
        """What the model alone gave."""
        category = self.uncorrected() if self.uncorrected else self.measured
        unfounded = category is Category.NEGATIVE and (self.coverage.reason or self.unassessed.as_found.holding_back)
        return None if unfounded or (category is Category.NEGATIVE and self.reason == _NO_NODE) else category

    @property
    def finds(self) -> tuple[Deposit, ...]:
        """Deposits, then candidates."""
        return self.deposits + self.candidates

    @cached_property
    def queue(self) -> tuple[Deposit | UnassessedArea, ...]:
        """Deposits, first those in nodes; the tissue to look at yourself; candidates; and the tissue looked at."""
        deposits = sorted(self.deposits, key=lambda deposit: self.site_of(deposit) not in (None, Site.NODE))
        looked_at = (entry for entry in self.unassessed.entries if entry.decided)
        return (*deposits, *self.unassessed.waiting, *self.candidates, *looked_at)

    @property
    def complete(self) -> bool:
        """If not, there may be more tumour than `category` says."""
        return self.reason is None or self._given_in_full

    @cached_property
    def reason(self) -> str | None:
        """Why what was measured does not speak for the whole slide."""
        has_node = self.tumour.sections or self.tumour.category.is_positive or not self.outlined
        return self.coverage.reason or self.unassessed.reason() or (None if has_node else _NO_NODE)

    @property
    def _given_in_full(self) -> bool:
        return self.overrides_whole_slide and self.override is not None

    @cached_property
    def measured(self) -> Category | None:
        """The category of the worst node, before any override."""
        return self.tumour.category if self.tumour.foci or self.reason is None else None

    @property
    def override(self) -> Category | None:
        return self.overrides.get(self.measured)

    @property
    def category(self) -> Category | None:
        """None where the slide is not assessable: it is negative only if all its tissue was judged."""
        category = self.override or self.measured
        return None if category is Category.NEGATIVE and not self.complete else category

    @property
    def largest_deposit_mm(self) -> float | None:
        """Tumour in vessels aside."""
        return max((focus.deposit.size_mm for focus in self.tumour.foci if focus.deposit), default=None)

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
        return self.needs_decisions if self.reviewed else bool(self.candidates or self.apart) or not self.complete

    def node_of(self, deposit: Deposit) -> str | None:
        """The name of the node that a deposit lies in, if it has one."""
        node = self.node_with(deposit)
        return self.name_at(deposit, node.section if node else None)

    def node_with(self, deposit: Deposit) -> Node | None:
        """The node that holds a deposit, or most of it."""
        places = () if deposit in self.tumour.in_vessels else self.tumour.places.get(deposit, ())
        return next((node for place in places[:1] for node in self.nodes if node.section is place.section), None)

    def name_at(self, deposit: Deposit | None, section: Section | None) -> str | None:
        """The name given to a deposit's node; failing that to its section, or to the slide unless it lies outside."""
        if deposit in self.deposit_nodes and deposit:
            return self.deposit_nodes[deposit]
        if section is None:
            return None if deposit and self.outlined else self.node
        own = section.facts.name or (None if section.facts.nodule else self.node)
        named = (
            name
            for each, name in self.deposit_nodes.items()
            for place in self.tumour.places[each][:1]
            if place.section is section
        )
        return own or next(named, None)

    def site_of(self, deposit: Deposit) -> Site | None:
        """Where a deposit lies. None for a candidate, and where the nodes have not been outlined."""
        if deposit in self.tumour.in_vessels:
            return Site.VESSEL
        if places := self.tumour.places.get(deposit):
            return Site.NODULE if places[0].section.facts.nodule else Site.NODE
        if not (self.outlined and deposit.counted):
            return None
        return Site.NODE if deposit in self.deposit_nodes else Site.UNCLASSED

    def category_of(self, deposit: Deposit) -> Category | None:
        """None if it does not count. A person's own count of cells goes before the estimate."""
        if not deposit.counted or deposit in self.tumour.in_vessels:
            return None
        node = self.node_with(deposit) if deposit.cells and deposit.category.is_positive else None
        return deposit_category(deposit.size_mm) if node and node.by_cells is Category.ITC else deposit.category

    def whereabouts(self, deposit: Deposit) -> str:
        """Its node or its site in a few words, or nothing."""
        site, node, name = self.site_of(deposit), self.node_with(deposit), self.node_of(deposit)
        if site in (Site.VESSEL, Site.UNCLASSED):
            return "in a vessel, not counted" if site is Site.VESSEL else "outside the nodes, to be classed"
        return node.title if node and node.name == name else f"node {name}" * bool(name and deposit.counted)

    def _node(self, number: int, section: Section) -> Node:
        foci = [focus for focus in self.foci if focus.section is section]
        deposits = tuple(dict.fromkeys(focus.deposit for focus in foci if focus.deposit))
        category = worst(focus.category for focus in foci)
        places = [place for deposit in deposits for place in self.tumour.places[deposit] if place.section is section]
        return Node(
            number,
            section,
            self.slide.mpp or 0,
            self.name_at(None, section),
            None if category is Category.NEGATIVE and (self.unplaced or not self.complete) else category,
            deposits,
            0 if section.facts.nodule else max((place.beyond_mm for place in places), default=0),
        )

    def headline(self) -> str:
        reason = self.reason[0].lower() + self.reason[1:] if self.reason else ""
        if self.category is None:
            partial = (
                self.coverage.region or self.coverage.gaps or (self.unassessed.reason() and not self.coverage.reason)
            )
            found = "No deposit in the part analysed. " if partial and not self.deposits else ""
            return f"{found}Not assessable: {reason}"
        if self.override:
            measured = self.measured.label if self.measured else "nothing"
            extent = " for the whole slide" * bool(reason and self.complete)
            finding = f"{self.override.label}, set by hand{extent} (measured: {measured})"
        elif self.foci:
            largest_mm = self.largest_deposit_mm or 0
            by_cells = " by its number of cells" * (self.category is not deposit_category(largest_mm))
            finding = f"{self.category.label}{by_cells}, largest deposit {largest_mm:.3f} mm"
        else:
            count = self.undecided
            finding = f"negative only if no candidate is tumour ({count} to check)" if count else "negative"
        sentences = [f"{finding.capitalize()}." if self.complete else f"At least {finding}: {reason}"]
        if self.cells_in_doubt:
            sentences.append("A node's tumour cells are too near 200 to tell: count them yourself.")
        if self.apart:
            sentences.append(f"Deposits outside the nodes, to be classed: {len(self.apart)}.")
        return " ".join(sentences + ["There is tumour in a vessel."] * bool(self.tumour.in_vessels))

    def lines(self) -> list[str]:
        lines = [f"{node.line()}, at x {node.point[0]:.0f}, y {node.point[1]:.0f}" for node in self.nodes]
        for kind, finds in (("deposit", self.deposits), ("candidate", self.candidates)):
            for find in finds[:_PRINTED]:
                x, y = find.point
                place = f"at x {x:.0f}, y {y:.0f}  {self.whereabouts(find)}".rstrip()
                lines.append(f"{kind:10}{find.size_mm:7.3f} mm  score {find.score:.2f}  {place}")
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
            "nodes": [node.to_json() | {"node": self._label(node.name, node)} for node in self.nodes],
            "nodes_outlined": self.outlined,
            "cells_in_doubt": self.cells_in_doubt,
            "deposits": [self._find_json(deposit) for deposit in self.deposits],
            "candidates": [self._find_json(candidate) for candidate in self.candidates],
            "more_candidates": self.more_candidates,
        }

    def _find_json(self, find: Deposit) -> dict[str, Any]:
        node, category = self.node_with(find), self.category_of(find)
        return find.to_json() | {
            "category": category,
            "node": self._label(self.node_of(find), node) if category else None,
            "node_number": node and node.number,
            "site": self.site_of(find),
        }

    def _label(self, name: str | None, node: Node | None) -> str | None:
        """A number alone would read as the same node on every slide."""
        return name or (f"{self.name} #{node.number}" if node else None)
