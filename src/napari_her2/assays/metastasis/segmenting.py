"""One run of a model over a slide or a region of it."""

from contextlib import closing
from functools import partial

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.metastasis import ASSAY
from napari_her2.assays.metastasis.preview import Preview
from napari_her2.assays.metastasis.tracing import join_scores, scored_outlines, window_pixels
from napari_her2.cases.database import Database
from napari_her2.cases.predictions import CHUNK, NOT_COMPUTED, Prediction, decode, encode, prediction_name
from napari_her2.cases.runs import Finding, finish_run, start_run
from napari_her2.cases.slides import add_slide
from napari_her2.errors import ModelError
from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import polygons
from napari_her2.inference.engine import run_blocks, squares_to_run
from napari_her2.inference.focus import is_out_of_focus
from napari_her2.inference.model import Model
from napari_her2.inference.resampling import CELL, Resampled
from napari_her2.inference.tissue import find_tissue
from napari_her2.networks.cards import ModelCard
from napari_her2.progress import Progress, Work
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.level import Level
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import looks_like_h_and_e


def check_input(slide: Slide, model: Model) -> None:
    """Refuse what can be known to fail before any work starts."""
    if model.card.task != ASSAY or "tumour" not in model.classes:
        raise ModelError(f"The model {model.name} is not made for finding metastases.")
    model.view(slide, slide.require_mpp())


def segment(
    database: Database, slide: Slide, model: Model, area: shapely.Geometry | None = None, first: Box | None = None
) -> Work[int]:
    """Segment the tissue in `area`, or all of it, into the case. Returns the run's id.

    What the same model has already computed on this slide is not computed again, so a cancelled run resumes.
    """
    check_input(slide, model)
    mpp = slide.require_mpp()
    area = slide.part(area)
    card, name = model.card, prediction_name(slide, model.checksum)
    settings = card.model_dump(include={"threshold", "score_window_um", "confident_score", "candidate_score"})
    settings |= model.provenance() | {"prediction": name}
    run_id = start_run(database, add_slide(database, slide.with_mpp(mpp), ASSAY), ASSAY, area, settings)

    def give_up(reason: str, wrong_assay: bool = False) -> int:
        finish_run(database, run_id, {"reason": reason, "wrong_assay": wrong_assay})
        return run_id

    if not slide.is_rgb:
        return give_up("It is not a bright-field colour image, and the model needs H&E.", wrong_assay=True)
    image = Brightfield(slide)
    tissue = yield from find_tissue(image, mpp)
    if reason := tissue.lack(area):
        return give_up(reason)
    if not looks_like_h_and_e(tissue.density):
        return give_up("Its stain does not look like H&E, which the model needs.", wrong_assay=True)

    view = model.view(image, mpp)
    cells = tissue.cells(view.grid)
    if is_out_of_focus(view, cells):
        return give_up("It is out of focus.")
    chunks = squares_to_run(view.grid, cells, area, CHUNK)
    prediction = Prediction(database, name, view.grid, mpp)
    yield from _predict(view, model, mpp, prediction, cells, chunks, first)
    findings, gaps = yield from _outline(prediction.snapshot(), card, mpp, cells, chunks)
    if area is not None:
        findings = [(part, score) for outline, score in findings for part in polygons(outline & area)]
        gaps &= area
    outcome = {"tissue_mm2": tissue.mm2(area), "other_scenes": slide.other_scenes}
    finish_run(database, run_id, outcome, findings, gaps if gaps.area else None)
    return run_id


def _cells_of(chunk: Box) -> tuple[slice, slice]:
    return chunk.scaled(1 / CELL).slices


def _missing(stored: Level, cells: NDArray[np.bool_], chunk: Box) -> NDArray[np.bool_]:
    """The chunk's cells of tissue in which some pixel has no prediction."""
    lacking = stored.read(chunk).values[..., 0] == NOT_COMPUTED
    for axis in (1, 0):
        lacking = np.logical_or.reduceat(lacking, np.arange(0, lacking.shape[axis], CELL), axis)
    missing: NDArray[np.bool_] = lacking & cells[_cells_of(chunk)]
    return missing


def _predict(
    view: Resampled,
    model: Model,
    mpp: float,
    prediction: Prediction,
    cells: NDArray[np.bool_],
    chunks: list[Box],
    first: Box | None,
) -> Work[None]:
    step, tumour = view.grid.step, model.classes.index("tumour")
    stored, waiting, to_do = prediction.snapshot(), np.zeros_like(cells), set()
    for done, chunk in enumerate(chunks):
        if prediction.has_chunk(chunk):
            yield Progress("Checking earlier work", done, len(chunks))
            if not _missing(stored, cells, chunk).any():
                continue
        to_do.add(chunk)
        waiting[_cells_of(chunk)] = cells[_cells_of(chunk)]
    total = int(waiting.sum())
    yield Progress("Segmenting", 0, total, Preview(waiting.copy(), CELL * step, list))
    with closing(run_blocks(view, model.runner, waiting.copy(), first=first)) as blocks:
        for block in blocks:
            values = encode(block.probabilities[tumour]) * block.analysed
            for gap in block.gaps:
                values[gap.clipped(block.box).within(block.box)] = NOT_COMPUTED
            for chunk in to_do.intersection(tile.clipped(block.box) for tile in block.box.tiles(CHUNK)):
                prediction.write(chunk, values[chunk.within(block.box)])
            waiting[_cells_of(block.box)] = False
            found = partial(_block_finds, values, block.box, step, mpp, model.card)
            yield Progress("Segmenting", total - int(waiting.sum()), total, Preview(waiting.copy(), CELL * step, found))


def _block_finds(
    values: NDArray[np.uint8], box: Box, step: float, mpp: float, card: ModelCard
) -> list[tuple[shapely.Polygon, bool]]:
    findings = join_scores(scored_outlines(decode(values), box, box, step, card), step, mpp)
    return [(outline, score >= card.confident_score) for outline, score in findings if score >= card.candidate_score]


def _outline(
    stored: Level, card: ModelCard, mpp: float, cells: NDArray[np.bool_], chunks: list[Box]
) -> Work[tuple[list[Finding], shapely.Geometry]]:
    """Measure what is really in the store: the findings, and the tissue that has no prediction."""
    grid = stored.grid
    findings, gaps = [], []
    for done, chunk in enumerate(chunks):
        yield Progress("Measuring", done, len(chunks))
        for row, column in np.argwhere(_missing(stored, cells, chunk)):
            cell = Box(column, row, column + 1, row + 1).scaled(CELL).moved(chunk.left, chunk.top)
            gaps.append(shapely.box(*grid.bounds(cell.clipped(grid.box))))
        if decode(stored.read(chunk).values.max(keepdims=True)) > card.threshold:
            held = chunk.grown(window_pixels(card)).clipped(grid.box)
            probabilities = decode(stored.read(held).values[..., 0])
            findings += scored_outlines(probabilities, held, chunk, grid.step, card)
    return join_scores(findings, grid.step, mpp), shapely.union_all(gaps)
