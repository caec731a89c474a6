"""One way up for each image, so that a copy which has been turned or mirrored gives the very same counts.

The model and the sampling of pixels are not quite symmetric, and near a limit one nucleus more can change the group.
"""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}  # OpenCV's, for reversing x and y


@dataclass(frozen=True)
class Orientation:
    """How an image is laid for counting: its axes are reversed, and then swapped."""

    size: tuple[int, int]
    reverses: tuple[bool, bool]  # x and y
    swaps: bool

    @classmethod
    def of(cls, plane: NDArray[Any]) -> Self:
        """Choose the way in which an image is wider than high, and has most of one channel's light at the top right."""
        profiles = [cv2.reduce(plane, axis, cv2.REDUCE_SUM, dtype=cv2.CV_64F).ravel() for axis in (0, 1)]
        x, y = (float(sums @ (np.arange(len(sums)) - (len(sums) - 1) / 2)) for sums in profiles)
        height, width = plane.shape
        swaps = (height, abs(y)) > (width, abs(x))
        return cls((width, height), (x > 0, y < 0) if swaps else (x < 0, y > 0), swaps)

    def laid(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Turn an image that way."""
        pixels = cv2.flip(pixels, _FLIP_CODES[self.reverses]) if any(self.reverses) else pixels
        return cv2.transpose(pixels) if self.swaps else pixels

    def there(self, points: NDArray[Any]) -> NDArray[Any]:
        """Where points (n, 2) of the image lie once it has been turned."""
        return np.where(self.reverses, self.size - points, points)[:, :: -1 if self.swaps else 1]

    def back(self, points: NDArray[Any]) -> NDArray[Any]:
        """The reverse of `there`."""
        points = points[:, :: -1 if self.swaps else 1]
        return np.where(self.reverses, self.size - points, points)
