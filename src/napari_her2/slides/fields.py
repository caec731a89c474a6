"""Which files are the channels of one field. Their names say it and, where a name could mislead, their pixels."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from napari_her2.errors import Her2Error
from napari_her2.slides.channel_marks import MOST_WORDS, Mark, marks_of
from napari_her2.slides.monochrome import has_dark_ground, holds_one_dye, show_same_cells
from napari_her2.slides.opening import open_slide
from napari_her2.slides.planes import by_plane, without_plane
from napari_her2.slides.slide import Slide

LEAST_CHANNELS, _MOST_CHANNELS = 3, 7
"""FISH has a counterstain and two probes, and a microscope's turret holds few more filters."""


class Fields(NamedTuple):
    """Files sorted into images."""

    groups: list[list[Path]]
    """The files of each image, in the order given; numbered channels in the order of their numbers."""
    notes: list[str]
    """One for each merged picture that is left out, as it shows the cells of its channels again."""


def find_fields(paths: Sequence[Path]) -> Fields:
    """Put the files of each field's channels and focal planes together. Any other file is an image by itself."""
    paths = list(dict.fromkeys(paths))
    joined = _joined(paths)
    group_of = {path: group for group in joined for path in group}
    alone = {path: _words(path) for path in paths if path not in group_of}
    merged = {path: group for group in joined for path in _merged_pictures(group, alone)}
    groups = {tuple(group_of.get(path, [path])): None for path in paths if path not in merged}
    notes = [f"{p.name} is left out: it is a merged picture of the field of {g[0].name}." for p, g in merged.items()]
    return Fields(_with_planes_joined([list(group) for group in groups]), notes)


def possible_fields(paths: Sequence[Path]) -> list[list[Path]]:
    """Find, by their pixels alone, sets of files that may be one field: of one size, and of one dye each.

    Files enough for two fields are no such set.
    """
    by_size: dict[tuple[int, int], list[Path]] = {}
    for path in paths if paths[1:] else ():
        with suppress(Her2Error):
            slide = open_slide(path)
            by_size.setdefault((slide.width, slide.height), []).append(path)
    sets = [[path for path in alike if file_is(holds_one_dye, path)] for alike in by_size.values() if alike[1:]]
    return [
        files
        for files in sets
        if 1 < len(files) < 2 * LEAST_CHANNELS and any(file_is(has_dark_ground, p) for p in files)
    ]


def file_is(test: Callable[[Slide], bool], path: Path) -> bool:
    """Apply a test to a file's image. A file that cannot be opened fails it, and is reported when it is used."""
    try:
        return test(open_slide(path))
    except Her2Error:
        return False


def _joined(paths: list[Path]) -> list[list[Path]]:
    """Where a name can be read in several ways, dyes come first, then the largest field, then the shortest mark."""
    readings: dict[object, list[Mark]] = {}
    for mark in (mark for path in paths for mark in marks_of(path)):
        for length in range(len(mark.words), MOST_WORDS + 1):
            readings.setdefault((length, mark.field), []).append(mark)

    def rank(marks: list[Mark]) -> tuple[bool, int, int]:
        return not any(m.is_certain for m in marks), -len(marks), max(len(m.words) for m in marks)

    groups, taken, is_file = [], set[Path](), cache(file_is)
    for marks in sorted(readings.values(), key=rank):
        if not _could_be_field(marks := [mark for mark in marks if mark.path not in taken]):
            continue
        marks = [
            mark
            for mark in marks
            if mark.is_certain
            or is_file(holds_one_dye, mark.path)
            or (mark.is_final_colour and is_file(has_dark_ground, mark.path))
        ]
        if _could_be_field(marks) and any(mark.is_certain or is_file(has_dark_ground, mark.path) for mark in marks):
            groups.append([mark.path for mark in sorted(marks, key=lambda mark: mark.number)])
            taken.update(groups[-1])
    return groups


def _with_planes_joined(groups: list[list[Path]]) -> list[list[Path]]:
    """A mark such as z2 may also number the zones of a slide, so the images must show the same cells too."""
    stacks: dict[frozenset[Path], list[list[Path]]] = {}
    for group in groups:
        stacks.setdefault(frozenset(map(without_plane, group)), []).append(group)
    joined = []
    for stack in stacks.values():
        files = [path for group in stack for path in group]
        joined += [files] if stack[1:] and _are_planes(by_plane(files)) else stack
    return joined


def _are_planes(planes: list[list[Path]]) -> bool:
    try:
        return bool(planes[1:]) and all(show_same_cells(*pair) for pair in pairwise(map(open_slide, planes)))
    except Her2Error:
        return False


def _could_be_field(marks: list[Mark]) -> bool:
    """A word that comes twice belongs to the field's name, or else the files are of several fields."""
    words, least = [w for mark in marks for w in mark.words], 2 if any(m.is_certain for m in marks) else LEAST_CHANNELS
    return least <= len({mark.path for mark in marks}) == len(marks) <= _MOST_CHANNELS and len(set(words)) == len(words)


def _merged_pictures(group: list[Path], others: dict[Path, set[str]]) -> list[Path]:
    """Those of `others` that lie with a complete field, bear its name, and show its cells in several colours."""
    if len(group) < LEAST_CHANNELS:
        return []
    first, name = group[0], set.intersection(*map(_words, group))
    folder = first.parent if first.parent == group[1].parent else first.parent.parent
    named = [path for path, words in others.items() if name <= words and folder in path.parents[:2]]
    return [path for path in named if file_is(partial(_is_merged_from, group), path)]


def _is_merged_from(group: list[Path], picture: Slide) -> bool:
    matches = (file_is(partial(show_same_cells, picture), path) for path in group)
    return picture.is_rgb and any(matches) and not holds_one_dye(picture)


def _words(path: Path) -> set[str]:
    return set(re.findall(r"[^\W_]+", path.stem))
