"""A pyramid seen at a chosen pixel size."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_her2.geometry.frames import Box, Grid, Pixels, Pyramid
from napari_her2.stains.light import Light

CELL = 64  # work is chosen in cells of this many pixels square: a multiple of every network's stride
SCALE_TOLERANCE = 0.05  # pixel sizes this close count as equal, which spares most slides any resampling
_RATIO_STEPS = 256


@dataclass(frozen=True)
class InStandardLight:
    """An image whose exposure and white balance are corrected."""

    image: Pyramid
    light: Light

    @property
    def grids(self) -> Sequence[Grid]:
        return self.image.grids

    def read(self, level: int, box: Box) -> Pixels:
        values, gaps = self.image.read(level, box)
        return Pixels(self.light.corrected(values), gaps)


class Resampled:
    """Reads 8-bit RGB on a grid of about `step` level-0 pixels, from the coarsest level that is fine enough.

    `grid` gives the exact step. A pixel's value does not depend on the box that it is read in.
    """

    def __init__(self, pyramid: Pyramid, step: float) -> None:
        self._pyramid, self._light = pyramid, None
        if isinstance(pyramid, InStandardLight) and pyramid.light.is_nearly_standard:
            # Then the correction can as well follow the resampling, which leaves far fewer pixels to correct.
            self._pyramid, self._light = pyramid.image, pyramid.light
        grids = pyramid.grids
        fine_enough = [level for level, grid in enumerate(grids) if grid.step <= step * (1 + SCALE_TOLERANCE)]
        self._level = max(fine_enough, default=0)
        self._source = grids[self._level]
        ratio = step / self._source.step
        whole = max(1, round(ratio))
        # A binary fraction keeps every source coordinate exact, wherever a box starts.
        fraction = max(1, round(ratio * _RATIO_STEPS)) / _RATIO_STEPS
        self.ratio = whole if abs(ratio / whole - 1) <= SCALE_TOLERANCE else fraction
        extent = self._source.box.scaled(1 / self.ratio)
        self.grid = Grid(self._source.step * self.ratio, extent.width, extent.height)
        self._offset = 0.0, 0.0  # in pixels of the source

    def centred(self, patch: int) -> Self:
        """The same, moved by under half a `patch` so that patches cut the image alike however it is turned."""
        view, whole, side = copy(self), self.grid.box.scaled(1 / patch), patch * self.ratio
        view._offset = (self._source.width - whole.width * side) / 2, (self._source.height - whole.height * side) / 2
        return view

    def read(self, box: Box) -> Pixels:
        """The pixels of `box`. Beyond its edges the image continues as in a mirror."""
        x, y = self._offset
        if self.ratio == int(self.ratio):
            values, gaps = self._mirrored(box.scaled(self.ratio).moved(int(x), int(y)))
            if self.ratio > 1:
                values = cv2.resize(values, (box.width, box.height), interpolation=cv2.INTER_AREA)
        else:
            source = box.scaled(self.ratio).moved(int(x), int(y)).grown(math.ceil(2 * max(1, self.ratio)))
            values, gaps = self._mirrored(source)
            left, top, right, bottom = (edge * self.ratio + by for edge, by in zip(box, (x, y, x, y), strict=True))
            window = (left - source.left, top - source.top, right - source.left, bottom - source.top)
            method = Image.Resampling.HAMMING if self.ratio > 1 else Image.Resampling.BICUBIC
            values = np.array(Image.fromarray(values).resize((box.width, box.height), method, window))
        values = self._light.corrected(values) if self._light else values
        return Pixels(values, tuple(gap.moved(-int(x), -int(y)).scaled(1 / self.ratio) for gap in gaps))

    def _mirrored(self, box: Box) -> Pixels:
        rows = _mirror(box.top, box.bottom, self._source.height)
        columns = _mirror(box.left, box.right, self._source.width)
        inside = Box(int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1)
        values, gaps = self._pyramid.read(self._level, inside)
        if inside != box:
            values = values.take(rows - inside.top, axis=0).take(columns - inside.left, axis=1)
        return Pixels(values, gaps)


def _mirror(start: int, stop: int, size: int) -> NDArray[np.int64]:
    position = np.arange(start, stop) % (2 * size)
    return np.where(position < size, position, 2 * size - 1 - position)
