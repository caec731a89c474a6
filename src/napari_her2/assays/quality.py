"""The quality step of a run over a bright-field slide: its tissue, its stain, and what of it cannot be judged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import shapely

from napari_her2.cases.database import Database
from napari_her2.cases.edits import author
from napari_her2.cases.runs import RunOutcome, RunSettings, UnusableArea, finish_run, start_run
from napari_her2.cases.slides import add_slide
from napari_her2.geometry.regions import polygons, valid_area
from napari_her2.guidelines.quality import Artefact
from napari_her2.inference.artefacts import ArtefactSearch
from napari_her2.inference.staining import recognise_stain
from napari_her2.inference.tissue import Tissue, find_tissue
from napari_her2.progress import Work
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import Stain

_NOT_BRIGHTFIELD = "It is not a bright-field colour image."


class _RefusedError(Exception):
    def __init__(self, outcome: RunOutcome) -> None:
        self.outcome = outcome


@dataclass(frozen=True)
class Overruling:
    """Whether a person wants a run whatever the program makes of the slide, and the refusals so set aside."""

    wanted: bool
    refusals: list[str] = field(default_factory=list)

    @property
    def by(self) -> str | None:
        return author() if self.wanted else None

    def sets_aside(self, refusal: str) -> bool:
        """Put a refusal on the record if it is overruled, and return whether it is."""
        if self.wanted:
            self.refusals.append(refusal)
        return self.wanted


def unusable_areas(
    artefacts: Mapping[Artefact, shapely.Geometry], scope: shapely.Geometry | None
) -> tuple[UnusableArea, ...]:
    """Describe the connected parts of each artefact within `scope` for storing."""
    parts = ((artefact, polygons(valid_area(outline, scope))) for artefact, outline in artefacts.items())
    return tuple(UnusableArea.of(artefact, part) for artefact, some in parts for part in some)


class Inspection:
    """What the quality step has found so far in one run."""

    tissue: Tissue
    search: ArtefactSearch

    def __init__(self, slide: Slide, area: shapely.Geometry | None, stain: Stain, overrule: bool) -> None:
        """The assay needs `stain`. With `overrule`, a person wants the run whatever the program makes of the slide."""
        self.slide, self.mpp, self.area = slide, slide.require_mpp(), slide.part(area)
        self._stain, self.overruling = stain, Overruling(overrule)

    def begin(self) -> Work[None]:
        """Find the tissue, and refuse a slide that has none or is of another stain."""
        if not self.slide.is_rgb:
            raise _RefusedError(RunOutcome(reason=_NOT_BRIGHTFIELD, wrong_assay=True))
        if self.slide.is_fluorescence:  # by its darkness, which may mislead
            self.refuse(_NOT_BRIGHTFIELD, wrong_assay=True)
        self.tissue = tissue = yield from find_tissue(Brightfield(self.slide), self.mpp)
        if reason := tissue.why_empty(self.area):
            raise _RefusedError(RunOutcome(reason=reason))
        found = recognise_stain(tissue.image, self.mpp, tissue.overview, tissue.grid.step, tissue.mask)
        if found not in (self._stain, None):
            self.refuse(f"It looks like {found}, and the model needs {self._stain}.", wrong_assay=True)
        self.search = ArtefactSearch(tissue, self.mpp, self.area)

    def refuse(self, reason: str, wrong_assay: bool = False) -> None:
        """End the run as not assessable, unless a person has asked for it in spite of any such judgement."""
        if not self.overruling.sets_aside(reason):
            raise _RefusedError(RunOutcome(reason=reason, wrong_assay=wrong_assay, overrulable=True))

    def outcome(self, artefacts: Mapping[Artefact, shapely.Geometry]) -> dict[str, Any]:
        """The fields that the outcome of every finished run has."""
        scope = self.area or shapely.box(*self.slide.grids[0].box)
        return {
            "tissue_mm2": self.tissue.mm2(self.area),
            "other_scenes": self.slide.other_scenes,
            "overruled": self.overruling.refusals,
            "unusable": unusable_areas(artefacts, scope),
        }


def run_inspected(
    database: Database,
    assay: str,
    settings: RunSettings,
    inspection: Inspection,
    analyse: Callable[[int], Work[int]],
) -> Work[int]:
    """Start a run, and have `analyse` finish it unless the slide is refused. Returns the run's id."""
    record = add_slide(database, inspection.slide.with_mpp(inspection.mpp), assay)
    settings = settings.model_copy(update={"overruled_by": inspection.overruling.by})
    run_id = start_run(database, record, assay, inspection.area, settings)
    try:
        yield from inspection.begin()
        return (yield from analyse(run_id))
    except _RefusedError as refusal:
        return finish_run(database, run_id, refusal.outcome)
