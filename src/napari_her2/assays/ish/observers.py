"""Who may give the second count: anybody but those who made the first."""

import re
from collections.abc import Iterator, Sequence

from napari_her2.cases.edits import Edit

SECOND = "second"
"""The kind of edit that holds a second observer's counts for one nucleus."""
_TITLES = {"dr", "prof", "md", "phd"}


def is_first_observer(observer: str, earlier: Sequence[Edit], author: str) -> bool:
    """The first observers are the authors of the `earlier` edits. If there are none, it is whoever is at work now."""
    return _person(observer) in ({_person(edit.author) for edit in earlier if edit.kind != SECOND} or {_person(author)})


def independent_counts(edits: Sequence[Edit]) -> Iterator[Edit]:
    """The second counts, less any that format 1 let a first observer enter."""
    latest_of_each: dict[str, Edit] = {}
    for edit in edits:
        if edit.kind != SECOND:
            latest_of_each[edit.author] = edit
        elif not is_first_observer(edit.details["observer"], list(latest_of_each.values()), edit.author):
            yield edit


def _person(name: str) -> str:
    """A name without its titles, punctuation, spacing or letter case."""
    return "".join(word for word in re.findall(r"[^\W_]+", name.casefold()) if word not in _TITLES)
