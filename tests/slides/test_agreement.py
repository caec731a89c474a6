import cv2
import numpy as np
import pytest
import tifffile
import vendor_files
from making import as_ycc, padded, reduced, section, write_tiff

from napari_her2 import open_slide
from napari_her2.errors import SlideError

PIXELS = section(1100, 2100)


def svs(path, *levels, description="Aperio Image Library\r\n|MPP = 0.5"):
    with tifffile.TiffWriter(path) as tiff:
        for index, level in enumerate(levels):
            tiff.write(level, tile=(128, 128), compression="jpeg", description=description, metadata=None)
            if not index:
                tiff.write(level[::20, ::20], description=description, metadata=None)
    return path


def assert_shows(slide, pixels):
    for level, step in zip(slide.levels, slide.downsamples, strict=True):
        expected = reduced(pixels, step)
        assert np.abs(np.asarray(level)[: len(expected), : expected.shape[1]] - expected.astype(int)).mean() < 5


@pytest.mark.parametrize("steps", [(2, 4, 8), (4, 16), (3, 9), (2.5, 6.25)])
def test_a_sound_pyramid_keeps_its_steps(tmp_path, steps):
    slide = open_slide(svs(tmp_path / "a.svs", PIXELS, *(reduced(PIXELS, step) for step in steps)))
    assert slide.downsamples == pytest.approx([1, *steps], rel=1e-3)


@pytest.mark.parametrize("fill", [0, 255])
def test_padded_levels_get_their_true_scale_from_the_pixels(tmp_path, fill):
    slide = open_slide(svs(tmp_path / "a.svs", PIXELS, *(padded(reduced(PIXELS, step), fill) for step in (2, 8))))
    assert (slide.downsamples, slide.grids[2].box.shape) == ([1, 2, 8], (138, 263))
    assert_shows(slide, PIXELS)


@pytest.mark.parametrize("spaced", [True, False])
def test_padded_dicom_levels_get_their_true_scale_with_or_without_their_spacing(tmp_path, spaced):
    for step in (1, 4, 16):
        level = padded(reduced(PIXELS, step))
        vendor_files.dicom(tmp_path / "a" / f"{step}.dcm", [level], 0.5 * step * (spaced or step == 1))
    slide = open_slide(tmp_path / "a")
    assert slide.downsamples == [1, 4, 16]
    assert_shows(slide, PIXELS)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda level: np.roll(level, 30, 1), "same places"),
        (lambda level: level[::-1], "same places"),
        (lambda level: section(*level.shape[:2], seed=1), "same places"),
        (lambda level: (level * (1, 0.7, 1)).astype(np.uint8), "differ in colour"),
    ],
)
def test_a_level_that_shows_something_else_is_refused(tmp_path, spoil, cause):
    with pytest.raises(SlideError, match=cause):
        open_slide(write_tiff(tmp_path / "a.tif", PIXELS, spoil(reduced(PIXELS, 4))))


def test_an_overview_of_tissue_that_level_0_lacks_is_refused(tmp_path):
    with pytest.raises(SlideError, match="same places"):
        open_slide(write_tiff(tmp_path / "a.tif", np.full_like(PIXELS, 240), reduced(PIXELS, 4)))


@pytest.mark.parametrize("stored_as_ycc", [(True,), (True, True), (True, False), (False, True)])
def test_luma_and_chroma_under_an_rgb_tag_are_converted_level_by_level(tmp_path, stored_as_ycc):
    levels = [as_ycc(reduced(PIXELS, 2**n)) if ycc else reduced(PIXELS, 2**n) for n, ycc in enumerate(stored_as_ycc)]
    assert_shows(open_slide(write_tiff(tmp_path / "a.tif", *levels, photometric="rgb")), PIXELS)


def test_subsampled_jpeg_is_ycc_whatever_its_tag_and_its_colours(tmp_path):
    pixels = np.full((256, 256, 3), (220, 40, 90), np.uint8)
    path = write_tiff(tmp_path / "a.tif", pixels, compression="jpeg")
    path.write_bytes(path.read_bytes().replace(b"JFIF", b"none"))
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(2)
    assert_shows(open_slide(path), pixels)


def test_of_a_pyramid_converted_again_at_each_level_only_the_first_is_used(tmp_path):
    first = as_ycc(PIXELS)
    second = as_ycc(reduced(first, 2))
    slide = open_slide(write_tiff(tmp_path / "a.tif", first, second, as_ycc(reduced(second, 2)), photometric="rgb"))
    assert slide.downsamples == [1]
    assert_shows(slide, PIXELS)


@pytest.mark.parametrize(("planes", "model"), [(1, "YBR_ICT"), (2, "YBR_ICT"), (2, "RGB")])
def test_dicom_jpeg_2000_without_its_colour_transform(tmp_path, planes, model):
    slide = open_slide(vendor_files.dicom(tmp_path / "a.dcm", [as_ycc(PIXELS[:256, :384])] * planes, 0.5, "j2k", model))
    np.testing.assert_allclose(slide.read(0, slide.scanned).values, PIXELS[:256, :384], atol=2)


def test_rgb_that_was_decoded_as_ycc_is_refused(tmp_path):
    spoilt = cv2.cvtColor(PIXELS[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
    with pytest.raises(SlideError, match="labelled as YCbCr"):
        open_slide(write_tiff(tmp_path / "a.tif", spoilt))


def test_white_that_fills_unscanned_parts_stays_white_beside_ycc(tmp_path):
    stored = as_ycc(PIXELS)
    stored[:256] = 255
    assert (
        np.asarray(open_slide(write_tiff(tmp_path / "a.tif", stored, photometric="rgb")).levels[0][:256]).min() == 255
    )
