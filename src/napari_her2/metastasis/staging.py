"""The pN stage of a case from its slides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from napari_her2.guidelines.nodes import Category, pn_range
from napari_her2.metastasis.result import SlideResult
from napari_her2.review.base import review_state


@dataclass(frozen=True)
class Stage:
    lowest: str
    highest: str
    """Differs from `lowest` while the grouping of deposits into nodes could change the stage."""
    reason: str | None
    """Why there is no stage; `lowest` then holds for the part that was assessed."""
    reviewed: bool
    candidates: int

    @property
    def value(self) -> str | None:
        if self.reason:
            return None
        return self.lowest if self.lowest == self.highest else f"{self.lowest} to {self.highest}"

    @property
    def at_least(self) -> str | None:
        return None if self.lowest in ("pN0", "pN0(sn)") else self.lowest

    @property
    def status(self) -> str:
        return review_state(self.reviewed)

    def headline(self) -> str:
        if self.reason:
            return f"at least {self.at_least}; {self.reason}" if self.at_least else f"no stage, as {self.reason}"
        ask = "" if self.lowest == self.highest else ": name the nodes to settle it"
        waiting = (
            f", with {self.candidates} candidate{'s' * (self.candidates > 1)} undecided" if self.candidates else ""
        )
        return f"{self.value}, {self.status}{waiting if self.lowest.startswith('pN0') else ask}."

    def to_json(self) -> dict[str, Any]:
        return {
            "pn_stage": self.value,
            "pn_stage_range": None if self.reason else [self.lowest, self.highest],
            "pn_stage_at_least": self.at_least,
            "reason": self.reason,
            "reviewed": self.reviewed,
        }


def stage(slides: Sequence[SlideResult]) -> Stage:
    lowest, highest = pn_range(deposit for slide in slides for deposit in _deposits(slide))
    suffix = "(sn)" if slides and all(slide.sentinel for slide in slides) else ""
    lacking = [slide.slide.name for slide in slides if not slide.complete]
    reason = None if slides else "the case has no node slide."
    if lacking:
        reason = (f"{len(lacking)} slides are" if lacking[1:] else f"{lacking[0]} is") + " not fully assessed."
    reviewed = bool(slides) and all(slide.reviewed for slide in slides)
    return Stage(lowest + suffix, highest + suffix, reason, reviewed, sum(len(slide.candidates) for slide in slides))


def _deposits(slide: SlideResult) -> Iterator[tuple[Category, str | None]]:
    """An override becomes the category of the slide's largest deposit, and the ceiling for the others."""
    deposits = [(d.category, slide.node_of(d)) for d in sorted(slide.deposits, key=lambda d: -d.size_mm)]
    if (override := slide.override) is not None:
        others = [(min(category, override, key=lambda c: c.rank), node) for category, node in deposits[1:]]
        deposits = [(override, deposits[0][1] if deposits else slide.node), *others]
    return ((category, node and node.casefold()) for category, node in deposits)
