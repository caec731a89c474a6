import time

import numpy as np
import pytest
from making import QUADRANTS, quadrants, spoil_tile, write_tiff
from PIL import ImageCms

from napari_her2 import open_slide
from napari_her2.geometry.frames import Box
from napari_her2.slides.display import Display


def test_missing_levels_are_added_and_all_line_up(tmp_path):
    display = Display(open_slide(write_tiff(tmp_path / "a.tif", quadrants(4096), quadrants(1024))))
    assert [grid.step for grid in display.grids] == [1, 2, 4, 8]
    for level in display.arrays():
        middle = level.shape[0] // 2
        np.testing.assert_array_equal(level[middle - 1 : middle + 1, middle - 1 : middle + 1], QUADRANTS)


def test_a_long_thin_slide_gets_levels_that_fit_a_texture(tmp_path):
    pixels = np.full((70_000, 64, 3), 99, np.uint8)
    coarsest = Display(open_slide(write_tiff(tmp_path / "a.tif", pixels, pixels[::2, ::2]))).arrays()[-1]
    assert max(coarsest.shape) <= 512
    assert (np.asarray(coarsest) == 99).all()


def test_the_overview_of_a_huge_untiled_image_is_built_in_the_background(tmp_path):
    path = write_tiff(tmp_path / "a.tif", np.full((5000, 10_000), 77, np.uint8), tile=None, rowsperstrip=64)
    display = Display(open_slide(path))
    assert display.slow
    while display.building:
        time.sleep(0.05)
    assert (np.asarray(display.arrays(0)[-1]) == 77).all()


def test_a_colour_profile_is_applied_once_for_display_and_never_for_analysis(tmp_path):
    # sRGB with its red and green primaries swapped: applied twice, it would give the stored colours back.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"tmp!").replace(b"gXYZ", b"rXYZ").replace(b"tmp!", b"gXYZ")
    slide = open_slide(write_tiff(tmp_path / "a.tif", quadrants(2048), iccprofile=profile))
    for level in Display(slide).arrays():
        assert np.asarray(level[5, 5]).tolist() == pytest.approx([30, 200, 30], abs=2)
    assert slide.read(0, Box(0, 0, 1, 1)).values.tolist() == [[[200, 30, 30]]]


def test_a_bad_tile_is_hatched_and_does_not_pass_for_glass(tmp_path):
    spoil_tile(path := write_tiff(tmp_path / "a.tif", quadrants(), tile=(256, 256)), 0)
    shown = np.asarray(Display(open_slide(path)).arrays()[0])
    assert set(np.unique(shown[:256, :256])) == {110, 255}
    np.testing.assert_array_equal(shown[256:], quadrants()[256:])
