"""The tissue that runs could not judge, and which of it a person must look at. Every assay lists it in this one way."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely

from napari_her2.assays.open_areas import OpenAreas
from napari_her2.cases.runs import Run
from napari_her2.cases.slides import SlideRecord
from napari_her2.geometry.regions import EMPTY, Point, greatest_extent, polygons, valid_area
from napari_her2.geometry.units import area_mm2
from napari_her2.guidelines.quality import HIDDEN_DEPOSIT_UM, Artefact

CLEARED = "cleared"
"""The kind of the edit by which a person says that they have looked at its area."""
ARTEFACT_COLOURS = {
    Artefact.OUT_OF_FOCUS: (86, 180, 233),
    Artefact.FOLD: (230, 120, 0),
    Artefact.PEN: (0, 158, 80),
    Artefact.BUBBLE: (70, 70, 255),
    Artefact.BLANK: (120, 120, 120),
    Artefact.PALE: (170, 140, 40),
}
LARGE_SHARE = 0.25
"""Of the tissue. Small and narrow areas that take this much together hold back a result as a large one does."""
_CELL_UM = 64  # areas are found on a grid of this size, so one may reach that much further than its outline
_NAMED_SHARE = 0.3  # of an entry's commonest artefact; a rarer one, as along the rim of a blur, is not named


@dataclass(frozen=True, eq=False)
class UnassessedArea:
    """An entry of the review list that says "look here yourself"."""

    slide_id: int
    outline: shapely.Geometry
    artefacts: tuple[Artefact, ...]
    """Those that cover much of it, the commonest first."""
    mpp: float | None
    holds_back: bool = False
    """Whether it could hide something that changes the result."""
    decided: bool = False
    """Whether a person has looked at it."""

    @cached_property
    def point(self) -> Point:
        x, y = max(polygons(self.outline), key=shapely.area).point_on_surface().coords[0]
        return x, y

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        return self.outline.bounds  # type: ignore[no-any-return]

    @cached_property
    def size_mm(self) -> float | None:
        """Its greatest extent."""
        return self.mpp and round(math.dist(*greatest_extent([self.outline])) * self.mpp / 1000, 3)

    @property
    def area_mm2(self) -> float | None:
        return self.mpp and round(area_mm2(self.outline.area, self.mpp), 4)

    @property
    def cause(self) -> str:
        """What the tissue is, such as "out of focus or folded"."""
        return " or ".join(self.artefacts)

    def holds(self, point: Point) -> bool:
        """Whether it is the entry that a point stands for in the queue."""
        return point == self.point

    def line(self) -> str:
        """As the commands and the report list it."""
        (x, y), size = self.point, f", {self.size_mm:.2f} mm across" if self.size_mm else ""
        return f"{'Looked at' if self.decided else 'Look here yourself'}: {self.cause}{size}, at x {x:.0f}, y {y:.0f}."

    def to_json(self) -> dict[str, Any]:
        """Give its position, size and state as plain values."""
        x, y = self.point
        return {
            "x": round(x, 1),
            "y": round(y, 1),
            "artefacts": list(self.artefacts),
            "size_mm": self.size_mm,
            "area_mm2": self.area_mm2,
            "holds_back": self.holds_back,
            "cleared": self.decided,
        }


@dataclass(frozen=True, eq=False)
class Unassessed:
    """All that could not be judged on one slide, in level-0 pixels. Without a pixel size, only shares are judged."""

    slide_id: int = 0
    areas: OpenAreas = field(default_factory=OpenAreas)
    measured: bool = False
    """False without a run, and for runs that were stored before artefacts were sought."""
    tissue_px: float = math.inf
    listed: tuple[UnassessedArea, ...] | None = None
    """The entries that are waiting, where an assay's own rule has had its say on them."""

    @classmethod
    def of(cls, slide: SlideRecord, standing: Sequence[Run[Any, Any]], cleared: Sequence[shapely.Geometry]) -> Self:
        """Gather what some runs found. Where they overlap, the later one holds."""
        runs = [run for run in standing if run.outcome.reason is None or run.outcome.unusable]
        found = dict.fromkeys(Artefact, EMPTY)
        for run in runs:
            area = run.area or slide.canvas
            for artefact, earlier in found.items():
                new = shapely.union_all([each.outline for each in run.outcome.unusable if each.artefact is artefact])
                found[artefact] = valid_area((earlier - area) | valid_area(new, area))
        seen_px = shapely.union_all([run.area or slide.canvas for run in runs]).area
        tissue_mm2 = sum(run.outcome.tissue_mm2 or 0 for run in runs)
        return cls(
            slide.id,
            OpenAreas(slide.mpp, {artefact: outline for artefact, outline in found.items() if outline.area}, cleared),
            bool(runs) and all(run.outcome.sought_artefacts for run in runs),
            min(seen_px, tissue_mm2 / area_mm2(1, slide.mpp)) if slide.mpp and tissue_mm2 else seen_px,
        )

    def within(self, scope: shapely.Geometry | None, tissue_px: float | None = None) -> Self:
        """List only what lies in `scope`, such as the invasive tumour, which holds `tissue_px` of tissue."""
        if scope is None or not self.found:
            return self
        return replace(self, areas=self.areas.within(scope), tissue_px=tissue_px or min(self.tissue_px, scope.area))

    def held_back_by(self, groups: Sequence[shapely.Geometry]) -> Self:
        """Also list some areas that `meeting` gave, and let them hold back the result."""
        if not groups:
            return self
        entries = {entry.outline: entry for entry in self.waiting}
        held = [entry.outline for entry in self.holding_back]
        for group in groups:
            if not any(outline.intersects(group.point_on_surface()) for outline in held):
                entries[group] = self._entry(group, holds_back=True)
        return self._listing(entries.values())

    def meeting(self, findings: Iterable[shapely.Geometry], reach_px: float = 0) -> list[shapely.Geometry]:
        """The connected open areas that come within `reach_px` of any of `findings`."""
        if not self.areas.groups:
            return []
        near, _ = shapely.STRtree(list(findings)).query(np.array(self.areas.groups, object), "dwithin", reach_px)
        return [self.areas.groups[index] for index in np.unique(near)]

    def judged(self, holds_back: bool, findings: Iterable[shapely.Geometry] = ()) -> Self:
        """Say by an assay's own rule whether the entries hold back the result.

        If they do and none is waiting, the narrow areas that meet any of `findings` are listed as one.
        """
        entries = list(self.waiting)
        if holds_back and not entries and (groups := self.meeting(findings)):
            entries = [self._entry(shapely.union_all(groups))]
        return self._listing(replace(entry, holds_back=holds_back) for entry in entries)

    @property
    def as_found(self) -> Self:
        """The same before anybody had looked at any of it."""
        return replace(self, areas=OpenAreas(self.mpp, self.found), listed=None)

    @property
    def mpp(self) -> float | None:
        return self.areas.mpp

    @property
    def found(self) -> Mapping[Artefact, shapely.Geometry]:
        """Everything, however small, and whether or not it has been looked at."""
        return self.areas.found

    @property
    def outline(self) -> shapely.Geometry:
        """All that was found."""
        return self.areas.outline

    @property
    def open(self) -> shapely.Geometry:
        """What nobody has looked at within the scope, listed or not."""
        return self.areas.open

    @property
    def mm2(self) -> float | None:
        """The area of all that was found, or None where it was not measured. Looking at it does not change this."""
        return round(area_mm2(self.outline.area, self.mpp), 4) if self.measured and self.mpp else None

    @cached_property
    def waiting(self) -> tuple[UnassessedArea, ...]:
        """The entries that nobody has looked at: first those that hold back the result, and among them the larger."""
        if self.listed is not None:
            return self.listed
        large, small = [], []
        for group, extent_um in zip(self.areas.groups, self.areas.extents_um, strict=True):
            if extent_um >= HIDDEN_DEPOSIT_UM - _CELL_UM:
                large.append(group)
            else:
                small.append((group, extent_um))
        rest_px = self.tissue_px - self.areas.looked_at.area - sum(group.area for group in large)
        if small and sum(group.area for group, _ in small) >= LARGE_SHARE * max(rest_px, LARGE_SHARE * self.tissue_px):
            large, small = [*large, shapely.union_all([group for group, _ in small])], []
        entries = [self._entry(group, holds_back=True) for group in large]
        return _in_order(entries + [self._entry(group) for group, extent_um in small if extent_um])

    @cached_property
    def entries(self) -> tuple[UnassessedArea, ...]:
        """Those that are waiting, and then those that a person has looked at."""
        seen = [valid_area(self.outline & area) for area in self.areas.cleared]
        return (*self.waiting, *(self._entry(area, decided=True) for area in seen if area.area))

    @property
    def holding_back(self) -> tuple[UnassessedArea, ...]:
        """The entries that could hide something that changes the result."""
        return tuple(entry for entry in self.waiting if entry.holds_back)

    def reason(self, entries: Sequence[UnassessedArea] | None = None) -> str | None:
        """A sentence on the entries that hold back the result, or on the given ones. None if there are none."""
        if not (entries := self.holding_back if entries is None else entries):
            return None
        causes = " or ".join(dict.fromkeys(artefact for entry in entries for artefact in entry.artefacts))
        pixels = sum(entry.outline.area for entry in entries)
        amount = f"{float(f'{area_mm2(pixels, self.mpp):.2g}'):g} mm²" if self.mpp else "Part"
        return f"{amount} of its tissue is {causes}; look there yourself."

    def lines(self) -> list[str]:
        """Its area and its entries, as the commands and the report give them."""
        total = [f"Tissue that the program could not judge: {self.mm2:g} mm²."] if self.mm2 else []
        return total + [entry.line() for entry in self.entries]

    def to_json(self) -> dict[str, Any]:
        """The keys that a slide has in every assay."""
        return {"unassessed_mm2": self.mm2, "unassessed": [entry.to_json() for entry in self.entries]}

    def _listing(self, entries: Iterable[UnassessedArea]) -> Self:
        return replace(self, listed=_in_order(entries))

    def _entry(self, outline: shapely.Geometry, holds_back: bool = False, decided: bool = False) -> UnassessedArea:
        shares = {each: _shared_area(area, outline) for each, area in self.found.items()}
        least = _NAMED_SHARE * max(shares.values())
        artefacts = sorted((artefact for artefact in shares if shares[artefact] >= least), key=lambda a: -shares[a])
        return UnassessedArea(self.slide_id, outline, tuple(artefacts), self.mpp, holds_back, decided)


def _shared_area(many: shapely.Geometry, outline: shapely.Geometry) -> float:
    parts = np.array(polygons(many), object)
    return float(shapely.area(shapely.intersection(parts[shapely.intersects(outline, parts)], outline)).sum())


def _in_order(entries: Iterable[UnassessedArea]) -> tuple[UnassessedArea, ...]:
    return tuple(sorted(entries, key=lambda entry: (not entry.holds_back, -entry.outline.area)))
