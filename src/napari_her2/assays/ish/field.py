"""The nuclei of one image: what the runs found, with a person's decisions on top."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import shapely

from napari_her2.assays.ish.nucleus import Nucleus, Probe, Signal, SkipReason, totals
from napari_her2.assays.ish.stored import Counting, DecidedNucleus, Decision
from napari_her2.assays.review import Change
from napari_her2.cases.database import Database
from napari_her2.cases.edits import Edit
from napari_her2.cases.runs import read_findings
from napari_her2.cases.slides import SlideRecord
from napari_her2.geometry.regions import polygons

_RIM = 0.09
"""A signal this far outside a nucleus, as a share of its width, still belongs to it."""
_REPLACED = 0.25
"""A nucleus that has this share of its area in a decided one gives way to it."""


class FieldNuclei:
    """The nuclei of one image as they stand. Decisions are applied to it, and taken back, in order."""

    def __init__(self, database: Database, slide: SlideRecord, runs: list[Counting], swapped: bool) -> None:
        """`runs` stand, oldest first. With `swapped`, each probe takes the other's colour."""
        self.slide_id, self.size = slide.id, (slide.width, slide.height)
        self.colours: tuple[str, ...] = runs[-1].settings.probes[:: -1 if swapped else 1] if runs else ()
        """Of HER2 and CEN17."""
        self.authors = {run.settings.author for run in runs if run.settings.author}
        self.reach = _RIM * ((runs[-1].outcome.nucleus_px or 0) if runs else 0)
        self.seen = shapely.union_all([run.area or slide.canvas for run in runs])
        """The area that has been counted."""
        outlines, flaws, marks = np.empty(0, object), np.empty(0, object), np.empty((0, 4))
        for run in runs:
            findings = read_findings(database, run)
            shapes, values = np.array([shape for shape, _ in findings], object), np.array([v for _, v in findings])
            points = shapely.get_type_id(shapes) == shapely.GeometryType.POINT
            new_marks = np.column_stack([shapely.get_coordinates(shapes[points], include_z=True), values[points]])
            new_flaws = np.full((~points).sum(), None, object)
            with database.interpreting():  # the outcome and the findings are separate rows, which must agree
                for name, indices in run.outcome.flaws.items():
                    new_flaws[indices] = SkipReason[name]
                if not np.isin(new_marks[:, 2], list(Probe)).all():
                    raise ValueError("a signal is of neither probe")
            area = shapely.union_all([run.area, *shapes[~points]]) if len(outlines) else None
            kept = ~shapely.intersects(area, shapely.point_on_surface(outlines))
            outlines, flaws = np.append(outlines[kept], shapes[~points]), np.append(flaws[kept], new_flaws)
            if area is not None:  # each signal is taken from the run that found its nucleus
                near = area.buffer(self.reach)
                marks = marks[~shapely.intersects_xy(near, *marks[:, :2].T)]
                new_marks = new_marks[shapely.intersects_xy(near, *new_marks[:, :2].T)]
            marks = np.vstack([marks, new_marks])
        self._places = shapely.STRtree(shapely.points(marks[:, :2]))
        self._signals = [Signal(x, y, int(probe) ^ swapped, int(copies)) for x, y, probe, copies in marks.tolist()]
        self._tree = shapely.STRtree(outlines)
        owned: list[list[Signal]] = [[] for _ in outlines]
        owners, inside = self._places.query(outlines, "intersects")
        holder = dict(zip(inside.tolist(), owners.tolist(), strict=True))
        # A cluster outside a nucleus is dirt.
        loose = [index for index, signal in enumerate(self._signals) if index not in holder and signal.copies == 1]
        if len(outlines) and loose:
            near = self._tree.query_nearest(self._places.geometries[loose], max(self.reach, 1e-6), all_matches=False)
            holder |= {loose[index]: owner for index, owner in near.T.tolist()}
        for index, owner in sorted(holder.items()):
            owned[owner].append(self._signals[index])
        places = shapely.get_coordinates(shapely.point_on_surface(outlines)).tolist()
        self.found = [
            Nucleus(slide.id, number, outline, (x, y), tuple(bounds), tuple(signals), totals(tuple(signals)), flaw)
            for number, (outline, (x, y), bounds, signals, flaw) in enumerate(
                zip(outlines, places, shapely.bounds(outlines).tolist(), owned, flaws, strict=True), 1
            )
        ]
        """As the program left them."""
        self._current = dict.fromkeys(self.found)
        self._changed: dict[Nucleus, None] = {}

    @property
    def nuclei(self) -> list[Nucleus]:
        return sorted(self._current, key=lambda nucleus: nucleus.number)

    def touching(self, place: shapely.Geometry) -> list[Nucleus]:
        """The nuclei that reach into a place."""
        found = [self.found[index] for index in self._tree.query(place, "intersects")]
        found += compress(self._changed, shapely.intersects(place, [nucleus.outline for nucleus in self._changed]))
        return [nucleus for nucleus in found if nucleus in self._current]

    def signals_in(self, outline: shapely.Geometry) -> tuple[Signal, ...]:
        """Those that the program saw there."""
        return tuple(self._signals[index] for index in sorted(self._places.query(outline, "intersects")))

    def new_nucleus(self, outline: shapely.Polygon, signals: Iterable[Signal], **settings: Any) -> Nucleus:
        """A nucleus that a person has decided on, beside the program's own counts for its outline."""
        point = outline.point_on_surface()
        automatic = totals(self.signals_in(outline)) if self.seen.intersects(point) else None
        blank = Nucleus(self.slide_id, 0, outline, (point.x, point.y), outline.bounds, tuple(signals), automatic)
        return replace(blank, decided=True, **settings)

    def decision(self, kind: str, old: Iterable[Nucleus], new: list[Nucleus]) -> Edit[Decision]:
        """An edit that freezes `new` as they are, in the place of `old`. Signals are kept by colour."""
        described = [
            DecidedNucleus(
                signals={
                    c: [(s.x, s.y, s.copies) for s in n.signals if s.probe == p] for p, c in enumerate(self.colours)
                },
                typed=dict(zip(self.colours, n.typed, strict=True)),
                flaw=n.flaw and n.flaw.name,
                included=n.included,
                despite_area=n.despite_area,
            )
            for n in new
        ]
        area = shapely.union_all([nucleus.outline for nucleus in (*old, *new)])
        outlines = shapely.GeometryCollection([nucleus.outline for nucleus in new])
        return Edit(kind, Decision(nuclei=described), area, outlines, self.slide_id)

    def overrule(self, edit: Edit[Decision]) -> Change[Nucleus]:
        """Apply a decision, whichever run is under it. No signal can then count twice."""
        area: shapely.Geometry = edit.area
        near = self.touching(area)
        gone = [n for n in near if (n.outline & area).area > _REPLACED * min(n.outline.area, area.area)]
        numbers = sorted((nucleus.number for nucleus in gone), reverse=True)
        spare = max([len(self.found), *(nucleus.number for nucleus in self._changed)]) + 1
        added: list[Nucleus] = []
        for outline, details in zip(polygons(edit.outline), edit.details.nuclei, strict=True):
            marks = [details.signals.get(colour) for colour in self.colours]
            seen = self.signals_in(outline)
            signals = [s for s in seen if marks[s.probe] is None]  # counted again with other colours
            signals += [Signal(x, y, probe, n) for probe, listed in enumerate(marks) for x, y, n in listed or []]
            same = next((nucleus for nucleus in gone if nucleus.outline == outline), None)
            nucleus = self.new_nucleus(
                outline,
                signals,
                number=numbers.pop() if numbers else spare + len(added),
                typed=tuple(details.typed.get(colour) for colour in self.colours or ("", "")),
                flaw=SkipReason[details.flaw] if details.flaw else None,
                included=details.included,
                despite_area=details.despite_area,
            )
            added.append(replace(nucleus, automatic=same.automatic) if same else nucleus)
        for neighbour in (nucleus for nucleus in near if nucleus not in gone):
            left = tuple(s for s in neighbour.signals if not shapely.contains_xy(area, s.x, s.y))
            if left != neighbour.signals:
                gone.append(neighbour)
                added.append(replace(neighbour, signals=left))
        return self.apply(Change(tuple(gone), tuple(added)))

    def apply(self, change: Change[Nucleus]) -> Change[Nucleus]:
        """Remove and add the nuclei of `change`, and return it."""
        for nucleus in change.removed:
            del self._current[nucleus]
            self._changed.pop(nucleus, None)
        for nucleus in change.added:
            self._current[nucleus] = None
            if nucleus.number > len(self.found) or self.found[nucleus.number - 1] is not nucleus:
                self._changed[nucleus] = None
        return change
