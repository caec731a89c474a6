"""Lymph-node metastases as an assay."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from napari_her2.assays.base import Assay, Export, Request, Row
from napari_her2.assays.metastasis.exchange import export_geojson, export_mask, nodes_picture
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.assays.metastasis.review import NodeReview
from napari_her2.assays.metastasis.staging import Stage, stage
from napari_her2.assays.metastasis.stored import NAME
from napari_her2.cases.database import Database
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import ModelError
from napari_her2.progress import Work

if TYPE_CHECKING:
    from napari_her2.inference.model import Model
    from napari_her2.training.task import Task


class Metastasis(Assay[NodeResult]):
    """Finds, measures and stages the tumour on H&E slides of lymph nodes."""

    name = task = NAME
    title, action, subject = "Lymph nodes", "Segment metastases", "lymph nodes in H&E"
    review = NodeReview
    tables = {
        "slides": """case slide category complete reason largest_deposit_mm tumour_mm2 tissue_mm2 mpp model status
            automatic_category more_candidates notes final_category unassessed_mm2 to_look_at overruled
            nodes cells_in_doubt""",
        "deposits": """case slide kind category size_mm area_mm2 score confirmed node x_px y_px status
            cells node_number site""",
        "nodes": """case slide number node category size_mm area_mm2 largest_deposit_mm cells extension
            suggested_extension nodule confirmed over_200_cells x_px y_px status""",
    }
    section = "assays/metastasis/section.html"
    spellings, name_words = "metastases|(sentinel)?(lymph)?nodes?|s?ln", "nodes?|s?ln|lymph|metastas[ie]s"
    holds_unassigned = True
    picture = staticmethod(nodes_picture)

    def check(self, request: Request, model: Model) -> None:
        if model.card.task != NAME or model.card.settings.is_grader or "tumour" not in model.classes:
            raise ModelError(f"The model {model.name} is not made for finding metastases.")
        model.view(request.slide, request.slide.require_mpp())

    def run(self, database: Database, request: Request, model: Model) -> Work[int]:
        from napari_her2.assays.metastasis.segmenting import segment

        return segment(database, request.slide, model, request.area, request.first, request.overrule)

    def conclude(self, results: Sequence[NodeResult], slides: Sequence[SlideRecord]) -> Stage:
        unclaimed = (slide for slide in slides if not slide.claimed and not slide.is_placeholder)
        return stage(results, [slide.name for slide in unclaimed if slide.assay not in (None, NAME)])

    def rows(self, result: NodeResult) -> Iterator[tuple[str, Row]]:
        cells, nodes = result.to_json(), len(result.nodes) if result.outlined else None
        yield "slides", cells | {"slide": result.name, "largest_deposit_mm": result.largest_deposit_mm, "nodes": nodes}
        for table, kind in (("deposits", "deposit"), ("deposits", "candidate"), ("nodes", "node")):
            for each in cells[f"{kind}s"]:
                yield table, each | {"slide": result.name, "kind": kind, "x_px": each["x"], "y_px": each["y"]}

    def case_columns(self, results: Sequence[NodeResult], slides: Sequence[SlideRecord]) -> Row:
        whole = self.conclude(results, slides)
        row = whole.to_json() | {"pn_stage_reason": whole.reason}
        if any(result.tumour_mm2 is not None for result in results):
            row["deposits"] = sum(len(result.deposits) for result in results)
            row["candidates"] = sum(len(result.candidates) for result in results)
            row["more_candidates"] = sum(result.more_candidates for result in results)
        return row | {"node_slides": len(results)}

    def exports(self, result: NodeResult) -> Iterator[Export]:
        yield Export(result.slide, "geojson", ".metastases.geojson", partial(export_geojson, result))
        if result.slide.mpp:
            yield Export(result.slide, "masks", ".metastases.ome.tif", partial(export_mask, result))

    def learning(self) -> Task:
        from napari_her2.assays.metastasis.learning import TASK

        return TASK
