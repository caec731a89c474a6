"""A cohort from a folder: each folder in it is a case, and so is each slide that lies loose."""

import re
from collections.abc import Iterator
from pathlib import Path

from napari_her2.batch.entries import Entry, checked
from napari_her2.batch.manifest import entry_of
from napari_her2.cases.database import is_case
from napari_her2.errors import ManifestError, reason
from napari_her2.ish.probes import group_channel_files
from napari_her2.slides.opening import SLIDE_EXTENSIONS, is_slide_folder

_WORDS = {"ish": "[fdsc]?ish", "ihc": "ihc|her2", "metastasis": r"nodes?|s?ln|lymph|metastas[ie]s"}
"""In this order, as an ISH image may well have HER2 in its name."""


def read_folder(folder: Path, defaults: dict[str, str]) -> list[Entry]:
    """The stain cannot tell HER2 from another antibody, or a node from a primary, so a name or a default must."""
    entries, folder = [], folder.absolute()
    try:
        slides = list(_slides(folder))
    except OSError as error:
        raise ManifestError(f"{error.filename} cannot be read: {reason(error)}.") from error
    first = {path: group[0] for group in group_channel_files(slides) for path in group}
    for path in slides:
        parts = path.relative_to(folder).parts
        named = (
            assay
            for part in (*parts[::-1], folder.name)
            for assay, words in _WORDS.items()
            if re.search(rf"(?<![a-z])({words})(?![a-z])", part.lower())
        )
        if not (assay := defaults.get("assay") or next(named, None)):
            raise ManifestError(f"The name of {path.name} does not say node, IHC or ISH: give --assay, or a manifest.")
        cells = {"case": parts[0] if parts[1:] else first[path].stem, "path": str(path), "assay": assay}
        entries.append(entry_of(defaults | cells, folder, path.name))
    if not entries:
        raise ManifestError(f"There is no slide in {folder}.")
    return checked(entries)


def _slides(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link back up
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or is_case(path) or (path.is_dir() and (folder / f"{path.name}.mrxs").exists()):
            continue
        if is_slide_folder(path) if path.is_dir() else path.suffix.lower() in SLIDE_EXTENSIONS:
            yield path
        elif path.is_dir():
            yield from _slides(path, (*above, real))
