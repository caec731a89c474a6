"""A fingerprint of a slide's content. Cases store it, so it must never change."""

import hashlib
import os.path
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_her2.errors import SlideError, reason

_SAMPLES = 64
_SAMPLE_BYTES = 2**16


def identify(files: Iterable[Path]) -> str:
    """Hash each file's length and evenly spread samples of it; names and order play no part."""
    with _readable():
        return hashlib.sha256(b"".join(sorted(_digest(path) for path in files))).hexdigest()


def stamps_of(files: Iterable[Path]) -> tuple[tuple[int, int], ...]:
    """Get each file's size and time of change, which tell at no cost whether it has been overwritten."""
    with _readable():
        return tuple((status.st_size, status.st_mtime_ns) for status in map(Path.stat, files))


def same_place(one: Path, other: Path) -> bool:
    """Whether two paths lead to one file or folder, through any links, drive letters or letter case."""
    try:
        first, second = one.stat(), other.stat()
        if first.st_ino and second.st_ino:  # some shares give every file the number 0
            return os.path.samestat(first, second) and first.st_mtime_ns == second.st_mtime_ns
    except OSError:  # one of them is gone
        pass
    return os.path.normcase(os.path.realpath(one)) == os.path.normcase(os.path.realpath(other))


def own_files(paths: Iterable[Path]) -> list[Path]:
    """Sort the files among `paths`, without those that macOS and Windows leave in folders they show or copy."""
    return sorted(p for p in paths if p.is_file() and not p.name.startswith(("._", ".DS_Store", "Thumbs.db")))


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SlideError(f"{error.filename or 'The slide'} can no longer be read: {reason(error)}.") from error


def _digest(path: Path) -> bytes:
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for index in range(_SAMPLES):
            file.seek(max(0, size - _SAMPLE_BYTES) * index // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.digest()
