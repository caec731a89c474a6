"""A case as one self-contained page of HTML."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from napari_her2 import __version__
from napari_her2.assays.ihc.exchange import GRADE_COLOURS
from napari_her2.assays.ish.plot import counts_plot
from napari_her2.assays.ish.tally import cut
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import SlideError
from napari_her2.guidelines.comments import group_comment
from napari_her2.reports import pictures
from napari_her2.results.case import Case
from napari_her2.slides.display import Display
from napari_her2.writing import replacing

_GALLERY = 40
_LISTED = 15


def write_report(case: Case, path: Path) -> None:
    summary = case.summary()

    @cache
    def display(record: SlideRecord) -> Display | None:
        try:
            return Display(record.open()).finished()
        except SlideError:
            return None

    def drawn(draw: Callable[[Display, Any], Any]) -> Callable[[SlideRecord, Any], Any]:
        return lambda record, subject: draw(shown, subject) if (shown := display(record)) else None

    counted = summary.ish.counted if summary.ish else []
    page = _template().render(
        name=case.folder.name,
        summary=summary,
        slides={record.id: record for record in case.slides},
        gallery=[counted[index] for index in np.linspace(0, len(counted) - 1, min(_GALLERY, len(counted)), dtype=int)],
        plot=summary.ish and counts_plot(summary.ish.tally, 330, 250),
        comment=summary.ish and group_comment(summary.ish.group, summary.ish.status),
        editors=_editors(case),
        colours={grade.label: colour for grade, colour in GRADE_COLOURS.items()},
        listed=_LISTED,
        cut=cut,
        when=_when,
        written=_when(datetime.now().isoformat()),
        version=__version__,
        **{
            draw.__name__: drawn(draw)
            for draw in (pictures.nodes_picture, pictures.ihc_picture, pictures.field_picture, pictures.portrait)
        },
    )
    with replacing(path) as partial:
        partial.write_text(page, "utf-8", "replace")  # a file's name need not be Unicode


def _editors(case: Case) -> dict[str, str]:
    """Who made how many of the corrections that stand, for each thing that can be reviewed."""
    reviews = {"ISH" if record.assay == "ish" else record.name: case.any_review(record) for record in case.slides}
    counts = {
        name: Counter(e.author for e in review.log.edits if e.kind != "reviewed") for name, review in reviews.items()
    }
    return {name: ", ".join(f"{count} by {author}" for author, count in made.items()) for name, made in counts.items()}


def _when(time: str) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%Y-%m-%d %H:%M %Z")


@cache
def _template() -> Any:
    loader = PackageLoader("napari_her2.reports", ".")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template("report.html")
