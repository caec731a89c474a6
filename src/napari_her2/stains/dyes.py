"""The colour or the probe of a fluorescence channel, from its name."""

import re

DYES = {
    "blue": r"dapi|hoechst|blue",
    "green": r"fitc|green|gfp|488",
    "red": r"orange|red|tritc|cy3|rhod|texas",
    "cyan": r"aqua|cyan",
    "magenta": r"cy5|647",
    "yellow": r"gold|yellow",
}
"""What tells a channel's colour even as a part of a word."""
COLOUR_WORDS = {
    "blue": "blue",
    "green": "green",
    "red": "orange|red|texas",
    "cyan": "aqua|cyan",
    "yellow": "gold|yellow",
}
_MAKER, _SPECTRUM = r"(?:spectrum|spec|sp|zy)[\W_]{0,2}", r"sp(?:\. ?)?"
_TEXAS_RED = r"te?x(?:as)?[\W_]?r(?:ed)?"
FLUOROCHROMES = {
    "blue": rf"dapi|counterstain|hoechst(?: ?33\d\d\d)?|{_MAKER}blue",
    "green": rf"fitc|e?gfp|fluorescein|{_MAKER}green|{_SPECTRUM}g(?:r[en]?|n)?",
    "red": rf"tritc|cy3|rfp|rhod(?:amine)?|{_TEXAS_RED}|{_MAKER}(?:orange|red)|{_SPECTRUM}(?:o|or[ag]?|rd?)",
    "cyan": rf"deac|{_MAKER}aqua|{_SPECTRUM}aq?",
    "magenta": r"cy5",
    "yellow": rf"{_MAKER}gold|{_SPECTRUM}go",
}
"""The names that can mean nothing but a dye."""
LETTERS = {"b": "blue", "g": "green", "r": "red", "o": "red", "a": "cyan", "y": "yellow"}
WAVELENGTH = r"(?:(?:alexa(?: ?fluor)?|af|atto|ex|em)[\W_]?)?\d{3}(?: ?nm)?"
_BANDS_NM = (("blue", 350, 410), ("blue", 445, 465), ("green", 485, 530), ("red", 545, 620), ("magenta", 630, 700))
"""A name may give the light that excites or the light that is emitted. Between the bands, that would change the dye."""
CHANNEL_NUMBER = r"(?:channel|ch|c|w)[ _-]?\d{1,3}"
PROBES = {"HER2": r"her-?2(?:-?neu)?|erbb-?2", "CEN17": r"(?:ce[np]|chr)[ _-]?17"}


def whole_word(pattern: str) -> str:
    """Make a pattern match in any letter case, as in f1DAPI or imgRed, but not as in Fred or Greenwood."""
    letter, capital = r"[^\W\d_]", "(?<=[a-z])(?=[A-Z])"
    start, end = rf"(?<!{letter})(?!(?<=\d)\d)|{capital}", rf"(?<=\d)(?!\d)|(?<!\d)(?!{letter})|{capital}"
    return f"(?:{start})(?i:{pattern})(?:{end})"


_MENTIONS = (
    *((colour, whole_word(dye)) for dyes in (FLUOROCHROMES, COLOUR_WORDS) for colour, dye in dyes.items()),
    *((colour, f"(?i){dye}") for colour, dye in DYES.items()),
)
"""Each colour with a pattern that tells it, the surest first."""


def dye_colour(name: str) -> str | None:
    """The colour of the dye that a channel's name mentions, or None if it mentions none."""
    for colour, pattern in _MENTIONS:
        if re.search(pattern, name):
            return colour
    if re.fullmatch(rf"(?:{CHANNEL_NUMBER}[\W_]+)?{WAVELENGTH}", name, re.IGNORECASE):
        nm = int(re.findall(r"\d+", name)[-1])
        return next((colour for colour, low, high in _BANDS_NM if low <= nm <= high), None)
    return LETTERS.get(name.lower())


def probe_named(name: str) -> str | None:
    """The probe, "HER2" or "CEN17", that a channel's name mentions, or None if it mentions neither or both."""
    probes = [probe for probe, pattern in PROBES.items() if re.search(whole_word(pattern), name)]
    return probes[0] if len(probes) == 1 else None


def channel_colours(names: tuple[str, ...]) -> list[str]:
    """A colour in which to show each channel: its dye's, or else one that no other has."""
    known = [dye_colour(name) for name in names]
    spare = [colour for colour in DYES if colour not in known] or list(DYES)
    return [colour or spare[index % len(spare)] for index, colour in enumerate(known)]
