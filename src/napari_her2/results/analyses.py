"""Analyses from start to finish."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import shapely

from napari_her2.annotations.reading import read_region
from napari_her2.geometry.regions import valid_area
from napari_her2.inference.model import Model, load_model
from napari_her2.metastasis.result import SlideResult
from napari_her2.metastasis.review import SlideReview
from napari_her2.metastasis.segmenting import segment
from napari_her2.progress import Progress, finish
from napari_her2.results.case import Case, open_case
from napari_her2.slides.opening import SlidePath, open_slide
from napari_her2.slides.slide import Slide

Region: TypeAlias = shapely.Geometry | tuple[float, float, float, float] | str | PathLike[str]


def segment_metastases(
    slide: Slide | SlidePath,
    case: Case | str | PathLike[str] | None = None,
    *,
    roi: Region | None = None,
    mpp: float | None = None,
    model: Model | str | PathLike[str] = "metastasis",
    device: str = "auto",
    progress: Callable[[Progress], object] | None = None,
) -> SlideResult:
    """Find and measure the tumour on an H&E slide of lymph nodes, with the case's corrections applied.

    Without a case nothing is kept. `roi` limits the run to a geometry or a (left, top, right, bottom) in
    level-0 pixels, or to the outlines in a file; the result then speaks for that region alone.
    """
    slide = (slide if isinstance(slide, Slide) else open_slide(slide)).with_mpp(mpp)
    area = None if roi is None else region_of(slide, roi)
    model = model if isinstance(model, Model) else load_model(model, device)
    with ExitStack() as cleanup:
        if not isinstance(case, Case):
            case = open_case(case or cleanup.enter_context(tempfile.TemporaryDirectory()), create=True)
        run_id = finish(segment(case.database, case.calibrated(slide), model, area), progress)
        result = case.review(slide).result
        return result if area is None else SlideReview(case.database, result.slide.id, run_id).result


def region_of(slide: Slide, roi: Region) -> shapely.Geometry:
    if isinstance(roi, str | PathLike):
        return read_region(Path(roi), slide.grids[0].box, slide.scanned[:2])
    return valid_area(roi if isinstance(roi, shapely.Geometry) else shapely.box(*roi))
