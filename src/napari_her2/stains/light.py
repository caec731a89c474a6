"""The light in which a bright-field picture was taken, and the picture as it would be in standard light.

The light is measured by ratios of levels, so a picture comes out the same whatever its exposure and white balance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]
Colour = NDArray[np.float64]
Mask = NDArray[np.bool_]

GLASS_LEVEL = 242  # the 8-bit level of bare glass in standard light, as in the models' training data
GLASS = np.full(3, float(GLASS_LEVEL))
_MOST_PX2 = 5e5  # of a larger picture, only a lattice of about this many pixels is measured
_DIMMEST = 60  # an 8-bit level; a picture with nothing brighter shows no lamp
_MOST_TINT = 1.7  # the ratio of a lamp's strongest colour to its weakest; a halogen lamp without a filter gives 1.5
_GRAIN = 0.02  # share of its level by which glass varies between neighbouring pixels
_LEAST_GLASS = 0.002  # share of the picture that must be glass to measure it
_SAME_LIGHT = 0.04  # levels that differ by less than this share are the same glass
_BRIGHT_PERCENTILE = 90  # of the smooth pixels: glass is the brightest of them, but for a few specks
_MOST_BRIGHTER = 0.02  # share of a picture that may outshine its glass, as captions and sharpening halos do
_GAP_PERCENTILE = 99.95  # without glass, the clearest gaps in the tissue stand for it
_FILL_PX = 7  # the least side of a patch of one exact colour that may be a scanner's filling
_MOST_ALIKE = 0.25  # share of what borders on filling that has its colour; flat glass fades into more
_LEAST_UNDER_FILL = 0.8  # scanned glass is at least this bright, as a share of the white that fills missing parts


@dataclass(frozen=True)
class Light:
    """The light of a picture."""

    lamp: Colour  # the 8-bit colour of bare glass

    def corrected(self, pixels: Picture) -> Picture:
        """Return RGB pixels as they would be in standard light, where glass is `GLASS`."""
        return np.asarray(cv2.LUT(pixels, self._table), np.uint8) if pixels.size else pixels

    @cached_property
    def _table(self) -> Picture:
        return np.asarray(np.clip(np.rint(np.arange(256)[:, None, None] * GLASS / self.lamp), 0, 255), np.uint8)


def balanced(pixels: Picture) -> Picture:
    """Correct the exposure and white balance of an 8-bit RGB picture of any pixel size."""
    return find_light(pixels).corrected(pixels)


def find_light(picture: Picture, ignored: Mask | None = None, closer: Callable[[], Picture] | None = None) -> Light:
    """Measure the light on the glass of an RGB picture, or else in the clearest gaps of its tissue.

    If the picture is too coarse to show those gaps, `closer` reads samples of its tissue that do.
    """
    step = int(np.sqrt(picture[..., 0].size / _MOST_PX2)) + 1
    picture = np.ascontiguousarray(picture[::step, ::step])
    seen = np.ones(picture.shape[:2], bool) if ignored is None else ~ignored[::step, ::step]
    lamp, white = _glass(picture, seen), None
    if (filling := _filling(picture, seen, lamp)) is not None:
        seen, white = seen & ~filling, lamp
        lamp = _glass(picture, seen)
    if lamp is None and closer:
        lamp = find_light(closer()).lamp
    if lamp is None and seen.any():
        lamp = np.percentile(picture[seen], _GAP_PERCENTILE, axis=0)
    if white is not None and (lamp is None or (lamp < _LEAST_UNDER_FILL * white).any()):
        lamp = white
    if lamp is None or lamp.max() < _DIMMEST:
        return Light(GLASS)
    return Light(np.maximum(lamp, lamp.max() / _MOST_TINT))


def _glass(picture: Picture, seen: Mask) -> Colour | None:
    """The colour of the brightest smooth parts, unless they are few or much else is brighter."""
    soft = np.asarray(cv2.blur(picture, (3, 3)), np.uint8)
    green = cv2.extractChannel(soft, 1)
    smooth = seen & (cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3))) <= _GRAIN * green)
    glass = smooth & _between(soft, (1 - _SAME_LIGHT) * _percentile(soft, smooth, _BRIGHT_PERCENTILE), 255)
    if np.count_nonzero(glass) <= _LEAST_GLASS * np.count_nonzero(seen):
        return None
    colour = _percentile(soft, glass, 50)
    brighter = seen & ~_between(soft, 0, (1 + _SAME_LIGHT) * colour)
    return colour if np.count_nonzero(brighter) < _MOST_BRIGHTER * np.count_nonzero(seen) else None


def _filling(picture: Picture, seen: Mask, colour: Colour | None) -> Mask | None:
    """Mark what has exactly `colour` and ends abruptly, as missing parts and the boxes of captions do."""
    if colour is None:
        return None
    square = np.ones((_FILL_PX, _FILL_PX), np.uint8)
    flat = cv2.morphologyEx(_between(picture, colour, colour).view(np.uint8), cv2.MORPH_OPEN, square)
    filling = cv2.dilate(flat, square)
    border = seen & (cv2.dilate(filling, np.ones((3, 3))) > filling)
    alike = _between(picture, (1 - _GRAIN) * colour, (1 + _GRAIN) * colour)
    return filling > 0 if border.any() and alike[border].mean() < _MOST_ALIKE else None


def _between(picture: Picture, low: Colour | float, high: Colour | float) -> Mask:
    return np.asarray(cv2.inRange(picture, np.zeros(3) + low, np.zeros(3) + high) > 0)


def _percentile(picture: Picture, where: Mask, percent: float) -> Colour:
    """A percentile of each colour under a mask, from histograms, which is several times quicker than sorting."""
    counts = np.cumsum(
        [cv2.calcHist([picture], [c], where.view(np.uint8), [256], [0, 256]).ravel() for c in range(3)], 1
    )
    return np.asarray(np.argmax(counts >= counts[:, -1:] * percent / 100, axis=1), np.float64)
