"""What a file's samples are, where its tags do not say or say wrongly. The pixels tell."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_NEUTRAL = 128  # Cb and Cr of anything grey
_USUAL_CHROMA, _GROUND_CHROMA = 45, 10  # levels by which a section, and its glass or dark ground, lie off neutral
_DARK_GROUND, _BRIGHT_GROUND = 45, 190  # levels of luma
_LEAD, _LEAST_SPREAD = 2, 4  # no colour of a section varies this many times as much as another; and levels of noise
_UNRELATED = -0.1  # a correlation: red, green and blue rise and fall together, and luma and chroma do not
_MAGENTA_SHARE, _GLASS_SHARE = 0.3, 0.01  # of the pixels
_DIMMEST_GREEN = 70  # a level; in fluorescence, where green may well be the flattest colour, it is darker
_SMOOTH_STEP = 6  # levels between neighbouring entries of a palette that only tints, on average
_OPAQUE_LEAD = 5  # opacity is full this many times as often as it is partial, which no dye is


def white(dtype: np.dtype[Any]) -> float:
    """The value of full brightness in a pixel type."""
    return np.iinfo(dtype).max if dtype.kind in "ui" else 1


def blended(rgba: NDArray[Any], ground: float) -> NDArray[Any]:
    """Lay RGBA pixels on a grey level: what is transparent was not scanned, and must look like glass."""
    full = white(rgba.dtype)
    if rgba[..., 3].min() == full:
        return rgba[..., :3]
    opacity = rgba[..., 3:] / np.float32(full)
    return np.asarray(rgba[..., :3] * opacity + ground * (1 - opacity), rgba.dtype)


def is_opacity(rgbx: NDArray[Any]) -> bool:
    """Whether the fourth sample of pixels (n, 4) is alpha. Writers tag padding and dyes as alpha too."""
    fourth, full = rgbx[:, 3], white(rgbx.dtype)
    if not fourth.any():
        return not np.ptp(rgbx, axis=0).any()  # nothing was scanned in these places
    return bool((fourth == full).sum() > _OPAQUE_LEAD * ((fourth > 0) & (fourth < full)).sum())


def is_tint(colour_map: NDArray[Any]) -> bool:
    """Whether a TIFF palette (3, n) is a smooth ramp over intensities, and not the colours of a picture."""
    used = colour_map[:, : np.flatnonzero(colour_map.any(axis=0)).max(initial=0) + 1]
    steps = np.abs(np.diff(used / (257 if used.max() > 255 else 1), axis=1))
    return not steps.size or bool(steps.mean() < _SMOOTH_STEP)


def is_ycc(pixels: NDArray[np.uint8]) -> bool:
    """Whether pixels (n, 3) that were decoded as RGB are really luma and chroma, which turns DAB blue and glass salmon.

    Both chroma samples then stay near their middle, while luma varies on its own or the ground lies far from it.
    """
    pixels = _scanned(pixels).astype(np.float32)
    if not len(pixels) or np.abs(np.median(pixels[:, 1:], axis=0) - _NEUTRAL).max() > _USUAL_CHROMA:
        return False
    luma, chroma = pixels[:, 0], pixels[:, 1:]
    spreads = pixels.std(axis=0)
    if spreads[0] > max(_LEAD * spreads[1:].max(), _LEAST_SPREAD):
        return True
    if spreads.min() > 1 and spreads.argmax() == 0 and np.atleast_2d(np.corrcoef(pixels.T))[0, 1:].mean() < _UNRELATED:
        return True
    dark, bright = np.percentile(luma, (25, 75))
    ground = luma <= dark if dark < _DARK_GROUND else luma >= max(bright, _BRIGHT_GROUND)
    return bool(ground.any() and np.median(np.abs(chroma[ground] - _NEUTRAL), axis=0).max() < _GROUND_CHROMA)


def from_ycc(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Convert (y, x, 3) luma and chroma to RGB. Pure white and black stay, as they only fill what was not scanned."""
    rgb = np.asarray(cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB), np.uint8)
    for fill in (0, 255):
        rgb[cv2.inRange(pixels, np.full(3, fill), np.full(3, fill)) > 0] = fill
    return rgb


def is_converted_twice(pixels: NDArray[np.uint8]) -> bool:
    """Whether RGB was decoded as if it were luma and chroma, which turns glass magenta and a dark ground green."""
    red, green, blue = _scanned(pixels).T
    if not len(red):
        return False
    flat = _LEAD * max(green.std(), _LEAST_SPREAD)
    if min(red.std(), blue.std()) > max(flat, red.std() / _LEAD) and np.median(green) > _DIMMEST_GREEN:
        return True  # the stains' differences cancel in green, and are doubled in red and blue
    magenta = (red >= 250) & (blue >= 235) & (green > 100) & (green < 175)
    lit = (red <= 5) & (blue <= 5) & (green > 115) & (green < 150)
    plain = (green > 200) | (green < 60)
    return bool(max(magenta.sum(), lit.sum()) > _MAGENTA_SHARE * len(red) and plain.sum() < _GLASS_SHARE * len(red))


def _scanned(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    pixels = pixels[:: len(pixels) // 10_000 + 1]
    return np.asarray(pixels[(pixels.min(axis=1) < 255) & pixels.any(axis=1)])
