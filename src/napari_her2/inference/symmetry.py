"""Scoring a small field in all its orientations, so that turning or mirroring it changes no score.

A network is only roughly symmetric. That averages out over a slide, but in a field a few patches decide the score.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from napari_her2.inference.runner import Runner

_MOST_CELLS = 128  # of the engine's, which is 0.5 mm² at 1 µm a pixel; more tissue is not worth eight times the work


class SymmetricRunner(Runner):
    """Averages another runner's network over the four turns of a block and their mirror images."""

    def __init__(self, runner: Runner) -> None:
        vars(self).update(vars(runner))

    def _probabilities(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        views = []
        for turns, direction in itertools.product(range(4), (1, -1)):
            seen = super()._probabilities(np.ascontiguousarray(np.rot90(pixels, turns)[:, ::direction]))
            views.append(np.rot90(seen[:, :, ::direction], -turns, (1, 2)))
        return np.asarray(np.mean(views, axis=0), np.float32)


def runner_for(runner: Runner, cells: NDArray[np.bool_]) -> Runner:
    """Choose how to run a network over the `cells` of tissue: symmetrically if it is a grader and they are few."""
    return SymmetricRunner(runner) if runner.patch > 1 and np.count_nonzero(cells) <= _MOST_CELLS else runner
