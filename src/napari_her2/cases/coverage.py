"""How much of a slide its runs have seen."""

from dataclasses import dataclass
from typing import Any

import shapely

from napari_her2.cases.runs import Run, RunHistory
from napari_her2.cases.slides import SlideRecord
from napari_her2.geometry.units import area_mm2


@dataclass(frozen=True)
class Coverage:
    """How much of a slide a result speaks for."""

    reason: str | None
    """Why the runs do not speak for the whole slide; None when they do."""
    tissue_mm2: float | None = None
    region: shapely.Geometry | None = None
    """Where the runs covered only a part."""
    gaps: shapely.Geometry | None = None
    model: str | None = None
    """The name and the start of the checksum of the last run's model."""
    wrong_assay: bool = False
    """Whether the slide was refused as being of another stain."""


def coverage(slide: SlideRecord, standing: list[Run[Any, Any]], history: RunHistory, done: str) -> Coverage:
    """Judge the runs that stand. `done` is the assay's word for analysed."""
    assessed = [run for run in standing if run.outcome.reason is None]
    if not assessed:
        if slide.is_placeholder:
            return Coverage(slide.note or "Its file could not be opened.")
        if standing:
            return Coverage(standing[-1].outcome.reason, wrong_assay=standing[-1].outcome.wrong_assay)
        if history.finished and not history.interrupted:
            return Coverage(f"Its pixel size has changed since it was {done}, so it must be {done} again.")
        return Coverage("Its analysis has not finished." if history.interrupted else f"It has not been {done}.")
    last = assessed[-1]
    gaps = shapely.union_all([run.gaps for run in assessed])
    tissue = last.outcome.tissue_mm2 if len(assessed) == 1 else None
    region = None if last.area is None else shapely.union_all([run.area for run in assessed])
    reason = None
    if region is not None:
        reason = "Only a region of it was analysed."
    elif gaps.area:
        reason = f"{area_mm2(gaps.area, last.mpp):.2g} mm² of its tissue could not be read."
    elif scenes := last.outcome.other_scenes:
        reason = f"{slide.name} holds {scenes + 1} scans, and only one was analysed."
    return Coverage(reason, tissue, region, gaps if gaps.area else None, last.settings.model_label)
