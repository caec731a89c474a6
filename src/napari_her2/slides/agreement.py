"""Checking a slide against itself: its levels must show the same things, in the same places and colours.

Tissue is found on one level and analysed on another. If they disagree, a model is shown glass, and finds no tumour.
"""

import math
import random
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box, Grid
from napari_her2.slides.colour import from_ycc, is_converted_twice, is_ycc
from napari_her2.slides.slide import Slide

_WINDOW, _SLACK = 40, 3  # pixels of the coarser level: what is compared, and by how much it may lie off
_SURVEY_SIDE, _FEWEST_SURVEYED, _MOST_SURVEYED = 256, 6, 64  # the squares in which something to compare is sought
_PLACES = 3  # the most that are compared
_LARGEST_PIECE = 2**24  # pixels; a level stored in larger pieces cannot be read in small parts
_BLUR_PX = 1.5  # a Gaussian's sigma, so that it plays no part how the writer reduced a level
_LEAST_CONTRAST = 0.03  # of a window's mean: less is glass, or the ground between nuclei
_LEAST_STRUCTURE = 0.35  # of a window's deviation must outlast the blur; of noise, 0.19 does
_FILL_PX = 4  # pure white this wide is taken for a part that was not scanned
_GLASS_LEVEL, _GLASS_SHARE, _BLACK_LEVEL = 170, 0.25, 8  # where that share is so bright, what is so dark is such a part
_ALIKE, _PLAINLY_ALIKE = 0.7, 0.9  # correlations; at the second, one place is enough
_CHROMA_LEVELS, _LUMA_LEVELS = 12, 30  # by which two levels' colours may differ
_HABIT = 2  # a level is read as its neighbour is, unless the other way fits this many times better
_USUAL_RATIOS, _LARGEST_RATIO = (2.0, 4.0, 3.0, 8.0, 16.0), 32
_TILE_UNIT = 16  # pixels; the sides of all tiles are multiples of this
_WHOLE_BONUS = 0.05  # of correlation: the edge of a padded level's image fits itself at any scale
_REMEDY = "Export it again from the scanner's own software."


@dataclass(frozen=True)
class Reading:
    """How one stored level must be read."""

    grid: Grid
    is_ycc: bool = False


@dataclass(frozen=True)
class _Match:
    """A window of one level, beside the same place of the next finer one at the same scale."""

    place: complex
    correlation: float
    coarse: NDArray[Any]
    fine: NDArray[Any]


def reconcile(slide: Slide) -> list[Reading]:
    """Correct the scale of padded levels and the colours of mislabelled ones, and refuse what is still at odds."""
    levels = _Levels(slide)
    # In JPEG 2000, libvips makes each level from the one before, after it has turned that into luma and chroma.
    # Only the first can then be restored.
    if slide.stored[1:] and levels.is_ycc_twice(1) and levels.survey(0, _FEWEST_SURVEYED)[1]:
        return [Reading(slide.grids[0], is_ycc=True)]
    ratios, flags = list[float](), list[bool]()
    places: list[complex] = []
    for index in reversed(range(len(slide.stored))):
        if not places:
            places, ycc = levels.survey(index, _FEWEST_SURVEYED if flags else _MOST_SURVEYED)
        flags.append(ycc)
        if index:
            ratio, matches = levels.ratio(index, places)
            ycc = levels.finer_is_ycc(matches, ycc)
            places = [match.place * ratio for match in matches] + [place * ratio for place in places[len(matches) :]]
            ratios.append(ratio)
    steps = np.cumprod([1, *reversed(ratios)]).tolist()
    grids = [_grid(slide, stored, step) for stored, step in zip(slide.grids, steps, strict=True)]
    return list(map(Reading, grids, reversed(flags)))


def _grid(slide: Slide, stored: Grid, step: float) -> Grid:
    """The level without its padding."""
    step = stored.step if math.isclose(step, stored.step) else step
    return Grid(step, *stored.box.clipped(slide.grids[0].box.scaled(1 / step))[2:])


