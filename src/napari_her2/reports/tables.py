"""Cases as CSV files that open correctly in a spreadsheet."""

import csv
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from napari_her2 import __version__
from napari_her2.assays.base import Row, review_state
from napari_her2.assays.registry import ASSAYS
from napari_her2.results.case import Case

_TOTALS = ["nuclei_counted", "her2_total", "cen17_total", "ratio", "her2_per_nucleus", "group"]
_CASE_COLUMNS = f"""case pn_stage pn_stage_at_least pn_stage_reason node_slides deposits candidates status software
    her2_status her2_comment ihc_score ihc_confirmed_score ish_status ish_reason {" ".join(_TOTALS)}
    ratio_low ratio_high her2_per_nucleus_low her2_per_nucleus_high ish_ihc_score nuclei_with_clusters
    {" ".join(f"{kind}_{name}" for kind in ("automatic", "second", "amplified") for name in _TOTALS)}
    kit models reviewers more_candidates notes"""
"""In the order in which they were added, as programs may rely on it."""
_FORMULA_STARTS = ("=", "+", "-", "@")


def table_columns() -> dict[str, list[str]]:
    """The table of cases and each assay's own, by name."""
    own = {name: text.split() for assay in ASSAYS.values() for name, text in assay.tables.items()}
    return {"cases": _CASE_COLUMNS.split(), **own}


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
            yield from ((table, cells | {"status": result.review_state}) for table, cells in ASSAYS[name].rows(result))
    yield "cases", row


def _cell(value: Any) -> Any:
    """Keep text from being run as a formula. None, for what was not measured, becomes an empty cell."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value
