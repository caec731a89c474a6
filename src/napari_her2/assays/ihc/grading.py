"""One run of a grader over a slide or a region of it."""

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.ihc.patches import CHUNK
from napari_her2.assays.ihc.stored import NAME, GradingOutcome, GradingSettings
from napari_her2.assays.tiled import Tiling
from napari_her2.cases.database import Database
from napari_her2.cases.predictions import encode, prediction_name
from napari_her2.cases.runs import finish_run, refuse_run, start_run
from napari_her2.cases.slides import add_slide
from napari_her2.geometry.frames import Box
from napari_her2.guidelines.patches import CLASSES
from napari_her2.inference.engine import Block
from napari_her2.inference.focus import blurs_membranes, sampled_cells
from napari_her2.inference.model import Model
from napari_her2.inference.resampling import Resampled
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import Work
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import has_red_signals, looks_like_h_and_e


def grade(
    database: Database, slide: Slide, model: Model, area: shapely.Geometry | None = None, first: Box | None = None
) -> Work[int]:
    """Grade the tissue in `area`, or all of it, into the case. Returns the run's id. A cancelled run resumes."""
    mpp, area, name = slide.require_mpp(), slide.part(area), prediction_name(slide, model.checksum)
    settings = GradingSettings.model_validate(model.provenance() | {"prediction": name, "outputs": model.card.classes})
    run_id = start_run(database, add_slide(database, slide.with_mpp(mpp), NAME), NAME, area, settings)
    if slide.is_fluorescence:
        return refuse_run(database, run_id, "It is not a bright-field colour image.", wrong_assay=True)
    tissue = yield from find_tissue(Brightfield(slide), mpp)
    if reason := tissue.why_empty(area):
        return refuse_run(database, run_id, reason)
    if looks_like_h_and_e(tissue.density):
        return refuse_run(database, run_id, "Its stain looks like H&E, not IHC.", wrong_assay=True)
    fine, coarse = (Resampled(tissue.image, max(1, size / mpp)) for size in (0.5, 1))
    if has_red_signals(sampled_cells(fine, tissue.cells(fine.grid))):
        reason = "It has red signals or a red chromogen, and the model needs IHC with DAB."
        return refuse_run(database, run_id, reason, wrong_assay=True)
    if blurs_membranes(coarse, tissue.cells(coarse.grid)):
        return refuse_run(database, run_id, "It is out of focus.")

    tiling = Tiling(tissue, mpp, model, area, CHUNK)
    glass = np.array([output == CLASSES[0] for output in settings.outputs], np.float32)[:, None, None]

    def with_glass(block: Block) -> NDArray[np.uint8]:
        return encode(np.where(block.analysed, block.probabilities, glass))

    stored = yield from tiling.predict(database, name, len(glass), with_glass, "Grading", first)
    gaps = shapely.union_all([tissue.hidden(), *(gap for chunk in tiling.chunks for gap in tiling.gaps(stored, chunk))])
    outcome = GradingOutcome(
        tissue_mm2=tissue.mm2(area),
        other_scenes=slide.other_scenes,
        grid=(tiling.grid.step, tiling.grid.width, tiling.grid.height),
        chunks=[chunk[:2] for chunk in tiling.chunks],
    )
    return finish_run(database, run_id, outcome, gaps=gaps & (area or shapely.box(*slide.grids[0].box)))
