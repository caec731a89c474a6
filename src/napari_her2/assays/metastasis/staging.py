"""The pN stage of a case from its slides, and how many nodes it has."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from napari_her2.assays.base import review_state
from napari_her2.assays.metastasis.nodes import Focus
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.assays.metastasis.sections import Section
from napari_her2.guidelines.nodes import MOST_SENTINEL_NODES, Category, pn_range


class Count(NamedTuple):
    """A number of nodes if each section is a node of its own, and the bounds for any other grouping."""

    value: int
    least: int
    most: int


@dataclass(frozen=True)
class Stage:
    """A case's pN stage, or the range or lower bound that its slides allow."""

    lowest: str
    highest: str
    """Differs from `lowest` while the grouping of deposits into nodes, or a count of cells, could change the stage."""
    reason: str | None
    """Why there is no stage; `lowest` then holds for the part that was assessed."""
    reviewed: bool
    candidates: int
    requests: tuple[str, ...]
    """What a person must do to settle the stage."""
    sentinel_in_doubt: bool
    """Whether "(sn)" is left off only because the slides may be of six or more nodes."""
    examined: Count | None
    positive: Count | None
    by_category: dict[Category, int]
    """How many of the nodes have each kind of tumour as their worst."""
    nodes_reason: str | None
    """Why either count is missing."""
    grouped: bool
    """Whether a person has said which sections are nodes of their own, and classed the tumour outside them."""
    count_requests: tuple[str, ...]
    """What else they must do to settle the number of positive nodes."""

    @property
    def nodes_confirmed(self) -> bool:
        """Whether the counts are certain."""
        return self.grouped and not self.count_requests

    @property
    def value(self) -> str | None:
        if self.reason:
            return None
        return self.lowest if self.lowest == self.highest else f"{self.lowest} to {self.highest}"

    @property
    def at_least(self) -> str | None:
        return None if self.lowest in ("pN0", "pN0(sn)") else self.lowest

    @property
    def settled(self) -> bool:
        """Whether there is one stage, and no more than one."""
        return self.reason is None and self.lowest == self.highest

    @property
    def nodes_examined(self) -> int | None:
        return self.examined.value if self.examined else None

    @property
    def nodes_positive(self) -> int | None:
        return self.positive.value if self.positive else None

    def headline(self) -> str:
        """The stage and the counts in words, with what is still open."""
        if self.reason:
            return f"at least {self.at_least}; {self.reason}" if self.at_least else f"no stage, as {self.reason}"
        ask = "" if self.lowest == self.highest else f": {' and '.join(self.requests)} to settle it"
        ask = ask or f'; {self.requests[0]}, as "(sn)" needs fewer than six' * self.sentinel_in_doubt
        waiting = (
            f", with {self.candidates} candidate{'s' * (self.candidates > 1)} undecided" if self.candidates else ""
        )
        counts = f" Positive nodes: {self.nodes_positive} of {self.nodes_examined}" * bool(self.positive)
        rest = " and ".join(each for each in self.count_requests if self.grouped and each not in ask)
        counts += ("." if self.nodes_confirmed else f", not confirmed{': ' * bool(rest)}{rest}.") * bool(counts)
        return f"{self.value}, {review_state(self.reviewed)}{waiting * self.lowest.startswith('pN0')}{ask}.{counts}"

    def to_json(self) -> dict[str, Any]:
        """As the commands print it with `--json`."""
        return {
            "pn_stage": self.value,
            "pn_stage_range": None if self.reason else [self.lowest, self.highest],
            "pn_stage_at_least": self.at_least,
            "reason": self.reason,
            "nodes_examined": self.nodes_examined,
            "nodes_positive": self.nodes_positive,
            "nodes_examined_range": self.examined and list(self.examined[1:]),
            "nodes_positive_range": self.positive and list(self.positive[1:]),
            "nodes_confirmed": self.nodes_confirmed,
            "nodes_reason": self.nodes_reason,
            "reviewed": self.reviewed,
        }


class _Entry(NamedTuple):
    """A node, or tumour in one, with what tells that node from the case's others."""

    known: Hashable | None
    """None while it could be any of them."""
    likely: Hashable | None
    """If each section is a node of its own. None for tumour outside the nodes."""
    finest: Hashable
    """If even the pieces of a section are."""
    category: Category = Category.NEGATIVE
    lowest: Category = Category.NEGATIVE
    highest: Category = Category.NEGATIVE


