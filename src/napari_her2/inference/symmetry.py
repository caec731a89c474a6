"""Scoring a small field in all its orientations, so that turning or mirroring it changes no score.

A network is only roughly symmetric. That averages out over a slide, but in a field a few patches decide the score.
"""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

MOST_CELLS = 128  # of the engine's, which is 0.5 mm² at 1 µm a pixel; more tissue is not worth eight times the work


def in_all_orientations(
    score: Callable[[NDArray[np.uint8]], NDArray[np.float32]], pixels: NDArray[np.uint8]
) -> NDArray[np.float32]:
    """Average the probabilities (classes, y, x) of a block over its four turns and their mirror images."""
    views = []
    for turns, direction in itertools.product(range(4), (1, -1)):
        seen = score(np.ascontiguousarray(np.rot90(pixels, turns)[:, ::direction]))
        views.append(np.rot90(seen[:, :, ::direction], -turns, (1, 2)))
    return np.asarray(np.mean(views, axis=0), np.float32)
