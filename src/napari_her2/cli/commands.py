"""The commands. Each imports what it needs when it runs, which keeps `--help` quick."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from napari_her2 import __version__
from napari_her2.cli import cohorts, output, training
from napari_her2.cli.options import Device, Json, NotTumour, SkipClass, Tumour, meanings_of
from napari_her2.errors import Her2Error

Mpp = Annotated[float | None, typer.Option(help="Microns per pixel, where the file lacks them or is wrong.")]
ModelName = Annotated[str, typer.Option(help="A bundled model's name, or a model file.")]
Overrule = Annotated[
    bool, typer.Option("--overrule", help="Go on despite a refusal of the stain or the tissue, on the record.")
]
CaseFolder = Annotated[Path, typer.Option("--case", help="The case's folder; made if it does not exist.")]

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, typer.Option("--version", callback=_print_version)] = False) -> None:
    """Breast pathology on whole slides. Without a command, opens the viewer on any slides or cases given."""


@app.command()
def view(paths: Annotated[list[Path] | None, typer.Argument(metavar="[SLIDE | CASE]...")] = None) -> None:
    """Open the viewer. This is the default command."""
    from napari_her2.gui.launch import launch

    for path in paths or []:
        if not path.exists():
            raise Her2Error(f"'{path}' is neither a file, a folder nor a command; see napari-her2 --help.")
    launch(paths or [])


@app.command()
def info(
    files: Annotated[list[Path], typer.Argument(metavar="SLIDE", help="A slide, or one file for each channel.")],
    mpp: Mpp = None,
    as_json: Json = False,
) -> None:
    """Print a slide's size, pixel size, levels and channels."""
    from napari_her2.geometry.units import contradiction
    from napari_her2.slides.opening import open_slide

    slide = open_slide(files, mpp)
    stated = {
        "path": str(slide.path),
        "format": slide.format,
        "width": slide.width,
        "height": slide.height,
        "mpp": slide.mpp,
        "notes": list(filter(None, [contradiction(slide.mpp, slide.file_mpp)])),
        "reason": None if slide.mpp else "The file gives no plausible size for square pixels.",
        "downsamples": slide.downsamples,
        "channels": list(slide.channels),
        "dtype": str(slide.dtype),
        "planes": slide.planes,
        "unread_planes": slide.unread_planes,
        "objective": slide.objective,
        "bounds": slide.bounds and slide.bounds._asdict(),
        "other_scenes": slide.other_scenes,
    }
    if as_json:
        return output.print_json(stated)
    for name, value in (stated | {"mpp": f"{slide.mpp:.4g} µm" if slide.mpp else "unknown"}).items():
        if value:
            typer.echo(f"{name:14}{', '.join(map(str, value)) if isinstance(value, list) else value}")
    return None


