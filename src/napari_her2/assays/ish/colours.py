"""The two probes, apart from each other and from the nuclei that they lie in."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box
from napari_her2.stains.eyepiece import find_eyepiece

Plane = NDArray[np.float32]

_LARGEST_CLUSTER = 0.45  # of a nucleus's width; whatever is wider in every direction is background
_SMOOTHING_PX = 0.6  # a Gaussian's sigma, so that noise does not pull the ground down
_QUIET_QUANTILE = 0.85  # of a probe's pixels in nuclei; those below it are taken to be free of signals
_BRIGHT_QUANTILE = 0.998  # of the same; those above it are signals, at which bleed-through is measured
_BLEED_QUANTILE, _MOST_BLEED = 0.45, 0.7  # of the shares measured there: low, as some lie on true signals; and a cap
STRAY_LIGHT = 0.064  # of the brightest value, added before the logarithm so that black stays finite
_BROAD_RADIUS = 0.1  # of a nucleus's width; a thing of this radius keeps its hue under JPEG
_SILVER_BLUE, _HUE_SPAN = 0.85, 0.25  # blue over red density: all silver from the first, none from this much less
_BLUE_GAIN = 1.6  # silver is at most this many times the blue density, of which haematoxylin has little
_RED_QUANTILE, _ECHO_QUANTILE = 0.99, 0.8  # the reddest pixels in nuclei, and how black most of those are at most
_SILVER_FRINGE = 0.15  # share of silver's density that is taken off the red dye in and around it


@dataclass(frozen=True)
class Dye:
    """What is known of a dye's signals before the image is seen. Sizes are shares of a nucleus's width."""

    radius: float
    widest_single: float  # a round spot up to this wide is never a cluster
    faintest: float  # the lowest contrast of a signal, as a share of the usual one's
    obscuring: float  # how far above the other nuclei, in signals' heights, a nucleus's own level hides its signals
    least: float = 0  # the lowest contrast of a signal in optical density; fluorescence has no such unit
    dense_slope: float = np.inf  # in optical density per width; a steeper signal outlasts more blur
    dense_spread: float = 0  # the highest sigma of such a signal that is sharp; silver scanned at 40x has 0.04 to 0.055


FLUORESCENT = Dye(1 / 60, 0.1, 0.3, 1.2)
CHROMOGENS = {
    "black": Dye(1 / 55, 0.14, 0.36, 0.55, least=0.14, dense_slope=7, dense_spread=0.06),
    "red": Dye(1 / 30, 0.27, 0.28, 1.2, least=0.14, dense_slope=7),
}


@dataclass(frozen=True)
class Colour:
    """An image of one probe, separated from the other probe and the counterstain."""

    dye: Dye
    signals: Plane  # what stands out in this colour alone
    whole: Plane  # the same with the nuclei and all else that it was seen against


def fluorescent_probes(channels: list[NDArray[Any]], inside: NDArray[np.int64], width: float) -> list[Colour]:
    """Unmix FISH's two probes from their channels and the counterstain's. `inside` indexes pixels of nuclei."""
    (first, second, counterstain), grounds = zip(*(_split(c.astype(np.float32), width) for c in channels), strict=True)
    wholes = [first + grounds[0], second + grounds[1]]
    own, other, chromatin = (plane.take(inside) for plane in (first, second, counterstain))
    # The counterstain's texture shows in the probes' channels, most of all through a colour camera.
    quiet = (own <= np.quantile(own, _QUIET_QUANTILE)) & (other <= np.quantile(other, _QUIET_QUANTILE))
    x = chromatin[quiet] - chromatin[quiet].mean()
    for plane, values in ((first, own), (second, other)):
        cv2.scaleAdd(counterstain, -max(0, float((x * values[quiet]).sum() / ((x * x).sum() + 1e-12))), plane, plane)
    own, other = first.take(inside), second.take(inside)
    planes = [_without_bleed(first, second, own, other), _without_bleed(second, first, other, own)]
    return [Colour(FLUORESCENT, *layers) for layers in zip(planes, wholes, strict=True)]


def without_surround(picture: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Clear a bright-field picture of an eyepiece's dark surround, and mark where that was, if it has one."""
    white, box = 255 if picture.dtype == np.uint8 else float(picture.max()), Box(0, 0, *picture.shape[1::-1])
    if (eyepiece := find_eyepiece(picture, white=white)) is None:
        return picture, None
    return eyepiece.cleared(picture, box, 1, white), eyepiece.surround(box, 1)


