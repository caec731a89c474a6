"""A case's ISH fields with a person's corrections on top. The fields are pooled, so they share one log."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import shapely

from napari_her2.assays.invasive import EXCLUDED, area_edit, invasive_area
from napari_her2.assays.ish.field import FieldNuclei
from napari_her2.assays.ish.hiding import with_areas_judged
from napari_her2.assays.ish.nucleus import NOT_FOR_SECOND_COUNT, Nucleus, Probe, Signal, SkipReason
from napari_her2.assays.ish.observers import independent_counts, is_first_observer
from napari_her2.assays.ish.overlaps import Overlap, find_overlaps, repeated_nuclei
from napari_her2.assays.ish.reshaping import cut_in_two, drawn_nucleus, merged
from napari_her2.assays.ish.result import FieldResult, IshResult, SecondCount
from napari_her2.assays.ish.stored import (
    EDIT_TYPES,
    ColourChoice,
    Counting,
    CountOutcome,
    CountSettings,
    Decision,
    PopulationChoice,
    SecondOpinion,
)
from napari_her2.assays.ish.tally import Tally
from napari_her2.assays.review import Change, Review
from napari_her2.assays.scores import GivenScore
from napari_her2.cases.edits import Edit
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import Her2Error
from napari_her2.geometry.regions import Point, polygons
from napari_her2.guidelines.her2 import COARSEST_ISH_MPP, IHC_SCORE, ULTRALOW, Score

MOST_COPIES = 200
"""The highest count that can be typed."""
_REFOCUSED = (
    "It shows the nuclei of another image with other signals, as another focal plane would. Take the planes out of "
    "the case, name them like a_z1 and a_z2, and add them together."
)
_NONE_COUNTS = "None of its nuclei can be counted."


class IshReview(Review[IshResult]):
    """The counts of all a case's ISH images, and the means to correct them. Places are in level-0 pixels."""

    settings_type, outcome_type, edit_types = CountSettings, CountOutcome, EDIT_TYPES
    listed_column = IHC_SCORE

    def field(self, slide_id: int) -> FieldResult | None:
        """The part of the result that is of one image."""
        return next((field for field in self.result.fields if field.slide.id == slide_id), None)

    def nucleus_at(self, slide_id: int, point: Point) -> Nucleus | None:
        """The nucleus that holds a point, or has it on its rim."""
        if slide_id not in self._fields:
            return None
        place, field = shapely.Point(point), self._fields[slide_id]
        return min(field.touching(place.buffer(field.reach + 1)), key=lambda n: n.outline.distance(place), default=None)

    def add_signal(self, nucleus: Nucleus, probe: Probe, point: Point) -> None:
        """Mark one more signal in a nucleus."""
        if not np.isfinite(point).all():
            raise Her2Error("That edit cannot be kept: a signal needs a place.")
        nucleus = self._now(nucleus)
        self._recount(nucleus, probe, (*nucleus.signals, Signal(float(point[0]), float(point[1]), int(probe))), 1)

    def remove_signal(self, nucleus: Nucleus, signal: Signal) -> None:
        """Take a signal, or a whole cluster, out of a nucleus."""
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
        """Count or skip a nucleus, whatever the program says of it."""
        nucleus, included, area = self._now(nucleus), bool(included), self._result_of(nucleus.slide_id).invasive
        outside = area is not None and not shapely.intersects_xy(area, *nucleus.point)
        chosen = replace(nucleus, included=included, despite_area=included and outside)
        self._decide("include" if included else "exclude", [nucleus], [chosen])

    def draw(self, slide_id: int, outline: shapely.Geometry) -> None:
        """Draw a nucleus, which takes the place of those that it mostly covers."""
        clipped = self._result_of(slide_id).slide.clip(outline)
        self._decide("draw", *drawn_nucleus(self._fields[slide_id], clipped))

    def split(self, slide_id: int, line: shapely.LineString) -> None:
        """Cut a nucleus in two along a line."""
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
        """Give the score of the same block. A higher one that is confirmed in this case is used instead."""
        self._record(Edit(IHC_SCORE, GivenScore.of(score)))

    @property
    def given_ihc(self) -> str | None:
        """The score as it was given to `set_ihc`: 0, 0+, 1+, 2+ or 3+."""
        given = self.log.last(GivenScore) or GivenScore(score=None)
        return ULTRALOW if given.ultralow else given.score

    listed, set_listed = given_ihc, set_ihc

    def settle_colours(self, swap: bool) -> None:
        """Confirm the probes' colours as they are shown, or swap them, for every field counted so, now or later."""
        counted = [(field, runs[-1]) for field in self.result.fields if (runs := self._standing(field.slide))]
        pairs = [(run.settings.probes, field.colours[:: -1 if swap else 1]) for field, run in counted]
        self._record(Edit("colours", ColourChoice.model_validate({"pairs": pairs})))

    def choose_population(self, population: Literal["all", "amplified"] | None) -> None:
        """Count "all" the nuclei in spite of an amplified population, or the "amplified" ones alone."""
        if population not in ("all", "amplified", None):
            raise Her2Error("The population to count is 'all' or 'amplified'.")
        amplified = int(self.result.before_choice.amplified.sum())
        self._record(
            Edit("population", PopulationChoice(population=population, runs=self.run_times, amplified=amplified))
        )

    @property
    def second_observer(self) -> str | None:
        """Who is giving the blinded second count just now."""
        return self._database.activity.second_observer

    def blind(self, observer: str | None) -> None:
        """Begin a second observer's count, during which the first cannot be changed; None ends it."""
        if observer is not None:
            self._require_second_observer(observer)
        self._database.activity.second_observer = observer

    def count_again(self, nucleus: Nucleus, counts: tuple[int, int] | None, observer: str) -> None:
        """Enter a second observer's HER2 and CEN17 counts for a nucleus, or with None withdraw them."""
        self._require_second_observer(observer)
        if counts is not None and (len(counts) != 2 or not all(map(_copies, counts))):
            raise Her2Error("A nucleus counts only if it has both colours.")
        opinion = SecondOpinion(counts=counts and (int(counts[0]), int(counts[1])), observer=observer.strip())
        self._record(Edit("second", opinion, nucleus.outline, slide_id=nucleus.slide_id))

    def undo(self) -> None:
        """A second observer cannot undo what they cannot see."""
        if not self.blinded or [edit.kind for edit in self.log.edits[-1:]] == ["second"]:
            super().undo()

    def redo(self) -> None:
        """Nor can they bring back an edit of the first count."""
        if not self.blinded or self.log.next_to_redo == "second":
            super().redo()

    def why_not_signable(self) -> str | None:
        unsettled = self.result.group is None or self.result.question
        return self.result.verdict.comment if unsettled else self._why_not_cleared()

    def _require_second_observer(self, observer: str) -> None:
        if not observer.strip():
            raise Her2Error("Give the second observer's name first.")
        self.refresh()
        if is_first_observer(observer, self.log.edits, {name for f in self._fields.values() for name in f.authors}):
            raise Her2Error(f"{observer.strip()} is the first observer: the second count must be another person's.")

    def _begin(self) -> None:
        self._fields: dict[int, FieldNuclei] = {}
        self._loaded: dict[int, object] = {}
        self._changes: list[tuple[Edit[Any], Change[Nucleus]]] = []
        self._overlaps: tuple[list[FieldNuclei], list[Overlap]] = [], []

    def _rests_on(self) -> dict[str, Any]:
        # Where the IHC slides of several blocks differ, only a person knows which block the ISH is of.
        confirmed = {result.confirmed_score for result in self._results_of(IHC_SCORE)}
        scores = filter(None, [self.given_ihc, *(confirmed if len(confirmed) == 1 else ())])
        return {IHC_SCORE: max(map(Score.of, scores), default=None), "fields": [s.identity for s in self.slides]}

    def _statement(self) -> list[Any]:
        result = replace(self.result, reviewed=True)  # earlier releases let clusters be signed for unchecked
        sizes = [field.slide.mpp for field in result.fields]
        return [result.status, result.group, result.tally.nuclei, result.tally.her2, result.tally.cen17, sizes]

    def _differs_from_format_1(self) -> bool:
        skips = {skip for field in self.result.fields for skip in field.nuclei.values()}
        dependent = len(self.log.of(SecondOpinion)) > len([*independent_counts(self.log.edits)])
        return dependent or self.result.group is None or bool(skips & {SkipReason.REPEATED, SkipReason.TOO_COARSE})

    def _derive(self, kept: int) -> IshResult:
        settled = [self._load(slide) for slide in self.slides]
        self._replay_back_to(kept)
        for edit in self.log.edits[len(self._changes) :]:
            decided = isinstance(edit.details, Decision)
            self._changes.append((edit, self._fields[edit.slide_id].overrule(edit) if decided else Change()))

        fields = [self._field_result(slide) for slide in self.slides]
        repeated = repeated_nuclei(self._overlaps_of(fields), fields)
        for field in fields if repeated else ():
            field.nuclei.update({nucleus: SkipReason.REPEATED for nucleus in field.nuclei if nucleus in repeated})
        refocused = {overlap.second for overlap in self._overlaps[1] if overlap.refocused}
        fields = [replace(f, reason=_REFOCUSED, complete=False) if f.slide.id in refocused else f for f in fields]
        before = Tally.of(n.counts for field in fields for n, skip in field.nuclei.items() if skip is None)
        population = self._population(before)
        if population == "amplified":
            counted = [(field, n) for field in fields for n, skip in field.nuclei.items() if skip is None]
            for (field, nucleus), amplified in zip(counted, before.amplified, strict=True):
                field.nuclei[nucleus] = None if amplified else SkipReason.OTHER_POPULATION
        fields = with_areas_judged(fields)
        automatic, second, ihc = self._automatic_tally(fields), self._second_counts(fields), self._provenance[IHC_SCORE]
        ultralow = ihc is Score.ZERO and self.given_ihc == ULTRALOW
        return IshResult(tuple(fields), automatic, second, ihc, ultralow, all(settled), population, before)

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
        if (choice := self.log.last(PopulationChoice)) is None or choice.runs != self.run_times:
            return None
        return None if choice.population == "all" and nuclei.amplified.sum() > choice.amplified else choice.population

    def _now(self, nucleus: Nucleus) -> Nucleus:
        """An edit replaces a nucleus, so the caller's may be out of date."""
        if (current := self.nucleus_at(nucleus.slide_id, nucleus.point)) is None:
            raise Her2Error("That nucleus is no longer there.")
        picked = self._result_of(nucleus.slide_id).nuclei[current] is not SkipReason.OUTSIDE
        return current if picked else replace(current, despite_area=False)

    def _standing(self, slide: SlideRecord) -> list[Counting]:
        """The last run on the whole image, then those on regions, in the latest colours."""
        done: list[Counting] = self.runs[slide.id].heeded
        alike = [run for run in done if run.settings.probes == done[-1].settings.probes]
        return alike[max((index for index, run in enumerate(alike) if run.area is None), default=0) :]

    def _load(self, slide: SlideRecord) -> bool:
        """Read a field anew if its runs or colours have changed. Returns whether a person has settled its colours."""
        runs, choice = self._standing(slide), self.log.last(ColourChoice)
        counted = runs[-1].settings.probes if runs else None
        meant = next((meant for colours, meant in (choice.pairs if choice else ()) if colours == counted), None)
        swapped = meant not in (None, counted)
        if self._loaded.get(slide.id) != (key := ([run.finished for run in runs], swapped)):
            self._replay_back_to(0)
            self._fields[slide.id], self._loaded[slide.id] = FieldNuclei(self._database, slide, runs, swapped), key
        return meant is not None

    def _replay_back_to(self, kept: int) -> None:
        while len(self._changes) > kept:
            edit, change = self._changes.pop()
            if change.added:
                self._fields[edit.slide_id].apply(change.reversed())

    def _field_result(self, slide: SlideRecord) -> FieldResult:
        standing = self._standing(slide)
        field, area = self._fields[slide.id], invasive_area(slide, self.log.edits)
        nuclei = {nucleus: nucleus.skip for nucleus in field.nuclei}
        if area is not None and nuclei:
            inside = shapely.intersects_xy(area, *np.array([nucleus.point for nucleus in nuclei]).T)
            picked = self._picked(slide.id)
            outside = (n for n, within in zip(nuclei, inside, strict=True) if not within and n not in picked)
            nuclei |= dict.fromkeys(outside, SkipReason.OUTSIDE)
        gaps = shapely.union_all([run.gaps for run in standing]) & (slide.canvas if area is None else area)
        problem = "Part of it cannot be read." if polygons(gaps) else None
        last, untouched = standing[-1] if standing else None, area is None and not any(n.decided for n in nuclei)
        if last is None:
            problem = "Its count has not finished." if self.runs[slide.id].interrupted else "It has not been counted."
        elif untouched and not problem and all(nucleus.skip for nucleus in nuclei):
            problem = f"{last.outcome.reason or _NONE_COUNTS} Correct it, or take it out of the case."
        elif unread := last.outcome.unread_planes:
            problem = (
                f"Only one of its {unread + 1} focal planes can be read, so signals may be missing: export them all."
            )
        elif (scenes := last.outcome.other_scenes) and last.area is None:
            problem = f"It holds {scenes + 1} scans, and only one was counted."
        if _is_too_coarse(slide):
            problem = f"Its pixels of {slide.mpp:.3g} µm are too coarse to count signals in."
            nuclei = dict.fromkeys(nuclei, SkipReason.TOO_COARSE)
        return FieldResult(
            slide,
            nuclei,
            area,
            field.colours,
            reason=problem or (last.outcome.reason if last and not nuclei else None),
            complete=problem is None,
            kit=last.settings.kit if last else None,
            model=last.settings.model_label if last else None,
            nucleus_px=last.outcome.nucleus_px if last else None,
            channels=last.settings.channels if last else None,
            counted_share=(area & field.seen).area / area.area if area and area.area else 1,
            unassessed=self._unassessed(slide, standing).within(area),
        )

    def _picked(self, slide_id: int) -> set[Nucleus]:
        """Those that were included while outside the invasive tumour, and not lassoed out since."""
        picked: set[Nucleus] = set()
        for edit, change in self._changes:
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
                if edit.details.counts:
                    counts.append(SecondCount(edit.area, edit.slide_id, edit.details.counts, edit.details.observer))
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

    def _record(self, edit: Edit[Any]) -> None:
        """What concerns the whole case is kept with its first field."""
        if not self.result.fields:
            raise Her2Error("The case has no ISH image.")
        if self.blinded and edit.kind != "second":
            raise Her2Error("End the second count before correcting the first.")
        super()._record(edit if edit.slide_id else replace(edit, slide_id=self.result.fields[0].slide.id))


def _is_too_coarse(slide: SlideRecord) -> bool:
    """Counting refuses such a pixel size, so a count that was made before it was set cannot stand either."""
    return slide.mpp is not None and slide.mpp > COARSEST_ISH_MPP


def _copies(count: int) -> int:
    if count not in range(MOST_COPIES + 1):
        raise Her2Error(f"A count is a whole number from 0 to {MOST_COPIES}.")
    return int(count)
