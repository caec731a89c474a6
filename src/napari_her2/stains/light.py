"""The light in which a bright-field picture was taken, and the picture as it would be in standard light.

The light is measured by ratios of levels, so a picture comes out the same whatever its exposure and white balance.
"""

from collections.abc import Callable
from dataclasses import dataclass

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
_NEARLY_STANDARD = 0.9  # share of standard light that a scanner's lamp has at least
# Glass.
_GRAIN = 0.02  # share of its level by which glass varies between neighbouring pixels
_LEAST_GLASS = 0.002  # share of the picture that must be glass to measure it
_SAME_LIGHT = 0.04  # levels that differ by less than this share are the same glass
_BRIGHT_PERCENTILE = 90  # of the smooth pixels: glass is the brightest of them, but for a few specks
_MOST_BRIGHTER = 0.02  # share of a picture that may outshine its glass, as captions do
_AMPLE_GLASS, _MOST_OVER_GLASS = 0.2, 1.06  # under this share of glass, gaps may outshine it by at most this ratio
# Gaps in the tissue.
_GAP_PERCENTILE = 99.99  # once sharpening halos are averaged away, this is within 4% of the glass in most real fields
_PINK_IN_GAPS, _MOST_PINK = 0.15, 0.04  # they have this share of the tissue's excess density in green, up to this much
_LEAST_GREEN = 0.78  # of the mean of red and blue; anything pinker is eosin, and not the lamp
_EOSIN_POWER = 0.6  # its optical density in the colour that it absorbs least, per unit that it absorbs more in green
_PARTS, _CAPTIONED_PARTS = 4, 4  # a picture is cut into so many parts each way, and so many of them may hold a caption
_CAPTION = 1.12  # a part that outshines all others by this ratio holds one
# The white that fills missing parts.
_FILL_PX = 7  # the least side of a patch of it
_MOST_ALIKE = 0.25  # share of what borders on it that has its colour; glass that is as flat fades into more
_LEAST_UNDER_FILL = 0.7  # scanned glass is at least this bright, as a share of that white
_LEAST_BESIDE_GLASS = 0.5  # share of its border along which padding meets that glass
_SAME_TINT = 1.06  # missing tiles that were dimmed with the picture have the glass's tint to within this ratio
_SEAM_PX, _LEAST_SEAMS = 15, 0.8  # they have straight edges of this length along this share of their border
_MOST_FRAME = 0.6  # and take at most this share of the picture's frame


@dataclass(frozen=True)
class Light:
    """The light of a picture."""

    lamp: Colour  # the colour of bare glass in 8-bit levels, which exceed 255 in a colour that is clipped
    estimates: NDArray[np.float64] | None = None  # an affine map (3, 4) from a pixel to its colours before clipping
    overexposed: bool = False  # whether pale stain is lost in white

    @property
    def is_nearly_standard(self) -> bool:
        """Whether correcting it only scales the colours, and too little to magnify their rounding."""
        return self.estimates is None and bool(self.lamp.min() >= _NEARLY_STANDARD * GLASS_LEVEL)

    def corrected(self, pixels: Picture) -> Picture:
        """Return RGB pixels as they would be in standard light, where glass is `GLASS`."""
        if not pixels.size:
            return pixels
        levels = cv2.transform(pixels, np.diag(GLASS / self.lamp))  # three times as quick as a table
        if self.estimates is not None:
            clipped = cv2.threshold(pixels, CLIPPED_LEVEL - 1, 255, cv2.THRESH_BINARY)[1]
            estimated = cv2.transform(pixels, self.estimates * (GLASS / self.lamp)[:, None])
            levels = cv2.max(levels, cv2.min(estimated, clipped))
        return np.asarray(levels, np.uint8)


def find_light(picture: Picture, ignored: Mask | None = None, closer: Callable[[], Picture] | None = None) -> Light:
    """Measure the light on the glass of an RGB picture, or else in the clearest gaps of its tissue.

    If the picture is too coarse to show those gaps, `closer` reads samples of its tissue that do.
    """
    step = int(np.sqrt(picture[..., 0].size / MEASURED_PX2)) + 1
    picture = np.ascontiguousarray(picture[::step, ::step])
    filling, white = _filling(picture)
    seen = ~filling if ignored is None else ~filling & ~ignored[::step, ::step]
    lamp, fine = _glass(picture, seen), picture
    if closer and (lamp is None or lamp.max() >= CLIPPED_LEVEL):
        fine = closer()
        seen = ~_filling(fine)[0]
    if lamp is None:
        lamp = _gaps(fine, seen)
    if filling.any() and not _is_darker_glass(lamp, white, picture, filling):
        lamp = white
    if lamp.max() < _DIMMEST:
        return Light(GLASS)
    lamp = np.maximum(lamp, lamp.max() / _MOST_TINT)
    if lamp.max() < CLIPPED_LEVEL:
        return Light(lamp)
    return Light(*beyond_white(lamp, fine[seen]), loses_pale_stain(fine, lamp))


