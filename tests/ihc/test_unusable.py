import tempfile
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from making import blurred, empty_slide
from making_her2 import graded_slide, patches

from napari_her2 import Her2Error, open_case, open_slide
from napari_her2.assays.ihc.learning import TASK
from napari_her2.assays.unassessed import UnassessedArea

SETTLED = "Nothing that is left can change the score."
LEFT, RIGHT, ALL = np.s_[:64, :64], np.s_[:40, 88:128], np.s_[:64, :128]


def area(window):
    rows, columns = window
    return shapely.box(*(16 * (edge or 0) for edge in (columns.start, rows.start, columns.stop, rows.stop)))


def graded(folder, blocks, *unusable, shape=(64, 128)):
    """A case and its review, with the patches of some windows out of focus."""
    case, _, review = graded_slide(folder, patches(*blocks, shape=shape), unusable=blurred(*map(area, unusable)))
    return case, review


@pytest.mark.parametrize("read_as", ["background", "other", "0", "1+", "2+", "3+"])
def test_a_blurred_core_beside_a_sharp_1_plus_core_never_gives_a_negative(tmp_path, read_as):
    case, review = graded(tmp_path, [("1+", LEFT), (read_as, RIGHT)], RIGHT)
    facts = review.result.to_json()
    assert (facts["score"], facts["automatic_score"], facts["complete"]) == (None, None, False)
    assert (facts["needs_review"], "out of focus" in facts["reason"]) == (True, True)
    assert (case.to_json()["her2_status"], case.summary().worklist_state) == (None, "needs review")


@pytest.mark.parametrize("score", ["2+", "3+"])
def test_a_wholly_blurred_slide_shows_a_high_score_but_flags_it(tmp_path, score):
    result = graded(tmp_path, [(score, LEFT)], LEFT)[1].result
    assert (result.score, result.range, result.needs_review) == (score, ("0", "3+"), True)
    assert SETTLED not in result.details()


def test_3_plus_stands_where_the_usable_tissue_bears_it_out(tmp_path):
    _, review = graded(tmp_path, [("3+", ALL)], RIGHT)
    assert (review.result.headline(), review.result.to_json()["complete"]) == ("3+, positive.", True)
    assert SETTLED in review.result.details()
    review.confirm_area()
    with pytest.raises(Her2Error, match="could not be judged"):
        review.mark_reviewed()


def test_half_a_millimetre_holds_back_a_negative_even_in_much_tumour(tmp_path):
    assert graded(tmp_path, [("0", np.s_[:, :])], np.s_[:32, :32], shape=(64, 256))[1].result.score is None


def test_a_narrow_fold_holds_up_nothing(tmp_path):
    result = graded(tmp_path, [("1+", LEFT)], np.s_[20:24, :64])[1].result
    assert (result.score, result.queue, SETTLED in result.details()) == ("1+", [], True)


def test_narrow_areas_are_one_entry_where_the_tumour_lies_in_them(tmp_path):
    nests = [np.s_[:8, :8], np.s_[20:28, :8]]
    blocks = [("other", ALL), ("0", np.s_[40:50, :20]), *(("0", nest) for nest in nests)]
    _, review = graded(tmp_path, blocks, *nests, np.s_[:8, 100:108])
    (entry,) = review.result.queue
    assert (review.result.score, entry.outline.area) == (None, 2 * 128**2)


def test_0_plus_that_rests_on_a_fold_is_listed(tmp_path):
    fold = np.s_[20:22, :30]
    result = graded(tmp_path, [("0", LEFT), ("1+", fold)], fold)[1].result
    assert (result.score, result.ultralow, result.needs_review) == ("0", True, True)


def test_what_lies_in_a_control_or_outside_the_invasive_area_holds_back_nothing(tmp_path):
    _, review = graded(tmp_path, [("1+", LEFT), ("3+", RIGHT)], RIGHT)
    review.decide_piece(*review.result.suspects, control=True)
    assert (review.result.score, review.result.queue) == ("1+", [])
    review.undo()
    review.outline_area(area(LEFT))
    assert (review.result.score, review.result.queue) == ("1+", [])


@pytest.mark.parametrize(
    ("sharp", "read_as", "answer", "score"),
    [
        ("1+", "0", None, "1+"),
        ("1+", "0", "3+", "3+"),
        ("1+", "other", "3+", "3+"),
        ("1+", "background", "2+", "2+"),
        ("1+", "3+", "other", "1+"),
    ],
)
def test_a_person_gives_the_area_a_class_or_lets_the_models_stand(tmp_path, sharp, read_as, answer, score):
    case, review = graded(tmp_path, [(sharp, ALL), (read_as, RIGHT)], RIGHT)
    before = review.result.to_json()
    review.clear(*review.result.to_look_at, answer)
    assert (open_case(case.folder).summary().ihc[0].score, review.result.needs_review) == (score, False)
    assert not list(TASK.examples(case.database, case.slides[0], review))
    review.undo()
    assert review.result.to_json() == before


