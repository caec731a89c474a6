"""Keeping a result up to date with the case, and signing it. Every assay does both in this one way."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix
from typing import Any, ClassVar, Generic, TypeVar

import shapely
from pydantic import ConfigDict

from napari_her2.annotations.reading import Corrections
from napari_her2.assays.base import SomeResult
from napari_her2.assays.invasive import AREA_EDITS, area_edit
from napari_her2.assays.unassessed import CLEARED, Unassessed, UnassessedArea
from napari_her2.cases.claims import Claim
from napari_her2.cases.database import Database
from napari_her2.cases.edits import Details, Edit, EditLog, Placed, RunTimes
from napari_her2.cases.runs import Run, RunHistory, RunOutcome, RunSettings, list_runs, overruled_refusals
from napari_her2.cases.slides import SlideRecord, list_slides, slide_record
from napari_her2.errors import Her2Error
from napari_her2.geometry.regions import valid_area

Part = TypeVar("Part")


@dataclass(frozen=True)
class Change(Generic[Part]):
    """What one edit took out of a slide's findings and put into them, so that it can be undone."""

    removed: tuple[Part, ...] = ()
    added: tuple[Part, ...] = ()

    def reversed(self) -> "Change[Part]":
        """Make the change that undoes this one."""
        return Change(self.added, self.removed)


class Signature(Details):
    """A mark of review. It names the runs, and under further keys whatever else the result rests on."""

    model_config = ConfigDict(extra="allow")
    runs: RunTimes
    statement: list[Any] | None = None
    """What the result said. Format 1 lacks it."""


