"""One image from one file per channel."""

import os.path
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box
from napari_her2.slides.level import Level
from napari_her2.slides.slide import Slide
from napari_her2.stains.dyes import DYES

_DYE_AT_END = re.compile(rf"(.*?)(?:^|[\W_]+)(?:spectrum|texas|sp)?[\W_]?(?:{'|'.join(DYES.values())})", re.IGNORECASE)


def stack_channels(slides: list[Slide]) -> Slide:
    """Join one slide per channel into one. Channels are named by what differs between the files' names."""
    first = slides[0]
    for slide in slides:
        if (slide.width, slide.height, slide.planes) != (first.width, first.height, first.planes):
            raise SlideError(f"{slide.name} and {first.name} differ in size, so they are not channels of one image.")
        if len(slide.channels) > 1 and not slide.is_rgb:
            raise SlideError(f"{slide.name} already holds several channels.")
    sizes = [slide.mpp for slide in slides if slide.mpp]
    if sizes and max(sizes) > 1.01 * min(sizes):
        raise SlideError("These files differ in pixel size, so they are not channels of one image.")
    background = np.zeros(len(slides), np.result_type(*(slide.dtype for slide in slides)))

    def level(index: int) -> Level:
        def decode(plane: int, box: Box) -> NDArray[Any]:
            parts = [slide.read(index, box, plane) for slide in slides]
            if any(part.gaps for part in parts):
                raise SlideError("A channel cannot be decoded here.")
            # Cameras save a channel tinted in its dye's colour; the brightest sample is its intensity.
            return np.stack([part.values.max(axis=2) for part in parts], axis=2)

        return Level(first.grids[index], decode, background)

    shared = len(first.grids) if all(slide.grids == first.grids for slide in slides) else 1
    stems = [slide.path.stem for slide in slides]
    prefix = re.sub(r"[^\W_]*$", "", os.path.commonprefix(stems))
    return replace(
        first,
        paths=tuple(slide.path for slide in slides),
        stored=tuple(level(index) for index in range(shared)),
        channels=tuple(stem.removeprefix(prefix) or stem for stem in stems),
        mpp=sizes[0] if sizes else None,
        icc_profile=None,
        colours_assumed=False,
        content=tuple(file for slide in slides for file in slide.content or slide.paths),
    )


def group_channel_files(paths: Sequence[Path]) -> list[list[Path]]:
    """Group files into fields: names that differ only in a dye at the end (a_DAPI.tif, a_FITC.tif) are one."""
    fields: dict[object, list[Path]] = {}
    for path in dict.fromkeys(paths):
        named = _DYE_AT_END.fullmatch(path.stem)
        fields.setdefault((path.parent, named[1]) if named else path, []).append(path)
    return list(fields.values())
