import csv

import pytest
from making import bar, empty_slide, reviewed_slide
from making_her2 import counted_field, graded_slide, shares

from napari_her2 import Her2Error, open_case, open_slide
from napari_her2.assays.ish.nucleus import Probe
from napari_her2.progress import finish
from napari_her2.reports import report
from napari_her2.reports.exporting import FORMS, export_cases
from napari_her2.reports.tables import table_columns


def tables(case, folder):
    paths = finish(export_cases([case.folder], folder, ["csv"]))
    assert all(path.read_bytes().startswith(b"\xef\xbb\xbf") for path in paths)
    return {path.stem: list(csv.DictReader(path.read_text("utf-8-sig").splitlines())) for path in paths}


def cells(row, names):
    return [row[name] for name in names.split()]


def test_tables_hold_the_corrected_result_and_text_stays_text(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [(bar(0, 100, 500), 0.95), (bar(0, 900, 90), 0.7)], "=Müller, 1.tif")
    review.add(bar(500, 100, 2000))
    review.set_node("-2+3")
    found = tables(case, tmp_path / "out")
    assert cells(found["cases"][0], "pn_stage deposits candidates status") == ["pN1a", "1", "1", "provisional"]
    assert cells(found["slides"][0], "slide category largest_deposit_mm") == ["'=Müller, 1.tif", "macro", "2.5"]
    assert [cells(row, "kind size_mm node") for row in found["deposits"]] == [
        ["deposit", "2.5", "'-2+3"],
        ["candidate", "0.09", ""],
    ]


def test_what_was_not_measured_is_empty_and_never_zero(tmp_path):
    case = open_case(tmp_path / "case", create=True)
    case.add_slide(open_slide(empty_slide(tmp_path / "a.tif")))
    found = tables(case, tmp_path)
    assert cells(found["cases"][0], "pn_stage deposits her2_total ratio") == [""] * 4
    assert cells(found["slides"][0], "category tumour_mm2 reason") == ["", "", "It has not been segmented."]


def test_automatic_and_corrected_counts_stand_side_by_side(tmp_path):
    case, _, review = counted_field(tmp_path, [(4, 2)] * 500, "@é.tif")
    review.set_count(review.result.counted[0], Probe.HER2, 3)
    graded_slide(tmp_path, shares(two=30))[2].set_final_score("3+")
    found = tables(case, tmp_path / "out")
    assert cells(found["cases"][0], "ratio automatic_ratio group automatic_group") == ["1.999", "2.0", "5", "1"]
    assert cells(found["nuclei"][0], "image her2 her2_automatic cen17 corrected") == ["'@é.tif", "3", "4", "2", "yes"]
    assert cells(found["ihc"][0], "score final_score share_2") == ["2+", "3+", "0.3"]
    assert cells(found["cases"][0], "ihc_score ihc_confirmed_score her2_status") == ["2+", "3+", "positive"]


def test_every_column_is_documented(pytestconfig):
    text = (pytestconfig.rootpath / "docs" / "exchange.md").read_text("utf-8")
    names = {
        name.removeprefix("automatic_").removeprefix("second_").removeprefix("amplified_")
        for columns in table_columns().values()
        for name in columns
    }
    assert {name for name in names if f"`{name}`" not in text} == set()


def test_an_export_is_complete_or_absent_and_replaces_nothing_unasked(tmp_path, monkeypatch):
    case, out = counted_field(tmp_path, [(4, 2)] * 20)[0], tmp_path / "out"
    out.mkdir()
    (out / "case.html").write_text("mine")
    with pytest.raises(Her2Error, match=r"case\.html exists"):
        finish(export_cases([case.folder], out, FORMS))
    with monkeypatch.context() as patch:
        patch.setattr(report, "write_report", lambda case, path: path.parent.open("w"))
        with pytest.raises(Her2Error, match="cannot be written"):
            finish(export_cases([case.folder], out, FORMS, overwrite=True))
    assert {path.name: path.read_text() for path in out.iterdir()} == {"case.html": "mine"}
    assert set(finish(export_cases([case.folder], out, FORMS, overwrite=True))) == set(out.iterdir())


def test_the_report_holds_all_three_assays_and_users_text_stays_text(tmp_path):
    case, slide, nodes = reviewed_slide(tmp_path, [(bar(0, 100, 500), 0.95)], width=3000, height=2000)
    nodes.set_node("<script>alert(1)</script>")
    nodes.mark_reviewed()
    graded_slide(tmp_path, shares(one=30))[2].set_final_score("1+")
    counted_field(tmp_path, [(5, 3)] * 20)
    slide.path.unlink()
    page = finish(export_cases([case.folder], tmp_path, ["report"]))[0].read_text("utf-8")
    for text in (
        "pN1mi",
        "HER2 negative, provisional. HER2-low",
        "Group 4:",
        "30.0%",
        "by tester",
        "&lt;script",
        "No picture",
    ):
        assert text in page
    assert ("<script" in page, page.count('src="data:image/jpeg'), page.count("src=")) == (False, 22, 22)
