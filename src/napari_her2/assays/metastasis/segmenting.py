"""One run of a model over a slide or a region of it."""

from functools import partial

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.metastasis.second_look import Evidence
from napari_her2.assays.metastasis.stored import NAME, SegmentationOutcome, SegmentationSettings
from napari_her2.assays.metastasis.surveying import survey
from napari_her2.assays.metastasis.tracing import discount_common, join_scores, scored_outlines, window_pixels
from napari_her2.assays.quality import Inspection, run_inspected
from napari_her2.assays.tiled import Tiling
from napari_her2.cases.database import Database
from napari_her2.cases.predictions import CHUNK, encode, prediction_name
from napari_her2.cases.runs import Finding, finish_run
from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import EMPTY, polygons
from napari_her2.geometry.units import area_mm2
from napari_her2.guidelines.quality import Artefact
from napari_her2.inference.artefacts import Needs
from napari_her2.inference.engine import Block
from napari_her2.inference.fat import plain_fat
from napari_her2.inference.model import Model
from napari_her2.inference.resampling import CELL
from napari_her2.progress import Progress, Work
from napari_her2.slides.level import Level
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import Stain

NEEDS = Needs(most_blur_um=2.0, least_density=0.15, least_nuclear_density=0.28)
"""The model begins to miss tumour beyond this blur. Fat is paler than this density, and a deposit is not.

The nuclei of sound slides have 0.3 or more, and a subtle deposit is lost from about 0.26 down.
"""
_JUST_UNDER = 0.001
_MOSTLY = 0.5  # share of a find, or of a section, in artefacts; beyond it, nothing can be said of what it is


def segment(
    database: Database,
    slide: Slide,
    model: Model,
    area: shapely.Geometry | None = None,
    first: Box | None = None,
    overrule: bool = False,
) -> Work[int]:
    """Segment the tissue in `area`, or all of it, into the case. Returns the run's id. A cancelled run resumes."""
    inspection = Inspection(slide, area, Stain.H_AND_E, overrule)
    name = prediction_name(slide, model.checksum)
    thresholds = model.card.model_dump(include={"threshold", "score_window_um", "confident_score", "candidate_score"})
    settings = SegmentationSettings(prediction=name, **thresholds, **model.provenance())
    tumour = model.classes.index("tumour")

    def values_of(block: Block) -> NDArray[np.uint8]:
        return encode(block.probabilities[tumour]) * block.analysed

    def analyse(run_id: int) -> Work[int]:
        area = inspection.area
        tiling = Tiling(inspection.tissue, inspection.mpp, model, area, CHUNK, inspection.search)
        fat = plain_fat(inspection.tissue, tiling.view.grid)
        stored = yield from tiling.predict(database, name, 0, values_of, "Segmenting", first, fat)
        findings, gaps = yield from _outline(stored, tiling)
        quality = yield from inspection.search.finish(NEEDS)
        artefacts = quality.artefacts
        # Doubt comes both before and after scores are shared, so that an artefact neither lends nor borrows one.
        spoilt = shapely.union_all([EMPTY, *(each for kind, each in artefacts.items() if kind is not Artefact.PALE)])
        doubted = partial(_doubted, spoilt, model.card.confident_score - _JUST_UNDER)
        findings = doubted(join_scores(doubted(findings), stored.grid.step, inspection.mpp))
        has_deposit = any(score >= model.card.confident_score for _, score in findings)
        if not has_deposit:  # beside a deposit, many weak finds may well be more of it
            searched_mm2 = area_mm2(
                int(np.count_nonzero(tiling.cells & ~fat)), CELL * stored.grid.step * inspection.mpp
            )
            findings = discount_common(findings, model.card.candidate_score, searched_mm2, inspection.mpp)
        mostly_hidden = area_mm2(spoilt.area + gaps.area, inspection.mpp) > _MOSTLY * inspection.tissue.mm2()
        if area is None and not (quality.nuclei.is_lymphoid or has_deposit or mostly_hidden):
            inspection.refuse("No lymphoid tissue was found on it, so it may hold no node.")
        if area is not None:
            findings = [(part, score) for outline, score in findings for part in polygons(outline & area)]
            gaps &= area
        nodes = yield from survey(inspection, findings, model.card.confident_score, spoilt, quality.nuclei)
        outcome = SegmentationOutcome(**inspection.outcome(artefacts), **nodes)
        return finish_run(database, run_id, outcome, findings, gaps)

    return run_inspected(database, NAME, settings, inspection, analyse)


def _doubted(unusable: shapely.Geometry, highest_score: float, findings: list[Finding]) -> list[Finding]:
    """Make candidates of the finds that lie mostly in artefacts, since folds and ink can look like tumour."""
    shapely.prepare(unusable)
    return [
        (outline, min(score, highest_score))
        if unusable.intersects(outline) and (outline & unusable).area > _MOSTLY * outline.area
        else (outline, score)
        for outline, score in findings
    ]


def _outline(stored: Level, tiling: Tiling) -> Work[tuple[list[Finding], shapely.Geometry]]:
    """Measure what is really in the store: the findings, and the tissue that has no prediction."""
    grid, card = stored.grid, tiling.model.card
    findings: list[Finding] = []
    evidence = Evidence(stored, tiling)
    if tiling.model.second_look:
        yield from evidence.look_again(tiling.model.second_look)
    gaps = [shapely.box(*grid.bounds(box)) for box in evidence.unread]
    for done, chunk in enumerate(tiling.chunks):
        yield Progress("Measuring", done, len(tiling.chunks))
        gaps += tiling.gaps(stored, chunk)
        if evidence.may_hold_tumour(chunk):
            held = chunk.grown(window_pixels(card)).clipped(grid.box)
            findings += scored_outlines(evidence.read(held), held, chunk, grid.step, card)
    return findings, shapely.union_all(gaps)
