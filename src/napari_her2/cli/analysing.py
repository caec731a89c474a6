"""What the commands that run an assay on whole slides share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from napari_her2.cli import output

if TYPE_CHECKING:
    from napari_her2.annotations.meanings import Meanings


def analyse_slides(
    name: str,
    files: list[Path],
    folder: Path,
    mpp: float | None,
    roi: Path | None,
    meanings: Meanings,
    model: str,
    device: str,
    as_json: bool,
) -> None:
    """Run the assay of this name on each slide, and print the results."""
    from napari_her2.slides.opening import open_slide

    slides = [open_slide(file, mpp) for file in files]  # before torch is loaded, so that a bad file is named at once

    from napari_her2.assays.base import Request
    from napari_her2.assays.registry import find_assay
    from napari_her2.cases.database import is_case
    from napari_her2.inference.model import load_model
    from napari_her2.progress import finish
    from napari_her2.results.analyses import region_of
    from napari_her2.results.case import open_case
    from napari_her2.results.running import check, result_of, run

    assay = find_assay(name)
    requests = [Request(assay, slide, region_of(slide, roi, meanings)) for slide in slides]
    check(open_case(folder) if is_case(folder) else None, requests, loaded := load_model(model, device))
    case, results = open_case(folder, create=True), []
    case.add_slides(slides, name)  # so that an interrupted command leaves no case that looks complete
    for request in requests:
        with output.progress_bar(request.slide.name) as report:
            results.append(result_of(case, request, finish(run(case, request, loaded), report)))
    output.print_in_case(case, assay, results, as_json)
