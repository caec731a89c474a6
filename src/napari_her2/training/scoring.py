"""Measuring a model on labelled examples."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_her2.geometry.frames import ArrayPyramid
from napari_her2.inference.engine import score_whole
from napari_her2.inference.model import Model
from napari_her2.inference.resampling import Resampled
from napari_her2.progress import Progress, Work
from napari_her2.training import metrics
from napari_her2.training.examples import UNKNOWN, Example

_SCORES_AN_IMAGE = 500
"""The most pixels of each image that go into the ROC curve, which bounds the memory used."""
_PAPER_NAMES = {"accuracy": "accuracy", "precision": "precision", "recall": "sensitivity", "dice": "f1", "iou": "iou"}


@dataclass
class Evaluation:
    """A model's measures as JSON, with None for what is undefined, and its ROC and FROC curves by name."""

    figures: dict[str, Any]
    curves: dict[str, NDArray[np.float64]] = field(default_factory=dict)

    @property
    def metric(self) -> str:
        """The name of the measure that models are compared by."""
        return "dice" if self.figures.get("positive_pixels") else "accuracy"

    @property
    def score(self) -> float:
        """The value of `metric`, pooled over all the examples."""
        return float(self.figures["pooled"][self.metric] or 0)


class Scorer(ABC):
    """Compares one model's predictions with the labels of one set of examples."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def evaluate(self, examples: Sequence[Example]) -> Work[Evaluation]:
        """Predict each example, and return the measures of them all."""
        for done, example in enumerate(examples):
            yield Progress("Evaluating", done, len(examples))
            image, labels = example.load(self.model.card.mpp)
            self.add(self.predict(image), labels, example.whole)
        evaluation = self.result()
        return Evaluation(_plain({"images": len(examples)} | evaluation.figures), evaluation.curves)

    def predict(self, image: NDArray[Any]) -> NDArray[np.float32]:
        """Return the network's probabilities for an image that is already at its scale."""
        return score_whole(Resampled(ArrayPyramid(image), 1), self.model.runner)

    @abstractmethod
    def add(self, probabilities: NDArray[np.float32], labels: NDArray[np.int32], whole: bool) -> None:
        """Count one example. If `whole`, one label speaks for all of it."""

    @abstractmethod
    def result(self) -> Evaluation:
        """Return the measures of the examples counted so far."""


class MaskScorer(Scorer):
    """Scores a segmentation pixel by pixel, as foreground against background."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._matrices: list[NDArray[np.int64]] = []
        self._scores: tuple[list[float], list[float]] = ([], [])

    def foreground(self, probabilities: NDArray[np.float32]) -> NDArray[Any]:
        """Return each pixel's probability of a label above 0."""
        return np.asarray(1 - probabilities[0])

    def add(self, probabilities: NDArray[np.float32], labels: NDArray[np.int32], whole: bool) -> None:
        known = labels != UNKNOWN
        scores, truth = self.foreground(probabilities)[known], labels[known] > 0
        if whole:
            scores, truth = scores.mean(keepdims=True), truth[:1]
        self._matrices.append(metrics.confusion(truth, scores >= self.model.card.threshold, 2))
        step = len(scores) // _SCORES_AN_IMAGE + 1
        for label, kept in enumerate(self._scores):
            kept += scores[::step][truth[::step] == label].tolist()

    def result(self) -> Evaluation:
        total, (negatives, positives) = np.sum(self._matrices, axis=0), self._scores
        pooled, each = metrics.class_metrics(total), [metrics.class_metrics(matrix) for matrix in self._matrices]
        figures: dict[str, Any] = {"positive_pixels": int(total[1].sum())}
        for name, ours in _PAPER_NAMES.items():
            values = [float(image[ours][1]) for image in each if not math.isnan(image[ours][1])]
            figures[name] = {
                "mean": np.mean(values) if values else None,
                "deviation": np.std(values, ddof=1) if values[1:] else None,
            }
        figures["pooled"] = {name: pooled[ours][1] for name, ours in _PAPER_NAMES.items()}
        figures["pooled"]["specificity"] = pooled["specificity"][1]
        figures["sensitivity"] = pooled["sensitivity"][1]
        figures["auc"] = metrics.auc(positives, negatives) if positives and negatives else None
        return Evaluation(figures, {"ROC": metrics.roc(positives, negatives)} if figures["auc"] is not None else {})


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, float | np.floating):
        return None if math.isnan(value) else round(float(value), 5)
    return value
