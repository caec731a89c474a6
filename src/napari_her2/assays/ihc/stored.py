"""What a case holds about an IHC slide."""

from typing import Annotated, Literal

from pydantic import Field

from napari_her2.assays.scores import GivenScore
from napari_her2.assays.unassessed import CLEARED
from napari_her2.cases.edits import Details, OwnResult, Placed, RunTimes
from napari_her2.cases.runs import Run, RunOutcome, RunSettings
from napari_her2.cases.stored import Whole
from napari_her2.guidelines.patches import EQUIVOCAL_BELOW, FOCUS
from napari_her2.guidelines.quality import Weakness

NAME = "ihc"
_Class = Literal["background", "other", "0", "1+", "1.5", "2+", "2.5+", "3+"]


class GradingSettings(RunSettings):
    """Names the planes of the stored prediction."""

    prediction: str
    outputs: tuple[_Class, ...]


class GradingOutcome(RunOutcome):
    """How grading ended. The patches themselves are in the stored prediction."""

    measured = ("tissue_mm2", "grid", "chunks")
    grid: tuple[Annotated[float, Field(gt=0)], Whole, Whole] | None = None
    """The width of a patch in level-0 pixels, and the numbers of patches across and down."""
    chunks: list[tuple[Whole, Whole]] | None = Field(default=None, min_length=1)
    """The corner of each chunk that was graded."""
    weakness: Weakness | None = None
    """Why its stain may look weaker than it is."""


Grading = Run[GradingSettings, GradingOutcome]


class Relabelling(Placed):
    """The class that a person gave the patches in the edit's area."""

    label: _Class = Field(validation_alias="class", serialization_alias="class")


class Clearing(Placed):
    """A person has looked at the unusable tissue in the edit's area, and has perhaps given it a class."""

    label: _Class | None = Field(default=None, validation_alias="class", serialization_alias="class")
    """None where the model's reading stands."""


class AreaConfirmation(Details):
    """The tumour that counted after these runs is all invasive."""

    runs: RunTimes


class OwnScore(GivenScore, OwnResult):
    """The score that a person gave the slide."""


class Thresholds(Details):
    """The confidence under which a patch is equivocal, and how many touching patches make a focus."""

    equivocal_below: float = Field(
        default=EQUIVOCAL_BELOW, ge=0.5, le=0.99, validation_alias="doubt", serialization_alias="doubt"
    )
    focus: int = Field(default=FOCUS, ge=1, le=10_000)


EDIT_TYPES: dict[str, type[Details]] = {
    "relabel": Relabelling,
    CLEARED: Clearing,
    "patient": Placed,
    "area confirmed": AreaConfirmation,
    "score": OwnScore,
    "thresholds": Thresholds,
}
