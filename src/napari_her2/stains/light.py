"""The light in which a bright-field picture was taken, and the picture as it would be in standard light.

The light is measured by ratios of levels, so a picture comes out the same whatever its exposure and white balance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.stains.clipping import CLIPPED_LEVEL, beyond_white, loses_pale_stain

Picture = NDArray[np.uint8]
Colour = NDArray[np.float64]
Mask = NDArray[np.bool_]

GLASS_LEVEL = 242  # the 8-bit level of bare glass in standard light, as in the models' training data
GLASS = np.full(3, float(GLASS_LEVEL))
MEASURED_PX2 = 5e5  # of a larger picture, only a lattice of about this many pixels is measured
# What a lamp can be.
_DIMMEST = 60  # an 8-bit level; a picture with nothing brighter shows no lamp
_MOST_TINT = 1.7  # the ratio of its strongest colour to its weakest; a halogen lamp without a filter gives 1.5
_LEAST_GREEN = 0.78  # of the mean of its red and blue; anything pinker is eosin
# Glass.
_GRAIN = 0.02  # share of its level by which glass varies between neighbouring pixels
_LEAST_GLASS = 0.002  # share of the picture that must be glass to measure it
_SAME_LIGHT = 0.04  # levels that differ by less than this share are the same glass
_BRIGHT_PERCENTILE = 90  # of the smooth pixels: glass is the brightest of them, but for a few specks
_MOST_BRIGHTER = 0.02, 0.25  # shares of the picture and of its glass that may outshine the glass, as captions do
# Gaps in the tissue.
_GAP_PERCENTILE = 99.99  # once sharpening halos are averaged away, this is within 4% of the glass in most real fields
_PARTS, _CAPTIONED_PARTS = 4, 4  # a picture is cut into so many parts each way, and so many of them may hold a caption
_CAPTION = 1.12  # a part that outshines all others by this ratio holds one
# The white that fills missing parts.
_FILL_PX = 7  # the least side of a patch of it
_MOST_ALIKE = 0.25  # share of what borders on it that has its colour; glass that is as flat fades into more
_LEAST_UNDER_FILL = 0.8  # scanned glass is at least this bright, as a share of that white


@dataclass(frozen=True)
class Light:
    """The light of a picture."""

    lamp: Colour  # the colour of bare glass in 8-bit levels, which exceed 255 in a colour that is clipped
    estimates: NDArray[np.float64] | None = None  # an affine map (3, 4) from a pixel to its colours before clipping
    overexposed: bool = False  # whether pale stain is lost in white

    def corrected(self, pixels: Picture) -> Picture:
        """Return RGB pixels as they would be in standard light, where glass is `GLASS`."""
        if not pixels.size:
            return pixels
        levels = cv2.LUT(pixels, self._table)
        if self.estimates is not None:
            clipped = cv2.threshold(pixels, CLIPPED_LEVEL - 1, 255, cv2.THRESH_BINARY)[1]
            estimated = cv2.transform(pixels, self.estimates * (GLASS / self.lamp)[:, None])
            levels = cv2.max(levels, cv2.min(estimated, clipped))
        return np.asarray(levels, np.uint8)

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
    step = int(np.sqrt(picture[..., 0].size / MEASURED_PX2)) + 1
    picture = np.ascontiguousarray(picture[::step, ::step])
    filling, white = _filling(picture)
    seen = ~filling if ignored is None else ~filling & ~ignored[::step, ::step]
    lamp = _glass(picture, seen)
    if closer and (lamp is None or lamp.max() >= CLIPPED_LEVEL):
        picture = closer()
        seen = ~_filling(picture)[0]
    if lamp is None:
        lamp = _gaps(picture, seen)
    if (lamp < _LEAST_UNDER_FILL * white).any():
        lamp = white
    if lamp.max() < _DIMMEST:
        return Light(GLASS)
    lamp = np.maximum(lamp, lamp.max() / _MOST_TINT)
    lamp[1] = max(lamp[1], _LEAST_GREEN * lamp[::2].mean())
    if lamp.max() < CLIPPED_LEVEL:
        return Light(lamp)
    return Light(*beyond_white(lamp, picture[seen]), loses_pale_stain(picture))


def _filling(picture: Picture) -> tuple[Mask, Colour]:
    """Find the brightest exactly flat colour, if it ends abruptly as missing parts do. Returns its mask and itself."""
    square = np.ones((_FILL_PX, _FILL_PX), np.uint8)
    flat = _between(np.asarray(cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, square), np.uint8), 0, 0)
    white = _percentile(picture, flat, 100)
    filling = cv2.dilate((flat & _between(picture, white, white)).view(np.uint8), square, iterations=2)
    border = cv2.dilate(filling, np.ones((3, 3))) > filling
    alike = _between(picture, (1 - _GRAIN) * white, (1 + _GRAIN) * white)
    if border.any() and alike[border].mean() < _MOST_ALIKE:
        return filling > 0, white
    return np.zeros_like(flat), np.zeros(3)


def _glass(picture: Picture, seen: Mask) -> Colour | None:
    """The colour of the brightest smooth parts, unless they are few or much else is brighter."""
    soft = _softened(picture)
    green = cv2.extractChannel(soft, 1)
    smooth = seen & (cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3))) <= green * np.float32(_GRAIN))
    glass = smooth & _between(soft, (1 - _SAME_LIGHT) * _percentile(soft, smooth, _BRIGHT_PERCENTILE), 255)
    colour, sizes = _percentile(soft, glass, 50), np.array([np.count_nonzero(seen), np.count_nonzero(glass)])
    brighter = np.count_nonzero(seen & ~_between(soft, 0, (1 + _SAME_LIGHT) * colour))
    return colour if sizes[1] > _LEAST_GLASS * sizes[0] and (brighter < sizes * _MOST_BRIGHTER).all() else None


def _gaps(picture: Picture, seen: Mask) -> Colour:
    """The colour of the clearest gaps in tissue. They are spread over a picture, which a white caption is not."""
    soft, seen = _softened(picture), seen.copy()
    brightness = soft.min(axis=2) * seen
    rows, columns = (np.linspace(0, side, _PARTS + 1).astype(int) for side in seen.shape)
    parts = [np.s_[rows[y] : rows[y + 1], columns[x] : columns[x + 1]] for y, x in np.ndindex(_PARTS, _PARTS)]
    brightest = [int(brightness[part].max(initial=0)) for part in parts]
    usual = sorted(brightest)[-1 - _CAPTIONED_PARTS]
    for part, level in zip(parts, brightest, strict=True):
        seen[part] &= not usual or level <= _CAPTION * usual
    return _percentile(soft, seen, _GAP_PERCENTILE)


def _softened(picture: Picture) -> Picture:
    """The picture without noise and sharpening halos."""
    return np.asarray(cv2.blur(picture, (3, 3)), np.uint8)


def _between(picture: Picture, low: Colour | float, high: Colour | float) -> Mask:
    return np.asarray(cv2.inRange(picture, np.zeros(3) + low, np.zeros(3) + high) > 0)


def _percentile(picture: Picture, where: Mask, percent: float) -> Colour:
    """A percentile of each colour under a mask, or black if that is empty. Histograms are quicker than sorting."""
    histograms = [cv2.calcHist([picture], [colour], where.view(np.uint8), [256], [0, 256]) for colour in range(3)]
    counts = np.cumsum(np.reshape(histograms, (3, 256)), axis=1, dtype=np.float64)
    return np.asarray(np.argmax(100 * counts >= percent * counts[:, -1:], axis=1), np.float64)
