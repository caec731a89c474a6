import pytest
import shapely
from making import empty_slide
from making_her2 import counted_field, graded_slide, middle, record_count, shares

from napari_her2 import Her2Error, open_case, open_slide
from napari_her2.assays.ish.nucleus import Probe, SkipReason


def at(review, index):
    return review.nucleus_at(review.result.fields[0].slide.id, middle(index))


def test_fewer_than_20_nuclei_are_not_assessable_and_flawed_ones_do_not_count(tmp_path):
    *_, review = counted_field(tmp_path, [(8, 2)] * 20 + [(0, 2), (3, 0)], flaws={"SMALL": [0]})
    assert (review.result.status, review.result.group) == ("not_assessable", None)
    assert [skip for skip in review.result.fields[0].nuclei.values() if skip] == [
        SkipReason.SMALL,
        SkipReason.NO_HER2,
        SkipReason.NO_CEN17,
    ]
    review.set_included(at(review, 0), True)
    assert review.result.status == "positive"


def test_corrections_change_the_totals_survive_a_restart_and_undo(tmp_path):
    case, _, review = counted_field(tmp_path, [(3, 2)] * 22)
    x, y = middle(0)
    review.toggle_signal(1, Probe.HER2, (x, y + 25), 2)
    review.toggle_signal(1, Probe.CEN17, (x - 22, y + 10), 2)
    review.set_count(at(review, 1), Probe.HER2, 9)
    review.set_included(at(review, 2), False)
    review = open_case(case.folder).ish_review()
    assert (review.result.tally.her2, review.result.tally.cen17, review.result.automatic.her2) == (70, 41, 66)
    assert (at(review, 0).counts, at(review, 0).automatic, at(review, 1).number) == ((4, 1), (3, 2), 2)
    for _ in range(4):
        review.undo()
    assert (review.result.tally.her2, review.result.tally.cen17) == (66, 44)


def test_splitting_merging_and_drawing_neither_lose_nor_double_a_signal(tmp_path):
    *_, review = counted_field(tmp_path, [(12, 8)] * 20)
    x, y = middle(0)
    review.split(1, shapely.LineString([(x, y - 50), (x, y + 50)]))
    assert sorted(n.counts for n in review.result.counted if n.decided) == [(6, 2), (6, 6)]
    review.merge(1, shapely.LineString([(x - 20, y), (x + 20, y)]))
    review.draw(1, shapely.Point(middle(1)).buffer(65))
    assert (review.result.tally.nuclei, review.result.tally.her2, review.result.tally.cen17) == (20, 240, 160)
    with pytest.raises(Her2Error, match="right across"):
        review.split(1, shapely.LineString([(x, y), (x, y + 50)]))


def test_a_decision_overrides_a_later_run_in_its_place(tmp_path):
    case, slide, review = counted_field(tmp_path, [(3, 2)] * 20)
    review.set_count(at(review, 0), Probe.HER2, 7)
    record_count(case, slide, [(2, 2)] * 20, shift=6)
    assert (review.result.tally.nuclei, review.result.tally.her2) == (20, 19 * 2 + 7)


def test_normal_cells_do_not_dilute_a_tumour_into_negative(tmp_path):
    *_, review = counted_field(tmp_path, [(5, 2)] * 20 + [(2, 2)] * 20)
    facts = review.result.to_json()
    assert (facts["status"], facts["group"]) == ("needs_review", 5)
    assert [part["ratio"] for part in facts["populations"].values()] == [2.5, 1]
    with pytest.raises(Her2Error, match="amplified"):
        review.mark_reviewed()
    for choice, status in (("amplified", "positive"), ("all", "negative"), (None, "needs_review")):
        review.choose_population(choice)
        assert review.result.status == status
    review.outline_area(1, shapely.box(0, 0, 1200, 250))
    assert review.result.status == "positive"


def test_exactly_ten_percent_amplified_or_a_mere_spread_is_no_population(tmp_path):
    assert counted_field(tmp_path, [(6, 2)] * 2 + [(2, 2)] * 18)[2].result.status == "negative"
    (tmp_path / "b").mkdir()
    assert counted_field(tmp_path / "b", [(6, 3), (5, 3), (4, 3), (5, 4)] * 5)[2].result.status == "needs_ihc"


def test_clustered_cen17_gives_no_group_until_the_colours_are_settled(tmp_path):
    case, slide, review = counted_field(tmp_path, [(2, 15)] * 20)
    review.set_count(at(review, 0), Probe.HER2, 3)
    assert (review.result.status, review.result.group) == ("needs_review", None)
    review.settle_colours(swap=True)
    assert (review.result.status, at(review, 0).counts) == ("positive", (15, 3))
    record_count(case, slide, [(15, 2)] * 20, colours=("green", "red"))
    assert (review.result.status, at(review, 0).counts) == ("positive", (15, 3))


def test_a_confirmed_ihc_score_feeds_the_status_and_2_plus_needs_a_second_count(tmp_path):
    case, _, review = counted_field(tmp_path, [(7, 4)] * 20)
    *_, graded = graded_slide(tmp_path, shares(two=50))
    assert case.ish_review().result.status == "needs_ihc"
    graded.confirm_area()
    graded.mark_reviewed()
    for index in range(20):
        assert case.ish_review().result.status == "needs_recount"
        review.count_again(at(review, index), (6, 4), "B")
    assert (case.to_json()["her2_status"], review.result.tally.her2) == ("positive", 140)
    review.count_again(at(review, 0), (5, 4), "B")
    assert review.result.status == "needs_review"


