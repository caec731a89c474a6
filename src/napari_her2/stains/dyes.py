"""The colour of a fluorescence channel, from its name."""

import re

DYES = {
    "blue": r"dapi|hoechst|blue",
    "green": r"fitc|green|gfp|488",
    "red": r"orange|red|tritc|cy3|rhod|texas",
    "cyan": r"aqua|cyan",
    "magenta": r"cy5|647",
    "yellow": r"gold|yellow",
}


def dye_colour(name: str) -> str | None:
    """The colour of the dye that a channel's name mentions, or None if it mentions none."""
    return next((colour for colour, dye in DYES.items() if re.search(dye, name, re.IGNORECASE)), None)


def channel_colours(names: tuple[str, ...]) -> list[str]:
    """A colour in which to show each channel: its dye's, or else one that no other has."""
    known = [dye_colour(name) for name in names]
    spare = [colour for colour in DYES if colour not in known] or list(DYES)
    return [colour or spare[index % len(spare)] for index, colour in enumerate(known)]
