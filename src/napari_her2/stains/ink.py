"""Pen marks on a bright-field slide.

Colour alone cannot tell a pen from a stain: brown is DAB's too, red is blood's and black is pigment's. A mark is
known by a close look, which shows one dye spread evenly and no cells. From there it is followed across the tissue.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box
from napari_her2.stains.light import GLASS

Mask = NDArray[np.bool_]
CloseUp = Callable[[Box], NDArray[np.uint8]]
"""Reads a box of the overview at about `CLOSE_UP_MPP`."""

CLOSE_UP_MPP, COARSEST_MPP = 1.0, 2.5  # cells show at the first; beyond the second, tissue is as smooth as ink
PADDING_LEVEL = 8  # the 8-bit level of the black with which some converters fill what was not scanned
_PADDED_SHARE = 0.2  # where more of an overview's edge is that black, black is padding and not ink
_STRAY_LIGHT = 16  # 8-bit levels added before the logarithm, so that the noise in black ink is not taken for detail
# Where to look. Lengths are in pixels of the overview, which are 8 µm wide.
_FAINTEST_OD = 0.3  # in the colour that it absorbs most; paler ink passes for a tint of the glass
_EOSIN_LEAD = 0.15  # of the density; where green leads by more it is H&E, whose fluids and folds are as smooth as ink
_RED_LEAD, _RED_SHARE = 0.22, 0.3  # of green: red ink leads by less than blood does, and absorbs this little red
_MOST_UNEVEN = 0.008  # share of the density in other hues; even less than a close look allows, as noise averages out
_MOST_PLACES = 10_000  # are ranked, which keeps a slide full of DAB quick
_MOST_MISSES, _MISS_REACH = 24, 12  # the search ends after so many looks in vain, which lie at least this far apart
# What a close look at bare ink shows, as shares of its density.
_MOST_DETAIL = 0.045  # grainy ink gives 0.02 to 0.035, and sharp tissue 0.06 to 0.2
_DETAIL_SIGMAS_PX = 0.7, 1.4  # of the close-up: the finest octave that JPEG leaves intact
_MOST_SECOND_DYE = 0.011  # ink gives under 0.01; the plainest spots of real tissue 0.015, and most over 0.04
_DYE_SAMPLES = 8  # along a close look of 24 µm, which keeps the colour of a nucleus and loses that of the noise
_LEAST_PLAIN = 0.15  # share of a mark that must be bare ink, or it is a plain spot in tissue of the same colour
_MOST_OWN_CELLS = 0.3  # share of it with cells of its own hue: ink has under 0.2, and a node round a bubble 0.5
_LEAST_FILM, _THIN_PERCENTILE = 0.6, 10  # the thinner parts of ink have this much; tissue has clear gaps
_NOISE_OD = 0.15  # added to the density in those shares, so that the noise of bare glass is neither detail nor dye
_GREEN_OR_BLUE_OD = 0.3  # a film that absorbs this much more red than green is ink, even if cells show through it
# What tells ink from tissue that is out of focus, in the overview.
_NEST_SIGMAS_PX, _WAVERING_SIGMA_PX = (1.5, 5), 3  # hues are compared between the two, and averaged over the third
_MOST_LINE_WAVERING = 0.0052  # share of the density; ink over tissue gives up to 0.0048, DAB blurred by 8 µm over 0.007
_MOST_DOT_WAVERING = 0.0026  # a dot has the shape of a core, so it must be as even as a dye on bare glass
_LEAST_LINE = 1.7  # a line's area is more than this many times the square of its width
# Following a mark. Amounts are shares of the density where it was found.
_SAME_HUE = 0.09  # of a pixel's density may be left over when the ink's hue is taken out
_LEAST_AMOUNT = 0.4  # ink thins out to this, on glass or over what the tissue around it absorbs
_LEAST_DARKNESS = 0.7  # with tissue under it, ink absorbs at least this much in every colour
_SLACK_OD = 0.1  # allowed in both, for the colours that an ink hardly absorbs
_GROUND_WIDTHS, _GROUND_WINDOW = 3, 15  # the ground is the median over so many widths of the mark, in so many samples
_LEAST_WIDTHS = 0.3  # of the mark's width; whatever branches off more thinly is tissue
_SMALLEST_PX2 = 80  # 0.005 mm²; a smaller blot is dust or pigment
_FIRST_REACH, _TILE = 64, 32  # the first window in which a mark is followed, and the side of one close look
_MARGIN, _HALO = 2, 8  # a mark tints what lies within the first, and out of focus it fades over the second


@dataclass(frozen=True)
class Ink:
    """The pen marks in an overview, as masks."""

    marks: Mask
    tinted: Mask  # the marks with their fading edges
    over_cells: Mask  # where cells show through a mark


@dataclass(frozen=True)
class _Stroke:
    """What may be one pen mark, as masks over a window of the overview."""

    window: Box
    dye: NDArray[np.float32]
    density: NDArray[np.float32]
    mark: Mask
    same_hue: Mask  # all that has no other hue than the dye's, bare glass included


def find_ink(overview: NDArray[np.uint8], close_up: CloseUp, missing: shapely.Geometry) -> Ink | None:
    """Find the pen marks in an RGB overview in standard light at about 8 µm a pixel, or return None if it has none.

    `missing` is where the picture is filled in, in the overview's pixels.
    """
    table = np.log((GLASS + _STRAY_LIGHT) / (np.arange(256)[:, None] + _STRAY_LIGHT)).astype(np.float32)
    ink = Ink(*np.zeros((3, *overview.shape[:2]), bool))
    places, found, misses = _likely_places(overview, table), False, 0
    places = places[~shapely.intersects_xy(missing.buffer(_MARGIN), *places.T)]
    while len(places) and misses < _MOST_MISSES:
        x, y = places[0].tolist()
        dye = _dye(_density(close_up(Box(x, y, x + 1, y + 1).grown(1)), table))
        followed = None if dye is None else _follow(overview, table, x, y, dye)
        if followed and _is_blurred_tissue(followed):
            # A smaller part of it may yet pass for ink, and must then count as hidden tissue.
            ink.over_cells[followed.window.slices] |= _shaped(followed.mark, cv2.MORPH_DILATE, _MARGIN)
            places, misses = places[~_holds(followed, places) & (places != (x, y)).any(axis=1)], misses + 1
        elif followed and _add_mark(ink, followed, lambda box: _density(close_up(box), table)):
            places, found = places[1:][~ink.tinted[places[1:, 1], places[1:, 0]]], True
        else:
            places, misses = places[np.abs(places - (x, y)).max(axis=1) > _MISS_REACH], misses + 1
    return ink if found else None


def _density(pixels: NDArray[Any], table: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(cv2.LUT(pixels, table[:, None]), np.float32)


def _likely_places(overview: NDArray[np.uint8], table: NDArray[np.float32]) -> NDArray[np.int64]:
    """The x and y of places that have a colour which ink may have, those of the most even hue first."""
    height, width = ((side - 1) // 2 for side in overview.shape[:2])
    if not height or not width:
        return np.empty((0, 2), np.int64)
    # Every other pixel is looked up in a table of all colours of 5 bits, which is quick on any slide.
    levels = table[4::8]
    red, green, blue = levels[:, None, None, 0], levels[:, None, 1], levels[:, 2]
    strongest, lead = np.maximum(np.maximum(red, green), blue), green - np.maximum(red, blue)
    red_ink = (lead < _RED_LEAD * green) & (red < _RED_SHARE * green)
    possible = (strongest > _FAINTEST_OD) & ((lead < _EOSIN_LEAD * green) | red_ink)
    edges = np.concatenate([overview[0], overview[-1], overview[:, 0], overview[:, -1]])
    padded = np.mean(edges.max(axis=1) <= PADDING_LEVEL) > _PADDED_SHARE
    possible[0, 0, 0] = not padded
    lattice = cv2.resize(overview[1:, 1:][: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_NEAREST)
    chosen = np.flatnonzero(possible.ravel().take(cv2.cvtColor(lattice, cv2.COLOR_RGB2BGR555).view(np.uint16)))
    if not len(chosen):
        return np.empty((0, 2), np.int64)
    y, x = (2 * axis + 1 for axis in np.divmod(chosen[:: len(chosen) // _MOST_PLACES + 1], width))
    down, across = np.mgrid[-1:2, -1:2].reshape(2, 9, 1)
    around = _density(pixels := overview[y + down, x + across], table)
    mean, amounts = around.mean(axis=0), around.sum(axis=2)
    film = amounts.min(axis=0) / np.maximum(amounts.mean(axis=0), _NOISE_OD)
    unevenness = _other_dyes(around, mean).mean(axis=0) / (np.linalg.norm(mean, axis=1) + _NOISE_OD)
    # Green and blue over tissue are uneven, but no stain competes with them.
    order = np.argsort(np.where(_is_green_or_blue(mean), 0, 1) + unevenness / np.maximum(film, _LEAST_FILM))
    likely = (film > _LEAST_FILM) & (_is_green_or_blue(mean) | (unevenness < _MOST_UNEVEN))
    if padded:
        likely &= (pixels.max(axis=2) > PADDING_LEVEL).all(axis=0)
    return np.asarray(np.column_stack([x, y])[order[likely[order]]], np.int64)


def _is_green_or_blue(density: NDArray[Any]) -> Mask:
    return np.asarray(density[..., 0] - density[..., 1] > _GREEN_OR_BLUE_OD)


def _other_dyes(density: NDArray[Any], dye: NDArray[Any]) -> NDArray[np.float32]:
    """The density that is left when as much as possible is explained by the hue of `dye`."""
    whole, along, unit = (np.einsum("...c,...c", *pair) for pair in ((density, density), (density, dye), (dye, dye)))
    return np.asarray(np.sqrt(np.maximum(whole - along**2 / (unit + 1e-9), 0)), np.float32)


def _texture(density: NDArray[np.float32], shape: tuple[int, int]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Reduce a close-up to `shape`. Returns its fine detail as a share of its density, and its densities."""
    grey = cv2.transform(density, np.full((1, 3), 1 / 3))
    fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in _DETAIL_SIGMAS_PX)
    detail = cv2.resize(np.abs(fine - coarse), shape[::-1], interpolation=cv2.INTER_AREA)
    mean = cv2.resize(density, shape[::-1], interpolation=cv2.INTER_AREA)
    return detail / (np.abs(mean).mean(axis=2) + _NOISE_OD), mean


