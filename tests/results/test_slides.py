"""Slides that are overwritten, renamed, taken out or given to the wrong assay."""

import shutil
from contextlib import suppress

import numpy as np
import pytest
import shapely
from making import bar, empty_slide, record_run, reviewed_slide, square, write_tiff
from making_her2 import counted_field, graded_slide, record_count, shares

from napari_her2 import Her2Error, count_signals, grade_ihc, load_model, open_case, open_slide, segment_metastases
from napari_her2.cases.activity import Activity
from napari_her2.progress import finish
from napari_her2.retraining.gathering import gather


def overwrite(path, **size):
    return open_slide(empty_slide(path.with_name("new.tif"), **size).replace(path))


def cancel(progress):
    raise InterruptedError


def test_an_overwritten_field_takes_the_place_of_the_earlier_and_says_so(tmp_path):
    case, slide, _ = counted_field(tmp_path, [(12, 2)] * 20)
    record_count(case, overwrite(slide.path, width=1200, height=400, mpp=0.2), [(2, 2)] * 20)
    facts = case.to_json()
    assert (facts["her2_status"], len(facts["ish"]["fields"])) == ("negative", 1)
    assert facts["notes"] == ["field.tif: It took the place of an earlier image, whose file it had overwritten."]


@pytest.mark.parametrize("work", [lambda review: review.add(bar(0, 900, 900)), lambda review: review.mark_reviewed()])
def test_an_overwritten_slide_that_a_person_has_worked_on_stays_until_they_take_it_out(tmp_path, work):
    case, slide, review = reviewed_slide(tmp_path, [(bar(0, 100, 500), 0.99)])
    work(review)
    before, new = case.to_json(), overwrite(slide.path)
    with pytest.raises(Her2Error, match="take the earlier one out"):
        record_run(case, new, [])
    assert case.to_json() == before
    case.remove_slide(slide.path)
    record_run(case, new, [])
    assert (case.stage().value, case.stage().reviewed) == ("pN0", False)


def test_a_signed_count_is_not_overwritten_through_any_of_its_fields(tmp_path):
    case, *_ = counted_field(tmp_path, [(12, 2)] * 12)
    _, second, review = counted_field(tmp_path, [(4, 1)] * 12, "second.tif")
    review.mark_reviewed()
    with pytest.raises(Her2Error, match="take the earlier one out"):
        case.add_slide(overwrite(second.path))


def test_a_renamed_slide_is_not_displaced_by_a_newcomer_under_its_old_name(tmp_path):
    case, slide, _ = reviewed_slide(tmp_path, [(bar(0, 100, 500), 0.99)])
    renamed = open_slide(shutil.copy(slide.path, tmp_path / "renamed.tif"))
    case.add_slides([overwrite(slide.path), renamed])
    assert ([record.name for record in case.slides], case.stage().at_least) == (["renamed.tif", "slide.tif"], "pN1mi")


def test_a_slide_that_was_opened_before_its_file_was_overwritten_is_refused(tmp_path):
    stale = open_slide(empty_slide(tmp_path / "a.tif"))
    overwrite(stale.path, width=999)
    with pytest.raises(Her2Error, match="open it again"):
        open_case(tmp_path / "case", create=True).add_slide(stale)


def test_taking_a_slide_out_withdraws_the_review_for_good(tmp_path):
    case, positive, first = reviewed_slide(tmp_path, [(bar(0, 100, 500), 0.99)], "positive.tif")
    second = reviewed_slide(tmp_path, [], "negative.tif")[2]
    for review in (first, second):
        review.mark_reviewed()
    case.remove_slide("positive.tif")
    second.redo()
    assert (case.stage().value, case.stage().reviewed) == ("pN0", False)
    with pytest.raises(Her2Error, match="no longer in the case"):
        first.add(square(0, 0, 99))
    second.mark_reviewed()
    case.add_slide(positive)
    assert (case.stage().value, case.stage().reviewed) == ("pN1mi", False)


