"""Measures of a model against the truth."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import mannwhitneyu


def auc(positives: ArrayLike, negatives: ArrayLike) -> float:
    """The area under the ROC curve, from the scores of the two classes."""
    return float(mannwhitneyu(positives, negatives).statistic / (np.size(positives) * np.size(negatives)))


def dice(found: NDArray[np.bool_], truth: NDArray[np.bool_]) -> float:
    return float(2 * (found & truth).sum() / (found.sum() + truth.sum()))
