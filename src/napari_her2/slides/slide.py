"""An open slide."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.errors import AnnotationError, SlideError
from napari_her2.geometry.frames import Box, Frame, Grid, Pixels
from napari_her2.geometry.regions import valid_area
from napari_her2.geometry.units import missing_pixel_size, require_plausible
from napari_her2.slides.identity import identify, stamps_of
from napari_her2.slides.level import Level
from napari_her2.stains.recognition import looks_brightfield

if TYPE_CHECKING:
    import dask.array

RGB = ("red", "green", "blue")
_BURNT_IN = 60_000  # a scale bar, or a part that was not scanned, is near the top of 16 bits however few the camera has
_LEAST_MEDIAN, _LEAST_BALANCE = 0.55, 0.7  # of the glass's brightest colour: a section's median, and its dimmest colour
_DIMMEST_GLASS = 0.85  # of white; an exposure that leaves it darker is made up for


@dataclass(frozen=True, eq=False)
class Slide:
    """A slide or a camera image. Positions are in level-0 pixels from the top left corner of the file's canvas."""

    paths: tuple[Path, ...]
    """What was opened: one file or folder, or one file for each channel or focal plane."""
    format: str
    stored: tuple[Level, ...]
    channels: tuple[str, ...]
    mpp: float | None
    """Microns per level-0 pixel; None where the file gives none that is plausible."""
    mpp_is_manual: bool = False
    file_mpp: float | None = None
    """What the file states, whatever a person has given since."""
    stamps: tuple[tuple[int, int], ...] = ()
    """The size and time of change of its files when it was opened."""
    planes: int = 1
    unread_planes: int = 0
    """Further focal planes in the file, which its reader cannot give."""
    objective: float | None = None
    bounds: Box | None = None
    """The scanned part of the canvas, where the scanner gives it."""
    icc_profile: bytes | None = None
    other_scenes: int = 0
    """Further scans in the same file, which are not analysed."""
    stacked_scenes: int = 0
    """How many of those can be read all the same, among the planes."""
    centre_nm: tuple[float, float] | None = None
    """Where the middle of a Hamamatsu scan lies from that of the glass, which is what its annotations measure from."""
    content: tuple[Path, ...] = ()
    """The files that hold the pixels, where those are not `paths`."""
    series: str | None = None
    """A hash of the identifier that the format itself gives the slide."""
    colours_assumed: bool = False
    """Whether its three channels are shown as RGB, though the file does not say that they are."""
    closers: tuple[Callable[[], None], ...] = ()

    def close(self) -> None:
        """Let go of the slide's files, so that they can be moved or deleted. Reading it again opens them again."""
        for close in self.closers:
            close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> Path:
        return self.paths[0]

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def grids(self) -> Sequence[Grid]:
        return [level.grid for level in self.stored]

    @property
    def width(self) -> int:
        return self.stored[0].grid.width

    @property
    def height(self) -> int:
        return self.stored[0].grid.height

    @property
    def downsamples(self) -> list[float]:
        return [float(grid.step) for grid in self.grids]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored[0].background.dtype

    @property
    def is_rgb(self) -> bool:
        return self.channels == RGB

    @property
    def stated_channels(self) -> tuple[str, ...]:
        """The channels' names, numbered where the file does not say that they are red, green and blue."""
        return ("channel 1", "channel 2", "channel 3") if self.colours_assumed else self.channels

    @property
    def scanned(self) -> Box:
        """The part of the canvas that was scanned, or all of it where the file does not say."""
        return self.bounds or self.stored[0].grid.box

    @property
    def frame(self) -> Frame:
        """What other programs' outlines are placed by."""
        return Frame(self.grids[0].box, self.scanned[:2], self.centre_nm, self.file_mpp)

    @cached_property
    def identity(self) -> str:
        """A fingerprint that recognises the slide by its content, under any name."""
        return self.series or identify(self.content or self.paths)

    @cached_property
    def levels(self) -> list["dask.array.Array"]:
        """Lazy arrays, finest first: (y, x, channel), or (z, y, x, channel) where there are several planes."""
        from napari_her2.slides.lazy import LazyLevel  # dask takes a third of a second to import

        return [
            LazyLevel.of_planes(level.values, level.grid, self.planes, level.background, 2048) for level in self.stored
        ]

    @cached_property
    def white(self) -> float:
        """The value of full brightness. Cameras put 10, 12 or 14 bits into 16, so for deep images the pixels tell."""
        if self.dtype == np.uint8:
            return 255
        sample = np.nan_to_num(self.sample())
        if self.is_rgb and self.dtype == np.uint16 and len(lit := sample[sample.min(axis=1) < _BURNT_IN]):
            # In bright-field nothing outshines the glass but lettering and faulty pixels.
            glass = np.percentile(lit, 99, axis=0)
            if min(np.median(lit) / _LEAST_MEDIAN, glass.min() / _LEAST_BALANCE) > glass.max() > 255:
                return min(_full_scale(glass.max()), float(glass.max()) / _DIMMEST_GLASS)
        return 1 if sample.max() <= 1.5 else _full_scale(sample.max())

    @cached_property
    def is_fluorescence(self) -> bool:
        """Whether the slide is not RGB, or is mostly dark, which even the strongest stain is not."""
        if not self.is_rgb:
            return True
        pixels = (sample := self.sample())[:: len(sample) // 10_000 + 1]
        dark = min(np.percentile(pixels.min(axis=1), 90), np.median(pixels.max(axis=1))) < 0.4 * self.white
        return bool(dark) and not looks_brightfield(pixels, self.white)

    def part(self, area: shapely.Geometry | None) -> shapely.Geometry | None:
        """Clip an area to analyse to the slide, and refuse one that lies outside. None stands for the whole slide."""
        if area is not None and not (area := valid_area(area, shapely.box(*self.grids[0].box))).area:
            raise AnnotationError(f"The region to analyse lies outside {self.name}.")
        return area

    def sample(self) -> NDArray[Any]:
        """Read pixels (n, channel) from across the coarsest level and the planes, for statistics."""
        level = self.stored[-1]
        tiles = [tile.clipped(level.grid.box) for tile in level.grid.box.tiles(*level.tile)]
        places = [(tile, plane) for plane in range(self.planes) for tile in tiles]
        reads = [level.read(*place) for place in places[:: len(places) // 48 + 1]]
        parts = [values.reshape(-1, len(self.channels)) for values, gaps in reads if not gaps]
        return np.concatenate([part[:: len(part) // 2**17 + 1] for part in parts] or [level.background[None]])

    def read(self, level: int, box: Box, plane: int | None = None) -> Pixels:
        """Read a box of one level as stored, without any colour profile, by default from the middle plane."""
        return self.stored[level].read(box, self.planes // 2 if plane is None else plane)

    def with_mpp(self, mpp: float | None) -> Self:
        """The same slide with the pixel size that a person gave, if any."""
        if mpp is None:
            return self
        sized = replace(self, mpp=require_plausible(mpp), mpp_is_manual=True)
        if "identity" in vars(self):  # which saves reading the file again
            vars(sized)["identity"] = self.identity
        return sized

    def require_unchanged(self) -> None:
        """Refuse a slide whose file has been overwritten since it was opened: its pixels and identity may not match."""
        if self.stamps and stamps_of(self.content or self.paths) != self.stamps:
            raise SlideError(f"{self.name} has been changed since it was opened: close it and open it again.")

    def require_mpp(self) -> float:
        """Return the pixel size in microns, or raise a `PixelSizeError` if it is not known."""
        if self.mpp is None:
            raise missing_pixel_size(self.name)
        return self.mpp


def _full_scale(value: float) -> int:
    """The largest number of as many bits as `value` has, and of at least 8."""
    return max(255, (1 << math.ceil(value).bit_length()) - 1)
