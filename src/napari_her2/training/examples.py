"""A labelled image, wherever it comes from, and how a set of them is split."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_her2.errors import TrainingError

UNKNOWN = -1
"""The label of a pixel that nobody has labelled."""


class Labelled(NamedTuple):
    """An image with a label for each pixel: a class, the number of an object such as a nucleus, or `UNKNOWN`."""

    image: NDArray[Any]
    labels: NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Example:
    """One labelled image of a data set. Its pixels are read only when `load` is called with a pixel size."""

    name: str
    group: str
    """The case or patient, which must not be on both sides of a split."""
    kind: int
    """The class that it stands for when classes are balanced."""
    load: Callable[[float], Labelled]
    held_out: bool | None = None
    """Whether it lies in a validation folder."""
    place: tuple[float, float] | None = None
    """Its position on the slide, by which a single case is split."""
    whole: bool = False
    """Whether one label speaks for the image, so that it is scored as one."""


class Split(NamedTuple):
    """The examples to train on and to hold out, with a sentence on how they were divided."""

    training: list[Example]
    held_out: list[Example]
    note: str


def patient_of(name: str) -> str:
    """Return the CAMELYON17 or TCGA patient in a file's name, or else the name itself."""
    found = re.search(r"patient[\W_]?\d+|TCGA-\w\w-\w{4}", name, re.IGNORECASE)
    return found[0].lower() if found else name


def split(examples: list[Example], share: float, seed: int) -> Split:
    """Hold out the validation folders, or else a `share` of the cases, or else of the only case."""
    if any(example.held_out for example in examples) and not all(example.held_out for example in examples):
        aside = {example.group for example in examples if example.held_out}
        training = [example for example in examples if example.group not in aside]
        if training:
            return Split(training, [e for e in examples if e.group in aside], "Held out: the validation folder.")
    groups: dict[str, list[Example]] = {}
    for example in examples:
        groups.setdefault(example.group, []).append(example)
    if len(groups) == 1:
        return _by_region(examples, share)
    chosen: set[str] = set()
    for kind in sorted({max(e.kind for e in members) for members in groups.values()}):
        alike = sorted(name for name, members in groups.items() if max(e.kind for e in members) == kind)
        chosen |= set(random.Random(seed).sample(alike, max(round(share * len(alike)), len(alike) > 1)))
    chosen = chosen or {min(groups, key=lambda name: len(groups[name]))}
    note = f"Held out: {len(chosen):,} of {len(groups):,} cases or images."
    return Split([e for e in examples if e.group not in chosen], [e for e in examples if e.group in chosen], note)


def _by_region(examples: list[Example], share: float) -> Split:
    if any(example.place is None for example in examples):
        raise TrainingError("All these images are of one patient, so none can be held out: give at least two.")
    places = np.array([example.place for example in examples])
    ordered = [examples[index] for index in places[:, np.ptp(places, axis=0).argmax()].argsort(kind="stable")]
    if len(ordered) < 3:
        return Split(ordered, [], "There are too few corrections to hold any out, so the new model is not compared.")
    cut = len(ordered) - max(1, round(share * len(ordered)))
    note = "There is a single case, so a region of it is held out: that says less than another patient would."
    return Split(ordered[:cut], ordered[cut:], note)


def thinned(examples: list[Example], most: int) -> list[Example]:
    """Return at most `most` of the examples, spread evenly."""
    return [examples[i] for i in np.unique(np.linspace(0, len(examples) - 1, min(most, len(examples)), dtype=int))]
