"""A case's ISH fields with a person's corrections on top. The fields are pooled, so they share one log."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from napari_her2.assays.invasive import EXCLUDED, area_edit, invasive_area
from napari_her2.assays.ish import ASSAY
from napari_her2.assays.ish.field import FieldNuclei, NucleiChange
from napari_her2.assays.ish.nucleus import NOT_FOR_SECOND_COUNT, Nucleus, Probe, Signal, SkipReason
from napari_her2.assays.ish.observers import SECOND, independent_counts, is_first_observer
from napari_her2.assays.ish.overlaps import Overlap, find_overlaps, repeated_nuclei
from napari_her2.assays.ish.reshaping import cut_in_two, drawn_nucleus, merged
from napari_her2.assays.ish.result import FieldResult, IshResult, SecondCount
from napari_her2.assays.ish.tally import Tally
from napari_her2.assays.review import Review
from napari_her2.cases.database import Database
from napari_her2.cases.edits import Edit, EditLog
from napari_her2.cases.runs import Run, list_runs, model_of
from napari_her2.cases.slides import SlideRecord, list_slides
from napari_her2.errors import Her2Error
from napari_her2.geometry.regions import Point, polygons
from napari_her2.guidelines.her2 import COARSEST_ISH_MPP, ULTRALOW, Score, score_details

MOST_COPIES = 200
_NONE_COUNTS = "None of its nuclei can be counted."


class IshReview(Review[IshResult]):
    def __init__(self, database: Database, confirmed_ihc: Callable[[], Score | None]) -> None:
        self._database, self._confirmed_ihc = database, confirmed_ihc
        self.log = EditLog(database, None, ASSAY)
        self._fields: dict[int, FieldNuclei] = {}
        self._loaded: dict[int, object] = {}
        self._changes: list[NucleiChange] = []
        self._applied: list[Edit] = []
        self._seen: object = None
        self._overlaps: tuple[list[FieldNuclei], list[Overlap]] = [], []
        self.refresh()

    def field(self, slide_id: int) -> FieldResult | None:
        return next((field for field in self.result.fields if field.slide.id == slide_id), None)

    def nucleus_at(self, slide_id: int, point: Point) -> Nucleus | None:
        """The nucleus that holds a point, or has it on its rim."""
        if slide_id not in self._fields:
            return None
        place, field = shapely.Point(point), self._fields[slide_id]
        return min(field.touching(place.buffer(field.reach + 1)), key=lambda n: n.outline.distance(place), default=None)

    def add_signal(self, nucleus: Nucleus, probe: Probe, point: Point) -> None:
        nucleus = self._now(nucleus)
        self._recount(nucleus, probe, (*nucleus.signals, Signal(float(point[0]), float(point[1]), int(probe))), 1)

    def remove_signal(self, nucleus: Nucleus, signal: Signal) -> None:
        if signal in (nucleus := self._now(nucleus)).signals:
            self._recount(nucleus, signal.probe, tuple(s for s in nucleus.signals if s != signal), -signal.copies)

    def toggle_signal(self, slide_id: int, probe: Probe, point: Point, reach: float) -> None:
        """Remove the probe's signal within `reach` of a point, or if there is none add one."""
        if (nucleus := self.nucleus_at(slide_id, point)) is None:
            raise Her2Error("Click inside a nucleus; draw it first if it was missed.")
        near = [s for s in nucleus.signals if s.probe == probe and math.dist(s[:2], point) <= reach]
        if near:
            self.remove_signal(nucleus, min(near, key=lambda signal: math.dist(signal[:2], point)))
        else:
            self.add_signal(nucleus, probe, point)

    def set_count(self, nucleus: Nucleus, probe: Probe, count: int | None) -> None:
        """Overrule the marks with a typed count; None goes back to the marks."""
        typed = list((nucleus := self._now(nucleus)).typed)
        typed[probe] = count if count is None else _copies(count)
        self._decide("count", [nucleus], [replace(nucleus, typed=(typed[0], typed[1]))])

    def set_included(self, nucleus: Nucleus, included: bool) -> None:
        nucleus, included, area = self._now(nucleus), bool(included), self._result_of(nucleus.slide_id).invasive
        outside = area is not None and not shapely.intersects_xy(area, *nucleus.point)
        chosen = replace(nucleus, included=included, despite_area=included and outside)
        self._decide("include" if included else "exclude", [nucleus], [chosen])

    def draw(self, slide_id: int, outline: shapely.Geometry) -> None:
        """A nucleus that takes the place of those that it mostly covers."""
        clipped = self._result_of(slide_id).slide.clip(outline)
        self._decide("draw", *drawn_nucleus(self._fields[slide_id], clipped))

    def split(self, slide_id: int, line: shapely.LineString) -> None:
        self._result_of(slide_id)
        self._decide("split", *cut_in_two(self._fields[slide_id], line))

    def merge(self, slide_id: int, across: shapely.Geometry) -> None:
        """Make one nucleus of those that `across` touches."""
        self._result_of(slide_id)
        self._decide("merge", *merged(self._fields[slide_id], across))

    def outline_area(self, slide_id: int, region: shapely.Geometry, invasive: bool = True) -> None:
        """Mark a region as invasive tumour, or as something else."""
        if (field := self.field(slide_id)) is None:
            raise Her2Error("That image is not among the case's ISH images.")
        self._record(area_edit(field.slide, region, invasive))

    def set_ihc(self, score: Score | str | None) -> None:
        """The score of the same block. A higher one that is confirmed in this case is used instead."""
        self._record(Edit("ihc", details=score_details(score)))

    @property
    def given_ihc(self) -> str | None:
        """The score as it was given to `set_ihc`: 0, 0+, 1+, 2+ or 3+."""
        given = self.log.last("ihc")
        return ULTRALOW if given.get("ultralow") else given.get("score") and Score(given["score"])

    def settle_colours(self, swap: bool) -> None:
        """Confirm the probes' colours as they are shown, or swap them, for every field counted so, now or later."""
        counted = [self._runs(field.slide)[1] for field in self.result.fields]
        shown = zip(counted, self.result.fields, strict=True)
        pairs = [[runs[-1].settings["probes"], field.colours[:: -1 if swap else 1]] for runs, field in shown if runs]
        self._record(Edit("colours", details={"counted and meant": pairs}))

    def choose_population(self, population: str | None) -> None:
        """Count "all" the nuclei in spite of an amplified population, or the "amplified" ones alone."""
        if population not in ("all", "amplified", None):
            raise Her2Error("The population to count is 'all' or 'amplified'.")
        self._record(
            Edit(
                "population",
                details={
                    "population": population,
                    "runs": self._basis["runs"],
                    "amplified": int(self.result.before_choice.amplified.sum()),
                },
            )
        )

    def count_again(self, nucleus: Nucleus, counts: tuple[int, int] | None, observer: str) -> None:
        """Enter a second observer's HER2 and CEN17 counts for a nucleus, or with None withdraw them."""
        self.require_second_observer(observer)
        pair = None if counts is None else [_copies(count) for count in counts]
        if pair is not None and (len(pair) != 2 or not all(pair)):
            raise Her2Error("A nucleus counts only if it has both colours.")
        details = {"counts": pair, "observer": observer.strip()}
        self._record(Edit(SECOND, nucleus.outline, details=details, slide_id=nucleus.slide_id))

    def require_second_observer(self, observer: str) -> None:
        """Refuse a name that cannot stand under a second count."""
        if not observer.strip():
            raise Her2Error("Give the second observer's name first.")
        self.refresh()
        if is_first_observer(observer, self.log.edits, self._counters()):
            raise Her2Error(f"{observer.strip()} is the first observer: the second count must be another person's.")

    def unfinished(self) -> str | None:
        return self.result.verdict.comment if self.result.group is None or self.result.question else None

    def _statement(self) -> list[Any]:
        result = self.result
        sizes = [field.slide.mpp for field in result.fields]
        return [result.status, result.group, result.tally.nuclei, result.tally.her2, result.tally.cen17, sizes]

    def _differs_from_format_1(self) -> bool:
        skips = {skip for field in self.result.fields for skip in field.nuclei.values()}
        seconds = sum(edit.kind == SECOND for edit in self.log.edits)
        held_back = self.result.group is None
        return (
            held_back
            or bool(skips & {SkipReason.REPEATED, SkipReason.TOO_COARSE})
            or seconds > len([*independent_counts(self.log.edits)])
        )

    def _refresh(self) -> None:
        slides = [slide for slide in list_slides(self._database) if slide.assay == ASSAY]
        runs = {slide.id: self._runs(slide) for slide in slides}
        kept = self.log.refresh()
        ihc = max(map(Score.of, filter(None, (self.given_ihc, self._confirmed_ihc()))), default=None)
        self._basis = {"runs": [run.finished for every, _ in runs.values() for run in every], "ihc": ihc}
        self._basis["fields"] = [slide.identity for slide in slides]
        if (slides, self._basis) == self._seen and kept == len(self._applied) == len(self.log.edits):
            return
        self._seen = (slides, self._basis)
        settled = [self._load(slide, runs[slide.id][1]) for slide in slides]
        self._replay(kept if all(unchanged for unchanged, _ in settled) else 0)

        fields = [self._field_result(slide, *runs[slide.id]) for slide in slides]
        repeated = repeated_nuclei(self._overlaps_of(fields), fields)
        for field in fields if repeated else ():
            field.nuclei.update({nucleus: SkipReason.REPEATED for nucleus in field.nuclei if nucleus in repeated})
        before = Tally.of(n.counts for field in fields for n, skip in field.nuclei.items() if skip is None)
        population = self._population(before)
        if population == "amplified":
            counted = [(field, n) for field in fields for n, skip in field.nuclei.items() if skip is None]
            for (field, nucleus), amplified in zip(counted, before.amplified, strict=True):
                field.nuclei[nucleus] = None if amplified else SkipReason.OTHER_POPULATION
        automatic = self._automatic_tally(fields)
        confirmed = all(confirmed for _, confirmed in settled)
        second = self._second_counts(fields)
        ultralow = ihc is Score.ZERO and self.given_ihc == ULTRALOW
        self._publish(IshResult(tuple(fields), automatic, second, ihc, ultralow, confirmed, population, before))

    def _overlaps_of(self, results: list[FieldResult]) -> list[Overlap]:
        """They are sought again only when a field has been loaded anew."""
        fields = [self._fields[result.slide.id] for result in results if not _is_too_coarse(result.slide)]
        if fields != self._overlaps[0]:
            self._overlaps = fields, find_overlaps(fields)
        return self._overlaps[1]

    def _automatic_tally(self, results: list[FieldResult]) -> Tally:
        untouched = [
            replace(result, nuclei=dict.fromkeys(self._fields[result.slide.id].found), invasive=None)
            for result in results
            if not _is_too_coarse(result.slide)
        ]
        repeated = repeated_nuclei(self._overlaps[1], untouched)
        return Tally.of(n.counts for field in untouched for n in field.nuclei if n.skip is None and n not in repeated)

    def _population(self, nuclei: Tally) -> str | None:
        """A choice lapses with a new run, and one to count all also when more nuclei prove amplified."""
        choice = self.log.last("population")
        grown = choice.get("population") == "all" and nuclei.amplified.sum() > choice["amplified"]
        return choice["population"] if choice.get("runs") == self._basis["runs"] and not grown else None

    def _counters(self) -> set[str]:
        """Who ran the first count. Format 1 does not say."""
        return {name for field in self._fields.values() for name in field.authors}

    def _now(self, nucleus: Nucleus) -> Nucleus:
        """An edit replaces a nucleus, so the caller's may be out of date."""
        if (current := self.nucleus_at(nucleus.slide_id, nucleus.point)) is None:
            raise Her2Error("That nucleus is no longer there.")
        picked = self._result_of(nucleus.slide_id).nuclei[current] is not SkipReason.OUTSIDE
        return current if picked else replace(current, despite_area=False)

    def _runs(self, slide: SlideRecord) -> tuple[list[Run], list[Run]]:
        """All, and those that stand: the last of the whole image, then those of regions, in the latest colours."""
        every = list_runs(self._database, slide, ASSAY)
        done = [run for run in every if run.finished]
        alike = [run for run in done if run.settings["probes"] == done[-1].settings["probes"]]
        return every, alike[max((index for index, run in enumerate(alike) if run.area is None), default=0) :]

    def _load(self, slide: SlideRecord, runs: list[Run]) -> tuple[bool, bool]:
        """Returns whether the field is as it was, and whether a person has settled its colours."""
        counted = runs[-1].settings["probes"] if runs else None
        stated = self.log.last("colours").get("counted and meant", [])
        meant = next((meant for colours, meant in stated if colours == counted), None)
        settled, swapped = meant is not None, meant not in (None, counted)
        key = ([run.finished for run in runs], swapped)
        if unchanged := self._loaded.get(slide.id) == key:
            return unchanged, settled
        self._replay_back_to(0)
        self._fields[slide.id], self._loaded[slide.id] = FieldNuclei(self._database, slide, runs, swapped), key
        return False, settled

    def _replay_back_to(self, kept: int) -> None:
        while len(self._applied) > kept:
            edit, change = self._applied.pop(), self._changes.pop()
            if change.added:
                self._fields[edit.slide_id].revert(change)

    def _replay(self, kept: int) -> None:
        self._replay_back_to(kept)
        for edit in self.log.edits[len(self._applied) :]:
            self._changes.append(
                self._fields[edit.slide_id].overrule(edit) if "nuclei" in edit.details else NucleiChange()
            )
            self._applied.append(edit)

    def _field_result(self, slide: SlideRecord, every: list[Run], standing: list[Run]) -> FieldResult:
        field, area = self._fields[slide.id], invasive_area(slide, self.log.edits)
        nuclei = {nucleus: nucleus.skip for nucleus in field.nuclei}
        if area is not None and nuclei:
            inside = shapely.intersects_xy(area, *np.array([nucleus.point for nucleus in nuclei]).T)
            picked = self._picked(slide.id)
            outside = (n for n, within in zip(nuclei, inside, strict=True) if not within and n not in picked)
            nuclei |= dict.fromkeys(outside, SkipReason.OUTSIDE)
        gaps = shapely.union_all([run.gaps for run in standing]) & (slide.canvas if area is None else area)
        problem = "Part of it cannot be read." if polygons(gaps) else None
        problem = problem if standing else "Its count has not finished." if every else "It has not been counted."
        untouched = area is None and not any(nucleus.decided for nucleus in nuclei)
        if standing and untouched and not problem and all(nucleus.skip for nucleus in nuclei):
            problem = f"{standing[-1].outcome.get('reason', _NONE_COUNTS)} Correct it, or take it out of the case."
        if _is_too_coarse(slide):
            problem = f"Its pixels of {slide.mpp:.3g} µm are too coarse to count signals in."
            nuclei = dict.fromkeys(nuclei, SkipReason.TOO_COARSE)
        last = standing[-1] if standing else None
        share = (area & field.seen).area / area.area if area and area.area else 1
        reason = problem or (last.outcome.get("reason") if last and not nuclei else None)
        kit, model, width = (last.settings["kit"], model_of(last), last.outcome["nucleus_px"]) if last else (None,) * 3
        return FieldResult(slide, nuclei, area, field.colours, reason, problem is None, kit, model, width, share)

    def _picked(self, slide_id: int) -> set[Nucleus]:
        """Those that were included while outside the invasive tumour, and not lassoed out since."""
        picked: set[Nucleus] = set()
        for edit, change in zip(self._applied, self._changes, strict=True):
            picked |= {nucleus for nucleus in change.added if nucleus.despite_area}
            if edit.kind == EXCLUDED and edit.slide_id == slide_id:
                picked = {nucleus for nucleus in picked if not shapely.intersects_xy(edit.area, *nucleus.point)}
        return picked

    def _second_counts(self, fields: list[FieldResult]) -> tuple[SecondCount, ...]:
        counts: list[SecondCount] = []
        for edit in independent_counts(self.log.edits):
            if edit.area is not None:
                middle = edit.area.point_on_surface()
                counts = [c for c in counts if c.slide_id != edit.slide_id or not c.outline.intersects(middle)]
                if pair := edit.details["counts"]:
                    her2, cen17 = map(int, pair)
                    counts.append(SecondCount(edit.area, edit.slide_id, (her2, cen17), edit.details["observer"]))
        barred = [n for field in fields if counts for n, skip in field.nuclei.items() if skip in NOT_FOR_SECOND_COUNT]
        return tuple(c for c in counts if not any(n.slide_id == c.slide_id and n.holds(c.point) for n in barred))

    def _result_of(self, slide_id: int) -> FieldResult:
        if (field := self.field(slide_id)) is None or not field.colours:
            raise Her2Error("Count the signals in this image first.")
        return field

    def _recount(self, nucleus: Nucleus, probe: int, signals: tuple[Signal, ...], difference: int) -> None:
        typed: list[Any] = list(nucleus.typed)
        typed[probe] = None if typed[probe] is None else max(0, typed[probe] + difference)
        self._decide("signals", [nucleus], [replace(nucleus, signals=signals, typed=(typed[0], typed[1]))])

    def _decide(self, kind: str, old: list[Nucleus], new: list[Nucleus]) -> None:
        self._record(self._fields[new[0].slide_id].decision(kind, old, new))

    def _record(self, edit: Edit) -> None:
        """What concerns the whole case is kept with its first field."""
        if not self.result.fields:
            raise Her2Error("The case has no ISH image.")
        super()._record(edit if edit.slide_id else replace(edit, slide_id=self.result.fields[0].slide.id))


def _is_too_coarse(slide: SlideRecord) -> bool:
    """Counting refuses such a pixel size, so a count that was made before it was set cannot stand either."""
    return slide.mpp is not None and slide.mpp > COARSEST_ISH_MPP


def _copies(count: int) -> int:
    if count not in range(MOST_COPIES + 1):
        raise Her2Error(f"A count is a whole number from 0 to {MOST_COPIES}.")
    return int(count)