def _command_for(name: str) -> Callable[..., None]:
    """Make the command that runs the assay of this name on each slide, and prints the results."""

    def command(
        files: Annotated[list[Path], typer.Argument(metavar="SLIDE...")],
        folder: CaseFolder,
        mpp: Mpp = None,
        roi: Annotated[Path | None, typer.Option(help="Analyse only what this file outlines.")] = None,
        tumour: Tumour = None,
        not_tumour: NotTumour = None,
        skip: SkipClass = None,
        overrule: Overrule = False,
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
        requests = [Request(assay, slide, region_of(slide, roi, meanings), overrule=overrule) for slide in slides]
        check(open_case(folder) if is_case(folder) else None, requests, loaded := load_model(model, device))
        case, results = open_case(folder, create=True), []
        case.add_slides(slides, name)  # so that an interrupted command leaves no case that looks complete
        for request in requests:
            with output.progress_bar(request.slide.name) as report:
                results.append(result_of(case, request, finish(run(case, request, loaded), report)))
        output.print_in_case(case, assay, results, as_json)

    return command


app.command("segment", help="Find and measure metastases on H&E slides of lymph nodes.")(_command_for("metastasis"))
app.command("grade", help="Grade HER2 IHC slides.")(_command_for("ihc"))


@app.command()
def count(
    files: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="The fields of one case.")],
    folder: CaseFolder,
    kit: Annotated[str | None, typer.Option(help="pathvysion, dako, zytolight or ventana.")] = None,
    her2: Annotated[str | None, typer.Option(help="HER2's colour, or its channel's name or number.")] = None,
    cen17: Annotated[str | None, typer.Option(help="The same for CEN17.")] = None,
    counterstain: Annotated[str | None, typer.Option(help="The nuclei's channel, unless it is named DAPI.")] = None,
    ihc: Annotated[str | None, typer.Option(metavar="SCORE", help="The IHC score of the same block.")] = None,
    nucleus_px: Annotated[float | None, typer.Option(help="A nucleus's width, in place of the measured one.")] = None,
    mpp: Mpp = None,
    roi: Annotated[Path | None, typer.Option(help="A file that outlines the invasive tumour.")] = None,
    tumour: Tumour = None,
    not_tumour: NotTumour = None,
    skip: SkipClass = None,
    overrule: Overrule = False,
    model: ModelName = "nuclei",
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Count HER2 and CEN17 signals per nucleus in FISH or DISH."""
    from napari_her2.guidelines.kits import choose_kit

    choose_kit(kit, her2, cen17)

    from napari_her2.assays.registry import ASSAYS
    from napari_her2.results.analyses import count_signals

    with output.progress_bar(folder.name) as report:
        result = count_signals(
            files,
            folder,
            kit=kit,
            her2=her2,
            cen17=cen17,
            counterstain=counterstain,
            ihc=ihc,
            roi=roi,
            meanings=meanings_of(tumour, not_tumour, skip),
            mpp=mpp,
            nucleus_px=nucleus_px,
            overrule=overrule,
            model=model,
            device=device,
            progress=report,
        )
    output.print_results(ASSAYS["ish"], [result], None, as_json)


@app.command()
def annotate(
    slide: Path,
    file: Annotated[Path, typer.Argument(help="QuPath GeoJSON, ASAP XML, ImageScope XML or NDPA.")],
    folder: CaseFolder,
    mpp: Mpp = None,
    tumour: Tumour = None,
    not_tumour: NotTumour = None,
    skip: SkipClass = None,
    assay: Annotated[str | None, typer.Option(help="metastasis, ihc or ish, for a slide not yet analysed.")] = None,
    as_json: Json = False,
) -> None:
    """Bring in outlines from another program: deposits on a node slide, and else the invasive tumour."""
    from napari_her2.results.case import assay_of, open_case
    from napari_her2.slides.opening import open_slide

    opened = open_slide(slide, mpp)
    case = open_case(folder, create=True)
    typer.echo(case.annotate(opened, file, meanings_of(tumour, not_tumour, skip), assay).summary(), err=True)
    record = case.record(opened)
    output.print_in_case(case, assay_of(record), [case.any_review(record).result], as_json)


@app.command()
def remove(
    files: Annotated[list[Path], typer.Argument(metavar="SLIDE...", help="Its file, its last place, or its name.")],
    folder: Annotated[Path, typer.Option("--case", help="The case's folder.")],
    as_json: Json = False,
) -> None:
    """Take slides out of a case, which withdraws its review. Their files are left alone."""
    from napari_her2.results.case import open_case

    case = open_case(folder)
    records = list(dict.fromkeys(map(case.lookup, files)))
    for record in records:
        case.remove_slide(record)
        typer.echo(f"{record.name} is out of the case. Adding it again brings its corrections back.", err=True)
    output.print_case(case, as_json, removed=[str(record.path) for record in records])


@app.command()
def show(folder: Annotated[Path, typer.Argument(metavar="CASE")], as_json: Json = False) -> None:
    """Print a case's current results, corrections applied."""
    from napari_her2.results.case import open_case

    output.print_case(open_case(folder), as_json)


@app.command()
def models(as_json: Json = False) -> None:
    """List the bundled models and the architectures."""
    from napari_her2.networks.architectures import ARCHITECTURES
    from napari_her2.networks.building import count_parameters
    from napari_her2.networks.cards import bundled_models, read_card

    cards = {name: read_card(path) for name, path in bundled_models().items()}
    parameters = {name: count_parameters(each) for name, each in ARCHITECTURES.items()}
    if as_json:
        listed = [
            {"name": name, **card.model_dump(mode="json", exclude={"settings"}), "classes": card.reported_classes}
            for name, card in cards.items()
        ]
        sizes = [{"name": name, "parameters": size} for name, size in parameters.items()]
        return output.print_json({"models": listed, "architectures": sizes})
    for name, card in cards.items():
        typer.echo("\n  ".join([f"{name}:", *card.describe()]))
    typer.echo("Architectures, with their parameters at three classes:")
    for name, size in parameters.items():
        typer.echo(f"  {name:18}{'needs the papers extra' if size is None else f'{size:>12,}'}")
    return None


for command in (cohorts.export, cohorts.batch, training.train, training.evaluate, training.dataset):
    app.command()(command)
