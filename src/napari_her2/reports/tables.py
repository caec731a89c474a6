"""Cases as CSV files that open correctly in a spreadsheet."""

import csv
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from napari_her2 import __version__
from napari_her2.assays.ihc.result import IhcResult
from napari_her2.assays.ish.result import IshResult
from napari_her2.assays.ish.tally import Tally, cut
from napari_her2.assays.metastasis.result import SlideResult
from napari_her2.assays.review import review_state
from napari_her2.guidelines.patches import CLASSES
from napari_her2.results.case import Case

Row = dict[str, Any]
_SHARES = {label: "share_" + label.replace("+", "").replace(".", "_") for label in CLASSES[1:]}
_TOTALS = ["nuclei_counted", "her2_total", "cen17_total", "ratio", "her2_per_nucleus", "group"]
COLUMNS = {
    "cases": f"""case pn_stage pn_stage_at_least pn_stage_reason node_slides deposits candidates status software
        her2_status her2_comment ihc_score ihc_confirmed_score ish_status ish_reason {" ".join(_TOTALS)}
        ratio_low ratio_high her2_per_nucleus_low her2_per_nucleus_high ish_ihc_score nuclei_with_clusters
        {" ".join(f"{kind}_{name}" for kind in ("automatic", "second", "amplified") for name in _TOTALS)}
        kit models reviewers more_candidates notes""",
    "slides": """case slide category complete reason largest_deposit_mm tumour_mm2 tissue_mm2 mpp model status
        automatic_category more_candidates notes""",
    "deposits": "case slide kind category size_mm area_mm2 score confirmed node x_px y_px status",
    "ihc": f"""case slide score score_low score_high final_score paper_score note needs_review complete reason
        {" ".join(_SHARES.values())} tumour_mm2 tissue_mm2 possible_controls area_confirmed mpp model status
        automatic_score ultralow notes""",
    "nuclei": """case image nucleus counted skip_reason her2 cen17 her2_automatic cen17_automatic her2_estimated
        cen17_estimated her2_second cen17_second corrected x_px y_px area_px2 status""",
}
_FORMULA_STARTS = ("=", "+", "-", "@")


class Tables(ExitStack):
    """The tables of `COLUMNS`, open for cases to be added."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._writers = {}
        for table, columns in COLUMNS.items():
            # Without the byte-order mark, Excel garbles accents.
            file = (folder / f"{table}.csv").open("w", encoding="utf-8-sig", errors="replace", newline="")
            self._writers[table] = csv.DictWriter(self.enter_context(file), columns.split(), extrasaction="ignore")
            self._writers[table].writeheader()

    def add(self, case: Case) -> None:
        for table, row in _rows(case):
            row |= {"case": case.folder.name, "notes": " ".join(row.get("notes", ()))}
            self._writers[table].writerow({name: _cell(value) for name, value in row.items()})


def _rows(case: Case) -> Iterator[tuple[str, Row]]:
    summary = case.summary()
    nodes, ish, verdict = summary.nodes, summary.ish, summary.her2
    row: Row = {
        "pn_stage": summary.stage.value,
        "pn_stage_at_least": summary.stage.at_least,
        "pn_stage_reason": summary.stage.reason,
        "node_slides": len(nodes),
        "status": review_state(summary.reviewed),
        "software": __version__,
        "her2_status": verdict and verdict.status,
        "her2_comment": summary.her2_comment,
        "ihc_score": max((result.score for result in summary.ihc if result.score), default=None),
        "ihc_confirmed_score": summary.ihc_score,
        "models": "; ".join(summary.models),
        "reviewers": "; ".join(dict.fromkeys(mark.author for _, mark in summary.signatures if mark)),
        "notes": summary.notes,
    }
    if any(result.tumour_mm2 is not None for result in nodes):
        row |= {kind: sum(len(getattr(result, kind)) for result in nodes) for kind in ("deposits", "candidates")}
        row["more_candidates"] = sum(result.more_candidates for result in nodes)
    yield "cases", row | (_ish_columns(ish) if ish else {})
    for result in nodes:
        yield from _node_rows(result)
    for graded in summary.ihc:
        yield "ihc", _ihc_row(graded)
    if ish:
        yield from (("nuclei", row) for row in _nucleus_rows(ish))


def _node_rows(result: SlideResult) -> Iterator[tuple[str, Row]]:
    facts, shared = result.to_json(), {"slide": result.slide.name, "status": result.status}
    yield "slides", facts | shared | {"largest_deposit_mm": max((d.size_mm for d in result.deposits), default=None)}
    for kind in ("deposit", "candidate"):
        for find in facts[f"{kind}s"]:
            yield "deposits", find | shared | {"kind": kind, "x_px": find["x"], "y_px": find["y"]}


def _ihc_row(result: IhcResult) -> Row:
    low, high = result.range or (None, None)
    shares = {_SHARES[label]: round(share, 5) for label, share in (result.fractions or {}).items()}
    facts = {
        "slide": result.slide.name,
        "score_low": low,
        "score_high": high,
        "possible_controls": len(result.suspects),
    }
    return result.to_json() | shares | facts | {"status": result.state}


def _ish_columns(result: IshResult) -> Row:
    def totals(tally: Tally, prefix: str) -> Row:
        row = tally.to_json()
        row |= {name: row[name] and float(cut(row[name], 3)) for name in ("ratio", "her2_per_nucleus")}
        return {prefix + name: row[name] for name in _TOTALS} | ({} if result.group else {prefix + "group": None})

    row = totals(result.tally, "") | totals(result.automatic, "automatic_")
    row |= totals(result.second_tally, "second_") if result.second else {}
    row |= totals(result.populations[0], "amplified_") if result.populations else {}
    for name, interval in (("ratio", result.tally.ratio_interval), ("her2_per_nucleus", result.tally.her2_interval)):
        row[f"{name}_low"], row[f"{name}_high"] = interval or (None, None)
    return row | {
        "ish_status": result.status,
        "ish_reason": result.verdict.comment,
        "ish_ihc_score": result.ihc,
        "nuclei_with_clusters": result.clusters[0] if result.counted else None,
        "kit": "; ".join(dict.fromkeys(field.kit for field in result.fields if field.kit)),
    }


def _nucleus_rows(result: IshResult) -> Iterator[Row]:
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
                "status": result.state,
            }
            pairs = (nucleus.counts, nucleus.automatic, nucleus.estimated, result.second_counts(nucleus))
            for suffix, pair in zip(("", "_automatic", "_estimated", "_second"), pairs, strict=True):
                row[f"her2{suffix}"], row[f"cen17{suffix}"] = pair or (None, None)
            yield row


def _cell(value: Any) -> Any:
    """Keep text from being run as a formula. None, for what was not measured, becomes an empty cell."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value