def test_a_low_class_does_not_make_tumour_of_stroma_to_dilute_the_score(tmp_path):
    _, review = graded(tmp_path, [("other", ALL), ("2+", np.s_[:10, :10])], RIGHT)
    review.clear(*review.result.to_look_at, "0")
    assert (review.result.score, review.result.shares.total) == ("2+", 100)


@pytest.mark.parametrize(
    ("ground", "passing", "answer"), [("1+", "1.5", "2+"), ("1+", "3+", "3+"), ("0", "3+", "1+"), ("0", "1+", "1+")]
)
def test_a_class_for_the_area_counts_when_the_rest_proves_lower_afterwards(tmp_path, ground, passing, answer):
    top = np.s_[:12, :64]
    _, review = graded(tmp_path, [("other", ALL), (ground, LEFT), (passing, top)], RIGHT)
    review.clear(*review.result.to_look_at, answer)
    review.relabel(area(top), ground)
    assert review.result.score == answer


def test_a_low_class_does_not_dilute_what_proves_higher_afterwards(tmp_path):
    _, review = graded(tmp_path, [("other", ALL), ("0", np.s_[:10, :10])], RIGHT)
    review.clear(*review.result.to_look_at, "1+")
    assert review.result.score == "1+"
    review.relabel(area(np.s_[:10, :10]), "2+")
    assert (review.result.score, review.result.shares.total) == ("2+", 100)


def test_a_class_for_the_area_leaves_what_was_painted_in_it(tmp_path):
    _, review = graded(tmp_path, [("0", ALL)], RIGHT)
    review.relabel(area(np.s_[:10, 90:100]), "3+")
    review.clear(*review.result.to_look_at, "0")
    assert review.result.score == "2+"


@pytest.mark.parametrize("analysed", [False, True])
def test_a_pathologist_can_always_give_and_sign_their_own_score(tmp_path, analysed):
    if analysed:
        case, review = graded(tmp_path, [("2+", LEFT)], LEFT)
    else:
        case = open_case(tmp_path / "case", create=True)
        review = case.ihc_review(case.add_slide(open_slide(empty_slide(tmp_path / "a.tif"))))
    review.set_final_score("0")
    review.mark_reviewed()
    summary = open_case(case.folder).summary()
    assert (summary.headline(), summary.worklist_state) == ("HER2 negative, reviewed.", "done")
    assert "by the pathologist" in summary.ihc[0].headline()


@pytest.mark.parametrize(
    ("own", "found", "unusable", "stands"),
    [("0", "3+", [], None), ("1+", "0", [], "1+"), ("1+", "0", [RIGHT], None), ("2+", "0", [RIGHT], "2+")],
)
def test_ones_own_score_does_not_answer_for_what_a_later_run_finds(tmp_path, own, found, unusable, stands):
    case = open_case(tmp_path / "case", create=True)
    case.ihc_review(case.add_slide(open_slide(empty_slide(tmp_path / "ihc.tif", 2048, 1024)))).set_final_score(own)
    _, review = graded(tmp_path, [(found, ALL)], *unusable)
    assert (review.result.final_score, len(review.result.to_look_at)) == (stands, len(unusable))
    assert (review.why_not_signable() is None) == bool(stands and not unusable)
    review.set_final_score(own)
    review.mark_reviewed()
    assert review.result.confirmed_score == own


CLASSES = ["other", "0", "1+", "2+", "3+"]
corners, sides = st.integers(0, 50), st.sampled_from([4, 9, 16, 40])
windows = st.builds(lambda y, x, h, w: np.s_[y : min(64, y + h), x : min(64, x + w)], corners, corners, sides, sides)


@given(
    st.sampled_from(CLASSES[1:]),
    st.lists(st.tuples(st.sampled_from([*CLASSES, "1.5", "2.5+"]), windows), max_size=3),
    windows,
    st.lists(st.sampled_from(CLASSES), min_size=1),
)
def test_once_nothing_left_can_change_the_score_no_answer_does(ground, blocks, unusable, answers):
    with tempfile.TemporaryDirectory() as folder:
        review, promised = graded(Path(folder), [(ground, LEFT), *blocks], unusable, shape=(64, 64))[1], None
        for turn in range(30):
            assert promised in (None, review.result.score)
            promised = review.result.score if SETTLED in review.result.details() else promised
            if not review.result.queue or (promised is None and turn > 2):
                break
            entry, answer = review.result.queue[0], answers[turn % len(answers)]
            if isinstance(entry, UnassessedArea):
                review.clear(entry, answer)
            else:
                review.relabel(entry.outline, answer)
