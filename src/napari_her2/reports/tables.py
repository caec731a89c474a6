"""Cases as CSV files that open correctly in a spreadsheet."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from napari_her2 import __version__
from napari_her2.assays.base import Result, Row, review_state
from napari_her2.assays.registry import ASSAYS
from napari_her2.results.case import Case

_TOTALS = ["nuclei_counted", "her2_total", "cen17_total", "ratio", "her2_per_nucleus", "group"]
_CASE_COLUMNS = f"""case pn_stage pn_stage_at_least pn_stage_reason node_slides deposits candidates status software
    her2_status her2_comment ihc_score ihc_confirmed_score ish_status ish_reason {" ".join(_TOTALS)}
    ratio_low ratio_high her2_per_nucleus_low her2_per_nucleus_high ish_ihc_score nuclei_with_clusters
    {" ".join(f"{kind}_{name}" for kind in ("automatic", "second", "amplified") for name in _TOTALS)}
    kit models reviewers more_candidates notes to_look_at overruled
    nodes_examined nodes_positive nodes_confirmed nodes_reason"""
"""In the order in which they were added, as programs may rely on it."""
_UNASSESSED_COLUMNS = "case slide assay artefacts size_mm area_mm2 holds_back cleared x_px y_px status"
_FORMULA_STARTS = ("=", "+", "-", "@")


def table_columns() -> dict[str, list[str]]:
    """The table of cases, each assay's own, and that of the tissue which could not be judged, by name."""
    own = {name: text.split() for assay in ASSAYS.values() for name, text in assay.tables.items()}
    return {"cases": _CASE_COLUMNS.split(), **own, "unassessed": _UNASSESSED_COLUMNS.split()}


class Tables(ExitStack):
    """All the tables, open for cases to be added."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._writers = {}
        for table, columns in table_columns().items():
            # Without the byte-order mark, Excel garbles accents.
            file = (folder / f"{table}.csv").open("w", encoding="utf-8-sig", errors="replace", newline="")
            self._writers[table] = csv.DictWriter(self.enter_context(file), columns, extrasaction="ignore")
            self._writers[table].writeheader()

    def add(self, case: Case) -> None:
        """Write a case's rows."""
        for table, row in _rows(case):
            row |= {"case": case.folder.name, "notes": " ".join(row.get("notes", ()))}
            self._writers[table].writerow({name: _cell(value) for name, value in row.items()})


def _rows(case: Case) -> Iterator[tuple[str, Row]]:
    summary = case.summary()
    row: Row = {
        "status": review_state(summary.reviewed),
        "software": __version__,
        "her2_status": summary.her2 and summary.her2.status,
        "her2_comment": summary.her2_comment,
        "ihc_confirmed_score": summary.ihc_score,
        "models": "; ".join(summary.models),
        "reviewers": "; ".join(dict.fromkeys(mark.author for _, mark in summary.signatures if mark)),
        "notes": summary.notes,
    }
    for name, results in summary.results.items():
        row |= ASSAYS[name].case_columns(results, summary.slides)
        for result in results:
            shared = _shared_cells([result]) | {"status": result.review_state, "assay": name}
            for table, cells in (*ASSAYS[name].rows(result), *_unassessed_rows(result)):
                yield table, cells | shared
    yield "cases", row | _shared_cells(summary.every_result)


def _shared_cells(results: Sequence[Result]) -> Row:
    return {
        "to_look_at": sum(len(result.to_look_at) for result in results),
        "overruled": " ".join(refusal.note for result in results for refusal in result.overruled),
    }


def _unassessed_rows(result: Result) -> Iterator[tuple[str, Row]]:
    for slide, unassessed in result.unassessed_by_slide.items():
        for entry in unassessed.entries:
            cells = entry.to_json()
            place = {"slide": slide.name, "x_px": cells["x"], "y_px": cells["y"]}
            yield "unassessed", cells | place | {"artefacts": "; ".join(entry.artefacts)}


def _cell(value: Any) -> Any:
    """Keep text from being run as a formula. None, for what was not measured, becomes an empty cell."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value