def _dye(density: NDArray[np.float32]) -> NDArray[np.float32] | None:
    """The densities of the ink that fills a close-up, or None if it is not filled by ink."""
    mean, thin = density.mean(axis=(0, 1)), np.percentile(density, _THIN_PERCENTILE, axis=(0, 1)).astype(np.float32)
    if thin.sum() < _LEAST_FILM * mean.sum():
        return None
    detail, colours = _texture(density, (_DYE_SAMPLES, _DYE_SAMPLES))
    second = _other_dyes(colours, mean).mean() / (np.linalg.norm(mean) + _NOISE_OD)
    if np.median(detail) < _MOST_DETAIL and second < _MOST_SECOND_DYE and mean.max() > _FAINTEST_OD:
        return np.asarray(mean)
    return thin if _is_green_or_blue(thin) else None


def _follow(
    overview: NDArray[np.uint8], table: NDArray[np.float32], x: int, y: int, dye: NDArray[np.float32]
) -> _Stroke | None:
    """Trace the mark at a place. Returns None for a mere blot."""
    frame, wanted = Box(0, 0, *overview.shape[1::-1]), Box(x, y, x + 1, y + 1).grown(_FIRST_REACH)
    while True:
        window = wanted.clipped(frame)
        pixels, place = cv2.medianBlur(overview[window.slices], 3), (y - window.top, x - window.left)
        density = _density(pixels, table)
        same_hue = _other_dyes(density, dye) < _SAME_HUE * (np.sqrt(np.square(density) @ np.ones(3, "f4")) + _NOISE_OD)
        alike = same_hue & (density @ dye > _LEAST_AMOUNT * (dye @ dye))
        alike[place] = True
        own = _part_at(_shaped(alike, cv2.MORPH_CLOSE, 1), place)
        width = _width(own)
        added = density - _density(_ground(pixels, width), table)
        darkened = _all(added > _LEAST_AMOUNT * dye - _SLACK_OD) & _all(density > _LEAST_DARKNESS * dye - _SLACK_OD)
        inked = _shaped(alike | darkened, cv2.MORPH_CLOSE, 1)
        solid = _shaped(inked, cv2.MORPH_OPEN, max(1, round(_LEAST_WIDTHS * width / 2)))
        mark = _part_at(solid | _shaped(own, cv2.MORPH_OPEN, 1), place)
        left, top, across, down = cv2.boundingRect(mark.view(np.uint8))
        held = Box(left, top, left + across, top + down).moved(window.left, window.top)
        needed = held.grown(_HALO + round(width)).clipped(frame)
        if not mark.any() or needed.clipped(window) == needed:
            return _Stroke(window, dye, density, mark, same_hue) if np.count_nonzero(mark) >= _SMALLEST_PX2 else None
        wanted = window.grown(max(window.shape) // 2)


def _is_blurred_tissue(stroke: _Stroke) -> bool:
    """Whether the hue wavers all over a stroke. Blur hides cells, but not that nests and stroma differ in stain."""
    core = _shaped(stroke.mark, cv2.MORPH_ERODE, _MARGIN + 1)
    if _is_green_or_blue(stroke.dye) or not core.any():
        return False

    def mean(values: NDArray[Any], sigma: float) -> NDArray[Any]:
        weighted = np.dstack([values, np.ones(core.shape, np.float32)]) * core[..., None]
        sums = cv2.GaussianBlur(weighted, (0, 0), sigma)
        return np.asarray(sums[..., :-1] / np.maximum(sums[..., -1:], 1e-6))

    fine, coarse = (mean(stroke.density, sigma) for sigma in _NEST_SIGMAS_PX)
    wavering = _other_dyes(fine, coarse) / (np.linalg.norm(coarse, axis=2) + _NOISE_OD)
    is_line = np.count_nonzero(stroke.mark) > _LEAST_LINE * _width(stroke.mark) ** 2
    most = _MOST_LINE_WAVERING if is_line else _MOST_DOT_WAVERING
    return bool(np.mean(mean(wavering, _WAVERING_SIGMA_PX)[core] < most) < _LEAST_PLAIN)


def _width(mask: Mask) -> float:
    return 2 * float(cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3).max())


