"""What this program is doing to a case right now. None of it is stored."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from napari_her2.errors import Her2Error


class Activity:
    """Shared by everything in the process that has one case open."""

    def __init__(self) -> None:
        self._analysing = Counter[str]()
        self.second_observer: str | None = None
        """While there is one, the first ISH count must be neither shown nor changed."""

    @contextmanager
    def analysing(self, identity: str) -> Iterator[None]:
        """Mark the slide of this identity as being analysed."""
        self._analysing[identity] += 1
        try:
            yield
        finally:
            self._analysing[identity] -= 1

    def is_analysing(self, identity: str) -> bool:
        """Whether a run on the slide of this identity is under way."""
        return self._analysing[identity] > 0

    def require_idle(self, identity: str, name: str) -> None:
        """Refuse to change a slide whose result is about to be replaced."""
        if self.is_analysing(identity):
            raise Her2Error(f"Wait until {name} is analysed, or cancel the run.")
