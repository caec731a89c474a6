"""A labelled image, wherever it comes from, and how a set of them is split."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_her2.errors import TrainingError
from napari_her2.training.fields import Field

UNKNOWN = -1


class Labelled(NamedTuple):
    image: NDArray[Any]
    """RGB; for nuclei, a counterstain or a bright-field picture at the model's scale."""
    labels: NDArray[np.int32]
    """A class or, for nuclei, each one's own number. `UNKNOWN` where nobody has said."""


@dataclass(frozen=True, eq=False)
class Example:
    name: str
    group: str
    """The case or patient, which must not be on both sides of a split."""
    kind: int
    """The class that it stands for when classes are balanced."""
    load: Callable[[float], Labelled]
    """At a given pixel size."""
    held_out: bool | None = None
    """Where its folder says so."""
    place: tuple[float, float] | None = None
    whole: bool = False
    """Whether one label speaks for the image, so that it is scored as one."""


@dataclass
class DataSet:
    examples: list[Example] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was assumed in reading it."""
    annotated: list[Any] = field(default_factory=list)
    """Whole slides with all their tumour outlined."""


class Split(NamedTuple):
    training: list[Example]
    held_out: list[Example]
    note: str


def patient_of(name: str) -> str:
    """CAMELYON17 and TCGA put the patient in a file's name; any other file stands alone."""
    found = re.search(r"patient[\W_]?\d+|TCGA-\w\w-\w{4}", name, re.IGNORECASE)
    return found[0].lower() if found else name


def split(examples: list[Example], share: float, seed: int) -> Split:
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
    """At most so many, spread evenly."""
    return [
        examples[index] for index in np.unique(np.linspace(0, len(examples) - 1, min(most, len(examples)), dtype=int))
    ]


class LazyFields(Sequence[Field]):
    """Examples that are read when they are drawn, through a cache that several may share."""

    def __init__(
        self, examples: list[Example], make: Callable[[Example], Field], cache: LRUCache[Example, Field]
    ) -> None:
        self._examples, self._make, self._cache = examples, make, cache

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: Any) -> Any:
        example = self._examples[index]
        if example not in self._cache:
            self._cache[example] = self._make(example)
        return self._cache[example]
