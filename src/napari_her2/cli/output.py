"""What the commands print: results on stdout, progress on stderr."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from typer import echo

if TYPE_CHECKING:
    from napari_her2.assays.ihc.result import IhcResult
    from napari_her2.assays.ish.result import IshResult
    from napari_her2.assays.metastasis.result import SlideResult
    from napari_her2.assays.metastasis.staging import Stage
    from napari_her2.cases.slides import SlideRecord
    from napari_her2.networks.cards import ModelCard
    from napari_her2.progress import Progress
    from napari_her2.results.summary import Summary
    from napari_her2.slides.slide import Slide

_LISTED = 10


def print_json(value: dict[str, Any]) -> None:
    echo(json.dumps(value, indent=2, allow_nan=False))


def print_slide(slide: Slide, as_json: bool) -> None:
    from napari_her2.geometry.units import contradiction

    facts = {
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
        "objective": slide.objective,
        "bounds": slide.bounds and slide.bounds._asdict(),
        "other_scenes": slide.other_scenes,
    }
    if as_json:
        return print_json(facts)
    for name, value in (facts | {"mpp": f"{slide.mpp:.4g} µm" if slide.mpp else "unknown"}).items():
        if value:
            echo(f"{name:13}{', '.join(map(str, value)) if isinstance(value, list) else value}")
    return None


def print_notes(slides: Iterable[SlideRecord], as_json: bool) -> None:
    """JSON holds them too, but whoever pipes that into a file must still be told."""
    for slide in slides:
        for note in slide.notes:
            echo(f"Note on {slide.name}: {note}", err=as_json)


def print_nodes(results: Sequence[SlideResult], stage: Stage, as_json: bool) -> None:
    print_notes((result.slide for result in results), as_json)
    if as_json:
        return print_json({"slides": [result.to_json() for result in results], **stage.to_json()})
    for result in results:
        echo(f"{result.slide.name}{f' ({result.status})' if result.category else ''}: {result.headline()}")
        for kind, finds in (("deposit", result.deposits), ("candidate", result.candidates)):
            for find in finds[:_LISTED]:
                x, y = find.point
                echo(f"  {kind:10}{find.size_mm:7.3f} mm  score {find.score:.2f}  at x {x:.0f}, y {y:.0f}")
            if len(finds) > _LISTED:
                echo(f"  and {len(finds) - _LISTED} more; --json lists them all")
        if result.more_candidates:
            echo(f"  Further candidates, which come up as these are decided: {result.more_candidates}.")
    echo(f"Case: {stage.headline()}")
    return None


def print_grades(results: list[IhcResult], as_json: bool) -> None:
    from napari_her2.results.summary import graded_json

    print_notes((result.slide for result in results), as_json)
    if as_json:
        return print_json(graded_json(results))
    for result in results:
        echo(f"{result.slide.name}{f' ({result.state})' if result.score else ''}: {result.headline()}")
        shares = ", ".join(f"{label} {share:.1%}" for label, share in (result.fractions or {}).items())
        own = [f"By the model alone: {result.automatic_label}."] if result.uncorrected and result.patches else []
        for line in [f"Of the tumour: {shares}."] * bool(result.score) + own + result.details():
            echo(f"  {line}")
    return None


def print_count(result: IshResult, as_json: bool) -> None:
    print_notes((field.slide for field in result.fields), as_json)
    if as_json:
        return print_json(result.to_json())
    echo(f"ISH{f' ({result.state})' if result.group else ''}: {result.headline()}")
    for line in filter(None, [result.verdict.comment, *result.prompts, *result.facts()]):
        echo(f"  {line}")
    return None


def print_summary(summary: Summary) -> None:
    if summary.nodes or not (summary.ihc or summary.ish):
        print_nodes(summary.nodes, summary.stage, as_json=False)
    print_grades(summary.ihc, as_json=False)
    if summary.ish:
        print_count(summary.ish, as_json=False)
    if summary.ihc or summary.ish:
        echo(summary.her2_headline())


def print_models(cards: dict[str, ModelCard], parameters: dict[str, int | None], as_json: bool) -> None:
    if as_json:
        listed = [
            {"name": name, **card.model_dump(mode="json", exclude={"settings"}), "classes": card.reported_classes}
            for name, card in cards.items()
        ]
        sizes = [{"name": name, "parameters": count} for name, count in parameters.items()]
        return print_json({"models": listed, "architectures": sizes})
    for name, card in cards.items():
        echo("\n  ".join([f"{name}:", *card.describe()]))
    echo("Architectures, with their parameters at three classes:")
    for name, count in parameters.items():
        echo(f"  {name:18}{'needs the papers extra' if count is None else f'{count:>12,}'}")
    return None


def print_figures(figures: dict[str, Any], indent: str = "") -> None:
    for name, value in figures.items():
        if isinstance(value, dict) and any(isinstance(item, dict) for item in value.values()):
            echo(f"{indent}{name}:")
            print_figures(value, indent + "  ")
        elif isinstance(value, dict):
            echo(f"{indent}{name}: {', '.join(f'{key} {item}' for key, item in value.items() if item is not None)}")
        elif isinstance(value, list) and value:
            echo(f"{indent}{name}:")
            for item in value:
                echo(f"{indent}  {item}")
        elif value not in (None, []):
            echo(f"{indent}{name}: {value}")


@contextmanager
def progress_bar(name: str) -> Iterator[Callable[[Progress], None]]:
    """A bar on a terminal; in a log, one line."""
    from rich import console, progress

    stderr = console.Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task(name)

        def report(step: Progress) -> None:
            description = f"{name}: {step.stage.lower()}"
            if description != bar.tasks[0].description:
                bar.reset(task, description=description)
                if bar.disable and step.stage in ("Segmenting", "Grading", "Counting", "Training"):
                    echo(description, err=True)
            bar.update(task, completed=step.done, total=step.total)

        yield report
