"""Who may give the second count: anybody but those who made the first."""

import re
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any

from napari_her2.assays.ish.stored import SecondOpinion
from napari_her2.assays.scores import GivenScore
from napari_her2.cases.edits import Edit, author

_NO_OBSERVATION = (SecondOpinion, GivenScore)
_TITLES = {"dr", "prof", "md", "phd"}


def is_first_observer(observer: str, edits: Sequence[Edit[Any]], counters: Set[str]) -> bool:
    """The first observers are those who ran the count, and those who have corrected or signed it.

    Format 1 does not say who ran it. That is then taken to be whoever gave the IHC score, or is at work now.
    """
    first = counters | {edit.author for edit in edits if not isinstance(edit.details, _NO_OBSERVATION)}
    first = first or {edit.author for edit in edits if isinstance(edit.details, GivenScore)} or {author()}
    return _person(observer) in map(_person, first)


def independent_counts(edits: Iterable[Edit[Any]]) -> Iterator[Edit[SecondOpinion]]:
    """The second counts, less any that format 1 let a first observer enter."""
    correctors: set[str] = set()
    for edit in edits:
        if not isinstance(edit.details, _NO_OBSERVATION):
            correctors.add(_person(edit.author))
        elif isinstance(edit.details, SecondOpinion) and _person(edit.details.observer) not in correctors:
            yield edit


def _person(name: str) -> str:
    """A name without its titles, punctuation, order or letter case."""
    return " ".join(sorted(word for word in re.findall(r"[^\W_]+", name.casefold()) if word not in _TITLES))
