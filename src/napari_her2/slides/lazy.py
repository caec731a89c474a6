"""Levels as dask arrays."""

import uuid
from collections.abc import Callable
from typing import Any, Self

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_her2.geometry.frames import Box, Grid

MAX_WINDOW_BYTES = 2**30

Reader = Callable[[tuple[slice, ...]], NDArray[Any]]
"""Gives the values under one slice per axis, each with a start, a stop and no step."""


class _Source:
    """NumPy's basic indexing on top of a reader."""

    def __init__(self, read: Reader, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.read, self.shape, self.dtype, self.ndim = read, shape, np.dtype(dtype), len(shape)

    def __getitem__(self, key: tuple[slice | int, ...]) -> NDArray[Any]:
        picks = [range(size)[part] for size, part in zip(self.shape, key, strict=True)]
        spans = [pick if isinstance(pick, range) else range(pick, pick + 1) for pick in picks]
        if not all(spans):
            return np.empty([len(pick) for pick in picks if isinstance(pick, range)], self.dtype)
        values = self.read(tuple(slice(min(span[0], span[-1]), max(span[0], span[-1]) + 1) for span in spans))
        return values[tuple(slice(None, None, pick.step) if isinstance(pick, range) else 0 for pick in picks)]


class LazyLevel(da.Array):
    """A dask array whose rectangular windows are one task each.

    Slicing an ordinary dask array of a slide's size spends longer on its graph than on its pixels.
    """

    _source: _Source

    @classmethod
    def of_planes(
        cls,
        read: Callable[[Box, int], NDArray[Any]],
        grid: Grid,
        planes: int,
        pixel: NDArray[Any],
        chunk: int,
        channel: int | None = None,
    ) -> Self:
        """Make an array (z, y, x, channel) of pixels like `pixel`. One plane drops z; a `channel` drops the last."""
        depth = [planes] if planes > 1 else []
        channels = [len(pixel)] if channel is None else []

        def window(key: tuple[slice, ...]) -> NDArray[Any]:
            rows, columns = key[len(depth) :][:2]
            box, wanted = Box(columns.start, rows.start, columns.stop, rows.stop), key[-1] if channels else channel
            if not depth:
                return read(box, 0)[..., wanted]
            return np.stack([read(box, plane)[..., wanted] for plane in range(planes)[key[0]]])

        source = _Source(window, (*depth, *grid.box.shape, *channels), pixel.dtype)
        chunks, meta = (*[1] * len(depth), chunk, chunk, *channels), np.empty((0,) * source.ndim, pixel.dtype)
        plain = da.from_array(source, chunks, name=_name(), fancy=False, meta=meta, inline_array=True)
        level: Self = cls(plain.dask, plain.name, plain.chunks, meta=meta)
        level._source = source
        return level

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        basic = all(type(part) is int or (isinstance(part, slice) and part.step in (None, 1)) for part in parts)
        if basic and len(parts) <= self.ndim:
            parts += (slice(None),) * (self.ndim - len(parts))
            picks = [range(size)[part] for size, part in zip(self.shape, parts, strict=True)]
            shape = tuple(len(pick) for pick in picks if isinstance(pick, range))
            if np.prod(shape) * self.dtype.itemsize <= MAX_WINDOW_BYTES:
                name = _name()
                task = {(name, *[0] * len(shape)): (lambda: self._source[parts],)}
                return da.Array(task, name, tuple((side,) for side in shape), dtype=self.dtype)
        return super().__getitem__(key)  # type: ignore[no-untyped-call]


def _name() -> str:
    return f"slide-{uuid.uuid4().hex}"
