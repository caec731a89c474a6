"""Stepping through what needs a human eye."""

from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

from napari_her2.cases.database import Database
from napari_her2.geometry.regions import Point


class QueueEntry(Protocol):
    """Something on a slide that needs a look."""

    @property
    def point(self) -> Point:
        """A point inside it."""

    @property
    def decided(self) -> bool: ...

    def holds(self, point: Point) -> bool:
        """Whether it is the entry that a point stands for."""


Item = TypeVar("Item", bound=QueueEntry)


class ReviewQueue(Generic[Item]):
    """The user's place among the entries. It is a point on the slide, so it outlasts edits, runs and restarts."""

    def __init__(self, database: Database, name: str, entries: Callable[[], Sequence[Item]]) -> None:
        self._database, self._name = database, name
        self.entries = entries
        self.place: Point | None = None
        match database.bookmark(name):
            case [float(x) | int(x), float(y) | int(y)]:
                self.place = (x, y)

    @property
    def current(self) -> Item | None:
        return next((entry for entry in self.entries() if entry.holds(self.place)), None) if self.place else None

    def go_to(self, entry: Item | None) -> None:
        """Make an entry the current one, and remember it in the case."""
        self.place = entry.point if entry else None
        self._database.set_bookmark(self._name, self.place)

    def step(self, direction: int = 1) -> None:
        """Go to the next entry or, for -1, the one before, going round at the ends."""
        self.go_to(next(iter(self._after_current(direction)), None))

    def decide(self, action: Callable[[Item], None]) -> None:
        """Act on the current entry, then go to the next that has no decision, if there is one."""
        if (current := self.current) is not None:
            waiting = [entry for entry in self._after_current(1) if not entry.decided and entry is not current]
            action(current)
            self.go_to(next(iter(waiting), None))

    def _after_current(self, direction: int) -> list[Item]:
        entries, current = list(self.entries())[::direction], self.current
        start = next((index + 1 for index, entry in enumerate(entries) if entry is current), 0)
        return entries[start:] + entries[:start]
