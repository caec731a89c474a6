"""What the class of an outline means. What is not plain is asked about, never guessed."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TypeAlias

from napari_her2.annotations.outline import Outline
from napari_her2.annotations.qupath import UNCLASSIFIED
from napari_her2.errors import AnnotationError, UnknownClassError

UNNAMED = "unnamed"


class Meaning(StrEnum):
    """What is done with the outlines of a class."""

    TUMOUR = "tumour"
    NOT_TUMOUR = "not tumour"
    IGNORED = "ignored"
    """Cut out of the other outlines, without saying what lies there."""
    SKIP = "skip"


Meanings: TypeAlias = Mapping[str, Meaning | None]  # what a person says classes mean; None has one asked about

_STAIN = r"positive|negative|[0-3]\+?"
_KNOWN = {
    Meaning.TUMOUR: r"_[01]|invasive( area)?|itc|(micro|macro)?metastas[ie]s|malignant|"
    rf"(invasive )?(tumou?rs?|carcinoma|cancer)(: *({_STAIN}))?",
    Meaning.NOT_TUMOUR: r"_2|negative|normal|benign|exclusions?|excluded?|no[tn]?[ _-]tumou?r",
    Meaning.IGNORED: r"(?!region\*).*\*|left out",  # QuPath ignores a class that ends in a star
    Meaning.SKIP: r"candidate|analysed region|not analysed|node outline",  # as "Left out", from our own exports
}
_PLAIN_REGION = r"roi|region( of interest)?"


def meanings_of(outlines: Sequence[Outline], given: Meanings, as_region: bool, file: str) -> list[Meaning]:
    """Give each outline its meaning, or raise an `UnknownClassError` that names the classes a person must explain."""
    if wrong := [meaning for meaning in given.values() if meaning not in (None, *Meaning)]:
        raise AnnotationError(f"'{wrong[0]}' is not a meaning of a class: give {', '.join(Meaning)}.")
    stated = {name.strip().casefold(): meaning and Meaning(meaning) for name, meaning in given.items()}
    names = [outline.name or UNNAMED for outline in outlines]
    # Positive and Negative describe a cell's stain, not whether it is tumour.
    stains = "positive" in map(str.casefold, names)
    cells = [
        bool(re.fullmatch(f"{_STAIN}|{UNCLASSIFIED}", name, re.IGNORECASE)) and (outline.detected or stains)
        for name, outline in zip(names, outlines, strict=True)
    ]
    usual = {name: _known(name) for name in set(names)}
    meant = [
        stated.get(name.casefold()) or (None if cell else usual[name]) for name, cell in zip(names, cells, strict=True)
    ]

    # An area without a class is what the file is about, unless it holds things of a class. It may then be only where
    # they were looked for, and on a node slide that would be a huge deposit.
    plain = [bool(re.fullmatch(f"{UNNAMED}|{_PLAIN_REGION}" if as_region else UNNAMED, name, re.I)) for name in names]
    alone = all(
        is_plain or (outline.detected and as_region if cell else usual[name] in (Meaning.NOT_TUMOUR, Meaning.IGNORED))
        for name, outline, is_plain, cell in zip(names, outlines, plain, cells, strict=True)
    )
    for index, name in enumerate(names):
        if alone and plain[index] and name.casefold() not in stated:
            meant[index] = Meaning.TUMOUR
    drawn = [meaning for meaning, outline in zip(meant, outlines, strict=True) if not outline.detected]
    if Meaning.TUMOUR in drawn:
        for index, (name, outline) in enumerate(zip(names, outlines, strict=True)):
            if (cells[index] and outline.detected) or name.casefold() == "region*":
                meant[index] = meant[index] or Meaning.SKIP

    if unknown := sorted({name for name, meaning in zip(names, meant, strict=True) if meaning is None}):
        listed = ", ".join(f"'{name}'" for name in unknown[:10]) + " and more" * (len(unknown) > 10)
        raise UnknownClassError(
            f"{file} has outlines of unknown meaning ({listed}): name each with --tumour, --not-tumour or --skip.",
            unknown,
        )
    return [meaning for meaning in meant if meaning]


def _known(name: str) -> Meaning | None:
    return next((meaning for meaning, pattern in _KNOWN.items() if re.fullmatch(pattern, name, re.IGNORECASE)), None)
