"""Examples as the batches that a recipe asks for."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from napari_her2.guidelines.patches import CLASSES, EQUIVOCAL
from napari_her2.inference.model import Model
from napari_her2.networks.cards import ModelCard
from napari_her2.networks.classifier import PATCH
from napari_her2.stains.macenko import estimate_stains, transfer
from napari_her2.training.examples import UNKNOWN, Example, Labelled
from napari_her2.training.grades import LABELS, soft_targets
from napari_her2.training.recipes import Recipe
from napari_her2.training.sampling import Augmentation, CropSampler, TrainingImage
from napari_her2.training.task import Task

_CACHE_BYTES = 1_500_000_000
_BYTES_PER_PIXEL = 8  # RGB, a class and a 32-bit weight
_TILES_PX = (16, 32, 64, 96, 128, 192, 256, 512)
_AUGMENTED_SHARE = 0.7
_REFERENCES = 6


def make_sampler(
    task: Task, examples: list[Example], card: ModelCard, recipe: Recipe, seed: int
) -> tuple[CropSampler, int]:
    """Return a sampler of the examples, and the number of batches that hold about as many pixels as they do."""

    @cached(LRUCache(_CACHE_BYTES, lambda made: min(_BYTES_PER_PIXEL * made.mask.size, _CACHE_BYTES)))
    def load(example: Example) -> TrainingImage:
        image, labels = example.load(card.mpp)
        made = task.training_image(image, np.maximum(labels, 0), card.settings.loss == "soft-weight")
        return made._replace(weights=made.weights * (labels != UNKNOWN))

    kinds: dict[int, list[Example]] = {}
    for example in examples:
        kinds.setdefault(example.kind * recipe.balanced, []).append(example)
    groups = [(members, 1.0) for _, members in sorted(kinds.items())]
    sample = [load(example) for members, _ in groups for example in members[:: len(members) // 12 + 1]]
    side = int(np.median([min(made.mask.shape) for made in sample]))
    tile = PATCH if card.settings.library else max(n for n in _TILES_PX if n <= max(16, side) and recipe.side % n == 0)
    tile = min(tile, 192) if recipe.turns == "any" else tile
    augment = _augmentation(task, recipe, sample, seed)
    targets = soft_targets(card.classes) if card.settings.is_grader else None
    sampler = CropSampler(groups, augment, task.zoom_spread, seed, tile, targets, recipe.side, recipe.turns, load)
    return sampler, max(1, round(len(examples) * side**2 / recipe.side**2))


def _augmentation(task: Task, recipe: Recipe, sample: list[TrainingImage], seed: int) -> Augmentation:
    if recipe.colours == "ours":
        return lambda image, random: task.augment(image, random) if random.random() < _AUGMENTED_SHARE else image
    # The paper's six references are not published, so they are drawn from the data.
    found = (estimate_stains(sample[i].image) for i in np.random.default_rng(seed).permutation(len(sample)))
    references = list(filter(None, found))[:_REFERENCES] if recipe.colours == "macenko" else []

    def change(image: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
        chosen = int(random.integers(len(references) + 1))
        return transfer(image, references[chosen]) if chosen < len(references) else image

    return change


def with_equivocal_classes(example: Example, teacher: Model, mpp: float) -> Example:
    """Relabel an example's patches as 1.5 or 2.5+ where the teacher wavers between their label and the next."""

    def relabelled(mpp: float) -> Labelled:
        image, labels = example.load(mpp)
        calls: NDArray[Any] = teacher.predict(image, mpp).argmax(axis=0).astype(np.uint8)
        calls, labels = cv2.resize(calls, labels.shape[::-1], interpolation=cv2.INTER_NEAREST), labels.copy()
        for grade in EQUIVOCAL:
            label = LABELS.index(CLASSES[grade])
            labels[(calls == grade) & (np.abs(labels - label) == 1)] = label
        return Labelled(image, labels)

    labels = relabelled(mpp).labels
    return replace(example, load=relabelled, kind=int(np.bincount(labels[labels != UNKNOWN]).argmax()))
