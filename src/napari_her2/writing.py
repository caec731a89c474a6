"""Writing for the user: whole or not at all."""

import os.path
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_her2.errors import FileInTheWayError, Her2Error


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
        folder.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=folder))
        try:
            yield partial
            for path in [path for path in partial.rglob("*") if path.is_file()]:
                (target := folder / path.relative_to(partial)).parent.mkdir(parents=True, exist_ok=True)
                path.replace(target)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def require_absent(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise FileInTheWayError(path)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Her2Error(f"{path} cannot be written: {(error.strerror or str(error)).lower()}.") from error
