"""Measures of a model against the truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from napari_her2.geometry.regions import Point, greatest_extent, polygons

FROC_RATES = (0.25, 0.5, 1, 2, 4, 8)
"""The false positives per slide at which CAMELYON16 averages the sensitivity."""
_FROC_MARGIN_UM, _FROC_SMALLEST_UM = 37.5, 275
"""As in CAMELYON16, lesions under 75 µm apart are one, and those under 275 µm are isolated tumour cells."""


def roc(positives: ArrayLike, negatives: ArrayLike) -> NDArray[np.float64]:
    """Return the false and true positive rates (n, 2) from the scores of the two classes."""
    levels = np.append(np.inf, np.union1d(positives, negatives)[::-1])
    rates = [1 - np.searchsorted(np.sort(scores), levels) / np.size(scores) for scores in (negatives, positives)]
    return np.column_stack(rates)


def auc(positives: ArrayLike, negatives: ArrayLike) -> float:
    """Return the area under the ROC curve."""
    false, true = roc(positives, negatives).T
    return float(np.trapezoid(true, false))


def matched(found: NDArray[np.integer], truth: NDArray[np.integer]) -> int:
    """How many objects of two label images are paired at an IoU above 0.5, where no pairing can be ambiguous."""
    both = (found > 0) & (truth > 0)
    base = int(truth.max()) + 1
    pairs, shared = np.unique(found[both].astype(np.int64) * base + truth[both], return_counts=True)
    sizes = np.bincount(found.ravel())[pairs // base] + np.bincount(truth.ravel())[pairs % base]
    return int((3 * shared > sizes).sum())


def confusion(truth: NDArray[Any], found: NDArray[Any], classes: int) -> NDArray[np.int64]:
    """Return the confusion matrix, with a row for each true class."""
    pairs = truth.ravel().astype(np.int64) * classes + found.ravel()
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def class_metrics(matrix: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
    """Measure each class of a confusion matrix against all the others. What is undefined is NaN."""
    hits = np.diag(matrix).astype(np.float64)
    missed, false = matrix.sum(1) - hits, matrix.sum(0) - hits
    rest = matrix.sum() - hits - missed - false
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = np.sqrt((hits + false) * (hits + missed) * (rest + false) * (rest + missed))
        return {
            "sensitivity": hits / (hits + missed),
            "specificity": rest / (rest + false),
            "precision": hits / (hits + false),
            "accuracy": (hits + rest) / matrix.sum(),
            "f1": 2 * hits / (2 * hits + false + missed),
            "iou": hits / (hits + false + missed),
            "mcc": (hits * rest - false * missed) / spread,
        }


def merged(matrix: NDArray[Any], into: Sequence[int]) -> NDArray[Any]:
    """Merge the classes of a confusion matrix. `into` gives each class's new index."""
    mapping = np.eye(max(into) + 1, dtype=matrix.dtype)[list(into)]
    return np.asarray(mapping.T @ matrix @ mapping)


def weighted_kappa(matrix: NDArray[Any]) -> float:
    """Cohen's kappa with quadratic weights, for classes that are in order."""
    penalty = np.subtract.outer(*[np.arange(len(matrix))] * 2) ** 2
    by_chance = (penalty * np.outer(matrix.sum(1), matrix.sum(0))).sum() / max(matrix.sum(), 1)
    return float(1 - (penalty * matrix).sum() / by_chance) if by_chance else float("nan")


def froc(slides: Sequence[tuple[shapely.Geometry, Sequence[tuple[Point, float]], float]]) -> NDArray[np.float64] | None:
    """Return CAMELYON16's curve of false positives per slide and sensitivity, from truth, scored points and mpp.

    None if no lesion is large enough to count.
    """
    found, false = [], []
    for truth, points, mpp in slides:
        lesions, scores = polygons(truth.buffer(_FROC_MARGIN_UM / mpp)), np.array([score for _, score in points])
        x, y = np.array([point for point, _ in points]).reshape(-1, 2).T
        hits = np.array([shapely.contains_xy(lesion, x, y) for lesion in lesions], bool).reshape(len(lesions), len(x))
        false += scores[~hits.any(axis=0)].tolist()
        sizes = [np.hypot(*np.subtract(*greatest_extent([lesion]))) * mpp for lesion in lesions]
        found += [
            scores[hit].max(initial=-1) for hit, size in zip(hits, sizes, strict=True) if size >= _FROC_SMALLEST_UM
        ]
    if not found:
        return None
    levels = [np.inf, *sorted({score for score in found + false if score >= 0}, reverse=True)]
    rates = [np.greater_equal(false, level).sum() / len(slides) for level in levels]
    return np.column_stack([rates, [np.greater_equal(found, level).mean() for level in levels]])


def froc_score(curve: NDArray[np.float64]) -> float:
    """Return the mean sensitivity of a FROC curve at `FROC_RATES`."""
    return float(np.mean([curve[curve[:, 0] <= rate, 1].max() for rate in FROC_RATES]))
