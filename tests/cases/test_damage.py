import json
import math
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import shapely
from making import reviewed_slide, square
from making_her2 import counted_field, graded_slide, shares

from napari_her2 import Her2Error, open_case
from napari_her2.assays.ish.nucleus import Probe
from napari_her2.cases.predictions import Prediction
from napari_her2.errors import CaseError
from napari_her2.geometry.frames import Grid
from napari_her2.progress import finish
from napari_her2.reports.exporting import export_cases


@pytest.fixture
def changed(tmp_path):
    def changed(name, statement):
        folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format-1" / name, tmp_path / name)
        with closing(sqlite3.connect(folder / "case.sqlite")) as connection, connection:
            connection.execute(f"UPDATE {statement}")
        return open_case(folder)

    return changed


@pytest.mark.parametrize(
    ("name", "statement"),
    [
        ("case", "slides SET origin_x = 'left'"),
        ("case", "slides SET mpp = 1e308"),
        ("case", "slides SET paths = '[]', relative_paths = '[7]'"),
        ("case", "runs SET settings = '{'"),
        ("case", "runs SET outcome = '{}'"),
        ("case", "runs SET outcome = json_set(outcome, '$.tissue_mm2', 'much')"),
        ("case", "findings SET outline = x'0103'"),
        ("case", f"findings SET outline = x'{shapely.box(0, 0, 1e300, 9).wkb_hex}'"),
        ("case", "edits SET outline = NULL"),
        ("case", "edits SET time = 'noon'"),
        ("her2-case", "edits SET details = json_replace(details, '$.counts[0]', json('100000000000000000000'))"),
        ("her2-case", "findings SET score = 1e308"),
        ("her2-case", "edits SET details = json_replace(details, '$.score', '4+')"),
        ("her2-case", "edits SET details = json_replace(details, '$.counts[0]', 'x')"),
    ],
    ids=lambda value: value[:40],
)
def test_a_damaged_row_gives_a_sentence(changed, name, statement):
    with pytest.raises(CaseError, match="damaged"):
        changed(name, statement).to_json()


@pytest.mark.parametrize("value", ["[", "[1]", '["a", "b"]'])
def test_a_damaged_bookmark_is_only_a_lost_place(changed, value):
    case = changed("case", f"bookmarks SET value = '{value}'")
    assert case.review(case.slides[0]).queue.current is None


def test_a_slide_last_seen_on_windows_keeps_its_name(changed):
    case = changed("case", r"slides SET paths = json_array('D:\scans\a.svs'), relative_paths = json_array('gone')")
    assert case.slides[0].name == "a.svs"


def test_an_edit_that_could_not_be_read_back_is_refused(tmp_path):
    case, _, review = counted_field(tmp_path, [(2, 2)])
    with pytest.raises(Her2Error, match="cannot be kept"):
        review.add_signal(*review.result.fields[0].nuclei, Probe.HER2, (math.nan, 0))
    assert open_case(case.folder).ish_review().log.edits == []


@pytest.mark.parametrize("change", [{"shape": [0, 64, 64]}, {"fill_value": 9}, {"codecs": 7}, {"data_type": "int8"}])
def test_a_store_whose_description_is_damaged_gives_no_score_and_is_made_anew(tmp_path, change):
    case, slide, _ = graded_slide(tmp_path, shares(three=50))
    (path,) = case.folder.glob("predictions/*/0/zarr.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert "grade it again" in open_case(case.folder).ihc_review(slide).result.reason
    store = Prediction(case.database, slide.name, grid := Grid(16, 64, 64), 1, 6, 64)
    assert not store.snapshot().read(grid.box).values.any()
    store.write(grid.box, np.full((6, 64, 64), 200, np.uint8))
    assert (store.snapshot().read(grid.box).values == 200).all()


def test_a_case_needs_neither_hard_links_nor_permissions_nor_a_login_name(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    for name in ("os.link", "os.chmod", "getpass.getuser"):
        monkeypatch.setattr(name, refuse)
    monkeypatch.delenv("NAPARI_HER2_AUTHOR")
    case, slide, review = graded_slide(tmp_path, shares(three=50))
    review.confirm_area()
    (copy := open_case(tmp_path / "copy", create=True)).adopt(slide, case)
    assert (copy.ihc_review(slide).result.score, review.log.edits[0].author) == ("3+", "unknown")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere every name is Unicode")
def test_a_slide_whose_name_is_not_utf_8_is_kept_and_exported(tmp_path):
    case, *_ = reviewed_slide(
        tmp_path, [(square(0, 0, 99), 0.99)], os.fsdecode(b"M\xfcller.tif"), width=600, height=600
    )
    finish(export_cases([case.folder], tmp_path / "out", ["csv", "geojson", "masks", "report"]))
    assert "M?ller.tif" in (tmp_path / "out" / "slides.csv").read_text("utf-8")


def test_an_export_that_cannot_replace_one_file_replaces_none(tmp_path):
    case, *_ = reviewed_slide(tmp_path, [])
    for name in ("cases", "ihc", "slides", "nuclei"):
        (held := tmp_path / name / f"{name}.csv").mkdir(parents=True)
        with pytest.raises(Her2Error, match=f"{held.name} cannot be written"):
            finish(export_cases([case.folder], held.parent, ["csv"], overwrite=True))
        assert list(held.parent.iterdir()) == [held]
