import json

import pytest
import shapely
from making import bar, blurred, empty_slide, record_run, reviewed_slide, square

from napari_her2 import Her2Error, open_case, open_slide
from napari_her2.assays.metastasis.learning import TASK

WIDE, SMALL, LINE = square(1000, 1000, 1000), square(5000, 5000, 256), shapely.box(0, 3000, 4000, 3064)


def test_tissue_that_could_hide_a_deposit_holds_back_a_negative_until_it_is_looked_at(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [], unusable=blurred(WIDE))
    facts = review.result.to_json()
    assert (facts["category"], facts["complete"], facts["unassessed_mm2"]) == (None, False, 1)
    assert facts["reason"] == "1 mm² of its tissue is out of focus; look there yourself."
    assert (case.stage().value, case.summary().worklist_state) == (None, "needs review")
    review.clear(*review.result.queue)
    review.mark_reviewed()
    facts = open_case(case.folder).to_json()["metastasis"]
    assert (facts["pn_stage"], facts["reviewed"]) == ("pN0", True)
    assert [facts["slides"][0][key] for key in ("unassessed_mm2", "automatic_category")] == [1, None]
    review.undo()
    review.undo()
    assert review.result.category is None


def test_tumour_beside_it_is_a_lower_bound(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [(bar(5000, 100, 500), 0.99)], unusable=blurred(WIDE))
    assert review.result.headline().startswith("At least micrometastasis")
    assert (case.stage().value, case.stage().at_least) == (None, "pN1mi")


def test_a_small_area_leaves_the_negative_but_must_be_cleared_before_signing(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [], unusable=blurred(SMALL, LINE))
    assert (review.result.category, len(review.result.queue)) == ("negative", 1)
    assert case.summary().worklist_state == "needs review"
    with pytest.raises(Her2Error, match="could not be judged"):
        review.mark_reviewed()


@pytest.mark.parametrize(("size", "complete"), [(500, False), (2500, True)])
def test_a_thin_line_beside_a_deposit_matters_unless_that_is_a_macrometastasis_already(tmp_path, size, complete):
    review = reviewed_slide(tmp_path, [(bar(100, 2950, size), 0.99)], unusable=blurred(LINE))[2]
    assert (review.result.complete, not review.result.to_look_at) == (complete, complete)


@pytest.mark.parametrize(
    ("lengths", "complete"),
    [
        pytest.param({0: 500}, True, id="stays micro"),
        pytest.param({0: 180}, False, id="may be micro"),
        pytest.param({0: 180, 4000: 500}, True, id="another is micro"),
        pytest.param({0: 180, 4000: 2500}, True, id="another is macro"),
        pytest.param({0: 1500, -1600: 1480}, False, id="joins two"),
    ],
)
def test_a_speck_beside_a_deposit_matters_only_if_it_could_raise_the_slides_category(tmp_path, lengths, complete):
    deposits = [(shapely.box(2000 + x, 100, 2000 + x + length, 120), 0.99) for x, length in lengths.items()]
    review = reviewed_slide(tmp_path, deposits, unusable=blurred(square(1900, 80, 64)), width=9000)[2]
    assert (review.result.complete, not review.result.to_look_at) == (complete, complete)


def test_looking_at_a_large_area_leaves_the_entry_for_the_specks(tmp_path):
    specks = [square(100 + 200 * x, 5000 + 200 * y, 150) for x in range(8) for y in range(8)]
    review = reviewed_slide(tmp_path, [], unusable=blurred(square(0, 0, 2500), *specks))[2]
    large, small = review.result.to_look_at
    review.clear(large)
    assert ([entry.area_mm2 for entry in review.result.to_look_at], review.result.category) == ([small.area_mm2], None)


def test_having_looked_outlasts_a_new_run_but_not_beyond_the_area(tmp_path):
    case, slide, review = reviewed_slide(tmp_path, [], unusable=blurred(WIDE))
    review.clear(*review.result.queue)
    assert record_run(case, slide, [], unusable=blurred(WIDE)).result.category == "negative"
    (entry,) = record_run(case, slide, [], unusable=blurred(shapely.box(1000, 1000, 3000, 2000))).result.to_look_at
    assert entry.bounds == pytest.approx((2000, 1000, 3000, 2000), abs=1)


