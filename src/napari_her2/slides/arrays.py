"""Slides from chunked arrays with named axes: the common ground of TIFF, OME-Zarr and camera images."""

import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box, Grid
from napari_her2.slides.level import Level, level_grid
from napari_her2.slides.limits import check_size
from napari_her2.slides.slide import RGB, Slide

_NO_DYE_NAME = re.compile(r"|r|g|b|red|green|blue|(channel|ch|c)?[\s:_\d]*", re.IGNORECASE)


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

    `colour` says that the samples along S are red, green, blue and perhaps alpha.
    """
    if not {"Y", "X"} <= set(axes) or arrays[0].dtype.kind not in "buif":
        raise SlideError(f"{path.name} holds an array that is not an image.")
    order = sorted(range(len(axes)), key=lambda index: "YXCS".find(axes[index]))
    depth = tuple(arrays[0].shape[index] for index in order if axes[index] not in "YXCS")
    planes = math.prod(depth)
    count = math.prod(size for axis, size in zip(axes, arrays[0].shape, strict=True) if axis in "CS")
    dtype = np.dtype(np.uint8) if arrays[0].dtype == bool else arrays[0].dtype.newbyteorder("=")
    # Many converters store bright-field colour as three channels, without the names that dyes have.
    rgb = (colour and count in (3, 4)) or (count == 3 and dtype == np.uint8 and all(map(_NO_DYE_NAME.fullmatch, names)))
    given = names if len(names) == count else [""] * count
    channels = RGB if rgb else tuple(name or f"channel {number}" for number, name in enumerate(given, 1))
    background = np.full(len(channels), white(dtype) if rgb else 0, dtype)

    def decode(array: Any, plane: int, box: Box) -> NDArray[Any]:
        position = iter(np.unravel_index(plane, depth) if depth else ())
        spans = dict(zip("YXCS", (*box.slices, slice(None), slice(None)), strict=True))
        key = tuple(spans[axis] if axis in spans else slice(z := int(next(position)), z + 1) for axis in axes)
        values: NDArray[Any] = array[key].transpose(order).reshape(*box.shape, count).astype(dtype, copy=False)
        return on_white(values) if rgb and count == 4 else values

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
    assumed = rgb and not colour and [name[:1].lower() for name in names] != list("rgb")
    return Slide((path,), format, levels, channels, mpp, planes=planes, other_scenes=others, colours_assumed=assumed)


def white(dtype: np.dtype[Any]) -> float:
    """The value of full brightness in a pixel type."""
    return np.iinfo(dtype).max if dtype.kind in "ui" else 1


def on_white(rgba: NDArray[Any]) -> NDArray[Any]:
    """Blend RGBA pixels onto white: what is transparent was not scanned, and must look like glass."""
    full = white(rgba.dtype)
    if rgba[..., 3].min() == full:
        return rgba[..., :3]
    opacity = rgba[..., 3:] / np.float32(full)
    blended: NDArray[Any] = (rgba[..., :3] * opacity + full * (1 - opacity)).astype(rgba.dtype)
    return blended