def chromogenic_probes(picture: NDArray[Any], inside: NDArray[np.int64], width: float) -> dict[str, Colour]:
    """Unmix DISH's two probes: silver absorbs all colours alike, the red dye spares red, and haematoxylin blue."""
    # Each colour has its own floor, so that white balance and exposure only shift the densities.
    densities = (-cv2.log(c + np.float32(STRAY_LIGHT * max(c.max(), 1))) for c in cv2.split(picture))
    (red, green, blue), grounds = zip(*(_split(density, width) for density in densities), strict=True)
    dye = np.maximum(green - red, 0)
    # Dense haematoxylin is as dark as a cluster. Its hue gives it away, but JPEG keeps hue only for broad things.
    window = np.ones((2 * round(_BROAD_RADIUS * width) + 1,) * 2, np.uint8)
    broad_red, broad_blue = (cv2.morphologyEx(plane, cv2.MORPH_OPEN, window) for plane in (red, blue))
    broad_haematoxylin = np.clip((_SILVER_BLUE * broad_red - broad_blue) / _HUE_SPAN, 0, broad_red)
    silver = np.minimum(red, _BLUE_GAIN * blue) - broad_haematoxylin
    spread = np.asarray(cv2.dilate(cv2.blur(dye, (3, 3)), np.ones((3, 3), np.uint8)), np.float32)
    # For the same reason a red signal comes out partly black, by as much as most of them do in this image.
    redness, blackness = spread.take(inside), silver.take(inside)
    strong = np.quantile(redness, _RED_QUANTILE)
    echo = np.quantile(blackness[redness >= strong], _ECHO_QUANTILE)
    silver = np.maximum(silver - echo * np.minimum(spread / (0.5 * strong + 0.05), 1), 0).astype(np.float32)
    fringe = np.asarray(cv2.dilate(silver, np.ones((3, 3), np.uint8)), np.float32)
    dye = np.maximum(dye - np.float32(_SILVER_FRINGE) * fringe, 0)
    return {
        "black": Colour(CHROMOGENS["black"], silver, red + grounds[0]),
        "red": Colour(CHROMOGENS["red"], dye, green + grounds[1]),
    }


def _split(plane: NDArray[Any], width: float) -> tuple[Plane, Plane]:
    """Split a plane into what stands out and the ground that it stands out from."""
    smooth = cv2.GaussianBlur(plane, (5, 5), _SMOOTHING_PX)
    window = np.ones((2 * round(_LARGEST_CLUSTER * width / 2) + 1,) * 2, np.uint8)
    ground = cv2.morphologyEx(smooth, cv2.MORPH_OPEN, window)
    return np.asarray(smooth - ground, np.float32), np.asarray(ground, np.float32)


def _without_bleed(target: Plane, source: Plane, in_target: Plane, in_source: Plane) -> Plane:
    """Take off the share of the source's signals that shows in the target, as measured at the brightest of them.

    Under JPEG what bleeds through is sharper than its source, so too much comes off around it, and is put back.
    """
    ground, (low, high) = float(np.median(in_target)), np.quantile(in_source, (0.5, _BRIGHT_QUANTILE)).tolist()
    bright = in_source >= high
    share = np.quantile((in_target[bright] - ground) / (in_source[bright] - low + 1e-12), _BLEED_QUANTILE)
    negated_signals = cv2.threshold(source, low, 0, cv2.THRESH_TRUNC)[1] - source
    reduced = cv2.scaleAdd(negated_signals, float(np.clip(share, 0, _MOST_BLEED)), target)
    return np.asarray(cv2.max(reduced, cv2.threshold(target, ground, 0, cv2.THRESH_TRUNC)[1]), np.float32)
