"""Rectangles of pixels, the grids that tie them to level 0, and images that are read by them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

from numpy.typing import NDArray


class Box(NamedTuple):
    """A rectangle of whole pixels on some grid; `right` and `bottom` are the first ones outside."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def around(cls, bounds: tuple[float, float, float, float], step: float = 1) -> Self:
        """The pixels, each `step` wide, that `bounds` touches."""
        left, top, right, bottom = (edge / step for edge in bounds)
        return cls(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))

    @classmethod
    def spanning(cls, boxes: Iterable["Box"]) -> Self:
        """The smallest box that holds all of `boxes`."""
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @classmethod
    def square_around(cls, bounds: tuple[float, float, float, float], least_width: float = 0) -> Self:
        """A square around `bounds`, with a margin that shows a little of the surroundings."""
        left, top, right, bottom = bounds
        x, y, half = (left + right) / 2, (top + bottom) / 2, 0.6 * max(right - left, bottom - top, least_width)
        return cls.around((x - half, y - half, x + half, y + half))

    @property
    def width(self) -> int:
        return max(0, self.right - self.left)

    @property
    def height(self) -> int:
        return max(0, self.bottom - self.top)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Where this box lies in an array that holds `outer`."""
        return self.moved(-outer.left, -outer.top).slices

    def moved(self, x: int, y: int) -> "Box":
        """The same box, `x` pixels to the right and `y` down."""
        return Box(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def grown(self, margin: int) -> "Box":
        """The box with `margin` more pixels on every side."""
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def scaled(self, factor: float) -> "Box":
        """The smallest box that holds this one on a grid `factor` times finer."""
        left, top, right, bottom = (edge * factor for edge in self)
        return Box.around((left, top, right, bottom))

    def clipped(self, other: "Box") -> "Box":
        """The part of this box that lies in `other`, which may be empty."""
        left, top = max(self.left, other.left), max(self.top, other.top)
        return Box(left, top, max(left, min(self.right, other.right)), max(top, min(self.bottom, other.bottom)))

    def tiles(self, width: int, height: int | None = None) -> Iterator["Box"]:
        """The whole tiles, counted from the grid's origin, that this box touches, row by row."""
        height = height or width
        if self.area:
            for top in range(self.top // height * height, self.bottom, height):
                for left in range(self.left // width * width, self.right, width):
                    yield Box(left, top, left + width, top + height)


@dataclass(frozen=True)
class Grid:
    """A raster laid over a slide from its top left corner, each pixel `step` level-0 pixels wide."""

    step: float
    width: int
    height: int

    @property
    def box(self) -> Box:
        return Box(0, 0, self.width, self.height)

    def bounds(self, box: Box) -> tuple[float, float, float, float]:
        """Convert a box of this grid to left, top, right and bottom in level-0 pixels."""
        return box.left * self.step, box.top * self.step, box.right * self.step, box.bottom * self.step


class Frame(NamedTuple):
    """What it takes to bring another program's coordinates onto a slide's canvas."""

    canvas: Box
    origin: tuple[int, int] = (0, 0)  # the corner of the scanned part, from which QuPath measures
    centre_nm: tuple[float, float] | None = None  # the canvas's middle on the glass, where the scanner gives it
    mpp: float | None = None  # as the scanner gives it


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
