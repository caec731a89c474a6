"""The pixels of one level of a TIFF file."""

import math
import re
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage, TiffPageSeries

from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box

_OVERVIEW_PIXELS, _WINDOW_PIXELS = 20_000_000, 512**2


class TiffLevel:
    """An array over tifffile's zarr store.

    An overview level and a small window are decoded tile by tile instead, which checks a slide and puts it on screen
    before zarr has loaded.
    """

    def __init__(self, series: TiffPageSeries, level: int, fill: float) -> None:
        self._series, self._level, self._fill = series, level, fill
        self._stored = stored = series.levels[level]
        self._page = page = stored.keyframe
        self.shape, self.dtype = stored.shape, stored.dtype
        self._tile = {"Y": page.tilelength or page.rowsperstrip, "X": page.tilewidth or page.imagewidth}
        self.chunks = tuple(self._tile.get(axis, 1) for axis in stored.axes)
        page.nodata = fill
        if page.compression == COMPRESSION.JPEG and page.jpegheader is None:  # an NDPI's tiles are parts of one JPEG
            if page.photometric == PHOTOMETRIC.RGB and _is_subsampled(page):
                page.photometric = PHOTOMETRIC.YCBCR
                vars(page).pop("decode", None)
            _refuse_unfinished_jpeg(page)

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[Any]:
        page, depth = self._page, len(self.shape) - self._page.ndim
        if page.axes in ("YX", "YXS") and self._stored.axes[depth:] == page.axes:
            rows, columns = key[depth : depth + 2]
            box = Box(columns.start, rows.start, columns.stop, rows.stop)
            small = box.area <= _WINDOW_PIXELS or page.imagewidth * page.imagelength <= _OVERVIEW_PIXELS
            if small and len(self._stored) == math.prod(self.shape[:depth]):
                numbers = np.arange(len(self._stored)).reshape(self.shape[:depth])[key[:depth]]
                planes = [self._window(self._stored[int(number)], box) for number in numbers.ravel()]
                return np.reshape(planes, (*numbers.shape, *box.shape, *page.shape[2:]))
        values: NDArray[Any] = self._array[key]
        return values

    def _window(self, plane: Any, box: Box) -> NDArray[Any]:
        page, file, (height, width) = plane.keyframe, plane.parent.filehandle, self._tile.values()
        values = np.full((*box.shape, page.samplesperpixel), self._fill, self.dtype)
        for tile in box.tiles(width, height):
            index = tile.top // height * math.ceil(page.imagewidth / width) + tile.left // width
            if index < len(plane.dataoffsets) and plane.dataoffsets[index] and plane.databytecounts[index]:
                with file.lock:
                    file.open()  # the other files of an OME-TIFF set are closed until they are needed
                    file.seek(plane.dataoffsets[index])
                    data = file.read(plane.databytecounts[index])
                pixels = page.decode(data, index, jpegtables=plane.jpegtables, jpegheader=page.jpegheader)[0][0]
                shared = tile.clipped(box)
                values[shared.within(box)] = pixels[shared.within(tile)]
        return values

    @cached_property
    def _array(self) -> Any:
        import zarr

        return zarr.open_array(self._series.aszarr(level=self._level, fillvalue=self._fill, maxworkers=1), mode="r")


def _is_subsampled(page: TiffPage) -> bool:
    """Whether a JPEG's first sample is finer than the others, which only luma is, whatever the tags say."""
    file = page.parent.filehandle
    file.seek(next(filter(None, page.dataoffsets), 0))
    return bool(re.search(rb"\xff\xc0\0\x11\x08....\x03.[\x21\x22]", file.read(1024), re.DOTALL))


def _refuse_unfinished_jpeg(page: TiffPage) -> None:
    """The decoder would fill the rest of such a tile with grey, which passes for analysed tissue."""
    decode = page.decode

    def checked(data: bytes | None, *arguments: Any, **options: Any) -> Any:
        if data and b"\xff\xd9" not in data.rstrip(b"\0")[-64:]:
            raise SlideError("A JPEG tile has no end.")
        return decode(data, *arguments, **options)

    vars(page)["decode"] = checked
