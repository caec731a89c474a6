"""What a cohort consists of: one entry for each slide."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from napari_her2.errors import ManifestError
from napari_her2.guidelines.her2 import Score
from napari_her2.guidelines.kits import Kit
from napari_her2.ish.probes import group_channel_files

_UNFIT = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|^(con|prn|aux|nul|com\d|lpt\d) *(\.|$)', re.IGNORECASE)
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Entry:
    case: str
    paths: tuple[Path, ...]
    assay: str
    source: str
    """Where it was listed, for messages."""
    mpp: float | None = None
    kit: Kit | None = None
    ihc: Score | None = None
    node: str | None = None
    roi: Path | None = None


def checked(entries: list[Entry]) -> list[Entry]:
    """The entries with channel files put together, unless they contradict each other."""
    names: dict[str, Entry] = {}
    files: dict[Path, Entry] = {}
    scores: dict[str, Entry] = {}
    for entry in entries:
        if _UNFIT.search(entry.case) or len(os.fsencode(entry.case)) > _LONGEST_NAME:
            raise ManifestError(f"{entry.source}: '{entry.case}' cannot be the name of a case's folder.")
        if (other := names.setdefault(entry.case.casefold(), entry)).case != entry.case:
            raise ManifestError(f"{entry.source}: '{entry.case}' and '{other.case}' differ only in letter case.")
        if (other := files.setdefault(entry.paths[0], entry)) is not entry:
            raise ManifestError(f"{entry.source}: {entry.paths[0].name} is listed already ({other.source}).")
        if entry.ihc and (other := scores.setdefault(entry.case, entry)).ihc != entry.ihc:
            raise ManifestError(f"{entry.source}: the case already has the IHC score {other.ihc} ({other.source}).")
    fields: dict[str, list[Path]] = {}
    for entry in (entry for entry in entries if entry.assay == "ish"):
        fields.setdefault(entry.case, []).append(entry.paths[0])
    together = {group[0]: tuple(group) for paths in fields.values() for group in group_channel_files(paths)}
    return [
        replace(entry, paths=together.get(entry.paths[0], entry.paths), ihc=scores.get(entry.case, entry).ihc)
        for entry in entries
        if entry.assay != "ish" or entry.paths[0] in together
    ]
