"""Where the tissue is on a bright-field slide."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.errors import PixelSizeError
from napari_her2.geometry.frames import Box, Grid, Pyramid
from napari_her2.geometry.regions import EMPTY, outline_of, rasterise
from napari_her2.geometry.units import area_mm2
from napari_her2.inference.blanks import blank_area, filled_parts
from napari_her2.inference.clearing import WithoutInk, read_overview
from napari_her2.inference.resampling import CELL, Resampled
from napari_her2.progress import Work
from napari_her2.stains.density import optical_density
from napari_her2.stains.ink import CLOSE_UP_MPP, COARSEST_MPP, PADDING_LEVEL, Ink, find_ink
from napari_her2.stains.light import GLASS

OVERVIEW_MPP = 8.0
MAX_SLIDE_MM2 = 10_000  # several times the largest glass slide
_FAINT, _CLEAR = 0.022, 0.12  # optical densities; tissue may be faint if it has texture, which shading and haze lack
_SMALLEST_MM2 = 0.001
_LEAST_MM2, _LEAST_SHARE = 0.1, 0.05  # less than both of these is dust or a floater, not a section
_LEVELS = 250  # densities are held in 8 bits, at this many steps to 1
_PADDING = np.zeros(3), np.full(3, float(PADDING_LEVEL))  # the darkest and the lightest colour of black padding
_PADDING_PX = 9  # the least side of a patch of it; anything smaller may be pigment
_BARE = 0.06  # optical density; beside a pen mark, anything paler is the glass between it and the tissue


@dataclass(frozen=True)
class Tissue:
    """A low-resolution mask of the tissue on a slide."""

    grid: Grid
    mpp: float  # microns per pixel of the mask
    mask: NDArray[np.bool_]
    decoded: bool  # whether any of it was seen; if not, `mask` holds only what could not be read
    image: Pyramid  # the slide as models are to see it, without pen marks or an eyepiece's surround
    overview: NDArray[np.uint8]  # `image` on `grid`, but with its pen marks
    inked: shapely.Geometry = EMPTY  # the tissue under pen marks, in level-0 pixels; `mask` leaves it out
    blank: shapely.Geometry = EMPTY  # where the picture is missing and tissue may have been, in level-0 pixels
    overexposed: bool = False  # whether pale stain is lost in white, so that a score may be too low
    unseen: tuple[Box, ...] = ()  # the parts of `overview` that could not be decoded, and only look like glass

    def mm2(self, area: shapely.Geometry | None = None) -> float:
        """Measure the tissue inside `area`, or on the whole slide, in square millimetres."""
        inside = self.mask if area is None else self.mask & rasterise([area], self.grid.box, self.grid.step)
        return area_mm2(int(np.count_nonzero(inside)), self.mpp)

    def why_empty(self, area: shapely.Geometry | None) -> str | None:
        """Say why there is nothing to analyse in `area`, or return None if there is tissue."""
        if self.mm2() < min(_LEAST_MM2, _LEAST_SHARE * area_mm2(self.mask.size, self.mpp)):
            return "Pen marks hide its tissue." if self.inked.area else "No tissue was found on it."
        if not self.decoded:
            return "Its pixels cannot be decoded."
        return None if self.mm2(area) else "The chosen region holds no tissue."

    def cells(self, grid: Grid) -> NDArray[np.bool_]:
        """The engine's cells on `grid` that hold any tissue."""
        found = self.mask.view(np.uint8)
        for axis, length in enumerate(grid.box.scaled(1 / CELL).shape):
            edges = np.arange(length + 1) * CELL * grid.step / self.grid.step
            first = np.minimum(edges[:-1].astype(int), found.shape[axis] - 1)
            last = np.minimum(np.ceil(edges[1:]).astype(int), found.shape[axis]) - 1
            found = np.maximum.reduceat(found, first, axis) | found.take(last, axis)
        return found > 0


