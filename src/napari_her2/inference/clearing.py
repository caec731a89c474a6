"""A bright-field image as models are to see it: in standard light, without pen marks or an eyepiece's surround."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box, Grid, Pixels, Pyramid
from napari_her2.inference.resampling import InStandardLight, Resampled
from napari_her2.progress import Progress, Work
from napari_her2.stains.eyepiece import SEARCH_PX, Eyepiece, find_eyepiece, has_dark_corner
from napari_her2.stains.ink import PADDING_LEVEL
from napari_her2.stains.light import GLASS_LEVEL, MEASURED_PX2, Light, find_light

_LARGEST_PHOTOGRAPH_PX2 = 210e6  # no phone takes more; a larger image is a scan, and need not be read for this
_GAPS_MPP = 1.0  # the gaps between cells show at this pixel size
_SAMPLES, _SAMPLE_PX = 24, 128  # the squares of tissue that are read where an overview is not enough, and their side
_PALEST_SAMPLE = 0.95  # they lie where green is less than this share of its highest level


@dataclass(frozen=True)
class Overview:
    """A whole image at low power and in standard light. What it does not show is bare glass."""

    image: Pyramid  # in the same light, and without an eyepiece's surround
    grid: Grid
    pixels: NDArray[np.uint8]
    surround: NDArray[np.bool_] | None  # where an eyepiece's was
    gaps: list[Box]  # the parts that cannot be decoded
    overexposed: bool


def read_overview(image: Pyramid, mpp: float, step: float) -> Work[Overview]:
    """Read an image on a grid of about `step` level-0 pixels, and correct its light."""
    if eyepiece := _eyepiece_of(image):
        image = WithoutSurround(image, eyepiece)
    view = Resampled(image, step)
    grid, pixels = view.grid, np.empty((*view.grid.box.shape, 3), np.uint8)
    gaps: list[Box] = []
    tiles = [tile.clipped(grid.box) for tile in grid.box.tiles(max(16, int(2048 / max(1, view.ratio))))]
    for done, tile in enumerate(tiles):
        yield Progress("Finding tissue", done, len(tiles))
        pixels[tile.slices], unread = view.read(tile)
        gaps += [gap.clipped(grid.box) for gap in unread]
    light = _light_of(image, mpp, pixels, grid, eyepiece)
    pixels, surround = light.corrected(pixels), eyepiece.surround(grid.box, grid.step) if eyepiece else None
    if surround is not None:
        pixels[surround] = GLASS_LEVEL
    for gap in gaps:
        pixels[gap.slices] = GLASS_LEVEL
    return Overview(InStandardLight(image, light), grid, pixels, surround, gaps, light.overexposed)


def _eyepiece_of(image: Pyramid) -> Eyepiece | None:
    """Find the field of an 8-bit RGB photograph that was taken through an eyepiece, in level-0 pixels."""
    level, whole, last = len(image.grids) - 1, image.grids[0].box, image.grids[-1]
    corners = (Box(x, y, x + 1, y + 1) for x in (0, last.width - 1) for y in (0, last.height - 1))
    if whole.area > _LARGEST_PHOTOGRAPH_PX2 or not any(has_dark_corner(image.read(level, c).values) for c in corners):
        return None
    view = Resampled(image, max(1, round(max(whole.shape) / SEARCH_PX)))
    return find_eyepiece(view.read(view.grid.box).values, view.grid.step)


def _light_of(image: Pyramid, mpp: float, overview: NDArray[np.uint8], grid: Grid, eyepiece: Eyepiece | None) -> Light:
    """Measure the light of an image whose overview lies on `grid`."""
    close = Resampled(image, max(1, _GAPS_MPP / mpp))

    def surround(of: Grid) -> NDArray[np.bool_] | None:
        return eyepiece.surround(of.box, of.step) if eyepiece else None

    def samples() -> NDArray[np.uint8]:
        stride = int(np.sqrt(grid.box.area / MEASURED_PX2)) + 1
        green = overview[::stride, ::stride, 1]
        stained = (green > PADDING_LEVEL) & (green < _PALEST_SAMPLE * green.max())
        places = np.argwhere(stained | ~stained.any())
        places = places[np.linspace(0, len(places) - 1, _SAMPLES, dtype=int)] * stride * grid.step / close.grid.step
        boxes = (Box(x, y, x, y).grown(_SAMPLE_PX // 2) for y, x in places.astype(int).tolist())
        return np.vstack([close.read(box).values for box in boxes])

    if close.grid.box.area <= MEASURED_PX2:
        return find_light(close.read(close.grid.box).values, surround(close.grid))
    return find_light(overview, surround(grid), samples)


@dataclass(frozen=True)
class WithoutSurround:
    """A photograph whose rim is brought to full light, and whose surround is plain and pale."""

    image: Pyramid
    eyepiece: Eyepiece

    @property
    def grids(self) -> Sequence[Grid]:
        return self.image.grids

    def read(self, level: int, box: Box) -> Pixels:
        values, gaps = self.image.read(level, box)
        return Pixels(self.eyepiece.cleared(values, box, self.grids[level].step), gaps)


@dataclass(frozen=True)
class WithoutInk:
    """A slide in standard light with bare glass in the place of its pen marks."""

    image: Pyramid
    ink: NDArray[np.bool_]
    grid: Grid  # of `ink`

    @property
    def grids(self) -> Sequence[Grid]:
        return self.image.grids

    def read(self, level: int, box: Box) -> Pixels:
        values, gaps = self.image.read(level, box)
        zoom = self.grids[level].step / self.grid.step
        window = box.scaled(zoom).grown(1).clipped(self.grid.box)
        if not (ink := self.ink[window.slices]).any():
            return Pixels(values, gaps)
        # The mask is interpolated, since a sharp edge would be detail to the models and to the focus check.
        x, y = (np.array(box[:2]) + 0.5) * zoom - 0.5 - window[:2]
        to_mask, flags = np.array([[zoom, 0, x], [0, zoom, y]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cover = cv2.warpAffine(ink.astype("f4"), to_mask, box.shape[::-1], None, flags, cv2.BORDER_REPLICATE)
        return Pixels(np.rint(values + cover[..., None] * (np.float32(GLASS_LEVEL) - values)).astype(np.uint8), gaps)
