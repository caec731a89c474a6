"""Examples as the batches that a recipe asks for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_her2.guidelines.patches import CLASSES, EQUIVOCAL
from napari_her2.inference.model import Model
from napari_her2.networks.cards import ModelCard
from napari_her2.networks.classifier import PATCH
from napari_her2.networks.loss import soft_weights
from napari_her2.retraining.examples import UNKNOWN, Example, Labelled, LazyFields
from napari_her2.stains.macenko import estimate_stains, transfer
from napari_her2.training.augment import rescan, restain
from napari_her2.training.fields import Change, Field, FieldSampler
from napari_her2.training.grades import LABELS, restain_ihc, soft_targets
from napari_her2.training.nuclei import ZOOM_SPREAD, nuclei_field, relight
from napari_her2.training.recipes import Recipe

_CACHE_BYTES = 1_500_000_000
_REFERENCES = 6


def field_of(example: Example, card: ModelCard) -> Field:
    image, labels = example.load(card.mpp)
    known, classes, soft = labels != UNKNOWN, np.maximum(labels, 0), card.settings.loss == "soft-weight"
    if card.task == "nuclei":
        field = nuclei_field(image, classes)
        return replace(field, weights=(field.weights * known if soft else known).astype(np.float32))
    weights = soft_weights(classes) * known if soft else known
    return Field(image, classes.astype(np.uint8), weights.astype(np.float32))


def make_sampler(examples: list[Example], card: ModelCard, recipe: Recipe, seed: int) -> tuple[FieldSampler, int]:
    """Also gives the number of batches that hold about as many pixels as the examples."""
    cache = LRUCache[Example, Field](_CACHE_BYTES, lambda field: min(8 * field.mask.size, _CACHE_BYTES))
    kinds: dict[int, list[Example]] = {}
    for example in examples:
        kinds.setdefault(example.kind * recipe.balanced, []).append(example)
    groups = [(LazyFields(members, partial(field_of, card=card), cache), 1.0) for _, members in sorted(kinds.items())]
    sample = [fields[index] for fields, _ in groups for index in range(0, len(fields), len(fields) // 12 + 1)]
    side = int(np.median([min(field.mask.shape) for field in sample]))
    tile = (
        PATCH
        if card.settings.library
        else max(n for n in (16, 32, 64, 96, 128, 192, 256, 512) if n <= max(16, side) and recipe.side % n == 0)
    )
    tile = min(tile, 192) if recipe.turns == "any" else tile
    sampler = FieldSampler(
        groups,
        _change(card.task, recipe, sample, seed),
        ZOOM_SPREAD if card.task == "nuclei" else 0.08,
        seed,
        tile,
        soft_targets(card.classes) if card.task == "ihc" else None,
        recipe.side,
        recipe.turns,
    )
    return sampler, max(1, round(len(examples) * side**2 / recipe.side**2))


def _change(task: str, recipe: Recipe, sample: list[Field], seed: int) -> Change:
    if recipe.colours == "ours":
        ours: dict[str, Change] = {
            "metastasis": lambda i, r: rescan(restain(i, r), r),
            "ihc": restain_ihc,
            "nuclei": relight,
        }
        return lambda image, random: ours[task](image, random) if random.random() < 0.7 else image
    # The paper's six references are not published, so they are drawn from the data.
    found = (estimate_stains(sample[i].image) for i in np.random.default_rng(seed).permutation(len(sample)))
    references = list(filter(None, found))[:_REFERENCES] if recipe.colours == "macenko" else []

    def change(image: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
        chosen = int(random.integers(len(references) + 1))
        return transfer(image, references[chosen]) if chosen < len(references) else image

    return change


def with_equivocal_classes(example: Example, teacher: Model, mpp: float) -> Example:
    """From five classes to seven: a patch is 1.5 or 2.5+ where the teacher wavers between its label and the next."""

    def relabelled(load: Callable[[float], Labelled], mpp: float) -> Labelled:
        image, labels = load(mpp)
        calls: NDArray[Any] = teacher.predict(image, mpp).argmax(axis=0).astype(np.uint8)
        calls, labels = cv2.resize(calls, labels.shape[::-1], interpolation=cv2.INTER_NEAREST), labels.copy()
        for grade in EQUIVOCAL:
            label = LABELS.index(CLASSES[grade])
            labels[(calls == grade) & (np.abs(labels - label) == 1)] = label
        return Labelled(image, labels)

    example = replace(example, load=partial(relabelled, example.load))
    labels = example.load(mpp).labels
    return replace(example, kind=int(np.bincount(labels[labels != UNKNOWN]).argmax()))
