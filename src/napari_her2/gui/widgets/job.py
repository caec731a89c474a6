"""Long work on a thread, watched from a timer."""

import atexit
import threading
import time
from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from napari_her2.progress import Progress, Work, finish

_POLL_MS = 40
_SOONEST_S, _LATEST_S = 0.3, 2.0
"""Between two ticks, which grow further apart: without a graphics card, each redrawing takes the work's own cores."""


class CancelledError(Exception):
    """The user stopped the work."""


class BackgroundJob(QObject):
    """Runs work on a thread, and reports its progress and its end on the main one."""

    ticked = Signal()
    ended = Signal()
    """Once, whether the work finished, failed or was cancelled."""

    def __init__(self, work: Work[Any], parent: QObject, digest: Callable[[Progress], None] | None = None) -> None:
        """`digest` sees every step, on the work's thread."""
        super().__init__(parent)
        self.progress = Progress("Starting", 0, 0)
        self.result: Any = None
        self.error: Exception | None = None
        self._digest = digest
        self._stage_began = time.monotonic()
        self._due, self._shown = 0.0, ("", False)
        self.cancelled = False
        self._thread = threading.Thread(target=self._run, args=[work], name="napari-her2-job", daemon=True)
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._tick)
        atexit.register(self.stop)  # torch aborts the process if Python shuts down around it
        self._thread.start()
        self._timer.start()

    @property
    def seconds_left(self) -> float | None:
        progress = self.progress
        if not progress.done:
            return None
        return (time.monotonic() - self._stage_began) * (progress.total - progress.done) / progress.done

    def cancel(self) -> None:
        """Have the work stop at its next step."""
        self.cancelled = True

    def stop(self) -> None:
        """Cancel, and wait until the work has let go."""
        self.cancel()
        self._thread.join()

    def _run(self, work: Work[Any]) -> None:
        try:
            self.result = finish(work, self._note)
        except Exception as error:  # handed to the main thread
            self.error = error

    def _note(self, progress: Progress) -> None:
        if self.cancelled:
            raise CancelledError
        if progress.stage != self.progress.stage:
            self._stage_began = time.monotonic()
        if self._digest:
            self._digest(progress)
        self.progress = progress

    def _tick(self) -> None:
        now, state = time.monotonic(), (self.progress.stage, self.progress.done > 0)
        if self._thread.is_alive():
            if now >= self._due or state != self._shown:
                self._due, self._shown = now + min(_LATEST_S, _SOONEST_S + (now - self._stage_began) / 2), state
                self.ticked.emit()
        else:
            self._timer.stop()
            atexit.unregister(self.stop)
            self.ended.emit()
            self.deleteLater()
