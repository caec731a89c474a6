"""One run of a model over a slide or a region of it."""

import shapely

from napari_her2.assays.metastasis.stored import NAME, SegmentationOutcome, SegmentationSettings
from napari_her2.assays.metastasis.tracing import join_scores, scored_outlines, window_pixels
from napari_her2.assays.tiled import Tiling
from napari_her2.cases.database import Database
from napari_her2.cases.predictions import CHUNK, decode, encode, prediction_name
from napari_her2.cases.runs import Finding, finish_run, refuse_run, start_run
from napari_her2.cases.slides import add_slide
from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import polygons
from napari_her2.guidelines.nodes import JOIN_UM
from napari_her2.inference.focus import is_out_of_focus
from napari_her2.inference.model import Model
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import Progress, Work
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.level import Level
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import looks_like_h_and_e


def segment(
    database: Database, slide: Slide, model: Model, area: shapely.Geometry | None = None, first: Box | None = None
) -> Work[int]:
    """Segment the tissue in `area`, or all of it, into the case. Returns the run's id. A cancelled run resumes."""
    mpp, area, name = slide.require_mpp(), slide.part(area), prediction_name(slide, model.checksum)
    thresholds = model.card.model_dump(include={"threshold", "score_window_um", "confident_score", "candidate_score"})
    settings = SegmentationSettings(prediction=name, **thresholds, **model.provenance())
    run_id = start_run(database, add_slide(database, slide.with_mpp(mpp), NAME), NAME, area, settings)
    if not slide.is_rgb:
        return refuse_run(database, run_id, "It is not a bright-field colour image, and the model needs H&E.", True)
    tissue = yield from find_tissue(Brightfield(slide), mpp)
    if reason := tissue.why_empty(area):
        return refuse_run(database, run_id, reason)
    if not looks_like_h_and_e(tissue.density):
        return refuse_run(database, run_id, "Its stain does not look like H&E, which the model needs.", True)
    tiling = Tiling(tissue, mpp, model, area, CHUNK)
    if is_out_of_focus(tiling.view, tiling.cells):
        return refuse_run(database, run_id, "It is out of focus.")

    tumour = model.classes.index("tumour")
    stored = yield from tiling.predict(
        database, name, 0, lambda block: encode(block.probabilities[tumour]) * block.analysed, "Segmenting", first
    )
    findings, gaps = yield from _outline(stored, tiling)
    # Even a thin line of ink may cut a deposit in two, and make it seem smaller.
    deposits = shapely.STRtree([outline for outline, score in findings if score >= model.card.confident_score])
    cutting = [part for part in polygons(tissue.inked) if len(deposits.query(part, "dwithin", JOIN_UM / mpp))]
    gaps = shapely.union_all([gaps, tissue.hidden(), *cutting])
    if area is not None:
        findings = [(part, score) for outline, score in findings for part in polygons(outline & area)]
        gaps &= area
    outcome = SegmentationOutcome(tissue_mm2=tissue.mm2(area), other_scenes=slide.other_scenes)
    return finish_run(database, run_id, outcome, findings, gaps)


def _outline(stored: Level, tiling: Tiling) -> Work[tuple[list[Finding], shapely.Geometry]]:
    """Measure what is really in the store: the findings, and the tissue that has no prediction."""
    grid, card = stored.grid, tiling.model.card
    findings: list[Finding] = []
    gaps: list[shapely.Geometry] = []
    for done, chunk in enumerate(tiling.chunks):
        yield Progress("Measuring", done, len(tiling.chunks))
        gaps += tiling.gaps(stored, chunk)
        if decode(stored.read(chunk).values.max(keepdims=True)) > card.threshold:
            held = chunk.grown(window_pixels(card)).clipped(grid.box)
            findings += scored_outlines(decode(stored.read(held).values[..., 0]), held, chunk, grid.step, card)
    return join_scores(findings, grid.step, tiling.mpp), shapely.union_all(gaps)
