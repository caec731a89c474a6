"""Carrying out a request. This is where torch comes in."""

from napari_her2.assays import ihc, ish
from napari_her2.assays.ihc import grading
from napari_her2.assays.ish import counting
from napari_her2.assays.metastasis import segmenting
from napari_her2.cases.tidying import remove_superseded_predictions
from napari_her2.guidelines.kits import choose_kit
from napari_her2.inference.model import Model
from napari_her2.progress import Work
from napari_her2.results.case import Case
from napari_her2.results.requests import Request


def check(request: Request, model: Model) -> None:
    """Refuse what can be known to fail before any work starts."""
    if request.assay == ish.ASSAY:
        kit = request.kit or choose_kit(None, None, None)
        counting.check_input(request.slide, kit, model, request.area, request.nucleus_px)
    else:
        (grading if request.assay == ihc.ASSAY else segmenting).check_input(request.slide, model)


def run(case: Case, request: Request, model: Model) -> Work[int]:
    """Returns the run's id."""
    slide, area = case.calibrated(request.slide), request.area
    if request.assay == ish.ASSAY:
        kit = request.kit or choose_kit(None, None, None)
        run_id = yield from counting.count(case.database, slide, kit, model, area, request.nucleus_px)
        record = case.record(slide)
        if area is not None and request.outlines_tumour and record.assay == ish.ASSAY:
            case.ish_review().outline_area(record.id, area)
    else:
        analyse = grading.grade if request.assay == ihc.ASSAY else segmenting.segment
        run_id = yield from analyse(case.database, slide, model, area, request.first)
    remove_superseded_predictions(case.database)
    return run_id