class Review(ABC, Generic[SomeResult]):
    """A result, and the means to correct it.

    Every method that changes something has saved it, and brought `result` up to date, when it returns.
    """

    settings_type: ClassVar[type[RunSettings]] = RunSettings
    outcome_type: ClassVar[type[RunOutcome]] = RunOutcome
    edit_types: ClassVar[Mapping[str, type[Details]]] = {}
    """The details of each kind of edit that the assay adds."""
    outlines_are_tumour: ClassVar[bool] = False
    """Whether imported outlines become findings. Otherwise they give the invasive area."""
    listed_column: ClassVar[str | None] = None
    """The column of a manifest that `listed` and `set_listed` are for."""
    result: SomeResult

    def __init__(
        self,
        database: Database,
        assay: str,
        slide_id: int | None,
        only_run: int | None = None,
        results_of: Callable[[str], Sequence[Any]] = lambda _: (),
    ) -> None:
        """Without `slide_id`, all the case's slides of the assay are pooled.

        With `only_run`, the result is that of one run on a region and speaks for that region alone. `results_of` gives
        the case's results under another assay.
        """
        self._database, self._assay, self._slide_id = database, assay, slide_id
        self._only_run, self._results_of = only_run, results_of
        kinds: dict[str, type[Details]] = {"reviewed": Signature, CLEARED: Placed, **AREA_EDITS, **self.edit_types}
        self.log = EditLog(database, slide_id, assay, kinds)
        self._gathered: dict[int, tuple[object, Unassessed]] = {}
        self._state: object = None
        self._applied: list[int] = []
        self._begin()
        self.refresh()

    def refresh(self) -> None:
        """Catch up with the case on disk. `result` stays the same object if nothing has changed."""
        database = self._database
        if self._slide_id is None:
            self.slides = [slide for slide in list_slides(database) if slide.assay == self._assay]
        else:
            self.slides = [slide_record(database, self._slide_id)]
        types = self.settings_type, self.outcome_type
        self.runs: dict[int, RunHistory] = {s.id: list_runs(database, s, self._assay, *types) for s in self.slides}
        self.log.refresh()
        self.run_times = [run.finished for history in self.runs.values() for run in history.heeded]
        self._provenance = {"runs": self.run_times, **self._rests_on()}
        state = self.slides, self._provenance, [history.interrupted for history in self.runs.values()], self.log.ids
        if state != self._state:
            self.result = self._derive(kept=len(commonprefix([self._applied, self.log.ids])))
            ours = [slide for slide in self.slides if not Claim(slide.assay, slide.claimed).excludes(self._assay)]
            overrulable = any(run.outcome.overrulable for slide in ours for run in self._standing(slide)[-1:])
            overruled = tuple(
                each for slide in self.slides for each in overruled_refusals(slide, self._standing(slide))
            )
            if overrulable or overruled:
                self.result = replace(self.result, overrulable=overrulable, overruled=overruled)
            if self.signature:
                self.result = replace(self.result, reviewed=True)
            self._state, self._applied = state, self.log.ids

    @property
    def signature(self) -> Edit[Signature] | None:
        """Who marked the result as reviewed, and when.

        Any later edit withdraws the mark, and so does a change in what the result rests on or in what it says.
        """
        if not self.log.edits or (mark := self.log.edits[-1]).kind != "reviewed":
            return None
        said = mark.details.statement
        says_alike = not self._differs_from_format_1() if said is None else said == self._statement()
        rests_alike = mark.details.model_dump(exclude={"statement"}) == self._provenance
        return mark if rests_alike and says_alike else None

    @property
    def blinded(self) -> bool:
        """Whether a second observer is at work on the case, so that nothing of its results may be shown."""
        return self._database.activity.second_observer is not None

    def why_not_signable(self) -> str | None:
        """What the person must still do before the result can be marked as reviewed."""
        unassessable = None if self.result.assessable else f"There is no result to sign. {self.result.headline()}"
        return self._why_not_cleared() or unassessable

    def mark_reviewed(self) -> None:
        """Sign the result as last refreshed. If another program has changed it since, the person must look again."""
        seen = self.result
        self.refresh()
        if self.result is not seen:
            raise Her2Error("Another program has just changed this result: look at it again first.")
        if problem := self.why_not_signable():
            raise Her2Error(problem)
        self._record(Edit("reviewed", Signature.model_validate(self._provenance | {"statement": self._statement()})))

    def clear(self, entry: UnassessedArea) -> None:
        """State that you have looked at tissue that could not be judged, and that the result there is as it stands."""
        if not entry.decided:
            self._record(Edit(CLEARED, Placed(), entry.outline, slide_id=entry.slide_id))

    def import_outlines(self, slide: SlideRecord, corrections: Corrections, source: str) -> None:
        """Take up the word of the file `source` on where the invasive tumour is, and where it is not, as one edit."""
        outside = valid_area(shapely.union_all([corrections.area, corrections.ignored])) - corrections.tumour
        if corrections.tumour.area:
            self._record(replace(area_edit(slide, corrections.tumour, True), outline=valid_area(outside, slide.canvas)))
        else:
            self._record(area_edit(slide, outside, False))

    @property
    def listed(self) -> str | None:
        """The case's present value for `listed_column`."""
        return None

    def set_listed(self, value: str, /) -> None:
        """Enter a manifest's value for `listed_column`."""
        raise NotImplementedError

    def undo(self) -> None:
        """Take back the last edit."""
        self._change(self.log.undo)

    def redo(self) -> None:
        """Bring back the edit that was last undone."""
        self._change(self.log.redo)

    def _begin(self) -> None:
        """Set up whatever `_derive` keeps from one call to the next."""

    @abstractmethod
    def _derive(self, kept: int) -> SomeResult:
        """Make the result from `slides`, `runs` and `log`, whose first `kept` edits are those of the last call."""

    def _standing(self, slide: SlideRecord) -> list[Run[Any, Any]]:
        """The runs that make a slide's result, oldest first."""
        return self.runs[slide.id].standing(slide.mpp, self._only_run)

    def _unassessed(self, slide: SlideRecord, standing: Sequence[Run[Any, Any]]) -> Unassessed:
        """What the runs that stand could not judge on a slide, less what has been cleared. For use in `_derive`."""
        cleared = [edit for edit in self.log.edits if edit.kind == CLEARED and edit.slide_id == slide.id]
        key = slide.mpp, [run.finished for run in standing], [edit.time for edit in cleared]
        if slide.id not in self._gathered or self._gathered[slide.id][0] != key:
            self._gathered[slide.id] = key, Unassessed.of(slide, standing, [edit.area for edit in cleared])
        return self._gathered[slide.id][1]

    def _why_not_cleared(self) -> str | None:
        """For `why_not_signable`: the entries that say "look here yourself" must be cleared first."""
        waiting = len(self.result.to_look_at)
        return f"First look at the tissue that could not be judged, and clear it ({waiting})." if waiting else None

    def _rests_on(self) -> dict[str, Any]:
        """What the result depends on besides runs and edits, as JSON."""
        return {"mpp": self.slides[0].mpp}

    def _statement(self) -> list[Any]:
        """What a person who signs `result` puts their name to, as JSON."""
        return [self.result.headline()]

    def _differs_from_format_1(self) -> bool:
        """Whether `result` says something else than version 0.3.0 showed for the same rows."""
        return False

    def _record(self, edit: Edit[Any]) -> None:
        self._change(lambda: self.log.append(edit))

    def _change(self, write: Callable[[], None]) -> None:
        for slide in self.slides:
            self._database.activity.require_idle(slide.identity, slide.name)
        write()
        self.refresh()
