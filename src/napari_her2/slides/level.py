"""One resolution of an image, read tile by tile through a cache that all slides share."""

import itertools
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box, Grid, Pixels

CACHE_BYTES = 128 * 2**20
_SMALLEST_TILE = 64  # pixels; strips thinner than this are cached, and lost, together

Decoder = Callable[[int, Box], NDArray[Any]]
"""Gives the (y, x, channel) pixels of a box on one z plane, or raises."""

_cache: LRUCache[tuple[int, int, Box], NDArray[Any]] = LRUCache(CACHE_BYTES, lambda tile: tile.nbytes)
_cache_lock = threading.Lock()
_numbers = itertools.count()


class Level:
    """One resolution of an image. It is decoded in whole tiles, so pixels do not depend on how a read is cut up."""

    def __init__(
        self, grid: Grid, decode: Decoder, background: NDArray[Any], stored_tile: tuple[int, int] = (256, 256)
    ) -> None:
        self.grid = grid
        self.background = background
        """One pixel, which stands in for what cannot be decoded."""
        width, height = (side * math.ceil(_SMALLEST_TILE / side) for side in stored_tile)
        self.tile = (width, height)
        self.decode = decode
        """Reads without the cache."""
        self._number = next(_numbers)
        # An image stored as one huge strip would flush the cache and be decoded at every read.
        oversized = math.prod(self.tile) * background.nbytes > CACHE_BYTES // 4
        self._cache = LRUCache[tuple[int, int, Box], NDArray[Any]](2) if oversized else _cache

    def read(self, box: Box, plane: int = 0) -> Pixels:
        """Read a box of one plane through the cache. Tiles that cannot be decoded are filled in and listed as gaps."""
        tiles = [tile.clipped(self.grid.box) for tile in box.tiles(*self.tile)]
        with _cache_lock:
            known = {tile: self._cache.get((self._number, plane, tile)) for tile in tiles}
        known.update(self._decoded([tile for tile in tiles if known[tile] is None], plane))
        values = np.empty((*box.shape, len(self.background)), self.background.dtype)
        for tile, pixels in known.items():
            shared = tile.clipped(box)
            values[shared.within(box)] = self.background if pixels is None else pixels[shared.within(tile)]
        return Pixels(values, tuple(tile.clipped(box) for tile, pixels in known.items() if pixels is None))

    def values(self, box: Box, plane: int) -> NDArray[Any]:
        """Read a box's pixels alone, for a caller that has no use for the gaps."""
        return self.read(box, plane).values

    def _decoded(self, tiles: list[Box], plane: int) -> dict[Box, NDArray[Any]]:
        """Those of `tiles` that decode: a full rectangle of them in one call, any other set in halves."""
        if not tiles:
            return {}
        span = Box.spanning(tiles)
        if span.area == sum(tile.area for tile in tiles):
            try:
                pixels = self.decode(plane, span)
            except MemoryError:
                raise
            except Exception:  # every codec has errors of its own; the caller is told of the gap
                if len(tiles) == 1:
                    return {}
            else:
                decoded = {tile: np.ascontiguousarray(pixels[tile.within(span)]) for tile in tiles}
                with _cache_lock:
                    self._cache.update({(self._number, plane, tile): values for tile, values in decoded.items()})
                return decoded
        half = len(tiles) // 2
        return self._decoded(tiles[:half], plane) | self._decoded(tiles[half:], plane)


def level_grid(base: tuple[int, int], size: tuple[int, int]) -> Grid:
    """The grid of a level of `size` (width, height). Writers round the size; the true step is the whole number."""
    ratio = max(base) / size[base.index(max(base))]
    for step in (2 ** round(math.log2(ratio)), round(ratio)):
        if step >= 1 and all(abs(full / step - side) <= 1 for full, side in zip(base, size, strict=True)):
            return Grid(step, *size)
    return Grid(ratio, *size)
