"""A run in progress, for display."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray


@dataclass(frozen=True)
class Preview:
    waiting: NDArray[np.bool_]
    """Squares of tissue, each `cell` level-0 pixels wide, that are not done yet."""
    cell: float
    finds: Callable[[], list[tuple[shapely.Polygon, bool]]]
    """Outlines in the block just done, and whether each would count. Scores may yet rise where blocks meet."""
