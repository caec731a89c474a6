import pytest
from making import record_run, square

from napari_her2 import grade_ihc, open_case, open_slide
from napari_her2.errors import CaseError


def test_overruling_does_not_take_a_slide_from_the_assay_that_has_a_result_for_it(tmp_path, sample):
    case = open_case(tmp_path / "case", create=True)
    record_run(case, open_slide(sample), [(square(0, 0, 1000), 0.99)])
    assert not grade_ihc(sample, case).overrulable
    with pytest.raises(CaseError, match="in another case"):
        grade_ihc(sample, case, overrule=True)
    assert case.stage().value == "pN1mi"
