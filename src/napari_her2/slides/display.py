"""A slide as it should look on a screen."""

import io
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageColor

from napari_her2.geometry.frames import Box, Grid
from napari_her2.slides.brightfield import to_8_bit
from napari_her2.slides.level import Level
from napari_her2.slides.slide import Slide
from napari_her2.stains.dyes import channel_colours

if TYPE_CHECKING:
    from napari_her2.slides.lazy import LazyLevel

_SMALLEST_SIDE = 512
_AT_ONCE_PIXELS = 20_000_000  # an overview that needs more decoding than this is built in the background
_OVERVIEW_SIDE = 4096
_TILE = 256

Reader = Callable[[Box, int], NDArray[Any]]
"""Gives the (y, x, channel) pixels of a box on one plane."""


class Display:
    """A slide for the screen: with the levels its file lacks, its colour profile applied, and damage hatched."""

    def __init__(self, slide: Slide) -> None:
        self.slide = slide
        self.grids: list[Grid] = []
        self._readers: list[Reader] = []
        self._profile = _to_srgb(slide.icc_profile) if slide.is_rgb and slide.icc_profile else None
        self._background = np.full(3, 255, np.uint8) if slide.is_rgb else slide.stored[0].background
        self._builder: threading.Thread | None = None
        self._closed = False
        for level in slide.stored:
            while self.grids and level.grid.step > 2.9 * self.grids[-1].step:
                self._add_half()
            if self.grids and max(self.grids[-1].box.shape) <= _SMALLEST_SIDE:
                break
            read = partial(self._stored, level)
            self._add(level.grid, self._cached(level.grid, read, level.tile) if self._profile else read)
        self.slow = self.grids[-1].box.area > _AT_ONCE_PIXELS
        while max(self.grids[-1].box.shape) > _SMALLEST_SIDE:
            self._add_half()
            if self.slow and self._builder is None and max(self.grids[-1].box.shape) <= _OVERVIEW_SIDE:
                self._build_in_background()

    @property
    def building(self) -> bool:
        """Whether the coarse levels are still filling in."""
        return self._builder is not None and self._builder.is_alive()

    def finished(self) -> Self:
        """Wait until the coarse levels have filled in."""
        if self._builder is not None:
            self._builder.join()
        return self

    def close(self) -> None:
        """Stop filling in the coarse levels, and let go of the slide's files."""
        self._closed = True
        self.finished().slide.close()

    def read(self, level: int, box: Box, plane: int | None = None) -> NDArray[Any]:
        """Read the (y, x, channel) pixels of a box of one level, by default from the middle plane."""
        return self._readers[level](box, self.slide.planes // 2 if plane is None else plane)

    def arrays(self, channel: int | None = None) -> list["LazyLevel"]:
        """Make a lazy array for each level: of one channel, or of all with channels last."""
        from napari_her2.slides.lazy import LazyLevel  # dask takes a third of a second to import

        return [
            LazyLevel.of_planes(read, grid, self.slide.planes, self._background, _TILE, channel)
            for grid, read in zip(self.grids, self._readers, strict=True)
        ]

    def picture(self, box: Box, side: int) -> NDArray[np.uint8]:
        """A small RGB picture of a box of level 0, at most `side` pixels long."""
        scale = side / max(box.shape)
        level = max((i for i, grid in enumerate(self.grids) if grid.step * scale <= 1), default=0)
        part = box.scaled(1 / self.grids[level].step).clipped(self.grids[level].box)
        pixels = self._composite(level, part) if self.is_dark else self.read(level, part)
        size = (max(1, round(box.width * scale)), max(1, round(box.height * scale)))
        return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.HAMMING))

    @cached_property
    def is_dark(self) -> bool:
        """Whether the slide is shown as fluorescence, with each channel scaled to be seen."""
        return not self.slide.is_rgb or (
            self.slide.width * self.slide.height < _AT_ONCE_PIXELS and self.slide.is_fluorescence
        )

    @cached_property
    def brightest(self) -> NDArray[np.float32]:
        """The upper display limit of each channel, which leaves out the few brightest pixels."""
        sample = np.nan_to_num(self.slide.sample().astype(np.float32), posinf=0)
        scale = 255 / self.slide.white if self.slide.is_rgb else 1
        return np.asarray(np.maximum(np.percentile(sample, 99.98, axis=0) * scale, 1e-9), np.float32)

    def _composite(self, level: int, box: Box) -> NDArray[np.uint8]:
        planes = np.max([self.read(level, box, plane) for plane in range(self.slide.planes)], axis=0)
        names = channel_colours(self.slide.channels) if planes.shape[2] > 1 else ["white"]
        tints = np.array([ImageColor.getrgb("lime" if name == "green" else name) for name in names], np.float32)
        return to_8_bit(np.nan_to_num(planes / self.brightest).astype(np.float32) @ tints, 255)

    def _add(self, grid: Grid, read: Reader) -> None:
        self.grids.append(grid)
        self._readers.append(read)

    def _add_half(self) -> None:
        finer = self.grids[-1]
        grid = Grid(finer.step * 2, *finer.box.scaled(0.5)[2:])
        read = partial(_halved, self._readers[-1], finer)
        self._add(grid, read if self._builder else self._cached(grid, read, (_TILE, _TILE)))

    def _cached(self, grid: Grid, read: Reader, tile: tuple[int, int]) -> Reader:
        return Level(grid, lambda plane, box: read(box, plane), self._background, tile).values

    def _build_in_background(self) -> None:
        grid, read = self.grids[-1], self._readers[-1]
        built = np.tile(self._background, (self.slide.planes, *grid.box.shape, 1))

        def build() -> None:
            for plane, tile in ((z, t.clipped(grid.box)) for z in range(len(built)) for t in grid.box.tiles(_TILE)):
                if not self._closed:
                    built[plane][tile.slices] = read(tile, plane)

        self._readers[-1] = lambda box, plane: built[plane][box.slices]
        self._builder = threading.Thread(target=build, name="napari-her2-overview", daemon=True)
        self._builder.start()

    def _stored(self, level: Level, box: Box, plane: int) -> NDArray[Any]:
        values, gaps = level.read(box, plane)
        if self.slide.is_rgb:
            values = to_8_bit(values, self.slide.white)
        if self._profile:
            values = np.array(self._profile.apply(Image.fromarray(values)))
        for gap in gaps:
            rows, columns = np.ogrid[gap.slices]
            values[gap.within(box)][(rows + columns) % 24 < 6] = 110 if self.slide.is_rgb else self.slide.white / 2
        return values


