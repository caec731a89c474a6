"""The commands that run an assay on whole slides."""

from collections.abc import Callable

from napari_her2.cli import output
from napari_her2.cli.options import (
    CaseFolder,
    Device,
    Json,
    ModelName,
    Mpp,
    NotTumour,
    Roi,
    SkipClass,
    Slides,
    Tumour,
    meanings_of,
)


def command_for(name: str) -> Callable[..., None]:
    """Make the command that runs the assay of this name on each slide, and prints the results."""

    def command(
        files: Slides,
        folder: CaseFolder,
        mpp: Mpp = None,
        roi: Roi = None,
        tumour: Tumour = None,
        not_tumour: NotTumour = None,
        skip: SkipClass = None,
        model: ModelName = name,
        device: Device = "auto",
        as_json: Json = False,
    ) -> None:
        from napari_her2.slides.opening import open_slide

        slides = [open_slide(file, mpp) for file in files]  # before torch is loaded, to name a bad file at once

        from napari_her2.assays.base import Request
        from napari_her2.assays.registry import find_assay
        from napari_her2.cases.database import is_case
        from napari_her2.inference.model import load_model
        from napari_her2.progress import finish
        from napari_her2.results.analyses import region_of
        from napari_her2.results.case import open_case
        from napari_her2.results.running import check, result_of, run

        assay, meanings = find_assay(name), meanings_of(tumour, not_tumour, skip)
        requests = [Request(assay, slide, region_of(slide, roi, meanings)) for slide in slides]
        check(open_case(folder) if is_case(folder) else None, requests, loaded := load_model(model, device))
        case, results = open_case(folder, create=True), []
        case.add_slides(slides, name)  # so that an interrupted command leaves no case that looks complete
        for request in requests:
            with output.progress_bar(request.slide.name) as report:
                results.append(result_of(case, request, finish(run(case, request, loaded), report)))
        output.print_in_case(case, assay, results, as_json)

    return command
