import json

import numpy as np
import pytest
import shapely
from making_her2 import graded_slide, patches, shares

from napari_her2 import Her2Error, open_case


@pytest.mark.parametrize(
    ("percent", "score", "span", "needs_review", "note"),
    [
        ({}, "0", ("0", "0"), False, None),
        ({"one": 10}, "0", ("0", "0"), False, "0+, ultralow"),
        ({"one": 10.1}, "1+", ("1+", "1+"), False, "HER2-low"),
        ({"one": 6, "two": 6}, "1+", ("1+", "1+"), True, "HER2-low"),
        ({"three": 10}, "2+", ("2+", "2+"), True, "ISH is next"),
        ({"three": 10.1}, "3+", ("3+", "3+"), False, None),
        ({"three": 1.9}, "0", ("0", "0"), False, None),
        ({"low": 30}, "2+", ("1+", "2+"), True, "ISH is next"),
        ({"high": 90}, "2+", ("2+", "3+"), True, "ISH is next"),
    ],
)
def test_the_rule_from_patches_to_a_score(tmp_path, percent, score, span, needs_review, note):
    result = graded_slide(tmp_path, shares(**percent))[2].result
    assert (result.score, result.range, result.needs_review, result.note) == (score, span, needs_review, note)


def test_stroma_is_out_of_our_denominator_and_in_the_papers(tmp_path):
    result = graded_slide(tmp_path, patches(("other", np.s_[:, :]), ("3+", np.s_[:10, :10])))[2].result
    assert (result.score, result.fractions["3+"], result.paper_score) == ("3+", 1, "0")


def test_regions_that_can_change_the_score_come_first_and_deciding_them_settles_it(tmp_path):
    case, slide, review = graded_slide(tmp_path, shares(low=40, high=12))
    assert [region.grade.label for region in review.result.queue if region.decisive] == ["2.5+"] * 2
    assert review.result.queue[0].decisive
    review.relabel(review.result.queue[0].outline, "2+")
    result = open_case(case.folder).ihc_review(slide).result
    assert (result.needs_review, result.details()[0]) == (False, "Nothing that is left can change the score.")
    review.undo()
    assert review.result.range == ("2+", "3+")


def test_a_brush_makes_tumour_of_stroma_but_not_of_glass(tmp_path):
    *_, review = graded_slide(tmp_path, patches(("other", np.s_[:10, :10])))
    review.relabel(shapely.box(0, 0, 1000, 80), "1+")
    assert (review.result.shares.total, review.result.score) == (50, "1+")


def test_only_the_outlined_area_counts_and_review_needs_it_confirmed(tmp_path):
    case, _, review = graded_slide(tmp_path, shares(three=25))
    review.outline_area(shapely.box(0, 0, 400, 160), invasive=False)
    review.outline_area(shapely.box(0, 0, 1000, 1000).difference(shapely.box(0, 0, 400, 160)))
    with pytest.raises(Her2Error, match="Confirm the invasive area"):
        review.mark_reviewed()
    assert (review.result.score, case.to_json()["her2_status"]) == ("0", None)
    review.confirm_area()
    review.set_final_score("1+")
    review.mark_reviewed()
    facts = case.to_json()
    assert (facts["her2_status"], facts["ihc"]["slides"][0]["score"], facts["reason"]) == ("negative", "0", "HER2-low.")
    review.outline_area(shapely.box(0, 0, 400, 160))
    assert (review.result.score, review.result.area_confirmed, review.result.reviewed) == ("3+", False, False)


@pytest.mark.parametrize("sweep", [False, True])
def test_a_control_never_turns_a_slide_positive_unnoticed(tmp_path, sweep):
    *_, review = graded_slide(tmp_path, patches(("1+", np.s_[:40, :30]), ("3+", np.s_[:20, 100:120]), shape=(64, 128)))
    if sweep:
        review.outline_area(shapely.box(0, 0, 2048, 1024))
    assert (review.result.score, review.result.range, review.result.needs_review) == ("1+", ("1+", "3+"), True)
    assert [(piece.score, piece.suspect) for piece in review.result.pieces] == [("1+", False), ("3+", True)]
    with pytest.raises(Her2Error, match="controls"):
        review.confirm_area()
    for control, score in ((True, "1+"), (False, "3+")):
        review.decide_piece(review.result.queue[0], control)
        assert review.result.score == score
        review.undo()


def test_a_sweep_does_not_revive_a_word_for_a_piece_that_was_since_called_a_control(tmp_path):
    *_, review = graded_slide(tmp_path, patches(("1+", np.s_[:40, :30]), ("3+", np.s_[:20, 100:120]), shape=(64, 128)))
    piece = review.result.queue[0]
    review.decide_piece(piece, control=False)
    review.decide_piece(piece, control=True)
    review.outline_area(shapely.box(0, 0, 2048, 1024))
    assert review.result.score == "1+"


def test_a_control_larger_than_the_biopsy_is_pointed_out(tmp_path):
    *_, review = graded_slide(tmp_path, patches(("3+", np.s_[:40, :30]), ("0", np.s_[:6, 100:108]), shape=(64, 128)))
    assert ([piece.number for piece in review.result.suspects], review.result.range) == ([1], ("0", "3+"))


def test_the_geojson_lies_on_the_patches(tmp_path):
    case, *_ = graded_slide(tmp_path, patches(("0", np.s_[:30, :30]), ("2.5+", np.s_[3:5, 7:10])))
    (path,) = case.export(tmp_path / "out")
    features = {
        f["properties"]["classification"]["name"]: f["geometry"] for f in json.loads(path.read_text())["features"]
    }
    assert shapely.geometry.shape(features["HER2 2.5+"]).equals(shapely.box(112, 48, 160, 80))
