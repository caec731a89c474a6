import numpy as np
import pytest
from making import section

from napari_her2 import load_model
from napari_her2.inference.symmetry import runner_for


@pytest.fixture(scope="module")
def runner():
    return load_model("ihc", "cpu").runner


def test_a_small_field_is_graded_alike_in_every_orientation(runner):
    symmetric = runner_for(runner, np.ones((2, 3), bool))
    pixels = section(128 + 2 * runner.margin, 192 + 2 * runner.margin)
    assert symmetric(np.rot90(pixels)) == pytest.approx(np.rot90(symmetric(pixels), 1, (1, 2)), abs=1e-4)
    assert symmetric(pixels[:, ::-1]) == pytest.approx(symmetric(pixels)[..., ::-1], abs=1e-4)


def test_a_slide_is_graded_once(runner):
    assert runner_for(runner, np.ones((100, 100), bool)) is runner
