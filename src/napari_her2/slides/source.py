"""The open files behind a slide."""

import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from numpy.typing import NDArray

from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box
from napari_her2.slides.identity import stamps_of
from napari_her2.slides.slide import Slide

Reader = Callable[[ExitStack], Slide]
"""Opens a slide, and leaves whatever must be closed on the stack."""


class _Opened:
    """Its files close when the last reference to it goes, so never under a thread that is still reading."""

    def __init__(self, read: Reader) -> None:
        with ExitStack() as files:
            self.slide = read(files)
            weakref.finalize(self, files.pop_all().close)


class Source:
    """Holds a slide's files open until `close`. A later read opens them again, unless they have changed."""

    def __init__(self, read: Reader) -> None:
        self._read, self._lock = read, threading.Lock()
        self._opened: _Opened | None = _Opened(read)
        self._files = self.slide.content or self.slide.paths
        self._stamps = stamps_of(self._files)

    @property
    def slide(self) -> Slide:
        """As its reader gives it."""
        return self._open().slide

    def decode(self, level: int, plane: int, box: Box) -> NDArray[Any]:
        """Decode a box of one level and plane."""
        opened = self._open()
        return opened.slide.stored[level].decode(plane, box)

    def close(self) -> None:
        """Let go of the files."""
        with self._lock:
            self._opened = None

    def _open(self) -> _Opened:
        with self._lock:
            if self._opened is None:
                if stamps_of(self._files) != self._stamps:
                    raise SlideError(f"{self._files[0].name} has been changed since it was opened.")
                self._opened = _Opened(self._read)
            return self._opened