def test_a_signed_slide_that_joins_a_signed_case_does_not_change_it_unseen(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    case, _, review = reviewed_slide(tmp_path / "a", [], "a.tif")
    other, slide, theirs = reviewed_slide(tmp_path / "b", [(bar(0, 100, 500), 0.99)], "b.tif")
    review.mark_reviewed()
    theirs.mark_reviewed()
    case.adopt(slide, other)
    assert (case.stage().value, case.stage().reviewed, other.stage().reviewed) == ("pN1mi", False, True)


def test_the_first_edit_claims_a_slide_against_other_assays_and_for_retraining(tmp_path, sample):
    case, slide = open_case(tmp_path / "case", create=True), open_slide(sample.with_name("synthetic-ihc.tif"))
    case.review(case.add_slide(slide)).add(square(0, 0, 1000))
    before = case.to_json()
    with pytest.raises(Her2Error, match="under another assay"):
        grade_ihc(slide, case, mpp=0.1)
    with pytest.raises(Her2Error, match="belongs to another assay"):
        case.ihc_review(slide).set_final_score("0")
    assert (case.to_json(), case.stage().at_least) == (before, "pN1mi")
    assert finish(gather("metastasis", [case.folder])).examples


def test_tumour_drawn_while_a_slide_is_being_graded_keeps_the_slide(tmp_path, sample):
    case, slide = open_case(tmp_path / "case", create=True), open_slide(sample.with_name("synthetic-ihc.tif"))
    elsewhere = open_case(case.folder)
    elsewhere.database.activity = Activity()  # as in another program

    def draw(progress):
        with pytest.raises(Her2Error, match="Wait until"):
            case.review(slide).add(square(0, 0, 1000))
        if not elsewhere.review(slide).log.edits:
            elsewhere.review(slide).add(square(0, 0, 1000))

    grade_ihc(slide, case, progress=draw)
    assert (case.stage().at_least, case.summary().ihc) == ("pN1mi", [])


@pytest.mark.parametrize("options", [{"progress": cancel}, {}, {"roi": (0, 0, 60, 60)}])
def test_a_node_slide_on_which_grading_was_tried_still_holds_back_the_stage(tmp_path, sample, options):
    case, _, review = reviewed_slide(tmp_path, [])
    review.mark_reviewed()
    with suppress(InterruptedError):
        grade_ihc(sample, case, **options)
    assert (case.stage().value, case.stage().reviewed) == (None, False)
    segment_metastases(sample, case)
    assert (case.stage().value, case.summary().ihc) == ("pN1mi", [])


def test_an_ihc_slide_that_was_only_segmented_holds_back_a_negative(tmp_path, sample):
    case, *_ = counted_field(tmp_path, [(2, 2)] * 20)
    result = segment_metastases(sample.with_name("synthetic-ihc.tif"), case)
    assert case.to_json()["her2_status"] == "needs_review"
    case.review(result.slide).set_sentinel(True)
    assert case.to_json()["her2_status"] == "needs_review"


def test_a_slide_without_a_result_cannot_be_signed(tmp_path):
    case = open_case(tmp_path / "case", create=True)
    record = case.add_slide(open_slide(empty_slide(tmp_path / "a.tif")))
    for review in (case.review(record), case.ihc_review(record), case.ish_review()):
        with pytest.raises(Her2Error):
            review.mark_reviewed()
    assert not case.to_json()["reviewed"]


def test_a_pixel_size_that_contradicts_the_file_is_shown_with_the_result(tmp_path):
    case, slide, _ = reviewed_slide(tmp_path, [])
    case.add_slide(slide.with_mpp(1.01))
    assert case.to_json()["notes"] == []
    case.add_slide(slide.with_mpp(0.39))
    case.add_slide(slide)
    (note,) = case.to_json()["metastasis"]["slides"][0]["notes"]
    assert "set to 0.39 µm, but its file says 1 µm" in note


def test_a_reviewed_case_without_a_final_result_is_not_done(tmp_path):
    case, _, review = graded_slide(tmp_path, shares(two=50))
    review.confirm_area()
    review.mark_reviewed()
    assert (case.summary().her2.status, case.summary().worklist_state) == ("needs_ish", "incomplete")
    counted_field(tmp_path, [(12, 2)] * 20)[2].mark_reviewed()
    assert case.summary().worklist_state == "done"
    (node := case.review(case.add_slide(open_slide(empty_slide(tmp_path / "node.tif"))))).add(bar(0, 100, 500))
    node.mark_reviewed()
    assert (case.summary().reviewed, case.summary().worklist_state) == (True, "incomplete")


def test_a_signed_score_whose_prediction_is_lost_is_no_longer_reviewed(tmp_path):
    case, _, review = graded_slide(tmp_path, shares(three=50))
    review.confirm_area()
    review.mark_reviewed()
    shutil.rmtree(case.folder / "predictions")
    assert not open_case(case.folder).to_json()["reviewed"]


def outlines(path, **classes):
    features = (
        f'{{"type": "Feature", "geometry": {shapely.to_geojson(shape)}, "properties": {{"classification": "{name}"}}}}'
        for name, shape in classes.items()
    )
    path.write_text(f"[{', '.join(features)}]")
    return path


def test_outlines_on_an_ihc_slide_are_its_invasive_area(tmp_path):
    case, slide, review = graded_slide(tmp_path, shares(three=25))
    review.outline_area(shapely.box(0, 0, 400, 160))
    file = outlines(tmp_path / "a.json", Tumor=shapely.box(0, 0, 400, 640), DCIS=shapely.box(0, 0, 400, 160))
    case.annotate(slide, file, {"dcis": "not tumour"})
    assert (case.ihc_review(slide).result.score, case.summary().nodes) == ("0", [])
    review.undo()
    assert review.result.score == "3+"


def test_outlines_on_an_ish_image_are_its_invasive_area(tmp_path):
    case, slide, _ = counted_field(tmp_path, [(12, 2)] * 10 + [(2, 2)] * 20)
    case.annotate(slide, outlines(tmp_path / "a.json", Tumor=shapely.box(0, 150, 1200, 400)))
    assert (case.ish_review().result.tally.nuclei, case.to_json()["her2_status"]) == (20, "negative")


def test_outlines_on_a_brown_slide_that_was_never_analysed_are_asked_about(tmp_path, sample):
    case, slide = open_case(tmp_path / "case", create=True), open_slide(sample.with_name("synthetic-ihc.tif"))
    file = outlines(tmp_path / "a.json", Tumor=square(100, 100, 900))
    with pytest.raises(Her2Error, match="deposits or the invasive tumour"):
        case.annotate(slide, file)
    case.annotate(slide, file, assay="ihc")
    assert grade_ihc(slide, case).invasive.equals(square(100, 100, 900))


def test_predictions_that_no_result_rests_on_are_removed(tmp_path, benign_pixels, model):
    path, case = write_tiff(tmp_path / "a.tif", benign_pixels[:700, :700], mpp=0.5), tmp_path / "case"
    for mpp in (0.5, 0.6, 0.7):
        segment_metastases(path, case, mpp=mpp, model=model)
    write_tiff(path, np.flip(benign_pixels[:700, :700], 0), mpp=0.5)
    segment_metastases(path, case, model=model)
    assert len(list(case.glob("predictions/*"))) == 1


def test_the_prediction_under_a_standing_score_is_kept(tmp_path, sample):
    path, case, model = sample.with_name("synthetic-ihc.tif"), tmp_path / "case", load_model("ihc")
    grade_ihc(path, case, model=model)
    grade_ihc(path, case, model=model, roi=(0, 0, 900, 900))
    count_signals(sample.with_name("synthetic-fish.jpg"), case, kit="dako")
    assert open_case(case).summary().ihc[0].score == "2+"


def test_a_count_that_gives_no_result_does_not_take_a_graded_slide(tmp_path, sample):
    dish = open_slide(sample.with_name("synthetic-dish.jpg"), mpp=0.2)
    record_run(case := open_case(tmp_path / "case", create=True), dish, [(bar(0, 100, 500), 0.99)])
    with pytest.raises(Her2Error, match="stays with its assay"):
        count_signals(dish, case, kit="ventana", roi=(0, 0, 300, 300))
    assert case.record(dish).assay == "metastasis"
    assert count_signals(dish, case, kit="ventana").group == 1


def test_a_known_field_that_is_moved_over_another_takes_its_place(tmp_path):
    case, first, _ = counted_field(tmp_path, [(12, 2)] * 20)
    _, retake, _ = counted_field(tmp_path, [(2, 2)] * 20, "retake.tif")
    case.add_slide(open_slide(retake.path.replace(first.path)))
    assert (case.to_json()["her2_status"], len(case.slides)) == ("negative", 1)


def test_of_two_images_at_one_path_the_overwritten_one_is_named_and_removed(tmp_path):
    case, first, review = reviewed_slide(tmp_path, [])
    review.add(bar(0, 100, 500))
    case.add_slide(open_slide(reviewed_slide(tmp_path, [], "rescan.tif")[1].path.replace(first.path)))
    assert (case.stage().value, "both count" in case.to_json()["notes"][0]) == ("pN1mi", True)
    case.remove_slide(first.path)
    assert (case.stage().value, case.to_json()["notes"]) == ("pN0", [])


def test_the_wrong_assay_does_not_change_a_slides_pixel_size(tmp_path):
    case, slide, _ = reviewed_slide(tmp_path, [(bar(0, 100, 500), 0.99)])
    with pytest.raises(Her2Error, match="at another pixel size"):
        grade_ihc(slide, case, mpp=0.39)
    assert case.stage().value == "pN1mi"


def test_a_field_in_which_nothing_counts_holds_back_a_negative(tmp_path):
    case, *_ = counted_field(tmp_path, [(2, 2)] * 20)
    _, failed, review = counted_field(tmp_path, [(12, 0)] * 20, "failed.tif")
    assert (review.result.status, "failed.tif: None of its" in review.result.verdict.comment) == (
        "not_assessable",
        True,
    )
    case.remove_slide(failed)
    assert case.to_json()["her2_status"] == "negative"


@pytest.mark.parametrize(("category", "stage"), [("itc", "pN1mi"), ("negative", "pN1mi"), ("macro", "pN1a")])
def test_a_lowered_category_does_not_hide_tumour_that_is_drawn_later(tmp_path, category, stage):
    case, _, review = reviewed_slide(tmp_path, [(bar(0, 100, 500), 0.99)])
    review.set_category(category)
    review.add(bar(0, 900, 500))
    assert case.stage().value == stage
