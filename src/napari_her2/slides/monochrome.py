"""Images of one dye, which capture stations save grey or tinted, and often inverted."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import looks_brightfield

_CAMERA_PIXELS = 64_000_000  # a larger image is a scan: scanners do not invert, but may pad with white
_EXTREMES = (0.05, 99.95)  # percentiles that stand for the darkest and the brightest pixels, without faulty ones
_GROUND_PLACE = 0.55  # of the way between those: the median lies below 0.35 in fluorescence, and 0.5 if overexposed
_LONGER_TAIL = 0.2  # of the same range: the darkest tenth spreads this much more than the brightest only if inverted
_WINDOW_PX = 2048  # the side of the square in the middle of an image by which it is judged
_LETTERING = 0.15  # of the height: scale bars and captions are burnt in along the top or the bottom
_BINNING_PX = 4  # averaging over this side removes the false colour that JPEG gives to small signals
_RAREST = 99.98  # percentile of pixels at which a second colour is measured, as signals are few
_SECOND_COLOUR = 0.06  # of the contrast: JPEG gives a tinted channel up to this much of another hue
_SECOND_COLOUR_BESIDE_BLUE = 0.03  # blue takes less from JPEG, and FISH with faint signals, or DISH, has little more
_OUTLINE_PX, _SHADING_PX = 128, 6  # the side at which two images are compared, and the sigma of the shading taken off
_SAME_CELLS = 0.7  # correlation; a merged picture has over 0.9 with a channel of its own, other fields under 0.3


def intensity_reader(slide: Slide) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """Make the function that turns pixels (y, x, sample) of a channel's file into intensities on a dark ground."""
    if slide.width * slide.height <= _CAMERA_PIXELS:
        pixels = _window(slide)
        sample = pixels[::2, ::2].reshape(-1, pixels.shape[2])
        strongest = int(sample.std(axis=0).argmax())
        if _is_inverted(sample[:, strongest], slide.white):
            white = slide.dtype.type(
                min(slide.white, np.iinfo(slide.dtype).max) if slide.dtype.kind != "f" else slide.white
            )
            return lambda pixels: white - np.minimum(pixels[..., strongest], white)
    return lambda pixels: pixels.max(axis=2)  # whatever the tint, the brightest sample is the intensity


def _is_inverted(values: NDArray[Any], white: float) -> bool:
    """Most pixels are ground, and so lie at the bright end. That is near white, unless only a range was inverted."""
    darkest, brightest, dark, median, bright = np.percentile(values, (*_EXTREMES, 10, 50, 90))
    span = brightest - darkest
    light_ground = dark + bright > white or (dark - darkest) - (brightest - bright) > _LONGER_TAIL * span
    return bool(median - darkest > _GROUND_PLACE * span and light_ground)


def holds_one_dye(slide: Slide) -> bool:
    """Whether an image is grey, or has one hue throughout."""
    if not slide.is_rgb:
        return len(slide.channels) == 1
    red, green, blue = cv2.meanStdDev(pixels := _window(slide))[1].ravel()
    like_a_probe = blue < max(red, green) and has_dark_ground(slide)
    return _second_colour(pixels) < (_SECOND_COLOUR if like_a_probe else _SECOND_COLOUR_BESIDE_BLUE)


def has_dark_ground(slide: Slide) -> bool:
    """Whether an image cannot be a bright-field picture in colour."""
    return not slide.is_rgb or not looks_brightfield(slide.sample(), slide.white)


def is_lone_channel(slide: Slide) -> bool:
    """Whether an image is one channel of a fluorescence field, and so must not be counted as a field."""
    return has_dark_ground(slide) and holds_one_dye(slide)


def show_same_cells(one: Slide, other: Slide) -> bool:
    """Whether any colour of one image has the pattern of any colour of another of its size, or the inverse."""
    if (one.width, one.height) != (other.width, other.height):
        return False
    return bool(np.abs(_pattern(one).T @ _pattern(other)).max() > _SAME_CELLS)


def _window(slide: Slide) -> NDArray[np.float32]:
    """Pixels of level 0, as a coarser level would have lost the signals."""
    box = slide.scanned
    left, top = (box.left + box.right - _WINDOW_PX) // 2, (box.top + box.bottom - _WINDOW_PX) // 2
    margin = round(_LETTERING * box.height)
    inner = Box(box.left, box.top + margin, box.right, box.bottom - margin)
    window = Box(left, top, left + _WINDOW_PX, top + _WINDOW_PX).clipped(inner)
    pixels = slide.read(0, window).values.astype(np.float32)
    return np.nan_to_num(pixels) if slide.dtype.kind == "f" else pixels


def _second_colour(pixels: NDArray[np.float32]) -> float:
    """How far the hue strays from the main one, as a share of the contrast. A blank image has no main one."""
    size = [side // _BINNING_PX + 1 for side in pixels.shape[1::-1]]
    colours = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).reshape(-1, 3).astype(np.float64)
    colours -= colours.mean(axis=0)
    hues = colours - colours.mean(axis=1, keepdims=True)
    main, second = np.linalg.eigh(colours.T @ colours)[1][:, 2], np.linalg.eigh(hues.T @ hues)[1][:, 1]
    contrast = np.ptp(np.percentile(colours @ main, (100 - _RAREST, _RAREST)))
    return float(np.percentile(np.abs(hues @ second), _RAREST) / contrast) if contrast else np.inf


def _pattern(slide: Slide) -> NDArray[Any]:
    """A column of unit length for each colour."""
    small = cv2.resize(_window(slide), (_OUTLINE_PX, _OUTLINE_PX), interpolation=cv2.INTER_AREA)
    detail = (small - cv2.GaussianBlur(small, (0, 0), _SHADING_PX)).reshape(_OUTLINE_PX**2, -1)
    return np.asarray(detail / np.maximum(np.linalg.norm(detail, axis=0), np.finfo(np.float32).tiny))