class _Levels:
    """Small reads of one slide. Places are pixels of the level that is being looked at, as x + iy."""

    def __init__(self, slide: Slide) -> None:
        self._slide = slide
        self._is_colour = slide.is_rgb and slide.dtype == np.uint8
        self._is_bright = False

    def survey(self, index: int, most: int, within: Box | None = None) -> tuple[list[complex], bool]:
        """Find the places that are best to compare, and whether the level holds luma and chroma."""
        box = self._slide.grids[index].box.clipped(within or self._slide.grids[index].box)
        across = math.ceil(box.width / _SURVEY_SIDE)
        count = across * math.ceil(box.height / _SURVEY_SIDE)
        read, found = [], list[tuple[float, Box]]()
        for row, column in (
            divmod(number, across) for number in random.Random(0).sample(range(count), min(count, most))
        ):
            square = Box(column, row, column + 1, row + 1).scaled(_SURVEY_SIDE).clipped(box)
            if (pixels := self._read(index, square)) is not None:
                read.append(pixels[::3, ::3].reshape(-1, pixels.shape[2]))
                self._is_bright |= self._is_colour and bool(np.mean(read[-1][:, 0] > _GLASS_LEVEL) > _GLASS_SHARE)
                found += filter(None, [self._best_window(pixels, square)])
            if len(read) >= _FEWEST_SURVEYED and (len(found) >= _PLACES or not index):
                break
        ycc = False
        if read and self._is_colour:
            sample = np.concatenate(read)
            if is_converted_twice(sample):
                raise SlideError(
                    f"{self._slide.name} holds RGB that is labelled as YCbCr, so its colours are wrong. {_REMEDY}"
                )
            ycc = is_ycc(sample)
        # A wrong scale shows more, the further a place is from the corner.
        found.sort(key=lambda each: -each[0] * abs(complex(*each[1][2:])))
        return [_middle(window) for _, window in found[:_PLACES]], ycc

    def is_ycc_twice(self, index: int) -> bool:
        """Whether the middle of a level is still luma and chroma once it has been converted."""
        box = self._slide.grids[index].box
        middle = Box(box.right // 2, box.bottom // 2, box.right // 2, box.bottom // 2).grown(_SURVEY_SIDE // 2)
        pixels = self._read(index, middle.clipped(box)) if self._is_colour else None
        return pixels is not None and is_ycc(from_ycc(pixels).reshape(-1, 3))

    def ratio(self, index: int, places: list[complex]) -> tuple[float, list[_Match]]:
        """How many pixels of the finer level lie along one of this, with the places at which they then agree."""
        coarse, fine = self._slide.grids[index], self._slide.grids[index - 1]
        stated, name = coarse.step / fine.step, self._slide.name

        def trial(ratio: float) -> list[_Match]:
            image = fine.box.scaled(1 / ratio)  # beyond it, this level is padding
            return self._matches(index, self.survey(index, _MOST_SURVEYED, image)[0], ratio)

        matches = self._matches(index, places, stated) or (trial(stated) if places else [])
        if stated == round(stated) and (not matches or _agreement(matches)):
            return stated, matches
        # Padding makes the coarser level seem too near the finer one in scale, and the finer too far.
        trials = {r: trial(r) for r in _USUAL_RATIOS if r != stated and _may_be_padded(coarse if r > stated else fine)}
        scores = {ratio: score + _WHOLE_BONUS for ratio, each in trials.items() if (score := _agreement(each))}
        best = max(scores, key=scores.__getitem__, default=stated)
        if scores.get(best, 0) > _agreement(matches):
            return best, trials[best]
        if matches and not _agreement(matches):
            raise SlideError(f"The levels of {name} do not show the same things in the same places. {_REMEDY}")
        return stated, matches

    def finer_is_ycc(self, matches: list[_Match], ycc: bool) -> bool:
        """Whether the finer level holds luma and chroma, given `ycc` for the coarser. Converters mix the two."""
        matches = [match for match in matches if match.correlation >= _ALIKE]
        if not (matches and self._is_colour):
            return ycc
        errors = {finer: min(_colour_error(match, ycc, finer) for match in matches) for finer in (ycc, not ycc)}
        if min(errors.values()) <= 1:
            return ycc if errors[ycc] <= min(1, _HABIT * errors[not ycc]) else not ycc
        raise SlideError(f"The levels of {self._slide.name} differ in colour. {_REMEDY}")

    def _matches(self, index: int, places: list[complex], ratio: float) -> list[_Match]:
        matches, grid = list[_Match](), self._slide.grids[index]
        for place in places if ratio <= _LARGEST_RATIO else ():
            around = Box.around((place.real, place.imag) * 2).grown(_WINDOW).clipped(grid.box)
            if (pixels := self._read(index, around)) is None or not (found := self._best_window(pixels, around)):
                continue
            window = found[1]
            under = Box(*(round(edge * ratio) for edge in window))
            if (
                under.clipped(self._slide.grids[index - 1].box) != under
                or (fine := self._read(index - 1, under)) is None
            ):
                continue
            fine = fine if fine.dtype == np.uint8 else fine.astype(np.float32)
            fine = np.dstack(
                [cv2.resize(p, window.shape, interpolation=cv2.INTER_AREA) for p in np.moveaxis(fine, 2, 0)]
            )
            coarse, inner = pixels[window.within(around)], slice(_SLACK, -_SLACK)
            ours, theirs = (cv2.GaussianBlur(self._grey(each), (0, 0), _BLUR_PX) for each in (coarse, fine))
            correlation = float(cv2.matchTemplate(theirs, ours[inner, inner], cv2.TM_CCOEFF_NORMED).max())
            matches.append(
                _Match(_middle(window), correlation if np.ptp(theirs) > np.ptp(ours) / 10 else 0, coarse, fine)
            )
            if len(matches) == 1 and matches[0].correlation >= _PLAINLY_ALIKE:
                break
        return matches

    def _best_window(self, pixels: NDArray[Any], box: Box) -> tuple[float, Box] | None:
        """The window of `box` with the most contrast, and that contrast. None where there is only glass or noise."""
        if min(box.shape) < _WINDOW:
            return None
        grey = self._grey(pixels)
        ground = float(np.abs(grey).mean())
        sharp, soft = (_deviations(each - ground) for each in (grey, cv2.GaussianBlur(grey, (0, 0), _BLUR_PX)))
        soft[soft < _LEAST_STRUCTURE * sharp] = 0
        if self._is_colour:  # the edge of what was not scanned need not lie alike in all levels
            filled = cv2.erode((grey > 254.5).view(np.uint8), np.ones((_FILL_PX,) * 2), borderValue=(0,))
            filled = cv2.dilate(filled, np.ones((3 * _FILL_PX,) * 2))  # as far as the blur reaches
            soft[cv2.dilate(filled, np.ones((_WINDOW,) * 2), anchor=(0, 0))[: 1 - _WINDOW, : 1 - _WINDOW] > 0] = 0
        _, contrast, _, (x, y) = cv2.minMaxLoc(soft)
        if contrast <= max(_LEAST_CONTRAST * ground, 2 * (pixels.dtype.kind != "f")):
            return None
        return contrast, Box(x, y, x + _WINDOW, y + _WINDOW).moved(box.left, box.top)

    def _grey(self, pixels: NDArray[Any]) -> NDArray[np.float32]:
        grey = np.nan_to_num(pixels.astype(np.float32) @ np.full(pixels.shape[2], 1 / pixels.shape[2], np.float32))
        if self._is_bright:  # what was not scanned may be black in one level and white in the next
            grey[grey < _BLACK_LEVEL] = 255
        return np.asarray(grey)

    def _read(self, index: int, box: Box) -> NDArray[Any] | None:
        level = self._slide.stored[index]
        try:
            small = box.area and math.prod(level.tile) <= _LARGEST_PIECE
            return level.decode(self._slide.planes // 2, box) if small else None
        except Exception:  # every codec has errors of its own; a damaged tile is reported when it is analysed
            return None


def _may_be_padded(grid: Grid) -> bool:
    return grid.width % _TILE_UNIT == grid.height % _TILE_UNIT == 0


def _middle(box: Box) -> complex:
    return complex(box.left + box.right, box.top + box.bottom) / 2


def _deviations(grey: NDArray[Any]) -> NDArray[Any]:
    """The standard deviation in each whole window, by its top left corner."""
    mean, square = (cv2.blur(each, (_WINDOW, _WINDOW), anchor=(0, 0)) for each in (grey, grey * grey))
    return np.asarray(np.sqrt(np.maximum(square - mean * mean, 0))[: 1 - _WINDOW, : 1 - _WINDOW])


def _agreement(matches: list[_Match]) -> float:
    """The middle correlation, or 0 unless most of the places agree."""
    middle = sorted(match.correlation for match in matches)[(len(matches) - 1) // 2] if matches else 0
    return middle if middle >= _ALIKE else 0


def _colour_error(match: _Match, coarse_is_ycc: bool, fine_is_ycc: bool) -> float:
    """How far the two windows' colours lie apart, as a share of what is allowed."""
    coarse, fine = (
        cv2.blur(from_ycc(pixels) if ycc else pixels, (_WINDOW // 4,) * 2).astype(np.float32)
        for pixels, ycc in ((match.coarse, coarse_is_ycc), (match.fine, fine_is_ycc))
    )
    luma = (coarse - fine).mean(axis=2, keepdims=True)
    return float(
        max(np.abs(luma).mean() / _LUMA_LEVELS, np.abs(coarse - fine - luma).mean((0, 1)).max() / _CHROMA_LEVELS)
    )
