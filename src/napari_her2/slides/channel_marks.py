"""The words by which a file's name, or its folder's, says which channel it holds."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from napari_her2.stains import dyes

MOST_WORDS = 3
"""In one mark, as in ch01_HER2_SpOr."""
_FLUOROCHROME = dyes.whole_word("|".join(dyes.FLUOROCHROMES.values()))
_FILTER = r"(?: \d)? ?\(\d{3}\)"  # as in Hamamatsu's "DAPI 2 (387)"
_OTHERS = (*dyes.COLOUR_WORDS.values(), *dyes.PROBES.values(), dyes.CHANNEL_NUMBER, dyes.WAVELENGTH)
_LETTER = rf"(?<![^\W_])(?i:[{''.join(dyes.LETTERS)}])(?![^\W_])"
_WORD = re.compile(rf"{_FLUOROCHROME}(?:{_FILTER})?|{dyes.whole_word('|'.join(_OTHERS))}|{_LETTER}")
_GAP = re.compile(r"[\W_]*")


class Mark(NamedTuple):
    """One reading of a path: the words that name its channel, and the rest, which names its field."""

    path: Path
    words: tuple[str, ...]
    field: tuple[Path | str, ...]

    @property
    def is_certain(self) -> bool:
        """Whether it names a dye. A colour, a probe, a letter or a number may mean something else."""
        return any(re.match(_FLUOROCHROME, word) for word in self.words)

    @property
    def is_final_colour(self) -> bool:
        """Whether it is a colour at the end of the name, as in a_red."""
        return not self.field[-1] and self.words[-1] in "|".join(dyes.COLOUR_WORDS.values()).split("|")

    @property
    def number(self) -> int:
        """The number in a mark such as ch02, and 0 for any other."""
        numbered = len(self.words) == 1 and re.fullmatch(dyes.CHANNEL_NUMBER, self.words[0])
        return int(re.sub(r"\D", "", self.words[0])) if numbered else 0


def marks_of(path: Path) -> Iterator[Mark]:
    """Every way in which a path can be read as one channel of a field."""
    for before, words, after in _readings(path.stem):
        yield Mark(path, words, (path.parent, before, after))
    for before, words, after in _readings(path.parent.name):
        again = next(((start, end) for start, own, end in _readings(path.stem) if own == words), (path.stem,))
        yield Mark(path, words, (path.parent.parent, before, after, *again))


def _readings(name: str) -> Iterator[tuple[str, tuple[str, ...], str]]:
    """Each run of adjacent words that agree on a colour, with the text before and after it."""
    found = [w for w in _WORD.finditer(name) if not w[0].isdigit() or dyes.dye_colour(w[0])]
    for first in range(len(found)):
        for last in range(first, min(first + MOST_WORDS, len(found))):
            words = tuple(word[0].lower() for word in found[first : last + 1])
            apart = last > first and not _GAP.fullmatch(name, found[last - 1].end(), found[last].start())
            if apart or len(set(map(dyes.dye_colour, words)) - {None}) > 1:
                break
            yield _trimmed(name[: found[first].start()]), words, _trimmed(name[found[last].end() :])


def _trimmed(text: str) -> str:
    return re.sub(r"^[\W_]+|[\W_]+$", "", text)
