"""A case as one self-contained page of HTML."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from napari_her2 import __version__
from napari_her2.assays.registry import ASSAYS
from napari_her2.assays.unassessed import ARTEFACT_COLOURS
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import SlideError
from napari_her2.guidelines.her2 import group_comment
from napari_her2.pictures.canvas import Canvas
from napari_her2.results.case import Case
from napari_her2.slides.display import Display
from napari_her2.writing import replacing

_TEMPLATES = Environment(loader=PackageLoader("napari_her2", "."), autoescape=True, undefined=StrictUndefined)


def write_report(case: Case, path: Path) -> None:
    """Write the report, in which each assay fills in its own section."""
    summary, slides = case.summary(), ExitStack()

    @cache
    def display(record: SlideRecord) -> Display | None:
        try:
            return Display(slides.enter_context(record.open())).finished()
        except SlideError:
            return None

    def draw(picture: Callable[[Display, Any], Canvas], record: SlideRecord, subject: Any) -> Canvas | None:
        return picture(shown, subject) if (shown := display(record)) else None

    with slides:
        page = _TEMPLATES.get_template("reports/report.html").render(
            name=case.folder.name,
            summary=summary,
            assays=ASSAYS,
            slides={record.id: record for record in summary.slides},
            draw=draw,
            artefact_colours=ARTEFACT_COLOURS,
            group_comment=group_comment,
            editors=_editors(case),
            when=_when,
            written=_when(datetime.now().isoformat()),
            version=__version__,
        )
    with replacing(path) as partial:
        partial.write_text(page, "utf-8", "replace")  # a file's name need not be Unicode


def _editors(case: Case) -> list[str]:
    """Who made how many of the corrections that stand, in the order of the summary's signatures."""
    logs = (review.log.edits for assay in ASSAYS for review in case.reviews(assay))
    counts = (Counter(edit.author for edit in edits if edit.kind != "reviewed") for edits in logs)
    return [", ".join(f"{count} by {author}" for author, count in made.items()) for made in counts]


def _when(time: str) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%Y-%m-%d %H:%M %Z")
