import csv

from making import bar, empty_slide, reviewed_slide

from napari_her2 import open_case, open_slide
from napari_her2.reports.tables import export_tables


def tables(cases, folder):
    paths = export_tables(cases, folder)
    assert all(path.read_bytes().startswith(b"\xef\xbb\xbf") for path in paths)
    return [list(csv.DictReader(path.read_text("utf-8-sig").splitlines())) for path in paths]


def test_tables_hold_the_corrected_result_and_text_stays_text(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [(bar(0, 100, 500), 0.95), (bar(0, 900, 90), 0.7)], "=Müller, 1.tif")
    review.add(bar(500, 100, 2000))
    review.set_node("-2+3")
    (summary,), (slide,), finds = tables([case], tmp_path / "out")
    assert [summary[key] for key in ("pn_stage", "deposits", "candidates", "status")] == [
        "pN1a",
        "1",
        "1",
        "provisional",
    ]
    assert [slide[key] for key in ("slide", "category", "largest_deposit_mm", "tissue_mm2")] == [
        "'=Müller, 1.tif",
        "macro",
        "2.5",
        "10.0",
    ]
    assert [(find["kind"], find["size_mm"], find["node"]) for find in finds] == [
        ("deposit", "2.5", "'-2+3"),
        ("candidate", "0.09", ""),
    ]


def test_what_was_not_measured_is_empty_and_never_zero(tmp_path):
    case = open_case(tmp_path / "case", create=True)
    case.add_slide(open_slide(empty_slide(tmp_path / "a.tif")))
    (summary,), (slide,), finds = tables([case], tmp_path)
    assert (summary["pn_stage"], summary["deposits"], slide["category"], slide["tumour_mm2"], finds) == (
        "",
        "",
        "",
        "",
        [],
    )
    assert slide["reason"] == "It has not been segmented."
