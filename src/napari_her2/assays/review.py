"""What the reviews of all three assays do alike."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Generic, TypeVar

import shapely

from napari_her2.assays.invasive import area_edit
from napari_her2.cases.database import Database
from napari_her2.cases.edits import Edit, EditLog
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import Her2Error
from napari_her2.geometry.regions import valid_area

Result = TypeVar("Result")


class Review(ABC, Generic[Result]):
    """Every method that changes something has saved it, and brought `result` up to date, when it returns."""

    log: EditLog
    result: Result
    _database: Database
    _basis: dict[str, Any]
    """What the result rests on besides the edits, such as the runs."""

    def refresh(self) -> None:
        """Catch up with the case on disk. `result` stays the same object if nothing has changed."""
        with self._database.interpreting():
            self._refresh()

    @abstractmethod
    def _refresh(self) -> None: ...

    @abstractmethod
    def _statement(self) -> list[Any]:
        """What a person who signs `result` puts their name to, as JSON."""

    def _differs_from_format_1(self) -> bool:
        """Whether `result` says something else than the version that wrote format 1 showed for the same rows."""
        return False

    def _publish(self, result: Any) -> None:
        """Take up a new result, as reviewed if a mark stands on it."""
        self.result = result
        if self.signature:
            self.result = replace(result, reviewed=True)

    @abstractmethod
    def unfinished(self) -> str | None:
        """What the person must still do before the result can be signed."""

    @property
    def signature(self) -> Edit | None:
        """Who marked the result as reviewed, and when.

        Any later edit withdraws the mark, and so does a change in what the result rests on or in what it says.
        """
        if not self.log.edits or (mark := self.log.edits[-1]).kind != "reviewed":
            return None
        now = self._basis | {"statement": self._statement()}
        # A mark of format 1 lacks the statement.
        return mark if mark.details in ([now] if self._differs_from_format_1() else [now, self._basis]) else None

    def mark_reviewed(self) -> None:
        """Sign the result as last refreshed. If another program has changed it since, the person must look again."""
        seen = self.result
        self.refresh()
        if self.result is not seen:
            raise Her2Error("Another program has just changed this result: look at it again first.")
        if problem := self.unfinished():
            raise Her2Error(problem)
        self._record(Edit("reviewed", details=self._basis | {"statement": self._statement()}))

    def import_area(self, slide: SlideRecord, invasive: shapely.Geometry, outside: shapely.Geometry) -> None:
        """Take up a file's word on where the invasive tumour is, and where it is not, as one edit."""
        if invasive.area:
            self._record(replace(area_edit(slide, invasive, True), outline=valid_area(outside, slide.canvas)))
        else:
            self._record(area_edit(slide, outside, False))

    def undo(self) -> None:
        self.log.undo()
        self.refresh()

    def redo(self) -> None:
        self.log.redo()
        self.refresh()

    def _record(self, edit: Edit) -> None:
        self.log.append(edit)
        self.refresh()


def review_state(reviewed: bool) -> str:
    return "reviewed" if reviewed else "provisional"