def test_a_field_that_is_not_counted_yet_holds_back_a_negative_and_withdraws_the_review(tmp_path):
    case, _, review = counted_field(tmp_path, [(2, 2)] * 20)
    review.mark_reviewed()
    assert (case.to_json()["her2_status"], case.to_json()["reviewed"]) == ("negative", True)
    case.add_slide(open_slide(empty_slide(tmp_path / "other.tif")), "ish")
    assert (case.to_json()["her2_status"], case.to_json()["reviewed"]) == ("not_assessable", False)


def test_what_was_said_of_the_case_holds_for_fields_that_come_and_go(tmp_path):
    case, first, review = counted_field(tmp_path, [(4, 7)] * 20)
    review.settle_colours(swap=True)
    review.set_ihc("3+")
    counted_field(tmp_path, [(4, 7)] * 20, "second.tif")
    case.remove_slide(first)
    assert (case.ish_review().result.group, review.result.status) == (3, "positive")


def test_fields_of_opposite_colours_are_not_pooled_unasked(tmp_path):
    counted_field(tmp_path, [(5, 2)] * 20)
    *_, review = counted_field(tmp_path, [(2, 4)] * 20, "second.tif", colours=("green", "red"))
    assert (review.result.group, "opposite" in review.result.verdict.comment) == (None, True)


def test_a_choice_of_population_lapses_only_towards_asking_again(tmp_path):
    *_, review = counted_field(tmp_path, [(8, 2)] * 21 + [(2, 2)] * 180)
    review.choose_population("amplified")
    review.set_included(at(review, 0), False)
    assert review.result.status == "positive"
    review.undo()
    review.choose_population("all")
    review.set_count(at(review, 100), Probe.HER2, 9)
    assert review.result.status == "needs_review"


def test_two_edits_through_one_object_both_hold_and_a_bad_one_is_not_stored(tmp_path):
    *_, review = counted_field(tmp_path, [(2, 2)] * 20)
    nucleus = at(review, 0)
    review.set_count(nucleus, Probe.HER2, 8)
    review.set_count(nucleus, Probe.CEN17, 3)
    with pytest.raises(Her2Error, match="both colours"):
        review.count_again(nucleus, (3,), "B")
    assert (at(review, 0).counts, len(review.log.edits)) == ((8, 3), 2)


def test_nuclei_can_be_picked_singly_and_lassoed_out_again(tmp_path):
    *_, review = counted_field(tmp_path, [(2, 2)] * 20)
    counted = []
    for _ in range(2):
        review.outline_area(1, shapely.box(0, 0, 1200, 400), invasive=False)
        counted.append(review.result.tally.nuclei)
        review.set_included(at(review, 3), True)
        counted.append(review.result.tally.nuclei)
    assert counted == [0, 1, 0, 1]


def test_an_ihc_slide_that_could_overturn_a_negative_holds_it_back(tmp_path):
    case, slide, review = counted_field(tmp_path, [(7, 4)] * 20)
    review.set_ihc("1+")
    statuses = [case.to_json()["her2_status"]]
    *_, graded = graded_slide(tmp_path, shares(two=60))
    statuses.append(case.to_json()["her2_status"])
    graded.set_final_score("2+")
    statuses.append(case.to_json()["her2_status"])
    record_count(case, slide, [(2, 2)] * 20)
    case.add_slide(open_slide(empty_slide(tmp_path / "failed.tif")), "ihc")
    assert [*statuses, case.to_json()["her2_status"]] == ["negative", "needs_review", "needs_recount", "needs_review"]


@pytest.mark.parametrize("name", ["tester", " Tester ", "Dr. TESTER"])
def test_the_first_observer_cannot_be_the_second(tmp_path, monkeypatch, name):
    *_, review = counted_field(tmp_path, [(5, 3)] * 20)
    with pytest.raises(Her2Error, match="first observer"):
        review.count_again(review.result.counted[0], (5, 3), name)
    review.set_included(review.result.counted[0], True)
    monkeypatch.setenv("NAPARI_HER2_AUTHOR", "colleague")
    review.set_ihc("2+")
    with pytest.raises(Her2Error, match="first observer"):
        review.count_again(review.result.counted[0], (5, 3), name)
    review.count_again(review.result.counted[0], (5, 3), "colleague")
    assert len(review.result.second) == 1


def test_a_pixel_size_that_counting_refuses_takes_the_result_and_its_review_away(tmp_path):
    case, slide, review = counted_field(tmp_path, [(2, 2)] * 20)
    review.mark_reviewed()
    case.add_slide(slide.with_mpp(1))
    result = case.ish_review().result
    assert (result.status, result.reviewed, "too coarse" in result.verdict.comment) == ("not_assessable", False, True)


def test_a_block_given_as_0_plus_is_noted_as_ultralow(tmp_path):
    case, _, review = counted_field(tmp_path, [(2, 2)] * 20)
    review.set_ihc("0+")
    assert (review.result.ihc, case.summary().her2) == ("0", ("negative", "HER2-ultralow."))


def test_while_a_second_observer_counts_the_first_count_cannot_be_changed(tmp_path):
    case, _, review = counted_field(tmp_path, [(5, 3)] * 20)
    review.set_ihc("2+")
    review.blind("colleague")
    other = open_case(case.folder).ish_review()
    other.count_again(nucleus := other.result.counted[0], (5, 3), "colleague")
    with pytest.raises(Her2Error, match="End the second count"):
        other.set_included(nucleus, False)
    for _ in range(2):
        other.undo()
    assert (other.blinded, other.result.second, other.result.ihc) == (True, (), "2+")
    review.blind(None)
    other.set_included(nucleus, False)
    assert other.result.tally.nuclei == 19
    other.undo()
    other.blind("colleague")
    other.redo()
    assert other.result.tally.nuclei == 20
