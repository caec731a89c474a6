"""The pN stage of a case from its slides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from napari_her2.assays.base import review_state
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.guidelines.nodes import MOST_SENTINEL_NODES, Category, pn_range


@dataclass(frozen=True)
class Stage:
    """A case's pN stage, or the range or lower bound that its slides allow."""

    lowest: str
    highest: str
    """Differs from `lowest` while the grouping of deposits into nodes could change the stage."""
    reason: str | None
    """Why there is no stage; `lowest` then holds for the part that was assessed."""
    reviewed: bool
    candidates: int
    sentinel_in_doubt: bool
    """Whether "(sn)" is left off only because the slides may be of six or more nodes."""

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

    def headline(self) -> str:
        """The stage in words, with what is still open."""
        if self.reason:
            return f"at least {self.at_least}; {self.reason}" if self.at_least else f"no stage, as {self.reason}"
        ask = "" if self.lowest == self.highest else ": name the nodes to settle it"
        ask = ask or '; name the nodes, as "(sn)" needs fewer than six' * self.sentinel_in_doubt
        waiting = (
            f", with {self.candidates} candidate{'s' * (self.candidates > 1)} undecided" if self.candidates else ""
        )
        return f"{self.value}, {review_state(self.reviewed)}{waiting * self.lowest.startswith('pN0')}{ask}."

    def to_json(self) -> dict[str, Any]:
        """As the commands print it with `--json`."""
        return {
            "pn_stage": self.value,
            "pn_stage_range": None if self.reason else [self.lowest, self.highest],
            "pn_stage_at_least": self.at_least,
            "reason": self.reason,
            "reviewed": self.reviewed,
        }


def stage(slides: Sequence[NodeResult], unknown: Sequence[str] = ()) -> Stage:
    """Stage a case. `unknown` names its other slides that may be of nodes, as no assay has succeeded on them."""
    lowest, highest = pn_range(deposit for slide in slides for deposit in _deposits(slide))
    named, unnamed = _count_nodes(slides)
    sentinel = bool(slides) and all(slide.sentinel for slide in slides) and named <= MOST_SENTINEL_NODES
    in_doubt = sentinel and named + unnamed > MOST_SENTINEL_NODES
    # pN3a takes ten nodes, however few the slides.
    lowest, highest = (each + "(sn)" * (sentinel and not in_doubt and each != "pN3a") for each in (lowest, highest))
    lacking = [*(slide.slide.name for slide in slides if not slide.complete), *unknown]
    reason = (f"{len(lacking)} slides are" if lacking[1:] else f"{''.join(lacking)} is") + " not fully assessed."
    return Stage(
        lowest,
        highest,
        "the case has no node slide." if not slides else reason if lacking else None,
        bool(slides) and not unknown and all(slide.reviewed for slide in slides),
        sum(slide.undecided for slide in slides),
        in_doubt,
    )


def _count_nodes(slides: Sequence[NodeResult]) -> tuple[int, int]:
    """How many nodes have a name, and how many slides name none and so may each be of another."""
    names = [{name.casefold() for name in (slide.node, *slide.deposit_nodes.values()) if name} for slide in slides]
    return len(set().union(*names)), names.count(set())


def _deposits(slide: NodeResult) -> Iterator[tuple[Category, str | None]]:
    """An override becomes the category of the slide's largest deposit, and the ceiling for the others."""
    deposits = [(d.category, slide.node_of(d)) for d in sorted(slide.deposits, key=lambda d: -d.size_mm)]
    if (override := slide.override) is not None:
        others = [(min(category, override, key=lambda c: c.rank), node) for category, node in deposits[1:]]
        deposits = [(override, deposits[0][1] if deposits else slide.node), *others]
    return ((category, node and node.casefold()) for category, node in deposits)
