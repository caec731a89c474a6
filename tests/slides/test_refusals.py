import shutil
import struct
import sys
import zlib

import imagecodecs
import pytest
import tifffile
import vendor_files
from making import empty_slide, noise, write_tiff

from napari_her2 import open_slide
from napari_her2.errors import SlideError


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"Dear colleague", "not a slide"),
        (b"II*\0" + bytes(range(200)), "damaged"),
        (bytes(128) + b"DICM" + bytes(50), "not a whole-slide image"),
        (imagecodecs.jpeg_encode(noise(200, 200, 3))[:5000], "cut short"),
        (imagecodecs.png_encode(noise(200, 200, 3))[:5000], "cut short"),
    ],
    ids=["empty", "text", "tiff", "dicom", "jpeg", "png"],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "a.svs").write_bytes(content)
    with pytest.raises(SlideError, match=f"a.svs .*{cause}"):
        open_slide(tmp_path / "a.svs")


@pytest.mark.parametrize("share", [0.001, 0.3, 0.75, 0.9, 0.999])
def test_a_pyramid_cut_anywhere_is_refused(tmp_path, share):
    content = write_tiff(tmp_path / "a.tif", noise(512, 512, 3), noise(256, 256, 3)).read_bytes()
    (tmp_path / "a.tif").write_bytes(content[: int(len(content) * share)])
    with pytest.raises(SlideError, match="cut short"):
        open_slide(tmp_path / "a.tif")


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}])
def test_a_stack_cut_short_does_not_open_with_fewer_planes(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", noise(6, 100, 100), **options)
    path.write_bytes(path.read_bytes()[:35_000])
    with pytest.raises(SlideError, match="cut short"):
        open_slide(path)


def test_an_mrxs_without_its_data_is_not_opened_as_its_preview(tmp_path):
    path = vendor_files.mirax(tmp_path / "a.mrxs", {0: imagecodecs.png_encode(noise(256, 256, 3))})
    (tmp_path / "a" / "Data0000.dat").unlink()
    with pytest.raises(SlideError, match=r"Data0000\.dat"):
        open_slide(path)
    shutil.rmtree(tmp_path / "a")
    with pytest.raises(SlideError, match="needs its data folder"):
        open_slide(path)


def test_a_missing_path_and_a_plain_folder_are_refused(tmp_path):
    with pytest.raises(SlideError, match="no file or folder"):
        open_slide(tmp_path / "gone.svs")
    with pytest.raises(SlideError, match="neither a DICOM"):
        open_slide(tmp_path)


def test_sizes_past_the_limits_are_refused_from_the_header(tmp_path):
    with pytest.raises(SlideError, match="limit is 2,000,000"):
        open_slide(empty_slide(tmp_path / "a.tif", 2_000_001, 16))
    png = bytearray(imagecodecs.png_encode(noise(8, 8, 3)))
    png[16:24] = struct.pack(">II", 50_000, 50_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    with pytest.raises(SlideError, match="in one untiled piece"):
        open_slide(tmp_path / "a.png")


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be removed")
def test_a_slide_that_vanishes_once_open_is_named(tmp_path):
    slide = open_slide(empty_slide(tmp_path / "a.tif", 600, 600))
    slide.path.unlink()
    with pytest.raises(SlideError, match=r"a\.tif can no longer be read"):
        _ = slide.identity
