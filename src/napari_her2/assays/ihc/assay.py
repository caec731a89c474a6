"""HER2 immunohistochemistry as an assay."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from napari_her2.assays.base import Assay, Export, Request, Row
from napari_her2.assays.ihc.exchange import GRADE_COLOURS, export_grades, ihc_picture
from napari_her2.assays.ihc.result import IhcResult
from napari_her2.assays.ihc.review import IhcReview
from napari_her2.assays.ihc.stored import NAME
from napari_her2.cases.database import Database
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import ModelError
from napari_her2.guidelines.her2 import Score
from napari_her2.guidelines.patches import CLASSES, OTHER
from napari_her2.progress import Work

if TYPE_CHECKING:
    from napari_her2.inference.model import Model
    from napari_her2.training.task import Task

_SHARES = {label: "share_" + label.replace("+", "").replace(".", "_") for label in CLASSES[1:]}


class Ihc(Assay[IhcResult]):
    """Grades the patches of a HER2 slide stained with DAB, and derives its score."""

    name = task = NAME
    title, action, subject = "HER2 immunohistochemistry", "Grade HER2", "immunohistochemistry with DAB"
    review = IhcReview
    tables = {
        NAME: f"""case slide score score_low score_high final_score paper_score note needs_review complete reason
            {" ".join(_SHARES.values())} tumour_mm2 tissue_mm2 possible_controls area_confirmed mpp model status
            automatic_score ultralow notes unassessed_mm2 to_look_at overruled"""
    }
    section = "assays/ihc/section.html"
    spellings, name_words = "(her2)?(ihc|immunohistochemistry)(her2)?", "ihc|her2"
    picture = staticmethod(ihc_picture)
    colours = {grade.label: colour for grade, colour in GRADE_COLOURS.items()}

    def check(self, request: Request, model: Model) -> None:
        fits = model.card.settings.is_grader and set(Score) <= set(model.card.classes) <= {*CLASSES, OTHER}
        if model.card.task != NAME or not fits:
            raise ModelError(f"The model {model.name} is not made for grading HER2.")
        model.view(request.slide, request.slide.require_mpp())

    def run(self, database: Database, request: Request, model: Model) -> Work[int]:
        from napari_her2.assays.ihc.grading import grade

        return grade(database, request.slide, model, request.area, request.first, request.overrule)

    def rows(self, result: IhcResult) -> Iterator[tuple[str, Row]]:
        low, high = result.range or (None, None)
        row = {"slide": result.name, "score_low": low, "score_high": high, "possible_controls": len(result.suspects)}
        shares = {_SHARES[label]: round(share, 5) for label, share in (result.fractions or {}).items()}
        yield NAME, result.to_json() | shares | row

    def case_columns(self, results: Sequence[IhcResult], slides: Sequence[SlideRecord]) -> Row:
        return {"ihc_score": max((result.score for result in results if result.score), default=None)}

    def exports(self, result: IhcResult) -> Iterator[Export]:
        yield Export(result.slide, "geojson", ".her2.geojson", partial(export_grades, result))

    def learning(self) -> Task:
        from napari_her2.assays.ihc.learning import TASK

        return TASK
