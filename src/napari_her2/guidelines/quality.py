"""What makes tissue unfit to judge."""

from enum import StrEnum

HIDDEN_DEPOSIT_UM = 500
"""A slide is not negative while tissue that could hide a deposit this wide has not been looked at."""


class Artefact(StrEnum):
    """Why a part of a slide cannot be judged. The values are stored in cases, and read as "tissue that is ..."."""

    OUT_OF_FOCUS = "out of focus"
    FOLD = "folded"
    PEN = "under pen"
    BUBBLE = "under a bubble"
    BLANK = "blank"
    PALE = "too pale"


class Weakness(StrEnum):
    """Why a stain may look weaker than it is. The values are stored in cases, and read as "the slide is ..."."""

    FAINT_COUNTERSTAIN = "faintly counterstained, as if it had faded"
    OVEREXPOSED = "overexposed"
