"""What `segment` and `grade` share."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_her2.cli.output import progress_bar

if TYPE_CHECKING:
    from napari_her2.annotations.meanings import Meanings
    from napari_her2.results.case import Case


def analyse_slides(
    assay: str,
    files: list[Path],
    folder: Path,
    mpp: float | None,
    roi: Path | None,
    meanings: Meanings,
    model: str,
    device: str,
) -> tuple[Case, list[Any]]:
    from napari_her2.results.case import open_case
    from napari_her2.slides.opening import open_slide

    slides = [open_slide(file, mpp) for file in files]

    from napari_her2.cases.database import is_case
    from napari_her2.inference.model import load_model
    from napari_her2.results.analyses import analyse, region_of
    from napari_her2.results.requests import Request
    from napari_her2.results.running import check

    requests = [Request(assay, slide, region_of(slide, roi, meanings)) for slide in slides]
    loaded = load_model(model, device)
    known = open_case(folder) if is_case(folder) else None
    for request in requests:
        check(replace(request, slide=known.calibrated(request.slide)) if known else request, loaded)
    case = known or open_case(folder, create=True)
    case.add_slides(slides, assay)  # so that an interrupted command leaves no case that looks complete
    results = []
    for request in requests:
        with progress_bar(request.slide.name) as report:
            results.append(analyse(case, request, loaded, report))
    return case, results