def _holds(stroke: _Stroke, places: NDArray[np.int64]) -> Mask:
    x, y = (places - stroke.window[:2]).T
    return np.asarray(np.pad(stroke.mark, 1)[y.clip(-1, stroke.window.height) + 1, x.clip(-1, stroke.window.width) + 1])


def _add_mark(ink: Ink, stroke: _Stroke, close_up: Callable[[Box], NDArray[Any]]) -> bool:
    """Look closely at all of a stroke, and add it to `ink` unless it proves to be tissue. Returns whether it did."""
    window, mark = stroke.window, stroke.mark
    near, plain = _shaped(mark, cv2.MORPH_DILATE, _HALO), np.zeros_like(mark)
    for tile in window.tiles(_TILE):
        part = tile.clipped(window)
        if near[part.within(window)].any():
            plain[part.within(window)] = _texture(close_up(part), part.shape)[0] < _MOST_DETAIL
    plain = (cv2.medianBlur(plain.view(np.uint8), 3) > 0) & stroke.same_hue
    is_tissue = plain[mark].mean() < _LEAST_PLAIN or (stroke.same_hue & ~plain)[mark].mean() > _MOST_OWN_CELLS
    if is_tissue and not _is_green_or_blue(stroke.dye):
        return False
    ink.marks[window.slices] |= mark
    ink.tinted[window.slices] |= _shaped(mark, cv2.MORPH_DILATE, _MARGIN) | (near & plain)
    ink.over_cells[window.slices] |= _shaped(mark & ~plain, cv2.MORPH_OPEN, _MARGIN)
    return True


def _ground(pixels: NDArray[Any], width: float) -> NDArray[Any]:
    """The picture without any stroke of this width."""
    zoom = min(1, _GROUND_WINDOW / (_GROUND_WIDTHS * width))
    size = [max(1, round(side * zoom)) for side in pixels.shape[1::-1]]
    median = cv2.medianBlur(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), _GROUND_WINDOW)
    return cv2.resize(median, pixels.shape[1::-1])


def _all(channels: Mask) -> Mask:
    return channels[..., 0] & channels[..., 1] & channels[..., 2]


def _shaped(mask: Mask, operation: int, radius: int) -> Mask:
    """Apply a morphological operation with a square, which is quick at any size."""
    return cv2.morphologyEx(mask.view(np.uint8), operation, np.ones((2 * radius + 1,) * 2, np.uint8)) > 0


def _part_at(mask: Mask, place: tuple[int, int]) -> Mask:
    _, parts = cv2.connectedComponents(mask.view(np.uint8))
    return np.asarray(mask & (parts == parts[place]))
