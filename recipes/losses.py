"""Reporting the loss of a long training run."""

from collections.abc import Iterator

import numpy as np

from napari_her2.training.loop import Trainer


def mean_losses(trainer: Trainer, every: int) -> Iterator[float]:
    """Train, and yield the mean loss of each run of `every` steps, and of the steps left at the end."""
    recent = []
    for loss in trainer.losses():
        recent.append(loss)
        if len(recent) == every or trainer.progress == 1:
            yield float(np.mean(recent))
            recent.clear()
