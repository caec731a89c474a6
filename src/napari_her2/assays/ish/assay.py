"""HER2 in situ hybridisation as an assay."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from napari_her2.assays.base import Assay, Export, Request, Row
from napari_her2.assays.ish import columns
from napari_her2.assays.ish.exchange import counts_plot, export_nuclei, export_numbers, field_picture, portrait
from napari_her2.assays.ish.result import IshResult
from napari_her2.assays.ish.review import IshReview
from napari_her2.assays.ish.stored import NAME
from napari_her2.assays.ish.tally import rounded_down
from napari_her2.cases.database import Database
from napari_her2.cases.slides import SlideRecord
from napari_her2.progress import Work

if TYPE_CHECKING:
    from napari_her2.inference.model import Model
    from napari_her2.training.task import Task


class Ish(Assay[IshResult]):
    """Counts HER2 and CEN17 in each nucleus of a case's FISH or DISH images, and derives the group."""

    name, task = NAME, "nuclei"
    title, action, subject = "HER2 in situ hybridisation", "Count signals", "HER2 and CEN17 in FISH or DISH"
    review = IshReview
    tables = {"nuclei": columns.NUCLEUS_COLUMNS}
    section = "assays/ish/section.html"
    spellings, name_words = "(her2)?(f|dd?|s|c)?ish(her2)?", "[fdsc]?ish"
    pooled = needs_kit = True
    picture, portrait = staticmethod(field_picture), staticmethod(portrait)
    plot, rounded_down = staticmethod(counts_plot), staticmethod(rounded_down)

    def check(self, request: Request, model: Model) -> None:
        from napari_her2.assays.ish.counting import check_input

        check_input(request, model)

    def run(self, database: Database, request: Request, model: Model) -> Work[int]:
        from napari_her2.assays.ish.counting import count

        return count(database, request, model)

    def rows(self, result: IshResult) -> Iterator[tuple[str, Row]]:
        return (("nuclei", row) for row in columns.nucleus_rows(result))

    def case_columns(self, results: Sequence[IshResult], slides: Sequence[SlideRecord]) -> Row:
        return columns.case_columns(results[0]) if results else {}

    def exports(self, result: IshResult) -> Iterator[Export]:
        for field in result.fields:
            yield Export(field.slide, "geojson", ".nuclei.geojson", partial(export_nuclei, result, field))
            yield Export(field.slide, "labels", ".nuclei.ome.tif", partial(export_numbers, field))

    def learning(self) -> Task:
        from napari_her2.assays.ish.learning import TASK

        return TASK
