"""A fingerprint of a slide's content. Cases store it, so it must never change."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from napari_her2.errors import SlideError, reason

_SAMPLES = 64
_SAMPLE_BYTES = 2**16


def identify(files: Iterable[Path]) -> str:
    """Hash each file's length and evenly spread samples of it; names and order play no part."""
    try:
        return hashlib.sha256(b"".join(sorted(_digest(path) for path in files))).hexdigest()
    except OSError as error:
        raise SlideError(f"{error.filename or 'The slide'} can no longer be read: {reason(error)}.") from error


def own_files(paths: Iterable[Path]) -> list[Path]:
    """Without what macOS and Windows leave in the folders that they show or copy."""
    return sorted(p for p in paths if p.is_file() and not p.name.startswith(("._", ".DS_Store", "Thumbs.db")))


def _digest(path: Path) -> bytes:
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for index in range(_SAMPLES):
            file.seek(max(0, size - _SAMPLE_BYTES) * index // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.digest()
