"""Slides from chunked arrays with named axes: the common ground of TIFF, OME-Zarr and camera images."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box, Grid
from napari_her2.slides.colour import blended, is_opacity, white
from napari_her2.slides.level import Level, level_grid
from napari_her2.slides.limits import check_size
from napari_her2.slides.slide import RGB, Slide
from napari_her2.stains.dyes import FLUOROCHROMES, PROBES, whole_word

_UNNAMED = r"|r|g|b|red|green|blue|(channel|ch|c)?[\s:_\d]*|c:\d/3 - .*"
_PRIMARY = whole_word("red|green|blue|r|g|b")
_DYE_OR_PROBE = whole_word("|".join((*FLUOROCHROMES.values(), *PROBES.values())))
_BRIGHTFIELD = r".*(bright|trans|rgb|colou?r|(?<![a-z])(bf|tl)(?![a-z])).*"


def slide_from_arrays(
    path: Path,
    format: str,
    arrays: Sequence[Any],
    axes: str,
    mpp: float | None,
    names: Sequence[str] = (),
    steps: Sequence[float] = (),
    colour: bool = False,
) -> Slide:
    """Make a slide from one array per level. `axes` has Y and X, C and S for channels, and any others for planes.

    `colour` says that the samples along S are red, green, blue and perhaps a fourth.
    """
    slide = _of_channels(path, format, arrays, axes, mpp, names, steps)
    count = len(slide.channels)
    colour = colour and not ("S" in axes and "C" in axes and arrays[0].shape[axes.index("C")] > 1)
    if colour and count == 4:
        if is_opacity(sample := slide.sample()):
            return _in_colour(slide, partial(blended, ground=white(slide.dtype)))
        if np.ptp(sample[:, 3]) and not _is_bright(slide):
            return replace(slide, channels=(*RGB, slide.channels[3]))
    if colour and count in (3, 4):
        return _in_colour(slide, lambda values: values[..., :3])
    # Many converters store bright-field colour as three channels, without the names that dyes have.
    initials = [found[0][0].lower() if (found := re.search(_PRIMARY, name)) else "" for name in names]
    named = sorted(initials) == list("bgr") and not any(re.search(_DYE_OR_PROBE, name) for name in names)
    plain = len(set(names)) == 1 or all(re.fullmatch(f"{_UNNAMED}|{_BRIGHTFIELD}", n, re.IGNORECASE) for n in names)
    if count == 3 and (named or plain):
        unnamed = slide.dtype == np.uint8 and all(re.fullmatch(_UNNAMED, name, re.IGNORECASE) for name in names)
        if unnamed or _is_bright(slide):
            order = [initials.index(letter) for letter in "rgb"] if named else [0, 1, 2]
            return replace(_in_colour(slide, lambda values: values[..., order]), colours_assumed=not named)
    return slide


def _is_bright(slide: Slide) -> bool:
    return not _in_colour(slide, lambda values: values[..., :3]).is_fluorescence


def _in_colour(slide: Slide, to_rgb: Callable[[NDArray[Any]], NDArray[Any]]) -> Slide:
    def level(stored: Level) -> Level:
        glass = np.full(3, white(slide.dtype), slide.dtype)
        return Level(stored.grid, lambda plane, box: to_rgb(stored.decode(plane, box)), glass, stored.tile)

    return replace(slide, stored=tuple(map(level, slide.stored)), channels=RGB)


def _of_channels(
    path: Path,
    format: str,
    arrays: Sequence[Any],
    axes: str,
    mpp: float | None,
    names: Sequence[str],
    steps: Sequence[float],
) -> Slide:
    if not {"Y", "X"} <= set(axes) or arrays[0].dtype.kind not in "buif":
        raise SlideError(f"{path.name} holds an array that is not an image.")
    order = sorted(range(len(axes)), key=lambda index: "YXCS".find(axes[index]))
    depth = tuple(arrays[0].shape[index] for index in order if axes[index] not in "YXCS")
    planes = math.prod(depth)
    count = math.prod(size for axis, size in zip(axes, arrays[0].shape, strict=True) if axis in "CS")
    # A colour camera gives each dye three samples, of which the brightest is its intensity.
    samples = 3 if "C" in axes and "S" in axes and 3 < count == 3 * len(names) else 1
    count //= samples
    dtype = np.dtype(np.uint8) if arrays[0].dtype == bool else arrays[0].dtype.newbyteorder("=")
    given = names if len(names) == count else [""] * count
    channels = tuple(name or f"channel {number}" for number, name in enumerate(given, 1))
    background = np.zeros(count, dtype)

    def decode(array: Any, plane: int, box: Box) -> NDArray[Any]:
        position = iter(np.unravel_index(plane, depth) if depth else ())
        spans = dict(zip("YXCS", (*box.slices, slice(None), slice(None)), strict=True))
        key = tuple(spans[axis] if axis in spans else slice(z := int(next(position)), z + 1) for axis in axes)
        values = array[key].transpose(order).reshape(*box.shape, count, samples)
        return np.asarray(values.max(axis=3) if samples > 1 else values[..., 0], dtype)

    x, y = axes.index("X"), axes.index("Y")
    base = (arrays[0].shape[x], arrays[0].shape[y])
    levels: tuple[Level, ...] = ()
    for index, array in enumerate(arrays):
        chunks = getattr(array, "chunks", None) or (256,) * len(axes)
        size, tile = (array.shape[x], array.shape[y]), (chunks[x], chunks[y])
        check_size(path.name, *size, count, planes, math.prod(tile) * background.nbytes)
        if any(array.shape[i] != arrays[0].shape[i] for i in range(len(axes)) if i not in (x, y)):
            break  # from here on the pyramid also thins out the planes
        grid = Grid(steps[index], *size) if steps else level_grid(base, size)
        levels += (Level(grid, partial(decode, array), background, tile),)
    # Only planes that the file calls Z are known to show the same tissue.
    others = math.prod(size for axis, size in zip(axes, arrays[0].shape, strict=True) if axis not in "ZYXCS") - 1
    return Slide((path,), format, levels, channels, mpp, planes=planes, other_scenes=others, stacked_scenes=others)