def test_tumour_can_be_drawn_there(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [], unusable=blurred(WIDE))
    review.add(bar(1200, 1500, 600))
    review.clear(*review.result.to_look_at)
    assert case.stage().value == "pN1mi"


@pytest.mark.parametrize(("category", "stage"), [("negative", "pN0"), ("macro", "pN1a")])
@pytest.mark.parametrize("run", [None, {"reason": "It is out of focus."}, {"unusable": blurred(WIDE)}])
def test_a_pathologist_can_always_give_and_sign_their_own_category(tmp_path, run, category, stage):
    case, slide = open_case(tmp_path / "case", create=True), open_slide(empty_slide(tmp_path / "a.tif"))
    review = record_run(case, slide, [(SMALL, 0.7)], **run) if run else case.review(case.add_slide(slide))
    review.set_category(category)
    review.mark_reviewed()
    summary = open_case(case.folder).summary()
    assert (summary.stage.value, summary.reviewed, summary.worklist_state) == (stage, True, "done")
    assert "set by hand for the whole slide" in summary.nodes[0].headline()


def test_ones_own_category_outlasts_looking_and_lesser_tumour_but_not_worse(tmp_path):
    review = reviewed_slide(tmp_path, [], unusable=blurred(WIDE))[2]
    review.set_category("micro")
    review.clear(*review.result.queue)
    assert review.result.category == "micro"
    review.add(bar(0, 100, 100))
    assert review.result.category == "micro"
    review.add(bar(0, 900, 2500))
    assert (review.result.category, review.result.override) == ("macro", None)


def given_before_a_run(folder, category, findings, **outcome):
    case, slide = open_case(folder / "case", create=True), open_slide(empty_slide(folder / "a.tif"))
    case.review(case.add_slide(slide)).set_category(category)
    return case, slide, record_run(case, slide, findings, **outcome)


def test_ones_own_negative_does_not_come_back_once_a_run_has_found_tumour(tmp_path):
    case, slide, review = given_before_a_run(tmp_path, "negative", [(square(0, 0, 3000), 0.99)])
    assert review.result.category == "macro"
    case.add_slide(slide.with_mpp(1.1), "metastasis")
    assert (case.stage().value, case.review(slide).result.override) == (None, None)
    assert record_run(case, slide.with_mpp(1.1), [], reason="It is out of focus.").result.category is None


@pytest.mark.parametrize(("category", "meanwhile"), [("negative", None), ("micro", "micro")])
def test_ones_own_category_does_not_answer_for_what_a_later_run_lists(tmp_path, category, meanwhile):
    review = given_before_a_run(tmp_path, category, [(SMALL, 0.7)], unusable=blurred(WIDE))[2]
    result = review.result
    assert (result.category, result.complete) == (meanwhile, False)
    assert (result.needs_decisions, len(result.to_look_at)) == (True, 1)
    review.set_category(category)
    review.mark_reviewed()
    assert (review.result.category, review.result.complete) == (category, True)


def test_a_sweep_marked_as_checked_teaches_nothing_about_unusable_tissue(tmp_path):
    case, slide, review = reviewed_slide(tmp_path, [], unusable=blurred(WIDE))
    review.mark_checked(square(0, 0, 3000))
    review.add(square(1100, 1100, 100))
    features = TASK.annotations(case.record(slide), review)
    areas = {f["properties"]["classification"]["name"]: shapely.geometry.shape(f["geometry"]).area for f in features}
    assert (areas["Normal"], areas["Tumor"]) == (8e6, 1e4)


def test_the_geojson_marks_only_what_is_still_listed_as_not_analysed(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [], unusable=blurred(WIDE, LINE))
    (found,) = json.loads(case.export(tmp_path / "out", masks=False)[0].read_text())["features"]
    assert found["properties"]["classification"]["name"] == "Not analysed"
    assert shapely.geometry.shape(found["geometry"]).equals(WIDE)
    review.clear(*review.result.to_look_at)
    assert json.loads(case.export(tmp_path / "later", masks=False)[0].read_text())["features"] == []
