"""One image from one file per focal plane, as microscopes' software exports a z-stack."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box
from napari_her2.slides.level import Level
from napari_her2.slides.slide import Slide

_PLANE = re.compile(r"(?<![^\W\d_])(?:z|plane|slice|focus)[ _=]?(-?\d+)", re.IGNORECASE)


def without_plane(path: Path) -> Path:
    """A path without the mark, such as z02, by which its name says which focal plane it holds."""
    return path.parent / _PLANE.sub("z", path.name)


def by_plane(paths: list[Path]) -> list[list[Path]]:
    """Sort files into planes, by their numbers. Unless each plane has the same files, there is only one."""
    planes: dict[tuple[int, ...], list[Path]] = {}
    for path in paths:
        planes.setdefault(tuple(map(int, _PLANE.findall(path.name))), []).append(path)
    if len({frozenset(map(without_plane, files)) for files in planes.values()}) > 1:
        return [paths]
    order = list(map(without_plane, paths))
    return [sorted(planes[number], key=lambda path: order.index(without_plane(path))) for number in sorted(planes)]


def stack_planes(slides: list[Slide]) -> Slide:
    """Join one slide per focal plane into one."""
    first = slides[0]
    for slide in slides:
        if (slide.grids, len(slide.channels), slide.dtype) != (first.grids, len(first.channels), first.dtype):
            raise SlideError(f"{slide.name} and {first.name} differ too much to be planes of one image.")
    planes = [(slide, plane) for slide in slides for plane in range(slide.planes)]

    def level(index: int, stored: Level) -> Level:
        def decode(plane: int, box: Box) -> NDArray[Any]:
            slide, own = planes[plane]
            return slide.stored[index].decode(own, box)

        return Level(stored.grid, decode, stored.background, stored.tile)

    return replace(first, stored=tuple(level(*each) for each in enumerate(first.stored)), planes=len(planes))
