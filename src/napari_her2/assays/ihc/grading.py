"""One run of a grader over a slide or a region of it."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.ihc import ASSAY
from napari_her2.assays.ihc.patches import CHUNK, GradedBlock
from napari_her2.cases.database import Database
from napari_her2.cases.predictions import NOT_COMPUTED, Prediction, encode, prediction_name
from napari_her2.cases.runs import finish_run, start_run
from napari_her2.cases.slides import add_slide
from napari_her2.errors import ModelError
from napari_her2.geometry.frames import Box, Grid
from napari_her2.guidelines.patches import CLASSES, OTHER
from napari_her2.inference.engine import run_blocks, squares_to_run
from napari_her2.inference.focus import blurs_membranes, sampled_cells
from napari_her2.inference.model import Model
from napari_her2.inference.resampling import CELL, Resampled
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import Progress, Work
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import has_red_signals, looks_like_h_and_e


def check_input(slide: Slide, model: Model) -> None:
    """Refuse what can be known to fail before any work starts."""
    outputs = set(model.card.classes)
    if model.card.task != ASSAY or not {"0", "1+", "2+", "3+"} <= outputs <= {*CLASSES, OTHER}:
        raise ModelError(f"The model {model.name} is not made for grading HER2.")
    model.view(slide, slide.require_mpp())


def grade(
    database: Database, slide: Slide, model: Model, area: shapely.Geometry | None = None, first: Box | None = None
) -> Work[int]:
    """Grade the tissue in `area`, or all of it, into the case. Returns the run's id. A cancelled run resumes."""
    check_input(slide, model)
    mpp, area = slide.require_mpp(), slide.part(area)
    name = prediction_name(slide, model.checksum)
    settings = model.provenance() | {"prediction": name, "outputs": model.card.classes}
    run_id = start_run(database, add_slide(database, slide.with_mpp(mpp), ASSAY), ASSAY, area, settings)

    def give_up(reason: str, wrong_assay: bool = False) -> int:
        finish_run(database, run_id, {"reason": reason, "wrong_assay": wrong_assay})
        return run_id

    if slide.is_fluorescence:
        return give_up("It is not a bright-field colour image.", wrong_assay=True)
    image = Brightfield(slide)
    tissue = yield from find_tissue(image, mpp)
    if reason := tissue.lack(area):
        return give_up(reason)
    if looks_like_h_and_e(tissue.density):
        return give_up("Its stain looks like H&E, not IHC.", wrong_assay=True)
    fine, coarse = (Resampled(image, max(1, size / mpp)) for size in (0.5, 1))
    if has_red_signals(sampled_cells(fine, tissue.cells(fine.grid))):
        return give_up("It has red signals or a red chromogen, and the model needs IHC with DAB.", wrong_assay=True)
    if blurs_membranes(coarse, tissue.cells(coarse.grid)):
        return give_up("It is out of focus.")

    view, patch = model.view(image, mpp), model.runner.patch
    cells = tissue.cells(view.grid)
    grid = Grid(view.grid.step * patch, *view.grid.box.scaled(1 / patch)[2:])
    prediction = Prediction(database, name, grid, mpp, len(model.card.classes), CHUNK)
    squares = squares_to_run(view.grid, cells, area, CHUNK * patch)
    chunks = [square.scaled(1 / patch) for square in squares]
    yield from _predict(view, model, prediction, cells, dict(zip(chunks, squares, strict=True)), first)
    gaps = shapely.union_all([*_gaps(prediction, chunks, cells, CELL // patch)]) & (
        area or shapely.box(*slide.grids[0].box)
    )
    outcome = {
        "tissue_mm2": tissue.mm2(area),
        "other_scenes": slide.other_scenes,
        "grid": [grid.step, grid.width, grid.height],
        "chunks": [chunk[:2] for chunk in chunks],
    }
    finish_run(database, run_id, outcome, gaps=gaps if gaps.area else None)
    return run_id


def _predict(
    view: Resampled,
    model: Model,
    prediction: Prediction,
    cells: NDArray[np.bool_],
    squares: dict[Box, Box],
    first: Box | None,
) -> Work[None]:
    """`squares` gives each chunk of patches in pixels of the view."""
    stored, waiting, patch = prediction.snapshot(), np.zeros_like(cells), model.runner.patch
    to_do = {c for c in squares if not prediction.has_chunk(c) or (stored.read(c).values == NOT_COMPUTED).any()}
    for chunk in to_do:
        window = squares[chunk].scaled(1 / CELL).slices
        waiting[window] = cells[window]
    glass = np.array([name == CLASSES[0] for name in model.card.classes], np.float32)[:, None, None]
    total, done = len(to_do), 0
    yield Progress("Grading", 0, total)
    with closing(run_blocks(view, model.runner, waiting, first=first)) as blocks:
        for block in blocks:
            box = block.box.scaled(1 / patch)
            values = encode(np.where(block.analysed, block.probabilities, glass))
            for gap in block.gaps:
                values[:, *gap.scaled(1 / patch).clipped(box).within(box)] = NOT_COMPUTED
            for chunk in to_do.intersection(tile.clipped(box) for tile in box.tiles(CHUNK)):
                prediction.write(chunk, values[:, *chunk.within(box)])
                done += 1
            yield Progress("Grading", done, total, GradedBlock(prediction.grid, box, values, model.card.classes))


def _gaps(
    prediction: Prediction, chunks: list[Box], cells: NDArray[np.bool_], per_cell: int
) -> Iterator[shapely.Geometry]:
    """The tissue for which the store really has no prediction."""
    stored = prediction.snapshot()
    for chunk in chunks:
        places = np.argwhere(stored.read(chunk).values[..., 0] == NOT_COMPUTED) + np.array([chunk.top, chunk.left])
        rows, columns = places[cells[tuple((places // per_cell).T)]].T * prediction.grid.step
        if len(rows):
            yield shapely.union_all(
                shapely.box(columns, rows, columns + prediction.grid.step, rows + prediction.grid.step)
            )
