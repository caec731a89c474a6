"""What a case holds about a node slide."""

from typing import Annotated

import shapely
from pydantic import Field

from napari_her2.cases.edits import Details, OwnResult
from napari_her2.cases.runs import Run, RunOutcome, RunSettings
from napari_her2.guidelines.nodes import Category

NAME = "metastasis"
SENSITIVITIES = range(-3, 4)
_Probability = Annotated[float, Field(ge=0, le=1)]


class SegmentationSettings(RunSettings):
    """The thresholds of the model's card at the time of the run."""

    confident_score: _Probability
    candidate_score: _Probability
    threshold: _Probability | None = None
    score_window_um: float | None = None


class SegmentationOutcome(RunOutcome):
    """How segmenting ended. The outlines and their scores are the run's findings."""

    measured = ("tissue_mm2",)


Segmentation = Run[SegmentationSettings, SegmentationOutcome]


class Overruling(Details):
    """Inside the edit's area the tumour is exactly its outline, whatever any run finds, before or after."""

    score: _Probability = 1.0
    source: str | None = None
    """The name of the file, for an import."""

    def fits(self, area: shapely.Geometry | None, outline: shapely.Geometry | None) -> bool:
        return area is not None and outline is not None


class CategoryOverride(OwnResult):
    """The category that a person gave the slide, and the measured one that they saw."""

    category: Category | None
    measured: Category | None

    def by_measured(self, up_to_date: bool) -> dict[Category | None, Category]:
        """The category under each measured one for which it holds.

        Looking at tissue, or finding tumour that is no worse than the person said, does not make it lapse. Unless it is
        `up_to_date` with the runs and the pixel size, it can only raise the category.
        """
        if self.category is None:
            return {}
        if self.runs is None:
            return {self.measured: self.category}
        lowest, highest = (self.measured or Category.NEGATIVE).rank, self.category.rank
        ranks = {each: (each or Category.NEGATIVE).rank for each in (None, *Category)}
        holds = [each for each, rank in ranks.items() if lowest <= rank < highest + up_to_date]
        return dict.fromkeys(holds + [self.measured] * up_to_date, self.category)


class NodeName(Details):
    """The node of the deposits in the edit's area, or of the whole slide."""

    node: str | None


class Sentinel(Details):
    """Whether the slide is of sentinel nodes."""

    sentinel: bool


class Sensitivity(Details):
    """How far the thresholds are lowered."""

    steps: int = Field(ge=SENSITIVITIES[0], le=SENSITIVITIES[-1])


EDIT_TYPES: dict[str, type[Details]] = {
    **dict.fromkeys(["add", "remove", "accept", "reject", "checked", "import"], Overruling),
    **{"category": CategoryOverride, "node": NodeName, "sentinel": Sentinel, "sensitivity": Sensitivity},
}
