import tempfile
from pathlib import Path

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from making import bar, empty_slide, record_run, reviewed_slide, square

from napari_her2 import Her2Error, open_case, open_slide


def sizes(finds):
    return [find.size_mm for find in finds]


@pytest.mark.parametrize(("gap", "expected"), [(75, [0.375]), (76, [0.15, 0.15])])
def test_pieces_within_75_microns_are_one_deposit(tmp_path, gap, expected):
    *_, review = reviewed_slide(tmp_path, [(bar(100, 100, 150), 0.95), (bar(250 + gap, 100, 150), 0.95)])
    assert sizes(review.result.deposits) == expected


def test_a_candidate_counts_only_once_accepted(tmp_path):
    *_, review = reviewed_slide(tmp_path, [(bar(100, 100, 2500), 0.7), (bar(100, 900, 300), 0.3)])
    assert (review.result.category, sizes(review.result.candidates)) == ("negative", [2.5])
    review.accept(review.result.candidates[0])
    assert (review.result.category, review.result.candidates) == ("macro", ())


def test_sizes_category_and_stage_follow_each_edit(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [(bar(100, 100, 1500), 0.95)])
    review.add(bar(1650, 100, 500))
    assert (sizes(review.result.deposits), case.stage().value) == ([2.05], "pN1a")
    review.remove(shapely.box(1000, 0, 1400, 200))
    assert (sorted(sizes(review.result.deposits)), case.stage().value) == ([0.75, 0.9], "pN1mi")
    for deposit in review.result.deposits:
        review.reject(deposit)
    assert case.stage().value == "pN0"


def test_undo_and_redo_work_after_a_restart(tmp_path):
    case, slide, review = reviewed_slide(tmp_path, [(bar(100, 100, 300), 0.95)])
    review.reject(review.result.deposits[0])
    review.add(bar(100, 900, 100))
    review.undo()
    review = open_case(case.folder).review(slide)
    assert review.result.category == "negative"
    review.redo()
    assert review.result.category == "itc"
    review.undo()
    review.undo()
    assert review.result.category == "micro"
    review.add(bar(100, 2000, 50))
    review.redo()  # a new edit has ended that branch
    assert sorted(sizes(review.result.deposits)) == [0.05, 0.3]


def test_decisions_outlast_a_new_run_and_only_what_lies_beyond_them_is_queued(tmp_path):
    kept, refused = square(100, 100, 300), square(2000, 100, 300)
    case, slide, review = reviewed_slide(tmp_path, [(kept, 0.99), (refused, 0.95)])
    review.accept(review.result.deposits[0])
    review.reject(review.result.deposits[1])
    record_run(case, slide, [(kept, 0.99), (refused, 0.99)])
    assert [(d.area_mm2, d.decided) for d in review.result.finds] == [(pytest.approx(0.09), True)]
    record_run(case, slide, [(shapely.box(100, 100, 500, 400), 0.99)])
    assert [(d.area_mm2, d.decided) for d in review.result.finds] == [(pytest.approx(0.12), False)]
    record_run(case, slide, [])
    assert review.result.tumour_mm2 == pytest.approx(0.09)


def test_a_checked_area_keeps_its_deposits_and_nothing_else(tmp_path):
    case, slide, review = reviewed_slide(tmp_path, [(square(100, 100, 100), 0.95), (square(600, 100, 100), 0.7)])
    review.mark_checked(square(0, 0, 1000))
    record_run(case, slide, [(square(600, 600, 300), 0.99)])
    assert [(find.bounds, find.decided) for find in review.result.finds] == [((100, 100, 200, 200), True)]
    assert [area.bounds for area in review.checked] == [(0, 0, 1000, 1000)]


def test_sensitivity_needs_no_second_run(tmp_path):
    scores = (0.93, 0.85, 0.5)
    *_, review = reviewed_slide(tmp_path, [(square(1000 * i, 0, 99), score) for i, score in enumerate(scores)])
    counts = []
    for steps in (-2, 0, 2):
        review.set_sensitivity(steps)
        counts.append((len(review.result.deposits), len(review.result.candidates)))
    assert counts == [(0, 2), (1, 1), (2, 1)]


def test_a_later_edit_or_run_withdraws_the_reviewed_mark(tmp_path):
    case, slide, review = reviewed_slide(tmp_path, [])
    for change in (
        lambda: review.add(square(0, 0, 50)),
        lambda: record_run(case, slide, []),
        lambda: review.set_node("1"),
    ):
        review.mark_reviewed()
        assert open_case(case.folder).to_json()["reviewed"]
        change()
        assert not review.result.reviewed


def test_nobody_signs_a_result_that_has_changed_behind_their_back(tmp_path):
    case, slide, review = reviewed_slide(tmp_path, [])
    open_case(case.folder).review(slide).add(bar(0, 100, 3000))
    with pytest.raises(Her2Error, match="Another program"):
        review.mark_reviewed()
    assert (review.result.category, review.result.reviewed) == ("macro", False)


