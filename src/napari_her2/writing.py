"""Writing for the user: whole or not at all."""

import os.path
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from napari_her2.errors import FileInTheWayError, Her2Error, reason

_LOCK = ".lock"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which then replaces `path` in one step. A failure leaves the earlier file."""
    partial = path.with_name(path.name + ".partial")
    with _explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Gives a folder to write to, whose files all move into `folder` once the last is written."""
    with _explained(folder):
        remove_abandoned(folder)
        # Not `mkdtemp`: on Windows, files made in its folder stay private to their owner wherever they move.
        (partial := folder / f".unfinished-{uuid.uuid4().hex[:8]}").mkdir(parents=True)
        lock = FileLock(partial / _LOCK)
        with suppress(OSError, NotImplementedError):  # some shares have no locks
            lock.acquire(blocking=False)
        try:
            yield partial
            written = (path for path in partial.rglob("*") if path.is_file() and path.name != _LOCK)
            targets = {path: folder / path.relative_to(partial) for path in written}
            for target in targets.values():
                with _explained(target):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    if target.exists():  # Windows cannot replace a table that is open in a spreadsheet
                        target.open("r+b").close()
            for path, target in targets.items():
                path.replace(target)
        finally:
            lock.release()
            shutil.rmtree(partial, ignore_errors=True)


def remove_abandoned(folder: Path) -> None:
    """Remove what `staged` left in `folder` when it was killed. A program that is still writing holds a lock."""
    for partial in folder.glob(".unfinished-" + "[0-9a-f]" * 8):
        with suppress(OSError, NotImplementedError):
            with FileLock(partial / _LOCK, blocking=False):
                pass
            shutil.rmtree(partial)


def require_absent(paths: Iterable[Path]) -> None:
    """Raise a `FileInTheWayError` if anything exists at one of `paths`."""
    for path in paths:
        if os.path.lexists(path):
            raise FileInTheWayError(path)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Her2Error(f"{path} cannot be written: {reason(error)}.") from error
