"""Random fields from which simulated images are made."""

import cv2
import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.float32]


def clouds(shape: tuple[int, ...], size: float, random: np.random.Generator) -> Plane:
    """Smooth noise with features about `size` pixels wide, of mean 0 and a deviation near 1."""
    height, width = shape[:2]
    size = max(size, 1)
    coarse = random.standard_normal((int(height / size) + 3, int(width / size) + 3), np.float32)
    fine = cv2.resize(coarse, None, fx=size, fy=size, interpolation=cv2.INTER_CUBIC)
    return np.asarray(fine[:height, :width], np.float32)


def fibres(shape: tuple[int, ...], size: float, random: np.random.Generator) -> Plane:
    """Wavy strands about `size` pixels wide, like collagen, from 0 to 1."""
    height, width = shape[:2]
    angle = random.uniform(0, np.pi)
    y, x = np.mgrid[:height, :width].astype(np.float32)
    across = (x * np.cos(angle) + y * np.sin(angle)) / size + 4 * clouds(shape, 18 * size, random)
    along = (y * np.cos(angle) - x * np.sin(angle)) / (size * random.uniform(3, 10))
    noise = random.standard_normal((64, 64), np.float32)
    across += 0.4 * clouds(shape, 3 * size, random)
    strands = cv2.remap(
        noise,
        (across % 64).astype(np.float32),
        (along % 64).astype(np.float32),
        cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_WRAP,
    )
    return np.asarray(np.clip(0.35 + 0.35 * strands, 0, 1), np.float32)
