"""What a case holds about a node slide."""

from typing import Annotated, Self

import shapely
from pydantic import Field, model_validator

from napari_her2.cases.edits import Details, OwnResult
from napari_her2.cases.runs import Run, RunOutcome, RunSettings, StoredOutline
from napari_her2.cases.stored import LARGEST, Number, Stored
from napari_her2.guidelines.nodes import Category, Extension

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
    nodes: tuple[StoredOutline, ...] | None = None
    """The sections of nodes. None for a refusal, for a run on a region, and before format 4."""
    cells: dict[int, Annotated[float, Field(ge=0, lt=LARGEST)]] | None = None
    """The estimated tumour cells in the small findings, by their place in the run's list. None before format 4."""

    @model_validator(mode="after")
    def _has_whole_nodes(self) -> Self:
        if not all(node.outline.area for node in self.nodes or ()):
            raise ValueError("a node has no area")
        return self


Segmentation = Run[SegmentationSettings, SegmentationOutcome]


class Overruling(Details):
    """Inside the edit's area the tumour is exactly its outline, whatever any run finds, before or after."""

    score: _Probability = 1.0
    source: str | None = None
    """The name of the file, for an import."""

    def fits(self, area: shapely.Geometry | None, outline: shapely.Geometry | None) -> bool:
        return area is not None and outline is not None


class InVessel(Overruling):
    """The tumour in the edit's area lies in a vessel, and so counts for no node."""


class NodeFacts(Stored):
    """What a person has said of one section of a node."""

    name: str | None = None
    confirmed_with: tuple[str, ...] | None = None
    """The identities of the case's slides when they said that it is a node of its own."""
    merged: bool = False
    """Whether they said that its parts are one node."""
    nodule: bool = False
    """Whether it is a nodule of tumour in fat, with no node left."""
    extension: Extension | None = None
    suggested: Extension | None = None
    """The extension that was suggested when they stated theirs."""
    by_cells: Category | None = None
    """What their own count of its tumour cells gave: isolated cells, or a micrometastasis."""
    counted_mm2: Number = 0
    """The area of its tumour when they counted."""


class Sectioning(Details):
    """Inside the edit's area the sections of nodes are exactly the members of its outline, whatever any run finds."""

    nodes: tuple[NodeFacts, ...]

    def fits(self, area: shapely.Geometry | None, outline: shapely.Geometry | None) -> bool:
        areas = shapely.area(shapely.get_parts(outline))
        return area is not None and outline is not None and len(areas) == len(self.nodes) and bool(areas.all())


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
    **dict.fromkeys(["add", "remove", "accept", "reject", "checked", "import", "no vessel"], Overruling),
    **{"category": CategoryOverride, "node": NodeName, "sentinel": Sentinel, "sensitivity": Sensitivity},
    **dict.fromkeys(["add node", "remove node", "split node", "merge nodes", "name node", "confirm nodes"], Sectioning),
    **dict.fromkeys(["extension", "cells", "in node", "nodule"], Sectioning),
    "vessel": InVessel,
}
