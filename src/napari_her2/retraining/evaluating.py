"""A model's figures on labelled examples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_her2.errors import ModelError
from napari_her2.geometry.pyramid import ArrayPyramid
from napari_her2.guidelines.patches import CLASSES, OTHER, seven_classes
from napari_her2.inference.engine import score_whole
from napari_her2.inference.model import Model
from napari_her2.inference.nuclei import separate
from napari_her2.inference.resampling import Resampled
from napari_her2.progress import Progress, Work
from napari_her2.retraining.examples import UNKNOWN, Example
from napari_her2.stains.counterstain import counterstain_view
from napari_her2.training import metrics
from napari_her2.training.grades import LABELS

_SCORES_AN_IMAGE = 500
_PAPER_NAMES = {"accuracy": "accuracy", "precision": "precision", "recall": "sensitivity", "dice": "f1", "iou": "iou"}
FIVE = ("background", "0", "1+", "2+", "3+")
_INTO_FIVE = (0, 1, 2, 3, 3, 4, 4)
"""The paper merges 1.5 into 2+, and 2.5+ into 3+."""


@dataclass
class Evaluation:
    figures: dict[str, Any]
    """What is undefined, such as an AUC with one class, is None."""
    curves: dict[str, NDArray[np.float64]] = field(default_factory=dict)

    @property
    def merit(self) -> tuple[str, float]:
        """The one figure that models are compared by: its name, and its value."""
        name = "dice" if self.figures.get("positive_pixels") else "accuracy"
        return name, float(self.figures["pooled"][name] or 0)


def require_fit(model: Model, task: str) -> Model:
    if model.card.task != task:
        raise ModelError(f"The model {model.name} is made for {model.card.task}, not for {task}.")
    return model


def evaluate(model: Model, examples: Sequence[Example]) -> Work[Evaluation]:
    scorer = _Grades(model) if model.card.task == "ihc" else _Masks(model)
    for done, example in enumerate(examples):
        yield Progress("Evaluating", done, len(examples))
        image, labels = example.load(model.card.mpp)
        image = counterstain_view(image) if model.card.task == "nuclei" else image
        scorer.add(score_whole(Resampled(ArrayPyramid(image), 1), model.runner), labels, example.whole)
    evaluation = scorer.result()
    evaluation.figures = _plain({"images": len(examples)} | evaluation.figures)
    return evaluation


class _Masks:
    def __init__(self, model: Model) -> None:
        self._model, self._matrices, self._instances = model, [], np.zeros(2, int)  # type: ignore[var-annotated]
        self._scores: tuple[list[float], list[float]] = ([], [])

    def add(self, probabilities: NDArray[np.float32], labels: NDArray[np.int32], whole: bool) -> None:
        nuclei, known = self._model.card.task == "nuclei", labels != UNKNOWN
        scores = 1 - probabilities[0] if nuclei else probabilities[self._model.classes.index("tumour")]
        scores, truth = scores[known], labels[known] > 0
        if whole:
            scores, truth = scores.mean(keepdims=True), truth[:1]
        self._matrices.append(metrics.confusion(truth, scores >= self._model.card.threshold, 2))
        step = len(scores) // _SCORES_AN_IMAGE + 1
        for label, kept in enumerate(self._scores):
            kept += scores[::step][truth[::step] == label].tolist()
        if nuclei:
            found, true = separate(probabilities)[0], np.maximum(labels, 0)
            seen = np.bincount(found[known], minlength=found.max() + 1) > 0.5 * np.bincount(found.ravel())
            self._instances += (
                2 * metrics.matched(found * seen[found], true),
                seen[1:].sum() + len(np.unique(true[true > 0])),
            )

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
        figures["pooled"] = {
            name: pooled[ours][1] for name, ours in (_PAPER_NAMES | {"specificity": "specificity"}).items()
        }
        figures["sensitivity"] = pooled["sensitivity"][1]
        figures["auc"] = metrics.auc(positives, negatives) if positives and negatives else None
        if self._instances[1]:
            figures["instance_f1"] = self._instances[0] / self._instances[1]
        return Evaluation(figures, {"ROC": metrics.roc(positives, negatives)} if figures["auc"] is not None else {})


class _Grades:
    """Patch by patch. Other tissue counts as class 0, as in the paper."""

    def __init__(self, model: Model) -> None:
        self._model, self._truth, self._seven = model, [], []  # type: ignore[var-annotated]

    def add(self, probabilities: NDArray[np.float32], labels: NDArray[np.int32], whole: bool) -> None:
        seven, side = seven_classes(probabilities, self._model.card.classes)[0], self._model.runner.patch
        rows, columns = (
            np.minimum(np.arange(count) * side + side // 2, end - 1)
            for count, end in zip(seven.shape[1:], labels.shape, strict=True)
        )
        middles = labels[np.ix_(rows, columns)]
        classes = np.array([CLASSES.index("0" if label == OTHER else label) for label in LABELS])
        self._truth.append(classes[middles[middles != UNKNOWN]])
        self._seven.append(seven[:, middles != UNKNOWN].T)

    def result(self) -> Evaluation:
        truth, seven = np.concatenate(self._truth), np.concatenate(self._seven)
        calls = seven.argmax(axis=1)
        matrix = metrics.confusion(truth, calls, len(CLASSES))
        five = metrics.merged(matrix, _INTO_FIVE)
        present = [index for index in range(len(CLASSES)) if 0 < (truth == index).sum() < len(truth)]
        scores = {CLASSES[index]: (seven[truth == index, index], seven[truth != index, index]) for index in present}
        figures = {
            "patches": len(truth),
            "seven_classes": _by_class(matrix, CLASSES),
            "five_classes": _by_class(five, FIVE),
            "mean_confidence": {
                name: seven[calls == index, index].mean() if (calls == index).any() else None
                for index, name in enumerate(CLASSES)
            },
            "pooled": {"accuracy": np.trace(five) / max(len(truth), 1)},
            "kappa": metrics.weighted_kappa(five[1:, 1:]),
            "auc": np.mean([metrics.auc(*pair) for pair in scores.values()]) if scores else None,
        }
        return Evaluation(figures, {f"ROC {name}": metrics.roc(*pair) for name, pair in scores.items()})


def _by_class(matrix: NDArray[Any], names: Sequence[str]) -> dict[str, Any]:
    values = metrics.class_metrics(matrix)
    classes = {name: {key: column[index] for key, column in values.items()} for index, name in enumerate(names)}
    return {"confusion": matrix.tolist(), "classes": classes}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, float | np.floating):
        return None if math.isnan(value) else round(float(value), 5)
    return value
