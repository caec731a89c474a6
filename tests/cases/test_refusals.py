import pytest
from making import empty_slide, record_run, square

from napari_her2 import grade_ihc, open_case, open_slide
from napari_her2.cases.runs import overrulable_refusal
from napari_her2.errors import CaseError

STAIN = "It looks like IHC."


def test_overruling_does_not_take_a_slide_from_the_assay_that_has_a_result_for_it(tmp_path, sample):
    case = open_case(tmp_path / "case", create=True)
    record_run(case, open_slide(sample), [(square(0, 0, 1000), 0.99)])
    assert not grade_ihc(sample, case).overrulable
    with pytest.raises(CaseError, match="in another case"):
        grade_ihc(sample, case, overrule=True)
    assert case.stage().value == "pN1mi"


def test_being_refused_again_leaves_an_overruled_result_and_its_signature(tmp_path, sample):
    case = open_case(tmp_path / "case", create=True)
    grade_ihc(sample, case, overrule=True)
    review = case.ihc_review(case.slides[0])
    review.set_final_score("1+")
    review.mark_reviewed()
    grade_ihc(sample, case)
    (result,) = open_case(case.folder).summary().ihc
    assert (result.to_json(), result.reviewed, len(result.overruled)) == (review.result.to_json(), True, 1)


def test_what_was_overruled_and_can_be_follows_the_run_that_stands(tmp_path):
    case, slide = open_case(tmp_path / "case", create=True), open_slide(empty_slide(tmp_path / "a.tif"))
    record_run(case, slide, [], overruled=[STAIN])
    refused = record_run(case, slide.with_mpp(0.5), [], reason=STAIN, overrulable=True).result
    assert (refused.category, refused.overrulable, refused.overruled) == (None, True, ())
    record = case.add_slide(slide.with_mpp(1.0), "metastasis")
    result = case.review(slide).result
    assert (result.category, result.overrulable, len(result.overruled)) == ("negative", False, 1)
    assert overrulable_refusal(case.database, record) is None
