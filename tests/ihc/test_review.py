import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import example, given, settings
from hypothesis import strategies as st
from making_her2 import graded_slide, patches, shares

from napari_her2 import Her2Error, open_case
from napari_her2.progress import finish
from napari_her2.reports.exporting import export_cases
from napari_her2.training.grades import LABELS


@pytest.mark.parametrize(
    ("percent", "score", "span", "needs_review", "note"),
    [
        ({}, "0", ("0", "0"), False, None),
        ({"one": 10}, "0", ("0", "0"), False, "0+, ultralow"),
        ({"one": 10.1}, "1+", ("1+", "1+"), False, "HER2-low"),
        ({"one": 6, "two": 6}, "1+", ("1+", "1+"), True, "HER2-low"),
        ({"three": 10}, "2+", ("2+", "2+"), True, "ISH is next"),
        ({"three": 10.1}, "3+", ("3+", "3+"), False, None),
        ({"three": 1.9}, "0", ("0", "0"), True, "0+, ultralow"),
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
    assert [region.grade.label for region in review.result.queue if region.decisive] == ["2.5+", "2.5+", "1.5", "1.5"]
    review.relabel(review.result.queue[0].outline, "2+")
    assert (review.result.range, review.result.needs_review) == (("2+", "2+"), True)  # the rest could all be 0
    review.relabel(shapely.box(0, 0, 400, 256), "2+")
    result = open_case(case.folder).ihc_review(slide).result
    assert (result.needs_review, result.details()[0]) == (False, "Nothing that is left can change the score.")
    assert result.queue
    review.undo()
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


def scattered(percent):
    """Tumour of class 0, with so many percent of 1+ patches of which no two touch."""
    labels = shares()
    labels[:40:2, :25:2].flat[: round(10 * percent)] = LABELS.index("1+")
    return labels


@pytest.mark.parametrize("percent", [0.1, 9])
def test_scattered_staining_is_ultralow(tmp_path, percent):
    facts = graded_slide(tmp_path, scattered(percent))[2].result.to_json()
    assert (facts["score"], facts["ultralow"], facts["note"]) == ("0", True, "0+, ultralow")


@pytest.mark.parametrize(("answer", "ultralow"), [("0", False), ("1+", True)])
def test_a_few_stray_patches_are_listed_before_0_plus_can_be_signed(tmp_path, answer, ultralow):
    review = graded_slide(tmp_path, scattered(0.3))[2]
    (region,) = review.result.queue
    assert review.result.needs_review
    review.relabel(region.outline, answer)
    assert (review.result.ultralow, review.result.needs_review) == (ultralow, False)


@pytest.mark.parametrize(("percent", "final", "comment"), [(0, "0+", "HER2-ultralow."), (9, "0", None)])
def test_a_pathologist_can_give_0_plus_or_a_plain_0_against_the_model(tmp_path, percent, final, comment):
    case, _, review = graded_slide(tmp_path, scattered(percent))
    review.set_final_score(final)
    facts = open_case(case.folder).to_json()
    (slide,) = facts["ihc"]["slides"]
    assert (slide["final_score"], slide["ultralow"]) == ("0", final == "0+")
    assert (facts["her2_status"], facts["reason"]) == ("negative", comment)


def test_the_models_own_score_stays_beside_the_corrected_one(tmp_path):
    case, _, review = graded_slide(tmp_path, shares(two=30))
    review.relabel(shapely.box(0, 0, 400, 640), "1+")
    review.set_thresholds(0.99, 5)
    assert (review.result.score, review.result.to_json()["automatic_score"]) == ("1+", "2+")
    finish(export_cases([case.folder], tmp_path / "out", ["report"]))
    assert "without any correction: 2+." in (tmp_path / "out" / "case.html").read_text("utf-8")


ANSWERS = ["0", "1+", "2+", "3+", "other"]
amounts = st.sampled_from([0, 0, 0, 0, 0.3, 1, 1.9, 4, 7, 9.5, 11, 14, 19])
mixtures = st.fixed_dictionaries(dict.fromkeys(["one", "low", "two", "high", "three"], amounts))


@settings(max_examples=60)
@example([{"two": 11}, {"two": 40, "low": 15}, {}], False, ["3+"])  # the second piece would become a possible control
@given(st.lists(mixtures, min_size=1, max_size=3), st.booleans(), st.lists(st.sampled_from(ANSWERS), min_size=1))
def test_once_nothing_left_can_change_the_score_no_answer_to_a_listed_region_does(pieces, shuffle, answers):
    labels = np.hstack([shares(**percent) for percent in pieces])
    for number in range(len(pieces)):
        tumour = labels[:40, 64 * number : 64 * number + 25]
        tumour[:] = np.random.default_rng(0).permuted(tumour, axis=0) if shuffle else tumour
        tumour[40 - 12 * number :] = 0
    with tempfile.TemporaryDirectory() as folder:
        review, promised = graded_slide(Path(folder), labels)[2], None
        for turn in range(60):
            result = review.result
            assert promised in (None, (result.score, result.ultralow))
            if "Nothing that is left can change the score." in result.details():
                promised = result.score, result.ultralow
            if not result.queue or (promised is None and turn > 3):
                break
            entry = result.queue[-1 if promised else 0]
            if entry not in result.suspects:
                review.relabel(entry.outline, answers[turn % len(answers)])
            else:
                review.decide_piece(entry, control=False)


def test_stain_that_is_left_out_does_not_show_in_the_patches_beside_it(tmp_path):
    labels = patches(("0", np.s_[:40, :40]), ("3+", np.s_[:10, :10]), ("1+", np.s_[10, :10]))
    review = graded_slide(tmp_path, labels)[-1]
    review.outline_area(shapely.box(0, 0, 160, 160), invasive=False)
    assert (review.result.score, review.result.ultralow, review.result.shares.total) == ("0", False, 1490)
    review.relabel(shapely.box(0, 176, 160, 192), "1+")  # the stain goes on inwards, so it is the rim's own
    assert (review.result.ultralow, review.result.shares.total) == (True, 1500)
