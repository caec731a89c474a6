"""What the reviews of all three assays do alike."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from napari_her2.cases.database import Database
from napari_her2.errors import Her2Error
from napari_her2.review.log import Edit, EditLog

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
    def unfinished(self) -> str | None:
        """What the person must still do before the result can be signed."""

    @property
    def signature(self) -> Edit | None:
        """Who marked the result as reviewed, and when."""
        return self.log.signature(self._basis)

    def mark_reviewed(self) -> None:
        """Sign the result as last refreshed. If another program has changed it since, the person must look again."""
        seen = self.result
        self.refresh()
        if self.result is not seen:
            raise Her2Error("Another program has just changed this result: look at it again first.")
        if problem := self.unfinished():
            raise Her2Error(problem)
        self._record(Edit("reviewed", details=self._basis))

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
