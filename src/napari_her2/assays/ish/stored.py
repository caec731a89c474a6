"""What a case holds about its ISH images."""

from typing import Annotated, Literal

import shapely
from pydantic import AfterValidator, Field

from napari_her2.assays.ish.nucleus import SkipReason
from napari_her2.assays.scores import GivenScore
from napari_her2.cases.edits import Details, Placed, RunTimes
from napari_her2.cases.runs import Run, RunOutcome, RunSettings
from napari_her2.cases.stored import Number, Stored, Whole
from napari_her2.geometry.regions import polygons
from napari_her2.guidelines.her2 import IHC_SCORE

NAME = "ish"
Colours = tuple[str, str]
"""Of HER2 and CEN17: a colour, or the name of a channel."""
_Flaw = Annotated[str, AfterValidator(lambda name: SkipReason[name].name)]


class CountSettings(RunSettings):
    """The kit, and where it was found in the image."""

    kit: str
    probes: Colours
    channels: tuple[Whole, Whole, Whole] | None
    author: str | None = None
    """Who ran the count. Format 1 does not say."""


class CountOutcome(RunOutcome):
    """How counting ended. The run's findings are the nuclei, and the signals as points whose z is their probe."""

    nucleus_px: Number | None
    unread_planes: Whole = 0
    flaws: dict[_Flaw, list[Whole]]
    """Under the name of each `SkipReason`, the places of those nuclei among the run's."""


Counting = Run[CountSettings, CountOutcome]


class DecidedNucleus(Stored):
    """A nucleus as a person left it. Signals and counts are kept by colour, so that they outlast a swap of colours."""

    signals: dict[str, list[tuple[Number, Number, Whole]]]
    """Each signal's x, y and copies."""
    typed: dict[str, Whole | None]
    flaw: _Flaw | None
    included: bool | None
    despite_area: bool


class Decision(Details):
    """The nuclei in the edit's area are exactly those of its outline."""

    nuclei: list[DecidedNucleus]

    def fits(self, area: shapely.Geometry | None, outline: shapely.Geometry | None) -> bool:
        return area is not None and len(polygons(outline)) == len(self.nuclei)


class SecondOpinion(Placed):
    """A second observer's HER2 and CEN17 counts for the nucleus at the edit's area; None withdraws them."""

    counts: tuple[Whole, Whole] | None
    observer: str


class ColourChoice(Details):
    """For each pair of colours that a field was counted with, the pair that is meant."""

    pairs: list[tuple[Colours, Colours]] = Field(
        validation_alias="counted and meant", serialization_alias="counted and meant"
    )


class PopulationChoice(Details):
    """Which nuclei count, with the runs and the number of amplified nuclei that the person saw."""

    population: Literal["all", "amplified"] | None
    runs: RunTimes
    amplified: Whole


EDIT_TYPES: dict[str, type[Details]] = {
    **dict.fromkeys(["signals", "count", "include", "exclude", "draw", "split", "merge"], Decision),
    **{"second": SecondOpinion, IHC_SCORE: GivenScore, "colours": ColourChoice, "population": PopulationChoice},
}
