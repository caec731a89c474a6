"""An ISH result as cells of the CSV tables."""

from collections.abc import Iterator

from napari_her2.assays.base import Row
from napari_her2.assays.ish.result import IshResult
from napari_her2.assays.ish.tally import Tally, rounded_down

NUCLEUS_COLUMNS = """case image nucleus counted skip_reason her2 cen17 her2_automatic cen17_automatic her2_estimated
    cen17_estimated her2_second cen17_second corrected x_px y_px area_px2 status"""


def case_columns(result: IshResult) -> Row:
    """The cells in the table of cases."""

    def totals(tally: Tally, prefix: str) -> Row:
        row = tally.to_json()
        row |= {name: row[name] and float(rounded_down(row[name], 3)) for name in ("ratio", "her2_per_nucleus")}
        return {prefix + name: value for name, value in row.items()} | (
            {} if result.group else {prefix + "group": None}
        )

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


def nucleus_rows(result: IshResult) -> Iterator[Row]:
    """A row for each nucleus, counted or not."""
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
            yield row
