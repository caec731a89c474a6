"""What the commands print: results on stdout, progress on stderr."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from typer import echo

if TYPE_CHECKING:
    from napari_her2.assays.base import Assay, Conclusion, Result
    from napari_her2.progress import Progress
    from napari_her2.results.case import Case


def print_json(value: dict[str, Any]) -> None:
    """Print one JSON object."""
    echo(json.dumps(value, indent=2, allow_nan=False))


def print_results(assay: Assay[Any], results: Sequence[Result], conclusion: Conclusion | None, as_json: bool) -> None:
    """Print some of an assay's results, and what all of the case's say together."""
    for result in results:
        for slide, note in result.notes:  # JSON holds them too, but whoever pipes that into a file must still be told
            echo(f"Note on {slide.name}: {note}", err=as_json)
    if as_json:
        return print_json(assay.to_json(results, conclusion))
    for result in results:
        echo(f"{result.name}{f' ({result.review_state})' * result.assessable}: {result.headline()}")
        for line in (
            result.lines() + ["To go on all the same, and on the record, give --overrule."] * result.overrulable
        ):
            echo(f"  {line}")
    if conclusion:
        echo(f"Case: {conclusion.headline()}")
    return None


def print_in_case(case: Case, assay: Assay[Any], results: Sequence[Result], as_json: bool) -> None:
    """The same, with the conclusion taken from the case."""
    print_results(assay, results, assay.conclude(case.results(assay.name), case.slides), as_json)


def print_case(case: Case, as_json: bool, **first: object) -> None:
    """Print all of a case's results. In JSON, the entries `first` come before them."""
    from napari_her2.assays.registry import ASSAYS

    if as_json:
        return print_json(first | case.to_json())
    summary = case.summary()
    for name, results in summary.results.items():
        if results or not summary.slides:
            print_results(ASSAYS[name], results, summary.conclusion(name), as_json=False)
    if summary.ihc or summary.ish:
        echo(summary.her2_headline())
    return None


def print_figures(figures: dict[str, Any], indent: str = "") -> None:
    """Print nested figures as an indented list."""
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
    """Show progress as a bar on a terminal, and in a log as one line."""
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