def stage(slides: Sequence[NodeResult], unknown: Sequence[str] = ()) -> Stage:
    """Stage a case. `unknown` names its other slides that may be of nodes, as no assay has succeeded on them."""
    entries = [entry for slide in slides for entry in _entries(slide, _confirmed(slide, slides))]
    lowest = pn_range((entry.lowest, entry.known) for entry in entries)[0]
    highest = pn_range((entry.highest, entry.finest) for entry in entries)[1]
    examined, positive = _counts(entries)
    sentinel = bool(slides) and all(slide.sentinel for slide in slides) and examined.least <= MOST_SENTINEL_NODES
    in_doubt = sentinel and examined.value > MOST_SENTINEL_NODES
    # pN3a takes ten nodes, however few the slides.
    lowest, highest = (each + "(sn)" * (sentinel and not in_doubt and each != "pN3a") for each in (lowest, highest))

    lacking = _sentence([*(slide.slide.name for slide in slides if not slide.complete), *unknown], "not fully assessed")
    uncounted = _sentence([*(slide.name for slide in slides if not slide.outlined), *unknown], "without node outlines")
    if not slides:
        lacking = uncounted = "the case has no node slide."
    elif not (uncounted or positive.value or any(slide.nodes for slide in slides)):
        unseen = any(slide.coverage.reason or slide.to_look_at for slide in slides)
        lacking = (unseen and lacking) or "no node was found; outline any that you see."
    count_requests = {
        "draw the tumour that you saw": any(slide.unplaced and slide.unplaced.is_positive for slide in slides),
        "count the tumour cells that are near 200": any(slide.cells_in_doubt for slide in slides),
    }
    requests = {
        "name the nodes" if uncounted else "confirm or name the nodes": any(
            entry.known is None and (entry.likely is not None or uncounted) for entry in entries
        ),
        "class the tumour outside the nodes": any(slide.apart for slide in slides),
        **count_requests,
    }
    grouped = not uncounted and bool(entries) and all(entry.known is not None for entry in entries)
    count_requests = {
        request: applies and positive.least < positive.most for request, applies in count_requests.items()
    }
    count_requests["decide the candidates"] = grouped and any(slide.count_rests_on_candidates for slide in slides)
    if not in_doubt and highest.startswith("pN1mi"):  # then only the cells can make it a range
        requests = dict([requests.popitem()])
    return Stage(
        lowest,
        highest,
        lacking,
        bool(slides) and not unknown and all(slide.reviewed for slide in slides),
        sum(slide.undecided for slide in slides),
        tuple(request for request, applies in requests.items() if applies) or ("draw the tumour that you saw",),
        in_doubt,
        None if uncounted else examined,
        None if uncounted or lacking else positive,
        _by_category(entries),
        uncounted or lacking,
        grouped,
        tuple(request for request, applies in count_requests.items() if applies),
    )


def _sentence(names: Sequence[str], state: str) -> str | None:
    return f"{len(names)} slides are {state}." if names[1:] else f"{names[0]} is {state}." if names else None


def _confirmed(slide: NodeResult, slides: Sequence[NodeResult]) -> set[Section]:
    """The sections that a person has confirmed, unless a slide has come since that may be a further level of them."""

    def has_seen(first: NodeResult, second: NodeResult) -> bool:
        return any(second.slide.identity in (node.section.facts.confirmed_with or ()) for node in first.nodes)

    if not all(has_seen(slide, other) or has_seen(other, slide) for other in slides):
        return set()
    return {node.section for node in slide.nodes if node.confirmed}


def _entries(slide: NodeResult, confirmed: set[Section]) -> list[_Entry]:
    def keys(name: str | None, section: Section | None, piece: Hashable) -> tuple[Any, Any, Hashable]:
        if own := name.casefold() if name else section if section in confirmed else None:
            return own, own, own
        return None, section, section if section and section.facts.merged else (section, piece)

    entries = [_Entry(*keys(node.name, node.section, 0)) for node in slide.nodes]
    if given := slide.unplaced:
        if len({entry.known for entry in entries}) > 1 and any(node.name for node in slide.nodes):
            # It is not known which of the named nodes is positive, and they may be on other slides too.
            return [*(each._replace(highest=given) for each in entries), _Entry(None, *entries[0][1:3], *[given] * 3)]
        return [_Entry(*entries[0][:3], *[given] * 3), *(each._replace(highest=given) for each in entries[1:])]
    # Of thousands of deposits, one speaks for all that are like it in the same place.
    unlike = {
        (each[1:], each.deposit if each.deposit in slide.deposit_nodes or _may_be_a_node(each) else None): each
        for each in slide.foci
    }
    for focus in unlike.values():
        piece = focus.part if focus.section else focus.deposit or slide.slide.id
        entry = _Entry(*keys(slide.name_at(focus.deposit, focus.section), focus.section, piece), *focus[3:])
        if entry.likely is not None or entry.highest is not Category.NEGATIVE:
            entries.append(entry)
    if not slide.outlined and (slide.node or all(entry.likely is None for entry in entries)):  # taken as one node
        name = slide.node and slide.node.casefold()
        entries.append(_Entry(name, name or slide.slide.id, name or slide.slide.id))
    return entries


def _may_be_a_node(focus: Focus) -> bool:
    return focus.section is None and focus.highest is not Category.ITC


def _by_category(entries: Sequence[_Entry]) -> dict[Category, int]:
    worst = {entry.likely: entry.category for entry in sorted(entries, key=lambda entry: entry.category.rank)}
    outside = worst.pop(None, Category.NEGATIVE)
    nodes = [*worst.values(), *[outside] * (outside.is_positive and not any(c.is_positive for c in worst.values()))]
    return {category: nodes.count(category) for category in (Category.MACRO, Category.MICRO, Category.ITC)}


def _counts(entries: Sequence[_Entry]) -> tuple[Count, Count]:
    """The nodes examined and positive. Tumour outside the nodes adds to them only where no other node is positive."""

    def distinct(keys: list[Hashable | None]) -> int:
        return len(set(keys) - {None}) or int(bool(keys))

    positive = Count(
        distinct([entry.likely for entry in entries if entry.category.is_positive]),
        distinct([entry.known for entry in entries if entry.lowest.is_positive]),
        distinct([entry.finest for entry in entries if entry.highest.is_positive]),
    )
    nodes = [entry for entry in entries if entry.likely is not None or entry.highest.is_positive]
    known, likely, finest = (distinct([entry[index] for entry in nodes]) for index in range(3))
    return Count(likely, known, finest), positive
