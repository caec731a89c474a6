"""A bright-field image without what is not specimen: pen marks, and the dark surround of an eyepiece."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box, Grid, Pixels, Pyramid
from napari_her2.inference.resampling import Resampled
from napari_her2.stains.eyepiece import SEARCH_PX, Eyepiece, find_eyepiece, has_dark_corner

_LARGEST_PHOTOGRAPH_PX2 = 210e6  # no phone takes more; a larger image is a scan, and need not be read for this


def eyepiece_of(image: Pyramid) -> Eyepiece | None:
    """Find the field of an 8-bit RGB photograph that was taken through an eyepiece, in level-0 pixels."""
    level, whole, last = len(image.grids) - 1, image.grids[0].box, image.grids[-1]
    corners = (Box(x, y, x + 1, y + 1) for x in (0, last.width - 1) for y in (0, last.height - 1))
    if whole.area > _LARGEST_PHOTOGRAPH_PX2 or not any(has_dark_corner(image.read(level, c).values) for c in corners):
        return None
    view = Resampled(image, max(1, round(max(whole.shape) / SEARCH_PX)))
    return find_eyepiece(view.read(view.grid.box).values, view.grid.step)


@dataclass(frozen=True)
class WithoutSurround:
    """A photograph whose rim is brought to full light, and whose surround is plain and pale."""

    image: Pyramid
    eyepiece: Eyepiece

    @property
    def grids(self) -> Sequence[Grid]:
        return self.image.grids

    def read(self, level: int, box: Box) -> Pixels:
        values, gaps = self.image.read(level, box)
        return Pixels(self.eyepiece.cleared(values, box, self.grids[level].step), gaps)


@dataclass(frozen=True)
class WithoutInk:
    """A slide with bare glass in the place of its pen marks."""

    image: Pyramid
    ink: NDArray[np.bool_]
    grid: Grid  # of `ink`
    glass: NDArray[np.float64]

    @property
    def grids(self) -> Sequence[Grid]:
        return self.image.grids

    def read(self, level: int, box: Box) -> Pixels:
        values, gaps = self.image.read(level, box)
        zoom = self.grids[level].step / self.grid.step
        window = box.scaled(zoom).grown(1).clipped(self.grid.box)
        if not (ink := self.ink[window.slices]).any():
            return Pixels(values, gaps)
        # The mask is interpolated, since a sharp edge would be detail to the models and to the focus check.
        x, y = (np.array(box[:2]) + 0.5) * zoom - 0.5 - window[:2]
        to_mask, flags = np.array([[zoom, 0, x], [0, zoom, y]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cover = cv2.warpAffine(ink.astype("f4"), to_mask, box.shape[::-1], None, flags, cv2.BORDER_REPLICATE)
        return Pixels(np.rint(values + cover[..., None] * (self.glass.astype("f4") - values)).astype(np.uint8), gaps)
