import numpy as np
import pytest
from making import section, write_tiff
from synthetic.ihc import STRENGTHS, draw_ihc

from napari_her2 import grade_ihc, load_model


@pytest.fixture(scope="module")
def grader():
    return load_model("ihc", "cpu")


def test_a_block_is_graded_alike_in_every_orientation(grader):
    symmetric = grader.runner.symmetric()
    pixels = section(128 + 2 * symmetric.margin, 192 + 2 * symmetric.margin)
    assert symmetric(np.rot90(pixels)) == pytest.approx(np.rot90(symmetric(pixels), 1, (1, 2)), abs=1e-4)
    assert symmetric(pixels[:, ::-1]) == pytest.approx(symmetric(pixels)[..., ::-1], abs=1e-4)


def test_a_field_that_is_no_whole_number_of_patches_has_the_same_counts_when_turned(grader, tmp_path):
    tissue = np.ones((296, 372), bool)
    pixels = draw_ihc({STRENGTHS["2+"]: tissue & (np.arange(372) < 200)}, tissue)
    first, *others = (
        grade_ihc(write_tiff(tmp_path / f"{number}.tif", way.copy(), mpp=0.5), model=grader).shares
        for number, way in enumerate((pixels, np.rot90(pixels), pixels[:, ::-1]))
    )
    assert [other.counts for other in others] == [first.counts] * 2