def _filling(picture: Picture) -> tuple[Mask, Colour]:
    """Find what is exactly flat, is brightest and ends abruptly, as missing parts do. Returns it and its colour."""
    square = np.ones((_FILL_PX, _FILL_PX), np.uint8)
    flat = _between(np.asarray(cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, square), np.uint8), 0, 0)
    white = _percentile(picture, flat, 100)
    filling = cv2.dilate((flat & _between(picture, white, white)).view(np.uint8), square, iterations=2) > 0
    border = _border(filling)
    is_brightest = _between(picture, 0, (1 + _SAME_LIGHT) * white).mean() > 1 - _MOST_BRIGHTER
    if is_brightest and border.any() and _is_like(picture, white)[border].mean() < _MOST_ALIKE:
        return filling, white
    return np.zeros_like(flat), white


def _is_darker_glass(lamp: Colour, white: Colour, picture: Picture, filling: Mask) -> bool:
    """Whether `lamp` is the glass beside some filling. If not, that "filling" is flat glass and `lamp` is tissue."""
    shares, border = lamp / np.maximum(white, 1), _border(filling)
    if shares.min() < _LEAST_UNDER_FILL:
        return False
    if _is_like(picture, lamp)[border].mean() > _LEAST_BESIDE_GLASS:
        return True
    # Filling that borders on tissue is a few missing tiles, whereas glass lies all round a section.
    across, down = (np.ones(shape) for shape in ((1, _SEAM_PX), (_SEAM_PX, 1)))
    seams = np.maximum(*(cv2.morphologyEx(border.view(np.uint8), cv2.MORPH_OPEN, line) for line in (across, down)))
    frame = np.concatenate([filling[0], filling[-1], filling[:, 0], filling[:, -1]])
    is_white = white.max() == 255 or shares.max() < _SAME_TINT * shares.min()
    return bool(is_white and seams[border].mean() > _LEAST_SEAMS and frame.mean() < _MOST_FRAME)


def _border(mask: Mask) -> Mask:
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((3, 3))) > mask)


def _is_like(picture: Picture, colour: Colour) -> Mask:
    return _between(picture, (1 - _GRAIN) * colour, (1 + _GRAIN) * colour)


def _glass(picture: Picture, seen: Mask) -> Colour | None:
    """The colour of the brightest smooth parts, unless they are few or much else is brighter."""
    soft = _softened(picture)
    green = cv2.extractChannel(soft, 1)
    smooth = seen & (cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3))) < green * np.float32(_GRAIN))
    glass = smooth & _between(soft, (1 - _SAME_LIGHT) * _percentile(soft, smooth, _BRIGHT_PERCENTILE), 255)
    colour, whole, size = _percentile(soft, glass, 50), np.count_nonzero(seen), np.count_nonzero(glass)
    brighter = np.count_nonzero(seen & ~_between(soft, 0, (1 + _SAME_LIGHT) * colour))
    if size <= _LEAST_GLASS * whole or brighter >= _MOST_BRIGHTER * whole or _is_eosin(colour):
        return None
    # A little of it may as well be plain cytoplasm, which the gaps between cells outshine.
    return colour if size > _AMPLE_GLASS * whole or (_gaps(picture, seen) < _MOST_OVER_GLASS * colour).all() else None


def _gaps(picture: Picture, seen: Mask) -> Colour:
    """The colour of the clearest gaps in tissue. They are spread over a picture, which a white caption is not."""
    soft, seen = _softened(picture), seen.copy()
    brightness = soft.min(axis=2) * seen
    rows, columns = (np.linspace(0, side, _PARTS + 1).astype(int) for side in seen.shape)
    parts = [np.s_[rows[y] : rows[y + 1], columns[x] : columns[x + 1]] for y, x in np.ndindex(_PARTS, _PARTS)]
    brightest = [int(brightness[part].max(initial=0)) for part in parts]
    usual = sorted(brightest)[-1 - _CAPTIONED_PARTS]
    for part, level in zip(parts, brightest, strict=True):
        seen[part] &= usual < _DIMMEST or level <= _CAPTION * usual
    colour = _percentile(soft, seen, _GAP_PERCENTILE)
    if not _is_eosin(colour):
        # Narrow gaps keep a little of the pink of H&E around them.
        contrast = np.log((colour + 1) / (_percentile(soft, seen, 50) + 1))
        colour[1] *= 1 + np.clip(_PINK_IN_GAPS * (contrast[1] - contrast[::2].max()), 0, _MOST_PINK)
        return colour
    # There are no gaps, so the light is taken to be neutral, and as bright as this much eosin implies.
    return np.full(3, min(colour.max() * (colour.max() / colour[1]) ** _EOSIN_POWER, max(colour.max(), GLASS_LEVEL)))


def _is_eosin(colour: Colour) -> bool:
    return bool(0 < colour[1] < _LEAST_GREEN * colour[::2].mean())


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
