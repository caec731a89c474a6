"""Writing a file for the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_her2.errors import Her2Error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which then replaces `path` in one step. A failure leaves the earlier file."""
    partial = path.with_name(path.name + ".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Her2Error(f"{path} cannot be written: {(error.strerror or str(error)).lower()}.") from error
