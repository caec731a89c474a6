"""HER2 in situ hybridisation as an assay."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from napari_her2.assays.base import Assay, Export, Request, Row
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
    tables = {
        "nuclei": """case image nucleus counted skip_reason her2 cen17 her2_automatic cen17_automatic her2_estimated
            cen17_estimated her2_second cen17_second corrected x_px y_px area_px2 status"""
    }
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
        for field in result.fields:
            for nucleus, skip in field.nuclei.items():
                row: Row = {
                    "image": field.slide.name,
                    "nucleus": nucleus.number,
                    "counted": skip is None,
                    "skip_reason": skip,
                    "corrected": nucleus.decided,
                    "x_px": round(nucleus.point[0]),
                    "y_px": round(nucleus.point[1]),
                    "area_px2": round(nucleus.outline.area),
                }
                pairs = (nucleus.counts, nucleus.automatic, nucleus.estimated, result.second_counts(nucleus))
                for suffix, pair in zip(("", "_automatic", "_estimated", "_second"), pairs, strict=True):
                    row[f"her2{suffix}"], row[f"cen17{suffix}"] = pair or (None, None)
                yield "nuclei", row

    def case_columns(self, results: Sequence[IshResult], slides: Sequence[SlideRecord]) -> Row:
        if not results:
            return {}
        result = results[0]
        tallies = {"": result.tally, "automatic_": result.automatic}
        tallies |= {"second_": result.second_tally} if result.second else {}
        tallies |= {"amplified_": result.populations[0]} if result.populations else {}
        row: Row = {}
        for prefix, tally in tallies.items():
            cells = tally.to_json() | {"group": result.group and tally.group}
            for name in ("ratio", "her2_per_nucleus"):
                cells[name] = cells[name] and float(rounded_down(cells[name], 3))
            row |= {prefix + name: value for name, value in cells.items()}
        for name in ("ratio", "her2_per_nucleus"):
            row[f"{name}_low"], row[f"{name}_high"] = row[f"{name}_interval"] or (None, None)
        return row | {
            "ish_status": result.status,
            "ish_reason": result.verdict.comment,
            "ish_ihc_score": result.ihc,
            "nuclei_with_clusters": result.clusters[0] if result.counted else None,
            "kit": "; ".join(dict.fromkeys(field.kit for field in result.fields if field.kit)),
        }

    def exports(self, result: IshResult) -> Iterator[Export]:
        for field in result.fields:
            yield Export(field.slide, "geojson", ".nuclei.geojson", partial(export_nuclei, result, field))
            yield Export(field.slide, "labels", ".nuclei.ome.tif", partial(export_numbers, field))

    def learning(self) -> Task:
        from napari_her2.assays.ish.learning import TASK

        return TASK
