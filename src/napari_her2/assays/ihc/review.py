"""A graded slide with a person's corrections on top."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import shapely

from napari_her2.assays.ihc.patches import PatchGrades, read_patches
from napari_her2.assays.ihc.pieces import Piece, find_pieces, judge_pieces
from napari_her2.assays.ihc.regions import Region
from napari_her2.assays.ihc.result import IhcResult
from napari_her2.assays.ihc.scoring import GradeCounts
from napari_her2.assays.ihc.stored import (
    EDIT_TYPES,
    NAME,
    AreaConfirmation,
    Clearing,
    Grading,
    GradingOutcome,
    GradingSettings,
    OwnScore,
    Relabelling,
    Thresholds,
)
from napari_her2.assays.ihc.unusable import UnusablePatches
from napari_her2.assays.invasive import EXCLUDED, INVASIVE, area_edit, invasive_area
from napari_her2.assays.queue import ReviewQueue
from napari_her2.assays.review import Review
from napari_her2.assays.unassessed import CLEARED, Unassessed, UnassessedArea
from napari_her2.cases.edits import Edit, Placed
from napari_her2.cases.runs import Coverage, coverage
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import Her2Error
from napari_her2.guidelines.her2 import Score
from napari_her2.guidelines.patches import EQUIVOCAL_BELOW, FOCUS, OTHER, Grade


class IhcReview(Review[IhcResult]):
    """An IHC slide's score, and the means to correct it. Regions are in level-0 pixels."""

    settings_type, outcome_type, edit_types = GradingSettings, GradingOutcome, EDIT_TYPES

    def relabel(self, region: shapely.Geometry, label: str) -> None:
        """Give the tissue patches whose middles lie in `region` a class, or "other" for not tumour."""
        _grade(label)
        if self._patches is None:
            raise Her2Error("Grade this slide first.")
        self._record(Edit("relabel", Relabelling.model_validate({"class": label}), self.result.slide.clip(region)))

    def clear(self, entry: UnassessedArea, label: str | None = None) -> None:
        """State that you have looked at tissue that could not be judged, and give its class unless the model's stands.

        The model may have missed tumour there, so 2+ and 3+ go to the whole area. So does a lower class whenever the
        score would otherwise be below it. Else it goes only to the model's tumour, or stroma would dilute the score.
        """
        if label is None or entry.decided:
            return super().clear(entry)
        grade, unusable = _grade(label), self.result.unusable
        if unusable is None:
            raise Her2Error("Grade this slide first, or give your own score.")
        if (_is_high(grade) or _exceeds(grade, unusable.usable.score)) and (
            2 * unusable.patches.under(entry.outline)[1].sum() * unusable.patches.step**2 < entry.outline.area
        ):
            raise Her2Error("Most of that area was not graded, so it cannot take a class: give your own score.")
        return self._record(Edit(CLEARED, Clearing.model_validate({"class": label}), entry.outline))

    def outline_area(self, region: shapely.Geometry, invasive: bool = True) -> None:
        """Mark a region as invasive tumour, or as something else."""
        self._record(area_edit(self.result.slide, region, invasive))

    def decide_piece(self, piece: Piece, control: bool) -> None:
        """Leave a piece out as a control, or count it as the patient's."""
        if not control and (area := self.result.invasive) is not None and not (area & piece.outline).area:
            raise Her2Error("That piece lies outside the invasive area: outline it, or undo what left it out.")
        self._record(Edit(EXCLUDED if control else "patient", Placed(), piece.outline))

    def confirm_area(self) -> None:
        """State that the tumour which now counts is all invasive."""
        if self.result.suspects:
            raise Her2Error("First decide which pieces of tissue are controls.")
        self._record(Edit("area confirmed", AreaConfirmation(runs=self.run_times)))

    def set_final_score(self, score: Score | str | None) -> None:
        """Give your own score: 0, 0+, 1+, 2+ or 3+. None goes back to the computed one."""
        seen = {"runs": self.run_times, "mpp": self.result.slide.mpp}
        self._record(Edit("score", OwnScore.of(score).model_copy(update=seen)))

    def set_thresholds(self, equivocal_below: float = EQUIVOCAL_BELOW, focus: int = FOCUS) -> None:
        """The confidence under which a patch is equivocal, and how many touching patches make a focus."""
        if not 0.5 <= equivocal_below <= 0.99 or focus not in range(1, 10_001):
            raise Her2Error("The confidence must be from 0.5 to 0.99, and a focus from 1 to 10,000 patches.")
        self._record(Edit("thresholds", Thresholds(equivocal_below=equivocal_below, focus=focus)))

    @property
    def thresholds(self) -> tuple[float, int]:
        """As last given to `set_thresholds`."""
        given = self.log.last(Thresholds) or Thresholds()
        return given.equivocal_below, given.focus

    def why_not_signable(self) -> str | None:
        result = self.result
        if (problem := self._why_not_cleared()) or result.final_score:
            return problem
        if result.score and not result.area_confirmed:
            return "Confirm the invasive area first: no model here can tell in-situ from invasive carcinoma."
        if result.partial:
            return (
                "Only a region was graded: grade the slide, outline the tumour in the region, or give your own score."
            )
        if result.score and not result.needs_review:
            return None
        left = "What is left in the list can change the score: decide it, or give your own score."
        return result.reason or result.why_too_low or left

    def _begin(self) -> None:
        self.queue = ReviewQueue[Piece | UnassessedArea | Region](
            self._database, f"{NAME} {self._slide_id}", lambda: self.result.queue
        )
        self._loaded: object = None
        self._patches: PatchGrades | None = None

    def _statement(self) -> list[Any]:
        return [self.result.score, self.result.final_score, self.result.ultralow]

    def _differs_from_format_1(self) -> bool:
        result = self.result
        lost = not (result.final_score or result.score)
        if not result.final_score and (result.invasive is not None or result.coverage.region):  # else there is no rim
            edits, focus = self.log.edits, self.thresholds[1]
            before = _score(
                result.slide, result.coverage, self._patches, self._pieces, edits, focus, Unassessed(), False
            )
            if (before.score, before.ultralow) != (result.score, result.ultralow):
                return True
        return lost or (result.ultralow and not result.final_score and result.shares.foci(Grade.ONE) is None)

    def _derive(self, kept: int) -> IhcResult:
        (slide,), (history,) = self.slides, self.runs.values()
        standing: list[Grading] = self._standing(slide)
        standing = [run for run in standing if run.outcome.grid in (None, standing[-1].outcome.grid)]
        graded = [run for run in standing if run.outcome.reason is None]
        equivocal_below, focus = self.thresholds
        if reloaded := (self._provenance, equivocal_below) != self._loaded:
            self._predicted = read_patches(self._database, graded, equivocal_below) if graded else None
            self._pieces = find_pieces(self._predicted) if self._predicted else []
            self._loaded = self._provenance, equivocal_below
        earlier, start = (self._predicted, 0) if reloaded or kept < len(self._applied) else (self._patches, kept)
        self._patches = deepcopy(earlier)  # relabelling must not change an earlier result
        for edit in self.log.edits[start:]:
            if isinstance(given := edit.details, Relabelling) and self._patches:
                self._patches.relabel(edit.area, _grade(given.label))
            elif isinstance(given, Clearing) and given.label and self._patches:
                self._patches.reclassify(edit.area, _grade(given.label), _is_high(_grade(given.label)))
        covered = coverage(slide, standing, history, "graded")
        if graded and self._patches is None:
            covered = Coverage("Its stored prediction is missing or damaged, so grade it again.")
        unassessed = self._unassessed(slide, standing)
        result = _score(slide, covered, self._patches, self._pieces, self.log.edits, focus, unassessed)
        if spread := self._spread_above(result.shares.score):
            result = _score(slide, covered, spread, self._pieces, self.log.edits, focus, unassessed)
        stated = [e.details for e in self.log.edits if e.kind in (INVASIVE, EXCLUDED, "patient", "area confirmed")]
        final = (None if self._only_run else self.log.last(OwnScore)) or OwnScore(score=None)
        if final.runs is None:  # it is older than any run that sought artefacts
            up_to_date = not any(run.outcome.sought_artefacts for run in history.finished)
        else:
            up_to_date = final.has_seen(self.run_times, slide.mpp)
        # A score that has not seen the last run neither lowers what that found, nor makes a negative of no result.
        if final.score and not up_to_date and final.score < (result.score or Score.TWO):
            final = OwnScore(score=None)
        ultralow = final.ultralow
        if ultralow is None and final.score is Score.ZERO:  # 0.3.0 showed a 0 as 0+ where there was a stained focus
            ultralow = result.shares.ultralow and result.shares.foci(Grade.ONE) is not None
        return replace(
            result,
            weakness=next((run.outcome.weakness for run in graded if run.outcome.weakness), None),
            area_confirmed=stated[-1:] == [AreaConfirmation(runs=self.run_times)],
            final_score=final.score,
            final_ultralow=bool(ultralow),
            final_up_to_date=up_to_date,
            uncorrected=self._uncorrected(slide, covered, graded, unassessed) if self.log.edits else None,
        )

    def _spread_above(self, score: Score | None) -> PatchGrades | None:
        """The patches with each low class that exceeds `score` throughout its cleared area; None if there is none."""
        given = [(edit.area, _grade(edit.details.label)) for edit in self.log.of(Clearing) if edit.details.label]
        above = [(area, grade) for area, grade in given if not _is_high(grade) and _exceeds(grade, score)]
        if not above or (patches := deepcopy(self._patches)) is None:
            return None
        for area, grade in above:
            patches.reclassify(area, grade, throughout=True)
        return patches

    def _uncorrected(
        self, slide: SlideRecord, covered: Coverage, graded: list[Grading], unassessed: Unassessed
    ) -> Callable[[], IhcResult]:
        """The model's own result, which is derived only if somebody asks for it."""
        predicted, pieces, usual = self._predicted, self._pieces, self.thresholds[0] == EQUIVOCAL_BELOW

        def derive() -> IhcResult:
            patches = predicted if usual or predicted is None else read_patches(self._database, graded, EQUIVOCAL_BELOW)
            return _score(slide, covered, patches, pieces, [], FOCUS, unassessed.as_found)

        return cache(derive)


