"""One image from one file per channel."""

import os.path
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box
from napari_her2.slides.level import Level
from napari_her2.slides.monochrome import intensity_reader
from napari_her2.slides.slide import Slide


def stack_channels(slides: list[Slide]) -> Slide:
    """Join one slide per channel into one. Channels are named by what differs between the files' names.

    A channel that was saved inverted is turned back, and one of a single focal plane stands for all.
    """
    first, planes = slides[0], max(slide.planes for slide in slides)
    for slide in slides:
        if (slide.width, slide.height) != (first.width, first.height) or slide.planes not in (1, planes):
            raise SlideError(f"{slide.name} and {first.name} differ in size or planes, so they are not of one image.")
        if len(slide.channels) > 1 and not slide.is_rgb:
            raise SlideError(f"{slide.name} already holds several channels.")
    sizes = [slide.mpp for slide in slides if slide.mpp]
    if sizes and max(sizes) > 1.01 * min(sizes):
        raise SlideError("These files differ in pixel size, so they are not channels of one image.")
    background = np.zeros(len(slides), np.result_type(*(slide.dtype for slide in slides)))
    readers = [intensity_reader(slide) for slide in slides]

    def level(index: int) -> Level:
        def decode(plane: int, box: Box) -> NDArray[Any]:
            parts = [slide.read(index, box, plane % slide.planes) for slide in slides]
            if any(part.gaps for part in parts):
                raise SlideError("A channel cannot be decoded here.")
            return np.stack([read(part.values) for read, part in zip(readers, parts, strict=True)], axis=2)

        return Level(first.grids[index], decode, background)

    shared = len(first.grids) if all(slide.grids == first.grids for slide in slides) else 1
    return replace(
        first,
        stored=tuple(level(index) for index in range(shared)),
        channels=_names([slide.path for slide in slides]),
        mpp=sizes[0] if sizes else None,
        icc_profile=None,
        colours_assumed=False,
        planes=planes,
    )


def _names(paths: list[Path]) -> tuple[str, ...]:
    """The words that differ between the files' names or, where those are all alike, between their folders'."""
    names = [path.stem for path in paths]
    if len(set(names)) == 1 and len({path.parent.name for path in paths}) > 1:
        names = [path.parent.name for path in paths]
    prefix = re.sub(r"[^\W_]*$", "", os.path.commonprefix(names))
    suffix = re.sub(r"^[^ _.-]*", "", os.path.commonprefix([name[::-1] for name in names])[::-1])
    return tuple(name.removeprefix(prefix).removesuffix(suffix) or name for name in names)
