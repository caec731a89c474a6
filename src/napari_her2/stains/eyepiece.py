"""The round field of view in a photograph taken through an eyepiece, and the dark surround outside it."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box

SURROUND_LEVEL = 0.28  # of white; a surround is darker in every colour, even with stray light and a tint
SEARCH_PX = 512  # a photograph is reduced to about this length, which averages its noise away
_ABOVE_SURROUND = 0.07  # of white; the field begins this far above the surround, where even dark tissue is lighter
_LEAST_SURROUND, _LEAST_FIELD = 0.005, 0.05  # shares of the frame
_MOSTLY = 0.9  # the share of the rim that is round, and of the surround that is dark, which allows for a caption
_ROUND_WITHIN = 0.012  # of the frame's length; most of the rim lies this near an ellipse
_MOST_ELONGATION = 1.6  # a tilted camera sees the field as an ellipse, at most this much longer than wide
_LEAST_ARC = 0.5  # of the radius; a shorter rim could be any straight edge
_RING = 0.01  # of the radius: the width of the rings in which the light is measured
_WIDEST_RIM = 0.5  # of the radius; the light is full by this far in
_PALE_PERCENTILE = 90  # of a ring's pixels: its paler ones show the light, and the others the tissue
_FULL_LIGHT_RISE, _RISE_RINGS = 1.015, 3  # the rim ends where the light rises by less than this over so many rings
_LEAST_LIGHT = 0.5  # of the full light: the edge of the field, beyond which the picture is faded out by half as much


@dataclass(frozen=True)
class Eyepiece:
    """A lit ellipse, in the pixels of the photograph. Colours are shares of white."""

    to_circle: NDArray[np.float64]  # an affine map (2, 3) of x and y, which takes the ellipse to the unit circle
    radii: NDArray[np.float64]  # on that circle, rising from where the light is full
    light: NDArray[np.float64]  # the share of the full light at each of `radii`
    dark: NDArray[np.float64]  # the colour of the surround
    pale: NDArray[np.float64]  # the colour of the paler parts of the field

    def surround(self, box: Box, step: float) -> NDArray[np.bool_]:
        """Mark what lies outside the field, in `box` of a grid whose pixels are `step` wide."""
        return self._light(box, step) < _LEAST_LIGHT

    def cleared(self, pixels: NDArray[Any], box: Box, step: float, white: float = 255) -> NDArray[Any]:
        """Copy the pixels of `box` with the rim brought to full light, and fading into a pale, plain surround."""
        light = self._light(box, step)
        rim, cleared = light < 1, pixels.copy()
        share, dark = light[rim][:, None], self.dark * white
        restored = dark + (pixels[rim] - dark) / np.maximum(share, _LEAST_LIGHT / 2)
        kept = np.clip(2 * share / _LEAST_LIGHT - 1, 0, 1)
        cleared[rim] = np.clip(kept * restored + (1 - kept) * self.pale * white, 0, white)
        return cleared

    def _light(self, box: Box, step: float) -> NDArray[np.float64]:
        return np.asarray(np.interp(_radius(self.to_circle, box, step), self.radii, self.light, right=0))


def has_dark_corner(corners: NDArray[Any], white: float = 255) -> bool:
    """Whether any of these RGB pixels could be a surround. A round field always leaves a corner dark."""
    return bool((corners.max(axis=-1) < SURROUND_LEVEL * white).any())


def find_eyepiece(picture: NDArray[Any], step: float = 1, white: float = 255) -> Eyepiece | None:
    """Find a round, lit field in a dark frame, or None. The RGB picture's pixels are `step` of the photograph's.

    The shape decides: dark tissue and a scanner's black padding may fill a corner too, but not along an ellipse.
    """
    if not has_dark_corner(picture[[0, 0, -1, -1], [0, -1, 0, -1]], white):
        return None
    shrink = max(1, round(max(picture.shape) / SEARCH_PX))
    if min(picture.shape[:2]) < 2 * shrink:
        return None
    small = cv2.resize(picture, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA) / np.float32(white)
    brightness = cv2.medianBlur(small.max(axis=2), 5)
    if not (dim := brightness < SURROUND_LEVEL).any():
        return None
    frame = np.pad(np.zeros_like(dim[1:-1, 1:-1]), 1, constant_values=True)
    usual, lighter = np.percentile(brightness[frame & dim] if (frame & dim).any() else 1, (25, 50))
    to_circle = _ellipse(brightness > min(2 * lighter - usual, SURROUND_LEVEL) + _ABOVE_SURROUND)
    if to_circle is None:
        return None
    radius = _radius(to_circle, Box(0, 0, *dim.shape[::-1]), 1)
    outside, middle = radius > 1, radius < 1 - _WIDEST_RIM / 2
    if outside.mean() < _LEAST_SURROUND or not middle.any():
        return None
    if dim[outside].mean() < _MOSTLY or np.median(brightness[middle]) < lighter + _ABOVE_SURROUND:
        return None
    dark = np.median(small[outside], axis=0).astype(np.float64)
    radii, light = _rim(small.max(axis=2) - dark.max(), radius)
    field = small[radius <= max(radii[0], radius.min())]
    pale = np.percentile(field, _PALE_PERCENTILE, axis=0).astype(np.float64)
    return Eyepiece(to_circle / (step * shrink, step * shrink, 1), radii, light, dark, pale)


def _ellipse(lit: NDArray[np.bool_]) -> NDArray[np.float64] | None:
    """Fit the rim of the largest lit part, where it is not the picture's edge. Returns the map to the unit circle."""
    outlines, _ = cv2.findContours(lit.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines or cv2.contourArea(outline := max(outlines, key=cv2.contourArea)) < _LEAST_FIELD * lit.size:
        return None
    # Dark tissue bites into the rim, and the convex hull spans the bites.
    hull = cv2.fillConvexPoly(np.zeros(lit.shape, np.uint8), cv2.convexHull(outline), (1,))
    points = cv2.findContours(hull, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0][0][:, 0]
    tolerance = _ROUND_WITHIN * max(lit.shape)
    rim = points[((points > 0) & (points < np.array(lit.shape[::-1]) - 1)).all(axis=1)] + 0.5
    if len(rim) < 5:  # the fewest that fix an ellipse
        return None
    # A short arc fixes only a circle. It is tried first, and wins unless the ellipse fits twice as well.
    *centre, power = np.linalg.lstsq(np.column_stack([2 * rim, np.ones(len(rim))]), (rim**2).sum(axis=1))[0]
    diameter = 2 * np.sqrt(abs(power + np.dot(centre, centre)))
    fits = []
    for handicap, (middle, axes, degrees) in enumerate(
        [(centre, (diameter, diameter), 0), cv2.fitEllipse(rim.astype(np.float32))], 1
    ):
        if not 0 < max(axes) < _MOST_ELONGATION * min(axes) or len(rim) < _LEAST_ARC * max(axes) / 2:
            continue
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        linear = 2 * np.array([[cos, sin], [-sin, cos]]) / np.array(axes)[:, None]
        misses = np.abs(np.linalg.norm((rim - middle) @ linear.T, axis=1) - 1) * max(axes) / 2
        if (miss := np.quantile(misses, _MOSTLY)) < tolerance:
            fits.append((handicap * miss, np.column_stack([linear, -linear @ middle])))
    return min(fits, key=lambda fit: fit[0])[1] if fits else None


def _rim(brightness: NDArray[Any], radius: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Measure the light in rings, inwards from the ellipse for as long as it rises. Returns radii and their light."""
    rings = np.floor((1 - radius) / _RING).astype(int)
    numbers = [number for number in range(round(_WIDEST_RIM / _RING)) if (rings == number).any()]
    levels = np.maximum.accumulate([np.percentile(brightness[rings == number], _PALE_PERCENTILE) for number in numbers])
    level_off = levels[_RISE_RINGS:] < _FULL_LIGHT_RISE * levels[:-_RISE_RINGS]
    full = int(np.argmax(np.append(level_off, True)))
    # The paler pixels of a ring lie at its inner edge.
    radii = np.append(1 - _RING * (np.array(numbers[full::-1]) + 1), 1)
    return radii, np.append(levels[full::-1] / levels[full], 0)


def _radius(to_circle: NDArray[np.float64], box: Box, step: float) -> NDArray[np.float32]:
    x, y = (np.arange(box.left, box.right) + 0.5) * step, (np.arange(box.top, box.bottom) + 0.5) * step
    across, down = ((a * x + c).astype(np.float32) + (b * y).astype(np.float32)[:, None] for a, b, c in to_circle)
    return np.asarray(cv2.magnitude(across, down), np.float32)
