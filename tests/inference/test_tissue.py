import numpy as np
import pytest

from napari_her2 import open_slide
from napari_her2.errors import PixelSizeError
from napari_her2.geometry.frames import ArrayPyramid, Grid
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import finish


def glass():
    shading = np.linspace(-4, 4, 400)[:, None, None]
    return (np.random.default_rng(0).normal((234, 233, 240), 0.4, (400, 400, 3)) + shading).astype(np.uint8)


def tissue_of(pixels):
    return finish(find_tissue(ArrayPyramid(pixels), 8))


def stain(pixels, box, colour, spread=6):
    pixels[box] = np.random.default_rng(1).normal(0, spread, (*pixels[box].shape[:2], 1)) + colour
    return pixels


@pytest.mark.parametrize("padding", [None, 0, 255])
def test_shaded_glass_and_a_scanners_padding_are_not_tissue(padding):
    pixels = glass()
    if padding is not None:
        pixels[:, :150] = padding
    assert tissue_of(pixels).mm2() == 0


def test_a_pale_section_is_found_beside_a_dark_one():
    pixels = stain(stain(glass(), np.s_[50:150, 50:150], (226, 224, 235), 3), np.s_[250:350, 250:350], (120, 60, 140))
    assert tissue_of(pixels).mm2() == pytest.approx(2 * 0.8**2, rel=0.05)


def test_every_cell_that_tissue_touches_is_chosen():
    tissue = tissue_of(stain(glass(), np.s_[78:90, 160:168], (120, 60, 140)))
    assert np.argwhere(tissue.cells(Grid(1 / 8, 3200, 3200))).tolist() == [[9, 20], [10, 20], [11, 20]]


def test_a_slide_larger_than_any_glass_is_refused():
    with pytest.raises(PixelSizeError, match="check the pixel size"):
        finish(find_tissue(ArrayPyramid(np.broadcast_to(np.uint8(0), (200_000, 200_000, 3))), 1))


def test_real_pale_and_blank_cores(real_data):
    pale, blank = (
        finish(find_tissue(open_slide(real_data / "ihc/cores" / name), 0.5)) for name in ("0_9b0f.jpg", "blank.jpg")
    )
    height, width = pale.mask.shape
    assert pale.mask[height // 4 : -height // 4, width // 4 : -width // 4].mean() > 0.95
    assert blank.mm2() == 0
