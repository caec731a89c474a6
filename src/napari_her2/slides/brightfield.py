"""A colour slide as models see it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box, Grid, Pixels
from napari_her2.slides.slide import Slide


class Brightfield:
    """A slide as 8-bit RGB from the middle plane, without the colour profile, as in the models' training data."""

    def __init__(self, slide: Slide) -> None:
        self._slide = slide
        self._white = slide.white

    @property
    def grids(self) -> Sequence[Grid]:
        return self._slide.grids

    def read(self, level: int, box: Box) -> Pixels:
        values, gaps = self._slide.read(level, box)
        return Pixels(to_8_bit(values, self._white), gaps)


def to_8_bit(values: NDArray[Any], white: float) -> NDArray[np.uint8]:
    """Scale pixels so that `white` becomes 255. Those of 8 bits are returned as they are."""
    if values.dtype == np.uint8:
        return values
    return np.asarray(np.clip(np.nan_to_num(values * np.float32(255 / white)) + 0.5, 0, 255), np.uint8)
