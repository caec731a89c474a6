"""How a HER2 IHC grader learns. Only the patches that a person relabelled are truth."""

from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.examples import tile_examples
from napari_her2.assays.ihc.review import IhcReview
from napari_her2.assays.ihc.stored import Clearing
from napari_her2.cases.database import Database
from napari_her2.cases.slides import SlideRecord
from napari_her2.guidelines.patches import CLASSES, OTHER, seven_classes
from napari_her2.inference.model import Model
from napari_her2.stains.density import STAINS, mix, optical_density, unmix
from napari_her2.training import metrics
from napari_her2.training.augment import blurred, compressed, spread
from napari_her2.training.examples import UNKNOWN, Example
from napari_her2.training.grades import FIVE_CLASSES, LABELS
from napari_her2.training.scoring import Evaluation, Scorer
from napari_her2.training.task import Task

_FOLDER_PATTERNS = (r"back(ground)?", "other|stroma", "0", r"1\+?", r"1\.5", r"2\+?", r"2\.5\+?", r"3\+?")
_INTO_FIVE = (0, 1, 2, 3, 3, 4, 4)
"""The paper merges 1.5 into 2+, and 2.5+ into 3+."""
_MAJORITY = 0.6
"""A patch is exported only if more than this share of its pixels have its label."""


class _GradeScorer(Scorer):
    """Scores a grader patch by patch. Other tissue counts as class 0, as in the paper."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._truth: list[NDArray[Any]] = []
        self._seven: list[NDArray[Any]] = []

    def add(self, probabilities: NDArray[np.float32], labels: NDArray[np.int32], whole: bool) -> None:
        seven, side = seven_classes(probabilities, self.model.card.classes)[0], self.model.runner.patch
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
            "five_classes": _by_class(five, FIVE_CLASSES),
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


class IhcTask(Task):
    """Grading patches of HER2 IHC. Its class folders are laid out as the seven-class paper's."""

    name = "ihc"
    compact_architecture = "compact-grader"
    scorer = _GradeScorer
    usual_mpp = 0.25  # of the data set HER2-IHC-40x
    unlabelled = 255
    forms = ("masks", "classes")
    class_folders = tuple(zip(LABELS, _FOLDER_PATTERNS, strict=True))

    def examples(self, database: Database, record: SlideRecord, review: IhcReview) -> Iterable[Example]:
        if not (patches := review.result.patches):
            return ()
        classes = {name: (patches.grades == grade) & patches.tumour for grade, name in enumerate(CLASSES)}
        # One key gives a whole unusable area its class, which is too coarse a label to learn from.
        classed = shapely.union_all([edit.area for edit in review.log.of(Clearing) if edit.details.label])
        labelled = patches.by_hand & ~patches.mask_of(classed)
        masks = {name: mask & labelled for name, mask in (classes | {OTHER: ~patches.tumour}).items()}
        regions = {LABELS.index(name): patches.outline(mask) for name, mask in masks.items() if mask.any()}
        truth = {label: region for label, region in regions.items() if region.area}
        return tile_examples(record.open(), truth, str(database.folder)) if truth else ()

    def augment(self, image: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
        """Vary the counterstain, both stains' hues, the glass, the focus and JPEG loss, but not the amount of DAB."""
        amounts = unmix(optical_density(image.astype(np.float32), np.full(3, 242, np.float32)))
        stains = STAINS.copy()
        stains[:, 0] += np.array([0, random.uniform(-0.3, 0.1), random.uniform(-0.2, 0.2)])
        stains[:, 1] += np.array([random.uniform(-0.12, 0.14), random.uniform(-0.12, 0.12), 0])
        stains *= (spread(0.7, 1.6, random), 1, random.uniform(0.3, 1))
        glass = random.uniform(225, 255) * np.exp(random.normal(0, 0.012, 3))
        if random.random() < 0.3:
            glass *= random.uniform(0.68, 1) * np.exp(-np.abs(random.normal(0, (0.06, 0.06, 0.14))))
        if random.random() < 0.6:
            amounts += (blurred(amounts, random.uniform(0.5, 1.1)) - amounts) * random.uniform(-0.5, 1)
        pixels = mix(amounts, stains, glass.astype(np.float32))
        if random.random() < 0.3:
            grain = random.standard_normal(pixels.shape, np.float32) * random.uniform(0, 3)
            pixels = np.asarray(cv2.add(pixels, grain, dtype=cv2.CV_8U), np.uint8)
        return compressed(pixels, int(random.integers(60, 96))) if random.random() < 0.4 else pixels

    def patch_label(self, labels: NDArray[np.int32]) -> int:
        label = int(np.median(labels))
        return label if (labels == label).mean() > _MAJORITY else UNKNOWN


TASK = IhcTask()
