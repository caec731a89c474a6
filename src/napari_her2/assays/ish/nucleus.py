"""A nucleus with its signals."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum
from functools import cached_property
from typing import NamedTuple

import shapely

from napari_her2.geometry.regions import Point


class Probe(IntEnum):
    """The two probes, numbered as the places of their counts in every pair."""

    HER2 = 0
    CEN17 = 1


class SkipReason(StrEnum):
    """Why a nucleus is not counted."""

    EDGE = "cut by the edge"
    UNREADABLE = "partly unreadable"
    OUT_OF_FOCUS = "out of focus"
    OVERLAPPING = "overlapping"
    OBSCURED = "obscured by glow or dense stain"
    UNCLEAR = "unclear outline"
    SMALL = "small, like a lymphocyte"
    SPINDLE = "spindle cell"
    NO_SIGNALS = "no signals"
    NO_HER2 = "no HER2 signal"
    NO_CEN17 = "no CEN17 signal"
    OUTSIDE = "outside the invasive tumour"
    OTHER_POPULATION = "not of the chosen population"
    EXCLUDED = "excluded by hand"
    REPEATED = "also in another image"
    TOO_COARSE = "pixels too coarse"


NOT_FOR_SECOND_COUNT = (SkipReason.OUTSIDE, SkipReason.REPEATED, SkipReason.TOO_COARSE)
"""The reasons that hold for a second observer too."""


class Signal(NamedTuple):
    """One spot of a probe, at a point in level-0 pixels."""

    x: float
    y: float
    probe: int
    copies: int = 1
    """More than 1 for a cluster, and then an estimate."""


def totals(signals: tuple[Signal, ...]) -> tuple[int, int]:
    """The copies of HER2 and of CEN17 that some signals stand for."""
    counts = [0, 0]
    for signal in signals:
        counts[signal.probe] += signal.copies
    return counts[0], counts[1]


@dataclass(frozen=True, eq=False)
class Nucleus:
    """One nucleus with its signals, as the program found it or as a person left it."""

    slide_id: int
    number: int
    """From 1 within its image."""
    outline: shapely.Polygon
    point: Point
    bounds: tuple[float, float, float, float]
    signals: tuple[Signal, ...]
    automatic: tuple[int, int] | None
    """The program's HER2 and CEN17 counts for this place; None if it has not been there."""
    flaw: SkipReason | None = None
    """What its shape or its place has against it."""
    typed: tuple[int | None, int | None] = (None, None)
    included: bool | None = None
    """A person's choice, if there is one."""
    despite_area: bool = False
    """It was included while it lay outside the invasive tumour."""
    decided: bool = False

    @cached_property
    def counts(self) -> tuple[int, int]:
        """HER2 and CEN17, corrections applied."""
        her2, cen17 = (
            seen if typed is None else typed for seen, typed in zip(totals(self.signals), self.typed, strict=True)
        )
        return her2, cen17

    @cached_property
    def estimated(self) -> tuple[bool, bool]:
        """Whether each count rests on a cluster."""
        clustered = {signal.probe for signal in self.signals if signal.copies > 1 and self.typed[signal.probe] is None}
        return Probe.HER2 in clustered, Probe.CEN17 in clustered

    @property
    def shown_counts(self) -> list[str]:
        """With ~ before an estimate."""
        return [f"{'~' * estimated}{count}" for count, estimated in zip(self.counts, self.estimated, strict=True)]

    @cached_property
    def skip(self) -> SkipReason | None:
        """Why it does not count, wherever the tumour is."""
        if self.included is not None:
            return None if self.included else SkipReason.EXCLUDED
        her2, cen17 = self.counts
        if self.flaw or (her2 and cen17):
            return self.flaw
        return SkipReason.NO_CEN17 if her2 else SkipReason.NO_HER2 if cen17 else SkipReason.NO_SIGNALS

    def holds(self, point: Point) -> bool:
        """Whether a point lies in it."""
        left, top, right, bottom = self.bounds
        x, y = point
        return left <= x <= right and top <= y <= bottom and bool(shapely.intersects_xy(self.outline, x, y))
