"""What the commands print: results on stdout, progress on stderr."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from typer import echo

if TYPE_CHECKING:
    from napari_her2.metastasis.result import SlideResult
    from napari_her2.metastasis.staging import Stage
    from napari_her2.networks.modelfile import ModelCard
    from napari_her2.progress import Progress
    from napari_her2.slides.slide import Slide

_LISTED = 10


def print_json(value: dict[str, Any]) -> None:
    echo(json.dumps(value, indent=2, allow_nan=False))


def print_slide(slide: Slide, as_json: bool) -> None:
    facts = {
        "path": str(slide.path),
        "format": slide.format,
        "width": slide.width,
        "height": slide.height,
        "mpp": slide.mpp,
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


def print_nodes(results: Sequence[SlideResult], stage: Stage, as_json: bool) -> None:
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
    echo(f"Case: {stage.headline()}")
    return None


def print_models(cards: dict[str, ModelCard], parameters: dict[str, int], as_json: bool) -> None:
    if as_json:
        listed = [{"name": name, **card.model_dump(mode="json", exclude={"settings"})} for name, card in cards.items()]
        sizes = [{"name": name, "parameters": count} for name, count in parameters.items()]
        return print_json({"models": listed, "architectures": sizes})
    for name, card in cards.items():
        echo(f"{name}: {card.architecture} at {card.mpp:g} µm a pixel, classes {', '.join(card.classes)}")
        for line in (*card.training_data, *(f"{figure}: {value:g}" for figure, value in card.figures.items())):
            echo(f"  {line}")
    echo("Architectures, with their parameters at three classes:")
    for name, count in parameters.items():
        echo(f"  {name:18}{count:>12,}")
    return None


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
                if bar.disable and step.stage == "Segmenting":
                    echo(description, err=True)
            bar.update(task, completed=step.done, total=step.total)

        yield report
