"""The commands for many cases at once."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from napari_her2.cli import output
from napari_her2.cli.options import Device, Json, NotTumour, SkipClass, Tumour, meanings_of
from napari_her2.progress import finish


def batch(
    source: Annotated[Path, typer.Argument(metavar="MANIFEST | FOLDER")],
    out: Annotated[Path, typer.Option(help="The folder that gets a folder for each case.")],
    workers: Annotated[int | None, typer.Option(help="How many processes to start on this machine.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A running dask scheduler.")] = None,
    assay: Annotated[str | None, typer.Option(help="metastasis, ihc or ish, where the source does not say.")] = None,
    kit: Annotated[str | None, typer.Option(help="The ISH kit, where the source does not say.")] = None,
    mpp: Annotated[float | None, typer.Option(help="Microns per pixel of the slides that give none.")] = None,
    tumour: Tumour = None,
    not_tumour: NotTumour = None,
    skip: SkipClass = None,
    model: Annotated[list[str] | None, typer.Option(help="A model file, in place of its task's bundled one.")] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Analyse a cohort into case folders. A second run does only what is missing or changed."""
    from napari_her2.batch.folder import read_folder
    from napari_her2.batch.manifest import read_manifest

    defaults = {
        name: str(value) for name, value in {"assay": assay, "kit": kit, "mpp": mpp}.items() if value is not None
    }
    entries, notes = (read_folder if source.is_dir() else read_manifest)(source, defaults)
    for note in notes:
        typer.echo(note, err=True)

    from napari_her2.batch.cohort import run_cohort

    meanings = meanings_of(tumour, not_tumour, skip)
    with output.progress_bar(source.name) as bar:
        outcomes = finish(run_cohort(entries, out, workers, scheduler, tuple(model or ()), device, meanings), bar)
    counts = Counter(dict.fromkeys(("done", "unchanged", "failed"), 0))
    counts.update(outcome.state for outcome in outcomes)
    if as_json:
        slides = [
            {
                "case": o.entry.case,
                "path": str(o.entry.paths[0]),
                "assay": o.entry.assay,
                "state": o.state,
                "reason": o.reason,
            }
            for o in outcomes
        ]
        output.print_json({"slides": slides, **counts, "notes": notes})
    else:
        for outcome in (outcome for outcome in outcomes if outcome.reason):
            typer.echo(f"{outcome.entry.case}, {outcome.entry.paths[0].name}: {outcome.reason}")
        typer.echo(", ".join(f"{count} {state}" for state, count in counts.items()) + ".")
    if counts["failed"]:
        raise typer.Exit(1)


def export(
    folders: Annotated[list[Path], typer.Argument(metavar="CASE...", help="Cases, or folders of cases.")],
    to: Annotated[Path, typer.Option(help="The folder to write to; several cases get a folder each in it.")],
    csv: Annotated[bool, typer.Option("--csv", help="Tables of cases, slides, deposits and nuclei.")] = False,
    geojson: Annotated[bool, typer.Option("--geojson", help="Outlines for QuPath.")] = False,
    masks: Annotated[bool, typer.Option("--masks", help="Masks of node slides as pyramidal OME-TIFF.")] = False,
    report: Annotated[bool, typer.Option("--report", help="A page of HTML for each case.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")] = False,
    as_json: Json = False,
) -> None:
    """Write results for other programs; without a choice, in every form."""
    from napari_her2.reports.exporting import FORMS, export_cases
    from napari_her2.results.library import cases_in

    forms = {form for form, wanted in zip(FORMS, (csv, geojson, masks, report), strict=True) if wanted} or set(FORMS)
    cases = [case for folder in folders for case in cases_in(folder) or [folder]]
    with output.progress_bar(to.name) as bar:
        written = finish(export_cases(cases, to, forms, overwrite), bar)
    if as_json:
        output.print_json({"files": list(map(str, written))})
    else:
        typer.echo("\n".join(map(str, written)) or "There is nothing to export.")
