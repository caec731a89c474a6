"""The pixels of one level of a TIFF file."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from numpy.typing import NDArray
from tifffile import COMPRESSION, TiffPage, TiffPageSeries

from napari_her2.errors import SlideError

_OVERVIEW_BYTES = 8 * 2**20


class TiffLevel:
    """An array over tifffile's zarr store.

    A small overview level is decoded in one call instead, which puts a slide on screen before zarr has loaded.
    """

    def __init__(self, series: TiffPageSeries, level: int, fill: float, owner: object) -> None:
        """The file stays open for as long as `owner` lives."""
        self._series, self._level, self._fill, self._owner = series, level, fill, owner
        stored = series.levels[level]
        page = stored.keyframe
        self.shape, self.dtype = stored.shape, stored.dtype
        tile = {"Y": page.tilelength or page.rowsperstrip, "X": page.tilewidth or page.imagewidth}
        self.chunks = tuple(tile.get(axis, 1) for axis in stored.axes)
        page.nodata = fill
        if page.compression == COMPRESSION.JPEG:
            _refuse_unfinished_jpeg(page)

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[Any]:
        values: NDArray[Any] = self._array[key]
        return values

    @cached_property
    def _array(self) -> Any:
        stored = self._series.levels[self._level]
        if self._level and stored.nbytes <= _OVERVIEW_BYTES:
            # tifffile reads an uncompressed level without the lock. Damage is narrowed down tile by tile.
            with stored.keyframe.parent.filehandle.lock, suppress(Exception):
                return stored.asarray(maxworkers=1)
        import zarr

        return zarr.open_array(self._series.aszarr(level=self._level, fillvalue=self._fill, maxworkers=1), mode="r")


def _refuse_unfinished_jpeg(page: TiffPage) -> None:
    """The decoder would fill the rest of such a tile with grey, which passes for analysed tissue."""
    decode = page.decode

    def checked(data: bytes | None, *arguments: Any, **options: Any) -> Any:
        if data and b"\xff\xd9" not in data.rstrip(b"\0")[-64:]:
            raise SlideError("A JPEG tile has no end.")
        return decode(data, *arguments, **options)

    vars(page)["decode"] = checked
