"""What the engine needs of an image, so that it depends on no slide reader."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from napari_her2.geometry.frames import Box, Grid


class Pixels(NamedTuple):
    """The result of reading a box of an image."""

    values: NDArray[Any]  # rows, columns, channels
    gaps: tuple[Box, ...] = ()  # the parts that could not be decoded, on the same grid as the box that was read


class Pyramid(Protocol):
    """An image at one or more resolutions that can be read box by box."""

    @property
    def grids(self) -> Sequence[Grid]:
        """The grid of each level, finest first."""

    def read(self, level: int, box: Box) -> Pixels:
        """The pixels of a box that lies inside the level."""


@dataclass(frozen=True)
class ArrayPyramid:
    """An image in memory as a pyramid of one level."""

    image: NDArray[Any]

    @property
    def grids(self) -> Sequence[Grid]:
        return [Grid(1, self.image.shape[1], self.image.shape[0])]

    def read(self, level: int, box: Box) -> Pixels:
        return Pixels(self.image[box.slices])
