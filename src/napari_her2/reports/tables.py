"""Cases as CSV files that open correctly in a spreadsheet."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from napari_her2 import __version__
from napari_her2.metastasis.result import SlideResult
from napari_her2.metastasis.staging import stage
from napari_her2.results.case import Case
from napari_her2.writing import replacing

_COLUMNS = {
    "cases": "case pn_stage pn_stage_at_least pn_stage_reason node_slides deposits candidates status software",
    "slides": "case slide category complete reason largest_deposit_mm tumour_mm2 tissue_mm2 mpp model status",
    "deposits": "case slide kind category size_mm area_mm2 score confirmed node x_px y_px status",
}
_FORMULA_STARTS = ("=", "+", "-", "@")


def export_tables(cases: Sequence[Case], folder: Path) -> list[Path]:
    """Write one table each of the cases, their node slides, and their deposits and candidates."""
    rows: dict[str, list[list[Any]]] = {table: [] for table in _COLUMNS}
    for case in cases:
        for table, row in _rows(case.node_results()):
            rows[table].append([case.folder.name, *row])
    for table, columns in _COLUMNS.items():
        # Without the byte-order mark, Excel garbles accents.
        with replacing(folder / f"{table}.csv") as path, path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows([columns.split(), *([_cell(value) for value in row] for row in rows[table])])
    return [folder / f"{table}.csv" for table in _COLUMNS]


def _rows(results: list[SlideResult]) -> Iterator[tuple[str, list[Any]]]:
    staged = stage(results)
    counts = [sum(len(r.deposits) for r in results), sum(len(r.candidates) for r in results)]
    looked = any(result.tumour_mm2 is not None for result in results)
    summary = [staged.value, staged.at_least, staged.reason, len(results), *(counts if looked else [None, None])]
    yield "cases", [*summary, staged.status, __version__]
    for result in results:
        facts, name = result.to_json(), result.slide.name
        largest = max((deposit.size_mm for deposit in result.deposits), default=None)
        verdict = [facts[key] for key in ("category", "complete", "reason")]
        sizes = [facts[key] for key in ("tumour_mm2", "tissue_mm2", "mpp", "model")]
        yield "slides", [name, *verdict, largest, *sizes, result.status]
        for kind in ("deposit", "candidate"):
            for find in facts[f"{kind}s"]:
                keys = ("category", "size_mm", "area_mm2", "score", "confirmed", "node", "x", "y")
                yield "deposits", [name, kind, *(find[key] for key in keys), result.status]


def _cell(value: Any) -> Any:
    """Keep text from being run as a formula. None, for what was not measured, becomes an empty cell."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value