def find_tissue(pyramid: Pyramid, mpp: float) -> Work[Tissue]:
    """Find the tissue by comparing an overview with the slide's own glass.

    Otsu's threshold would split bare glass in two and lose pale sections. What cannot be decoded in the
    overview counts as tissue, so that it is looked at in full. Pen marks and the surround of an eyepiece do not.
    """
    covered = area_mm2(pyramid.grids[0].box.area, mpp)
    if covered > MAX_SLIDE_MM2:
        raise PixelSizeError(
            f"At {mpp:g} µm a pixel this slide would cover {covered:,.0f} mm², and the limit is "
            f"{MAX_SLIDE_MM2:,} mm²: check the pixel size."
        )
    whole = yield from read_overview(pyramid, mpp, OVERVIEW_MPP / mpp)
    pyramid, grid, overview = whole.image, whole.grid, whole.pixels
    close = Resampled(pyramid, max(1, CLOSE_UP_MPP / mpp))
    ink, filled = None, filled_parts(overview)
    if mpp <= COARSEST_MPP:
        missing = shapely.union_all([EMPTY, *(part.outline for part in filled)])
        ink = find_ink(overview, lambda box: close.read(box.scaled(grid.step / close.grid.step)).values, missing)
    left_out = [each for each in (whole.surround, ink.tinted if ink else None) if each is not None]
    mask = _stained(overview, _SMALLEST_MM2 / area_mm2(1, mpp * grid.step), left_out)
    inked = EMPTY
    if ink:
        pyramid, inked = WithoutInk(pyramid, ink.tinted, grid), _under(ink, mask, overview, grid)
    decoded = bool(mask.any())
    blank = blank_area(filled, mask, grid)
    for gap in whole.gaps:
        mask[gap.slices] = True
    return Tissue(
        grid, mpp * grid.step, mask, decoded, pyramid, overview, inked, blank, whole.overexposed, tuple(whole.gaps)
    )


def _under(ink: Ink, tissue: NDArray[np.bool_], overview: NDArray[np.uint8], grid: Grid) -> shapely.Geometry:
    """Outline the tissue under ink: where cells show through it, and where tissue lies nearer than glass does."""
    outlines = []
    for contour in cv2.findContours(ink.tinted.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        box = Box(left, top, left + width, top + height).grown(1).clipped(grid.box)
        window, tinted = box.slices, ink.tinted[box.slices]
        outside, edge = ~tissue[window] & ~tinted, tinted & ~ink.marks[window]
        bare = outside.copy()
        bare[edge] = optical_density(overview[window][edge], GLASS).max(axis=1) < _BARE
        # Pale tissue has clear gaps too, but they do not lead out to the glass.
        count, parts = cv2.connectedComponents(bare.view(np.uint8))
        bare = (np.bincount(parts[outside], minlength=count) > 0)[np.asarray(parts, np.int32)]
        to_tissue, to_glass = (
            cv2.distanceTransform((~each).view(np.uint8), cv2.DIST_L2, 3) for each in (tissue[window], bare)
        )
        own = cv2.fillPoly(np.zeros(box.shape, np.uint8), [contour], (1,), offset=(-box.left, -box.top)) > 0
        under = own & (ink.over_cells[window] | (tinted & (to_tissue < to_glass)))
        outlines.append(outline_of(under, box, grid.step))
    return shapely.union_all([EMPTY, *outlines])


def _stained(overview: NDArray[np.uint8], smallest: float, left_out: list[NDArray[np.bool_]]) -> NDArray[np.bool_]:
    table = np.clip(optical_density(np.arange(256)[:, None], GLASS) * _LEVELS, 0, 255).astype(np.uint8)
    red, green, blue = cv2.split(cv2.LUT(overview, table[:, None]))
    density = cv2.max(cv2.max(red, green), blue)
    window = np.ones((3, 3), np.uint8)
    # Some converters fill what was not scanned with black. A sparse sample meets any patch of it.
    if cv2.inRange(overview[::_PADDING_PX, ::_PADDING_PX], *_PADDING).any():
        unscanned = cv2.morphologyEx(cv2.inRange(overview, *_PADDING), cv2.MORPH_OPEN, np.ones((_PADDING_PX,) * 2))
        density[cv2.dilate(unscanned, window) > 0] = 0
    for part in left_out:
        density[part] = 0
    textured = cv2.morphologyEx(density, cv2.MORPH_GRADIENT, window) > _FAINT * _LEVELS
    faint = cv2.min(density, cv2.blur(density, (3, 3))) > _FAINT * _LEVELS
    stained = (density > _CLEAR * _LEVELS) | (textured & faint)
    closed = cv2.morphologyEx(stained.view(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7)))
    for part in left_out:
        closed[part] = 0
    _, pieces, statistics, _ = cv2.connectedComponentsWithStats(closed)
    keep = statistics[:, cv2.CC_STAT_AREA] >= smallest
    # Only what is stained is looked up, which is a small part of most slides.
    found = closed > 0
    found[found] = keep[np.asarray(pieces, np.int32)[found]]
    return found