def _halved(read: Reader, finer: Grid, box: Box, plane: int) -> NDArray[Any]:
    def half(tile: Box) -> NDArray[Any]:
        pixels = read(tile.scaled(2).clipped(finer.box), plane)
        if pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3):
            reduced = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).reduce(2)
            return np.asarray(reduced).reshape(tile.height, tile.width, -1)
        pixels = np.pad(pixels, [(0, pixels.shape[0] % 2), (0, pixels.shape[1] % 2), (0, 0)], mode="edge")
        return np.asarray(pixels.reshape(tile.height, 2, tile.width, 2, -1).mean((1, 3)), pixels.dtype)

    # Tile by tile, or each halving would read four times as much at once as the one before.
    rows: dict[int, list[NDArray[Any]]] = {}
    for tile in box.tiles(_TILE):
        rows.setdefault(tile.top, []).append(half(tile.clipped(box)))
    return np.vstack([np.hstack(row) for row in rows.values()])


def _to_srgb(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """Build the transform to sRGB, or None where it would change nothing, as with the many slides in sRGB already."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), "RGB", "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None  # a damaged profile, or one for grey or print, leaves the stored colours
    colours = np.mgrid[:256:51, :256:51, :256:51].T.reshape(1, -1, 3)
    converted = np.asarray(transform.apply(Image.fromarray(colours.astype(np.uint8))))
    return transform if np.abs(converted - colours).max() > 2 else None
