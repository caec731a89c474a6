import gc

import numpy as np
import pytest
import vendor_files
from making import held_open, noise, section, write_tiff

from napari_her2 import open_slide
from napari_her2.errors import SlideError

PIXELS = section(256, 384)
WRITERS = {
    "tiff": lambda folder: write_tiff(folder / "a.tif", PIXELS),
    "czi": lambda folder: vendor_files.czi(folder / "a.czi", [(PIXELS, {})]),
    "ndpi": lambda folder: vendor_files.ndpi(folder / "a.ndpi", [PIXELS]),
    "dicom": lambda folder: vendor_files.dicom(folder / "a.dcm", [PIXELS]),
    "dicom stack": lambda folder: vendor_files.dicom(folder / "a.dcm", [PIXELS] * 2),
    "channels": lambda folder: [write_tiff(folder / f"a_{dye}.tif", noise(256, 384) // 9) for dye in ("DAPI", "FITC")],
}


@pytest.fixture(autouse=True)
def without_the_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("kind", WRITERS)
def test_closing_releases_the_files_and_a_later_read_opens_them_again(tmp_path, kind):
    with open_slide(WRITERS[kind](tmp_path)) as slide:
        level = slide.stored[0]
        before = level.decode(0, level.grid.box)
    assert not held_open(tmp_path)
    np.testing.assert_array_equal(level.decode(0, level.grid.box), before)
    del slide, level
    assert not held_open(tmp_path)


def test_a_file_that_changed_while_its_slide_was_closed_is_not_read_in_its_place(tmp_path):
    with open_slide(write_tiff(tmp_path / "a.tif", PIXELS)) as slide:
        assert held_open(tmp_path)
    write_tiff(tmp_path / "a.tif", section(256, 384, seed=1))
    assert slide.read(0, slide.scanned).gaps


def test_a_refused_file_is_not_held_by_the_error(tmp_path):
    with pytest.raises(SlideError) as refusal:
        open_slide(write_tiff(tmp_path / "a.tif", PIXELS, PIXELS[::-2, ::2]))
    assert refusal.value
    assert not held_open(tmp_path)
