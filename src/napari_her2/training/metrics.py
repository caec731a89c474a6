"""Measures of a model against the truth."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import mannwhitneyu


def auc(positives: ArrayLike, negatives: ArrayLike) -> float:
    """The area under the ROC curve, from the scores of the two classes."""
    return float(mannwhitneyu(positives, negatives).statistic / (np.size(positives) * np.size(negatives)))


def dice(found: NDArray[np.bool_], truth: NDArray[np.bool_]) -> float:
    return float(2 * (found & truth).sum() / (found.sum() + truth.sum()))


def matched(found: NDArray[np.integer], truth: NDArray[np.integer]) -> int:
    """How many objects of two label images are paired at an IoU above 0.5, where no pairing can be ambiguous."""
    both = (found > 0) & (truth > 0)
    base = int(truth.max()) + 1
    pairs, shared = np.unique(found[both].astype(np.int64) * base + truth[both], return_counts=True)
    sizes = np.bincount(found.ravel())[pairs // base] + np.bincount(truth.ravel())[pairs % base]
    return int((3 * shared > sizes).sum())


def confusion(truth: NDArray[np.integer], found: NDArray[np.integer], classes: int) -> NDArray[np.int64]:
    """Rows are the truth."""
    pairs = truth.ravel().astype(np.int64) * classes + found.ravel()
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def weighted_kappa(matrix: NDArray[Any]) -> float:
    """Cohen's kappa with quadratic weights, for classes that are in order."""
    penalty = np.subtract.outer(*[np.arange(len(matrix))] * 2) ** 2
    by_chance = (penalty * np.outer(matrix.sum(1), matrix.sum(0))).sum() / matrix.sum()
    return float(1 - (penalty * matrix).sum() / by_chance) if by_chance else float("nan")
