"""An image that is stored as pieces, each with a place of its own."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box

AXES = "ZYXC"
_CACHE_BYTES = 64 * 2**20  # a piece can be far larger than a read, and its neighbours are read next
_CHUNK = 256


class Piece(NamedTuple):
    """Where a stored piece belongs. `key` is whatever its reader needs to decode it."""

    plane: int
    channel: int
    box: Box
    key: Any


class Mosaic:
    """An array with the axes `AXES`, in which later pieces cover earlier ones and `fill` lies where there is none."""

    def __init__(
        self,
        shape: tuple[int, int, int, int],
        fill: NDArray[Any],
        pieces: Sequence[Piece],
        decode: Callable[[Any], NDArray[Any]],
    ) -> None:
        """`decode` gives a piece's (y, x, samples), as a masked array if parts of it are only padding."""
        self.shape, self.dtype, self.chunks = shape, fill.dtype, (1, _CHUNK, _CHUNK, shape[3])
        self._fill, self._pieces = fill, pieces
        self._places = np.array([(piece.plane, *piece.box) for piece in pieces]).reshape(-1, 5).T
        cache = LRUCache[Any, NDArray[Any]](_CACHE_BYTES, lambda pixels: min(pixels.nbytes, _CACHE_BYTES))
        self._decode = cached(cache, lock=threading.Lock())(decode)

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[Any]:
        depth, rows, columns, _ = key
        box = Box(columns.start, rows.start, columns.stop, rows.stop)
        values = np.full((*box.shape, self.shape[3]), self._fill)
        planes, left, top, right, bottom = self._places
        near = (
            (planes == depth.start) & (left < box.right) & (right > box.left) & (top < box.bottom) & (bottom > box.top)
        )
        for piece in (self._pieces[index] for index in np.flatnonzero(near).tolist()):
            shared = piece.box.clipped(box)
            pixels = self._decode(piece.key)[shared.within(piece.box)]
            target = values[shared.within(box)][..., piece.channel : piece.channel + pixels.shape[2]]
            np.copyto(target, pixels, where=~np.ma.getmask(pixels))
        return values[None]
