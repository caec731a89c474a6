"""What a cohort consists of: one entry for each slide, and what became of it."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from napari_her2.assays.registry import ASSAYS
from napari_her2.errors import ManifestError
from napari_her2.guidelines.kits import Kit
from napari_her2.slides.fields import Fields, file_is, find_fields
from napari_her2.slides.monochrome import holds_one_dye

_UNFIT = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|^(con|prn|aux|nul|com\d|lpt\d) *(\.|$)', re.IGNORECASE)
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Entry:
    """One slide, as it is listed."""

    case: str
    paths: tuple[Path, ...]
    assay: str
    """Empty for a file in a folder whose name does not say."""
    source: str
    """Where it was listed, for messages."""
    mpp: float | None = None
    kit: Kit | None = None
    ihc: str | None = None
    node: str | None = None
    roi: Path | None = None
    default_mpp: float | None = None
    """For a slide that has no pixel size otherwise. `mpp` overrides even its file's."""
    field: str | None = None
    """The name that the channel files of one field share, where their own names do not say it."""


class Cohort(NamedTuple):
    """What was read from a manifest or a folder."""

    entries: list[Entry]
    notes: list[str]
    """What was passed over."""


class Outcome(NamedTuple):
    """What became of a slide."""

    entry: Entry
    state: str
    """"done", "unchanged" or "failed"; for one that is not listed in its case, "unlisted" or "removed"."""
    reason: str | None = None


def checked(entries: list[Entry], notes: list[str]) -> Cohort:
    """The entries with channel files put together, unless they contradict each other."""
    names: dict[str, Entry] = {}
    files: dict[Path, Entry] = {}
    scores: dict[str, Entry] = {}
    for entry in entries:
        if _UNFIT.search(entry.case) or len(_encoded(entry)) > _LONGEST_NAME:
            raise ManifestError(f"{entry.source}: '{entry.case}' cannot be the name of a case's folder.")
        if (other := names.setdefault(" ".join(entry.case.casefold().split()), entry)).case != entry.case:
            raise ManifestError(
                f"{entry.source}: '{entry.case}' and '{other.case}' differ only in letter case or spaces."
            )
        place = Path(os.path.realpath(entry.paths[0].parent), entry.paths[0].name)
        if (other := files.setdefault(place, entry)) is not entry:
            raise ManifestError(f"{entry.source}: {entry.paths[0].name} is listed already ({other.source}).")
        if entry.ihc and (other := scores.setdefault(entry.case, entry)).ihc != entry.ihc:
            raise ManifestError(f"{entry.source}: the case already has the IHC score {other.ihc} ({other.source}).")
    cases: dict[str, list[Entry]] = {}
    with_kits = {name for name, assay in ASSAYS.items() if assay.needs_kit}
    for entry in (entry for entry in entries if entry.assay in with_kits):
        cases.setdefault(entry.case, []).append(entry)
    found = [_fields(listed) for listed in cases.values()]
    together = {group[0]: tuple(group) for fields in found for group in fields.groups}
    joined = [
        replace(entry, paths=together.get(entry.paths[0], entry.paths), ihc=scores.get(entry.case, entry).ihc)
        for entry in entries
        if entry.assay not in with_kits or entry.paths[0] in together
    ]
    return Cohort(joined, notes + [note for fields in found for note in fields.notes])


def _encoded(entry: Entry) -> bytes:
    """The case's name as the file system takes it, which must take the slide's path too."""
    try:
        os.fsencode(entry.paths[0])
        return os.fsencode(entry.case)
    except UnicodeEncodeError:
        raise ManifestError(f"{entry.source}: this computer's locale has no such letters; use a UTF-8 one.") from None


def _fields(entries: list[Entry]) -> Fields:
    """The ISH images of one case, joined by the column `field` or else by their names."""
    by_field: dict[str | None, list[Path]] = {}
    for entry in (entry for entry in entries if entry.field and file_is(holds_one_dye, entry.paths[0])):
        by_field.setdefault(entry.field, []).append(entry.paths[0])
    given = [paths for paths in by_field.values() if paths[1:]]
    groups, notes = find_fields([e.paths[0] for e in entries if not any(e.paths[0] in paths for paths in given)])
    return Fields(given + groups, notes)