def _grade(label: str) -> Grade | None:
    return None if label == OTHER else Grade.of(label)


def _is_high(grade: Grade | None) -> bool:
    return grade is not None and grade >= Grade.TWO


def _exceeds(grade: Grade | None, score: Score | None) -> bool:
    return grade is not None and grade > Grade.of(score or Grade.BACKGROUND.label)


def _score(
    slide: SlideRecord,
    covered: Coverage,
    patches: PatchGrades | None,
    found: list[Piece],
    edits: list[Edit[Any]],
    focus: int,
    unassessed: Unassessed,
    without_borrowed: bool = True,
) -> IhcResult:
    """The computed score of the patches that count, given what `edits` say of the invasive area and of controls."""
    area = invasive_area(slide, edits)
    grades, tissue, pieces = np.zeros((0, 0), np.uint8), 0, []
    if patches is not None:
        counted = patches.grades > 0
        if area is not None:
            counted &= patches.mask_of(area)
        if (area is not None or covered.region) and without_borrowed:
            counted &= ~patches.borrowed(counted)
        grades = patches.grades * (counted & patches.tumour)
        chosen = [
            _is_vouched_for(piece, found, edits) if (counted[piece.window.slices] & piece.mask).any() else None
            for piece in found
        ]
        pieces = judge_pieces(found, grades, chosen, focus)
        for index, piece in enumerate(pieces):
            if chosen[index] is None:
                own = piece.score_in(patches.grades * patches.tumour, focus)
                pieces[index] = replace(piece, counted=False, score=own)
            elif not piece.counted:
                counted[piece.window.slices] &= ~piece.mask
        grades, tissue = grades * counted, int(np.count_nonzero(counted))
    if area is not None and (covered.gaps or covered.region):  # what was not analysed may lie outside the tumour
        unseen = shapely.union_all([covered.gaps, slide.canvas - (covered.region or slide.canvas)])
        covered = covered if (unseen & area).area > 1 else replace(covered, reason=None, gaps=None, region=None)
    shares, unusable = GradeCounts(grades, focus, tissue), None
    unassessed = unassessed.within(area, tissue * patches.step**2 if patches else None)
    if patches is not None and unassessed.open.area:
        shares = replace(shares, unusable=(mask := patches.mask_of(unassessed.open) & ~patches.by_hand))
        unusable = UnusablePatches(unassessed, shares, patches, mask)
        unassessed = unusable.judged()
    return IhcResult(slide, covered, patches, shares, tuple(pieces), area, unusable, unassessed=unassessed)


def _is_vouched_for(piece: Piece, pieces: list[Piece], edits: list[Edit[Any]]) -> bool:
    """An outline vouches for a piece only if it is not one sweep round several. The latest word holds."""
    for edit in reversed(edits):
        if edit.kind in ("patient", EXCLUDED) and shapely.intersects_xy(edit.area, *piece.point):
            return bool(edit.kind == "patient")
        if edit.kind == INVASIVE and [each for each in pieces if each.outline.intersects(edit.area)] == [piece]:
            return True
    return False
