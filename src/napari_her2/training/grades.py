"""The labels and targets of patch graders."""

import numpy as np
from numpy.typing import NDArray

FIVE_CLASSES = ("background", "0", "1+", "2+", "3+")
LABELS = ("background", "other", "0", "1+", "1.5", "2+", "2.5+", "3+")
"""What the values of a training mask stand for."""
_HALFWAY = {"1.5": ("1+", "2+"), "2.5+": ("2+", "3+"), "other": ("0",)}


def soft_targets(outputs: tuple[str, ...]) -> NDArray[np.float32]:
    """Return, for each of `LABELS`, the probabilities that a network with these outputs should give."""
    meant = [(label,) if label in outputs else _HALFWAY[label] for label in LABELS]
    return np.array([[names.count(output) / len(names) for output in outputs] for names in meant], np.float32)
