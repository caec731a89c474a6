"""One run of a grader over a slide or a region of it."""

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.ihc.patches import CHUNK
from napari_her2.assays.ihc.stored import NAME, GradingOutcome, GradingSettings
from napari_her2.assays.quality import Inspection, run_inspected
from napari_her2.assays.tiled import Tiling
from napari_her2.cases.database import Database
from napari_her2.cases.predictions import encode, prediction_name
from napari_her2.cases.runs import finish_run
from napari_her2.geometry.frames import Box
from napari_her2.guidelines.patches import CLASSES
from napari_her2.guidelines.quality import Weakness
from napari_her2.inference.artefacts import Needs
from napari_her2.inference.engine import Block
from napari_her2.inference.model import Model
from napari_her2.progress import Work
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import Stain

NEEDS = Needs(most_blur_um=0.6, least_density=0.03, least_nuclear_density=0.15)
"""A membrane is thinner than a pixel of the model, so the least blur weakens it. Unstained tissue is very pale.

The nuclei of sound slides have 0.22 or more. Where they have faded, so may the DAB have.
"""
_FAINT_COUNTERSTAIN = 0.3
"""An optical density. Sound slides have 0.35 to 1.5, unless brown covers nearly all their nuclei."""


def grade(
    database: Database,
    slide: Slide,
    model: Model,
    area: shapely.Geometry | None = None,
    first: Box | None = None,
    overrule: bool = False,
) -> Work[int]:
    """Grade the tissue in `area`, or all of it, into the case. Returns the run's id. A cancelled run resumes."""
    inspection = Inspection(slide, area, Stain.DAB, overrule)
    name = prediction_name(slide, model.checksum)
    settings = GradingSettings.model_validate(model.provenance() | {"prediction": name, "outputs": model.card.classes})
    glass = np.array([output == CLASSES[0] for output in settings.outputs], np.float32)[:, None, None]

    def with_glass(block: Block) -> NDArray[np.uint8]:
        return encode(np.where(block.analysed, block.probabilities, glass))

    def analyse(run_id: int) -> Work[int]:
        tiling = Tiling(inspection.tissue, inspection.mpp, model, inspection.area, CHUNK, inspection.search)
        stored = yield from tiling.predict(database, name, len(glass), with_glass, "Grading", first)
        gaps = shapely.union_all([gap for chunk in tiling.chunks for gap in tiling.gaps(stored, chunk)])
        quality = yield from inspection.search.finish(NEEDS)
        faint = Weakness.FAINT_COUNTERSTAIN if quality.nuclei.counterstain < _FAINT_COUNTERSTAIN else None
        outcome = GradingOutcome(
            **inspection.outcome(quality.artefacts),
            grid=(tiling.grid.step, tiling.grid.width, tiling.grid.height),
            chunks=[chunk[:2] for chunk in tiling.chunks],
            weakness=Weakness.OVEREXPOSED if inspection.tissue.overexposed else faint,
        )
        return finish_run(database, run_id, outcome, gaps=gaps & inspection.area if inspection.area else gaps)

    return run_inspected(database, NAME, settings, inspection, analyse)
