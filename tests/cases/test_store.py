import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from making import bar, empty_slide, reviewed_slide

from napari_her2 import open_case, open_slide
from napari_her2.errors import CaseError, SlideError, SlideMovedError

FIXTURES = Path(__file__).parents[1] / "fixtures"


def as_before_format_4(case):
    """A case's nodes as JSON, without the keys that came with node outlines, which must all say "not measured"."""
    nodes = case.to_json()["metastasis"]
    counts = [f"nodes_{name}{end}" for name in ("examined", "positive") for end in ("", "_range")]
    assert [nodes.pop(key) for key in (*counts, "nodes_confirmed")] == [None] * 4 + [False]
    assert nodes.pop("nodes_reason").endswith("without node outlines.")
    for slide in nodes["slides"]:
        assert [slide.pop(key) for key in ("nodes", "nodes_outlined", "cells_in_doubt")] == [[], False, False]
        for find in slide["deposits"] + slide["candidates"]:
            assert (find.pop("cells"), find.pop("node_number"), find.pop("site")) == (None, None, None)
    return nodes


def test_a_case_of_format_3_keeps_its_signatures_and_says_what_it_said(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-3", tmp_path / "case")
    for version in (3, 4):
        nodes = as_before_format_4(case := open_case(folder))
        assert [Path(slide.pop("path")).name for slide in nodes["slides"]] == ["a.tif", "b.tif", "c.tif", "d.tif"]
        assert json.loads(json.dumps(nodes)) == json.loads((folder / "expected.json").read_text())
        assert case.stage().headline() == "pN1a to pN2a, reviewed: name the nodes to settle it."
        with case.database.reading() as connection:
            assert connection.execute("PRAGMA user_version").fetchone()[0] == version
        case.database.set_bookmark("anything", 1)


def test_a_case_of_format_1_opens_whole(tmp_path):
    case = open_case(shutil.copytree(FIXTURES / "format-1", tmp_path / "copy") / "case")
    nodes = as_before_format_4(case)
    for slide in nodes["slides"]:
        slide["path"] = Path(slide["path"]).name
        assert [slide.pop(key) for key in ("notes", "more_candidates", "automatic_category")] == [[], 0, "itc"]
        added = ("unassessed_mm2", "unassessed", "overrulable", "overruled", "final_category")
        assert [slide.pop(key) for key in added] == [None, [], False, [], "macro"]
    assert json.loads(json.dumps(nodes)) == json.loads((FIXTURES / "format-1" / "expected.json").read_text())
    review = case.review(case.slides[0].open())
    assert review.queue.current is not None
    review.undo()
    assert not review.result.reviewed


def test_a_case_of_format_2_keeps_its_signatures_and_says_what_it_said(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-2", tmp_path / "case")
    for _ in ("as it is", "after its upgrade"):
        summary = (case := open_case(folder)).summary()
        assert [(each.category, each.complete, each.reviewed, each.unassessed.mm2) for each in summary.nodes] == [
            ("negative", True, True, None),
            ("micro", False, True, None),  # the last two were set by hand, on slides with a pen mark
            (None, False, False, None),
        ]
        assert summary.nodes[2].reason.endswith("could not be read, or lies under ink.")
        assert summary.her2_headline() == "HER2 negative, reviewed. HER2-low."
        case.database.set_bookmark("anything", 1)
    with case.database.reading() as connection:
        assert connection.execute("PRAGMA user_version").fetchone()[0] == 4


def test_a_case_from_a_newer_version_is_refused_and_left_alone(tmp_path):
    file = open_case(tmp_path, create=True).folder / "case.sqlite"
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA user_version = 5")
    before = file.read_bytes()
    with pytest.raises(CaseError, match=r"newer napari-her2 \(format 5"):
        open_case(tmp_path, create=True)
    assert file.read_bytes() == before


def test_what_is_not_a_case_is_refused(tmp_path):
    with pytest.raises(CaseError, match="no case"):
        open_case(tmp_path)
    (tmp_path / "case.sqlite").write_bytes(b"scrambled" * 99)
    with pytest.raises(CaseError, match="damaged"):
        open_case(tmp_path)
    with pytest.raises(CaseError, match="cannot be written"):
        open_case(tmp_path / "case.sqlite", create=True)


def test_a_case_and_its_slides_move_together(tmp_path):
    (tmp_path / "old").mkdir()
    reviewed_slide(tmp_path / "old", [(bar(0, 100, 500), 0.99)])
    (tmp_path / "old").rename(tmp_path / "new")
    case = open_case(tmp_path / "new" / "case")
    assert case.review(case.slides[0].open()).result.category == "micro"
    assert case.slides[0].path == (tmp_path / "new" / "slide.tif").resolve()


def test_a_slide_that_moved_alone_is_recognised_and_an_impostor_is_not(tmp_path):
    case, *_ = reviewed_slide(tmp_path, [(bar(0, 100, 500), 0.99)])
    moved = Path(shutil.copy(tmp_path / "slide.tif", tmp_path / "renamed.tif"))
    empty_slide(tmp_path / "other.tif").replace(tmp_path / "slide.tif")
    with pytest.raises(SlideMovedError, match="no longer the slide"):
        case.slides[0].open()
    with pytest.raises(SlideError, match="different slide"):
        case.slides[0].calibrated(open_slide(tmp_path / "slide.tif"))
    assert case.stage().value == "pN1mi"
    case.add_slide(open_slide(moved))
    assert [(record.open().name, case.review(record).result.category) for record in case.slides] == [
        ("renamed.tif", "micro")
    ]


def test_each_edit_has_its_author_and_time(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [])
    review.set_node("'); DROP TABLE edits; --")
    with case.database.reading() as connection:
        ((author, time),) = connection.execute("SELECT author, time FROM edits")
    assert (author, time[-6:], review.result.node) == ("tester", "+00:00", "'); DROP TABLE edits; --")


def test_a_her2_case_of_format_1_opens_whole(tmp_path):
    facts = open_case(shutil.copytree(FIXTURES / "format-1", tmp_path / "copy") / "her2-case").to_json()
    graded, counted = facts["ihc"]["slides"][0], facts["ish"]
    assert (graded["score"], graded["final_score"], graded["area_confirmed"]) == ("2+", "2+", True)
    assert graded["fractions"]["2+"] == 1 / 3
    assert (counted["her2_total"], counted["cen17_total"], counted["second_count"]["her2_total"]) == (163, 43, 6)
    assert (facts["her2_status"], facts["reviewed"]) == ("positive", True)


@pytest.mark.parametrize("name", ["case", "her2-case"])
def test_a_case_of_format_1_is_upgraded_by_the_first_write_and_says_the_same(tmp_path, name):
    case = open_case(shutil.copytree(FIXTURES / "format-1", tmp_path / "copy") / name)
    before = case.to_json()
    assert (case.folder / "case.sqlite").read_bytes() == (FIXTURES / "format-1" / name / "case.sqlite").read_bytes()
    case.database.set_bookmark("anything", 1)
    schemas = []
    for each in (case, open_case(tmp_path / "new", create=True)):
        with each.database.reading() as connection:
            schemas.append(
                [
                    [*map(tuple, connection.execute(f"PRAGMA {q}"))]
                    for q in ("user_version", "table_info(slides)", "table_info(listed)")
                ]
            )
    assert (open_case(case.folder).to_json(), schemas[0]) == (before, schemas[1])


@pytest.mark.parametrize("assay", [None, "ihc"])
def test_tumour_that_format_1_lost_to_a_cancelled_grading_counts_again(tmp_path, assay):
    case = open_case(shutil.copytree(FIXTURES / "format-1", tmp_path / "copy") / "case")
    with closing(sqlite3.connect(case.folder / "case.sqlite")) as connection, connection:
        connection.execute("UPDATE slides SET assay = ?", [assay])
    assert (case.slides[0].assay, case.stage().value) == ("metastasis", "pN1a(sn)")
