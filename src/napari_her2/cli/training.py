"""The commands that train and evaluate models."""

import json
from pathlib import Path
from typing import Annotated

import typer

from napari_her2.cli import output
from napari_her2.cli.options import Device, Json
from napari_her2.progress import Progress, finish

Task = Annotated[str, typer.Argument(metavar="TASK", help="metastasis, ihc or nuclei.")]
Data = Annotated[list[Path], typer.Option(metavar="PATH...", help="Cases, folders of cases, or folders of images.")]
Mpp = Annotated[float | None, typer.Option(help="Microns per pixel of images that do not give their own.")]


def train(
    task: Task,
    data: Data,
    out: Annotated[Path, typer.Option(help="The new model's file, which must not exist.")],
    start: Annotated[str | None, typer.Option("--from", help="The model to start from; else the bundled one.")] = None,
    recipe: Annotated[str, typer.Option(help="fine-tune, continue, compact, or one of the papers'.")] = "fine-tune",
    minutes: Annotated[float | None, typer.Option(help="A time budget.")] = None,
    steps: Annotated[int | None, typer.Option(help="In place of the recipe's number.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="In place of the recipe's.")] = None,
    tile: Annotated[int | None, typer.Option(help="The side of a batch in pixels, in place of the recipe's.")] = None,
    pretrained: Annotated[bool, typer.Option(help="Whether the papers' recipes download ImageNet weights.")] = True,
    seed: int = 0,
    mpp: Mpp = None,
    device: Device = "auto",
    as_json: Json = False,
    events: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Train a model on corrections or on labelled images. Run again after a crash, it carries on."""
    from napari_her2.retraining.job import Plan, train_model

    plan = Plan(
        task, tuple(data), out, start, recipe, minutes, steps, learning_rate, tile, pretrained, seed, mpp, device
    )
    if events:
        return typer.echo(json.dumps({"report": finish(train_model(plan), _tell_the_panel)}))
    with output.progress_bar(out.name) as bar:
        report = finish(train_model(plan), bar)
    if as_json:
        return output.print_json(report)
    return typer.echo(
        "\n".join([*report["notes"], *report["summary"], f"Written to {out} after {report['steps']:,} steps."])
    )


def _tell_the_panel(progress: Progress) -> None:
    event = {"stage": progress.stage, "share": progress.done / (progress.total or 1)}
    if history := progress.preview:
        event |= {"losses": history.smoothed(), "checks": history.checks}
    typer.echo(json.dumps(event))


def evaluate(
    task: Task,
    data: Data,
    model: Annotated[str | None, typer.Option(help="A model file; else the bundled model.")] = None,
    plots: Annotated[Path | None, typer.Option(help="A folder for the plots, as SVG.")] = None,
    mpp: Mpp = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score a model on labelled data."""
    from napari_her2.inference.model import load_model
    from napari_her2.retraining.assessing import assess, write_plots
    from napari_her2.retraining.gathering import find_task

    loaded = load_model(model or find_task(task).name, device)
    with output.progress_bar(loaded.name) as bar:
        evaluation = finish(assess(task, data, loaded, mpp), bar)
    figures = evaluation.figures | {"plots": [str(path) for path in write_plots(evaluation, plots)] if plots else []}
    if as_json:
        output.print_json(figures)
    else:
        output.print_figures(figures)


def dataset(
    task: Task,
    data: Data,
    to: Annotated[Path, typer.Option(help="A new or empty folder.")],
    form: Annotated[str, typer.Option(help="masks, classes or annotations.")] = "masks",
    mpp: Mpp = None,
    as_json: Json = False,
) -> None:
    """Write corrections as a training set."""
    from napari_her2.retraining.exporting import export_training_set

    with output.progress_bar(to.name) as bar:
        count = finish(export_training_set(task, data, to, form, mpp), bar)
    if as_json:
        output.print_json({"folder": str(to), "images": count})
    else:
        typer.echo(f"{count:,} written to {to}.")
