import json

import numpy as np
import openslide
import pytest

from napari_her2 import open_slide


def test_every_real_file_has_the_size_that_other_readers_report(real_data):
    folder = real_data / "formats"
    for name, expected in json.loads((folder / "expected.json").read_text())["slides"].items():
        if expected["reader"] is None:
            assert (open_slide(folder / name).dtype, open_slide(folder / name).channels) == (np.uint16, ("DAPI",))
            continue
        slide, stated = open_slide(folder / name), expected["mpp"] and expected["mpp"][0]
        assert (slide.width, slide.height, len(slide.levels)) == tuple(
            expected[k] for k in ("width", "height", "level_count")
        )
        assert (len(slide.channels), slide.dtype) == (
            1 if "gray_" in name or "orient" in name else expected["channel_count"],
            expected["dtype"],
        )
        assert slide.mpp == (pytest.approx(stated, rel=1e-3) if stated and stated < 16 else None), name
        assert not slide.read(0, slide.grids[0].box).gaps


@pytest.mark.parametrize(
    "name", ["svs/CMU-1-Small-Region.svs", "svs/tcga-cr-7395_jp2k_rgb_nompp.svs", "generic_tiff/boxes.tiff"]
)
def test_pixels_equal_openslides(real_data, name):
    with openslide.OpenSlide(real_data / "formats" / name) as other:
        expected = np.asarray(other.read_region((0, 0), 0, other.dimensions).convert("RGB"))
    np.testing.assert_array_equal(open_slide(real_data / "formats" / name).levels[0], expected)


def test_a_dicom_slide_is_the_same_by_folder_and_by_any_file(real_data):
    folder = real_data / "formats" / "dicom" / "CMU-1-Small-Region"
    stored_in_cases = openslide.OpenSlide(next(folder.iterdir())).properties["openslide.quickhash-1"]
    assert {open_slide(path).identity for path in (folder, *folder.iterdir())} == {stored_in_cases}


def test_the_traps(real_data):
    def trap(name):
        return open_slide(real_data / "formats" / "traps" / name)

    channels, spoilt = trap("four-channel-pyramid.ome.tif"), trap("one-bad-tile.tif")
    assert (len(channels.channels), channels.dtype, len(channels.levels)) == (4, np.uint16, 2)
    assert [gap.shape for gap in spoilt.read(0, spoilt.scanned).gaps] == [(128, 128)]
    assert (trap("72-dpi.tif").mpp, trap("padded-philips.tiff").downsamples) == (None, [1, 2])
    assert trap("bounds.scn").bounds == (600, 800, 1112, 1312)
