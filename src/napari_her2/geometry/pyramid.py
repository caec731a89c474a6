"""What the engine needs of an image, so that it depends on no slide reader."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from napari_her2.geometry.frames import Box, Grid


class Pixels(NamedTuple):
    values: NDArray[Any]
    """Rows, columns, channels."""
    gaps: tuple[Box, ...] = ()
    """The parts that could not be decoded, in the same grid as the box that was asked for."""


class Pyramid(Protocol):
    @property
    def grids(self) -> Sequence[Grid]:
        """One for each level, finest first."""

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