def test_the_queue_goes_by_suspicion_skips_what_is_decided_and_is_remembered(tmp_path):
    scores = (0.7, 0.99, 0.8, 0.95)
    case, slide, review = reviewed_slide(tmp_path, [(square(1000 * i, 0, 99), score) for i, score in enumerate(scores)])
    seen = []
    review.queue.step()
    for decision in (review.accept, review.reject, review.accept):
        seen.append(review.queue.current.score)
        review.queue.decide(decision)
    assert seen == [0.99, 0.95, 0.8]
    assert open_case(case.folder).review(slide).queue.current.score == 0.7
    review.queue.decide(review.reject)
    assert review.queue.current is None


def test_outlines_alone_give_a_lower_bound_and_never_a_negative(tmp_path):
    case, slide, review = reviewed_slide(tmp_path, [])
    review = case.review(case.add_slide(slide.with_mpp(0.5)))
    review.remove(square(0, 0, 500))
    assert review.result.category is None
    review.add(bar(0, 100, 1000))
    assert review.result.headline().startswith("At least micrometastasis, largest deposit 0.500 mm")


corners = st.integers(0, 12).map(lambda n: n * 50)
steps = st.tuples(st.sampled_from(["add", "remove", "undo", "redo"]), corners, corners, st.sampled_from([50, 100, 250]))


@given(st.lists(steps, max_size=14))
def test_any_sequence_of_edits_equals_plain_set_arithmetic_live_and_reopened(script):
    with tempfile.TemporaryDirectory() as folder:
        start = square(200, 200, 300)
        case, slide, review = reviewed_slide(Path(folder), [(start, 0.95)], width=1024, height=1024)
        done, undone = [start], []
        for kind, x, y, side in script:
            if kind in ("add", "remove"):
                getattr(review, kind)(shape := square(x, y, side))
                done, undone = [*done, done[-1] | shape if kind == "add" else done[-1] - shape], []
            else:
                getattr(review, kind)()
                if kind == "undo" and done[1:]:
                    undone.append(done.pop())
                elif kind == "redo" and undone:
                    done.append(undone.pop())
        outline = shapely.union_all([deposit.outline for deposit in review.result.deposits])
        assert (outline ^ done[-1]).area == 0
        assert review.result.tumour_mm2 == pytest.approx(done[-1].area / 1e6)
        assert open_case(case.folder).review(slide).result.to_json() == review.result.to_json()


def test_only_what_was_analysed_can_be_marked_as_checked(tmp_path):
    case, slide = open_case(tmp_path / "case", create=True), open_slide(empty_slide(tmp_path / "a.tif"))
    review = case.review(case.add_slide(slide))
    with pytest.raises(Her2Error, match="not been segmented"):
        review.mark_checked(square(0, 0, 5000))
    record_run(case, slide, [], area=square(0, 0, 1000))
    review.mark_checked(square(0, 0, 5000))
    assert record_run(case, slide, [(bar(2000, 2000, 500), 0.99)]).result.category == "micro"


def test_a_category_set_by_hand_lapses_when_the_measured_one_changes(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [(bar(0, 100, 150), 0.99)])
    review.set_category("micro")
    review.add(bar(0, 900, 100))
    assert case.stage().value == "pN1mi"
    review.add(bar(0, 2000, 2500))
    assert (case.stage().value, review.result.override) == ("pN1a", None)


@pytest.mark.parametrize(("category", "stage"), [("micro", "pN1mi"), ("negative", "pN0")])
def test_a_category_set_by_hand_speaks_for_all_of_a_partly_analysed_slide(tmp_path, category, stage):
    case, slide = open_case(tmp_path / "case", create=True), open_slide(empty_slide(tmp_path / "a.tif"))
    review = record_run(case, slide, [(bar(0, 100, 150), 0.99)], area=square(0, 0, 1000))
    review.set_category(category)
    assert (review.result.category, review.result.complete, case.stage().value) == (category, True, stage)
    assert review.result.headline().endswith("set by hand for the whole slide (measured: isolated tumour cells).")


def test_a_slide_is_not_reviewed_while_a_candidate_could_change_it(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [(bar(0, 100, 500), 0.7)])
    assert review.result.headline() == "Negative only if no candidate is tumour (1 to check)."
    assert case.stage().headline() == "pN0, provisional, with 1 candidate undecided."
    with pytest.raises(Her2Error, match="candidates first"):
        review.mark_reviewed()


def test_candidates_past_the_twentieth_are_counted_and_come_up_as_others_are_decided(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [(square(500 * n, 0, 50), 0.89 - n / 200) for n in range(31)])
    assert (len(review.result.candidates), review.result.to_json()["more_candidates"]) == (20, 11)
    for candidate in review.result.candidates:
        review.reject(candidate)
    assert [candidate.score for candidate in review.result.candidates] == [0.89 - n / 200 for n in range(20, 31)]
    assert ("11 to check" in review.result.headline(), case.stage().candidates) == (True, 11)
    with pytest.raises(Her2Error, match="candidates first"):
        review.mark_reviewed()


def test_the_models_own_category_stays_beside_the_corrected_one(tmp_path):
    *_, review = reviewed_slide(tmp_path, [(square(0, 0, 500), 0.99)])
    review.reject(review.result.deposits[0])
    assert (review.result.category, review.result.to_json()["automatic_category"]) == ("negative", "micro")
