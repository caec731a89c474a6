import numpy as np
import pytest
import shapely
from making import section, write_tiff

from napari_her2 import open_slide
from napari_her2.geometry.frames import ArrayPyramid
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import finish
from napari_her2.slides.brightfield import Brightfield

MPP = 2
FILLINGS = pytest.mark.parametrize("filling", [0, 255])


@pytest.fixture
def slide():
    """A section of 400 x 500 pixels at (100, 100), on noisy glass of 1,024 pixels a side."""
    pixels = np.random.default_rng(0).normal(240, 1, (1024, 1024, 3)).astype(np.uint8)
    pixels[100:600, 100:500] = section(500, 400)
    return pixels


def tissue_of(pixels, mpp=MPP):
    return finish(find_tissue(ArrayPyramid(pixels), mpp))


@pytest.mark.parametrize("tissue_rows", [150, 600], ids=["beyond the tissue", "through the tissue"])
def test_a_file_that_ends_in_zeros_is_blank_from_there(slide, tmp_path, tissue_rows):
    slide[tissue_rows:600, 100:500] = 240
    path = write_tiff(tmp_path / "a.tif", slide, mpp=MPP, compression=None)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 4].ljust(len(data), b"\0"))
    blank = finish(find_tissue(Brightfield(open_slide(path)), MPP)).blank
    assert blank.area == pytest.approx(768 * 1024, rel=0.02)


@FILLINGS
@pytest.mark.parametrize("gains", [1, 0.6, (0.85, 0.92, 1)])
def test_a_missing_tile_in_the_tissue_is_blank_and_no_pen_mark(slide, filling, gains):
    slide[256:384, 256:384] = filling
    tissue = tissue_of((slide * np.array(gains)).astype(np.uint8))
    assert (tissue.blank ^ shapely.box(256, 256, 384, 384)).area < 0.1 * 128**2
    assert tissue.inked.is_empty


@FILLINGS
def test_padding_is_blank_only_near_the_tissue_that_it_cuts_off(slide, filling):
    slide[:, 400:] = filling
    blank = tissue_of(slide).blank
    assert blank.covers(shapely.box(404, 100, 500, 600))
    assert not blank.intersects(shapely.Point(1000, 500))


@FILLINGS
@pytest.mark.parametrize("padding", [((0, 100), (0, 0)), ((0, 0), (0, 3000)), ((0, 900), (0, 900)), ((700, 700),) * 2])
def test_padding_that_cuts_no_tissue_is_not_blank(slide, filling, padding):
    assert tissue_of(np.pad(slide, (*padding, (0, 0)), constant_values=filling)).blank.is_empty


@FILLINGS
def test_a_square_too_small_to_hide_a_deposit_is_not_blank(slide, filling):
    slide[300:325, 300:325] = filling
    assert tissue_of(slide).blank.is_empty


def test_white_glass_is_not_blank(slide):
    slide[256:384, 256:384] = 255
    assert tissue_of((slide * 1.08).clip(0, 255).astype(np.uint8)).blank.is_empty


@pytest.mark.parametrize("pattern", ["ihc/fields/*", "nodes/*.tif", "nodes/benign/*", "pairs/*"])
def test_real_pictures_have_nothing_blank(real_data, pattern):
    for path in real_data.glob(pattern):
        slide = open_slide(path)
        assert finish(find_tissue(Brightfield(slide), slide.mpp or 0.39)).blank.is_empty, path.name
