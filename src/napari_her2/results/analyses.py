"""Analyses from start to finish."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import shapely

from napari_her2.annotations.meanings import Meanings
from napari_her2.annotations.reading import read_region
from napari_her2.assays.base import Request
from napari_her2.assays.ihc.result import IhcResult
from napari_her2.assays.ish.result import IshResult
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.assays.registry import find_assay
from napari_her2.errors import Her2Error, SlideError
from napari_her2.geometry.regions import valid_area
from napari_her2.guidelines.her2 import given_score
from napari_her2.guidelines.kits import choose_kit
from napari_her2.inference.model import Model, load_model
from napari_her2.progress import Progress, finish
from napari_her2.results.case import Case, open_case
from napari_her2.results.running import check, remark, result_of, run
from napari_her2.slides.fields import LEAST_CHANNELS, find_fields
from napari_her2.slides.monochrome import is_lone_channel
from napari_her2.slides.opening import SlidePath, open_slide
from napari_her2.slides.slide import Slide

Named: TypeAlias = str | PathLike[str]
Region: TypeAlias = shapely.Geometry | tuple[float, float, float, float] | Named
Report: TypeAlias = Callable[[Progress], object]


def analyse(
    assay: str,
    slide: Slide | SlidePath,
    case: Case | Named | None = None,
    *,
    roi: Region | None = None,
    meanings: Meanings | None = None,
    mpp: float | None = None,
    overrule: bool = False,
    model: Model | Named | None = None,
    device: str = "auto",
    progress: Report | None = None,
) -> Any:
    """Run the assay of this name on a slide, and return its result with the case's corrections applied.

    Without a case nothing is kept. `roi` limits the run to a geometry or a (left, top, right, bottom) in
    level-0 pixels, or to the outlines in a file; the result then speaks for that region alone. `meanings`
    says of further classes in that file whether they are "tumour", "not tumour" or to "skip". With `overrule`, the run
    goes on in spite of what the program makes of the stain or the tissue, and the case records who asked for that.
    """
    chosen = find_assay(assay)
    with nullcontext(slide) if isinstance(slide, Slide) else open_slide(slide) as opened:
        slide = opened.with_mpp(mpp)
        request = Request(chosen, slide, region_of(slide, roi, meanings), overrule=overrule)
        model = _loaded(model or chosen.task, device)
        with _working_in(case) as case:
            return result_of(case, request, finish(run(case, request, model), progress))


def segment_metastases(slide: Slide | SlidePath, case: Case | Named | None = None, **options: Any) -> NodeResult:
    """Find and measure the tumour on an H&E slide of lymph nodes. The options are those of `analyse`."""
    result: NodeResult = analyse("metastasis", slide, case, **options)
    return result


def grade_ihc(slide: Slide | SlidePath, case: Case | Named | None = None, **options: Any) -> IhcResult:
    """Grade a HER2 IHC slide. The options are those of `analyse`."""
    result: IhcResult = analyse("ihc", slide, case, **options)
    return result


def count_signals(
    images: Slide | SlidePath | Sequence[Slide | SlidePath],
    case: Case | Named | None = None,
    *,
    kit: str | None = None,
    her2: str | None = None,
    cen17: str | None = None,
    counterstain: str | None = None,
    ihc: str | None = None,
    roi: Region | None = None,
    meanings: Meanings | None = None,
    mpp: float | None = None,
    nucleus_px: float | None = None,
    overrule: bool = False,
    model: Model | Named = "nuclei",
    device: str = "auto",
    progress: Report | None = None,
) -> IshResult:
    """Count HER2 and CEN17 in each nucleus. The result pools all the case's fields, corrections applied.

    `her2`, `cen17` and `counterstain` name a colour or a channel where the kit does not say it. If `her2` and
    `cen17` name two of three files, those are the channels of one field. `roi` outlines the invasive tumour, and
    `nucleus_px` overrides the width of a nucleus that is otherwise measured. `overrule` is as for `analyse`.
    """
    listed: Sequence[Slide | SlidePath] = [images] if isinstance(images, Slide | str | PathLike) else images
    if named := _field_of_named_files(listed, her2, cen17):
        listed, (her2, cen17, counterstain) = [named], named.channels
    probes, score = choose_kit(kit, her2, cen17, counterstain), None if ihc is None else given_score(ihc)
    slides = _open_fields(listed, mpp)
    if lone := [slide.name for slide in slides if not (counterstain and slide.is_rgb) and is_lone_channel(slide)]:
        raise SlideError(
            f"Each of these holds one dye alone, and lacks channels to be a field: {', '.join(lone)}. Name a field's "
            "files like a_DAPI, a_FITC and a_Orange, or give its three files alone, with --her2 FILE --cen17 FILE. "
            "If a colour picture does hold all the dyes, give --counterstain blue."
        )
    assay, model = find_assay("ish"), _loaded(model, device)
    requests = [
        Request(assay, s, region_of(s, roi, meanings), probes, nucleus_px, outlines_tumour=True, overrule=overrule)
        for s in slides
    ]
    check(None, requests, model)
    with _working_in(case) as case:
        case.add_slides(slides, assay.name)  # so that an interrupted call leaves no case that looks complete
        if score and score != case.ish_review().given_ihc:
            case.ish_review().set_ihc(score)
        for request in requests:
            with request.slide:
                finish(run(case, request, model), progress)
        if refused := [request for request in requests if case.record(request.slide).assay != assay.name]:
            raise Her2Error(f"{refused[0].slide.name}: {remark(case, refused[0])}")
        return case.ish_review().result


def _open_fields(images: Sequence[Slide | SlidePath], mpp: float | None) -> list[Slide]:
    """Open each image once, with files of single channels put together."""
    slides = [image.with_mpp(mpp) for image in images if isinstance(image, Slide)]
    paths = [Path(image) for image in images if not isinstance(image, Slide)]
    groups, notes = find_fields(paths)
    slides += [open_slide(files, mpp) for files in groups]
    for note in notes:
        logging.getLogger(__name__).warning(note)
    if not slides:
        raise SlideError("No image was given to count.")
    return list({slide.identity: slide for slide in slides}.values())


def _field_of_named_files(images: Sequence[Slide | SlidePath], her2: str | None, cen17: str | None) -> Slide | None:
    """The image of HER2, CEN17 and the counterstain, in that order, if the probes are given as two of the files."""
    paths = list(dict.fromkeys(Path(image) for image in images if not isinstance(image, Slide)))
    probes = [[path for path in paths if name and Path(name) in (path, Path(path.name))] for name in (her2, cen17)]
    if not any(probes):
        return None
    others = [path for path in paths if [path] not in probes]
    if len(images) != LEAST_CHANNELS or len(paths) != LEAST_CHANNELS or len(others) != 1:
        raise SlideError("To name the probes by their files, give the three files of one field, and name two of them.")
    return open_slide([*probes[0], *probes[1], *others])


def region_of(slide: Slide, roi: Region | None, meanings: Meanings | None = None) -> shapely.Geometry | None:
    """The part of a slide that `roi` stands for; None is all of it."""
    if isinstance(roi, str | PathLike):
        return read_region(Path(roi), slide.frame, meanings)
    return (
        None if roi is None else slide.part(valid_area(roi if isinstance(roi, shapely.Geometry) else shapely.box(*roi)))
    )


def _loaded(model: Model | Named, device: str) -> Model:
    return model if isinstance(model, Model) else load_model(model, device)


@contextmanager
def _working_in(case: Case | Named | None) -> Iterator[Case]:
    if case:
        yield case if isinstance(case, Case) else open_case(case, create=True)
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield open_case(folder, create=True)
