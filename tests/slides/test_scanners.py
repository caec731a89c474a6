import shutil
import sys

import imagecodecs
import numpy as np
import pi_heif
import pydicom
import pytest
import tifffile
import vendor_files
from making import noise, reduced, section, write_tiff
from PIL import Image

from napari_her2 import open_slide
from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box
from napari_her2.slides.brightfield import Brightfield

PIXELS = section(384, 500)
PLANES = [section(256, 300, seed) for seed in range(3)]


def fish(height=256, width=256):
    """Orange and green dots in red and green, and a counterstain that fills half of blue."""
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[..., 2] = 150 * (section(height, width)[..., 0] < 200)
    pixels[10::40, 10::40, 0] = pixels[30::40, 20::40, 1] = 220
    return pixels


def assert_close(read, expected, mean_error=4):
    assert np.shape(read) == np.shape(expected)
    assert np.abs(np.asarray(read, float) - expected).mean() <= mean_error


@pytest.mark.parametrize(
    "options", [{}, {"sparse": True}, {"codec": "jpeg", "model": "YBR_FULL_422"}, {"codec": "j2k", "sparse": True}]
)
def test_dicom_focal_planes_in_one_file(tmp_path, options):
    vendor_files.dicom(tmp_path / "a" / "0.dcm", PLANES, **options)
    vendor_files.dicom(tmp_path / "a" / "1.dcm", [reduced(PLANES[1], 2)], 1, **options)
    slide = open_slide(tmp_path / "a")
    assert (slide.planes, slide.downsamples, slide.mpp, slide.other_scenes) == (3, [1, 2], 0.5, 0)
    assert_close(slide.levels[0], PLANES)


def test_dicom_focal_planes_in_a_file_each_come_in_the_order_of_their_depth(tmp_path):
    for name, z in zip("abc", (2, 0, 1), strict=True):
        vendor_files.dicom(tmp_path / f"{name}.dcm", [PLANES[z]], depth=z)
    shutil.copy(tmp_path / "a.dcm", tmp_path / "a - Copy.dcm")
    np.testing.assert_array_equal(open_slide(tmp_path / "b.dcm").levels[0], PLANES)


def test_dicom_in_high_throughput_jpeg_2000_is_not_left_to_openslide(tmp_path):
    data = pydicom.dcmread(vendor_files.dicom(tmp_path / "a.dcm", [PIXELS], codec="j2k"))
    data.file_meta.TransferSyntaxUID = pydicom.uid.HTJ2KLossless
    data.save_as(tmp_path / "a.dcm")
    assert_close(open_slide(tmp_path / "a.dcm").levels[0], PIXELS)


def test_dicom_optical_paths_are_channels(tmp_path):
    pixels = noise(3, 200, 300, dtype=np.uint16)
    slide = open_slide(vendor_files.dicom(tmp_path / "a.dcm", pixels, dyes=("DAPI", "FITC", "Orange")))
    assert (slide.channels, slide.planes) == (("DAPI", "FITC", "Orange"), 1)
    np.testing.assert_array_equal(slide.levels[0], pixels.transpose(1, 2, 0))


def test_a_dicom_preview_opens_its_slide_and_is_never_taken_for_it(tmp_path):
    preview = vendor_files.dicom(tmp_path / "preview.dcm", [reduced(PIXELS, 4)], 2, flavour="THUMBNAIL")
    with pytest.raises(SlideError, match="only a label or a preview"):
        open_slide(preview)
    vendor_files.dicom(tmp_path / "scan.dcm", [PIXELS])
    vendor_files.dicom(tmp_path / "other.dcm", [PLANES[0]], series=2)
    np.testing.assert_array_equal(open_slide(preview).levels[0], PIXELS)
    with pytest.raises(SlideError, match="several DICOM slides"):
        open_slide(tmp_path)


@pytest.mark.parametrize("options", [{}, {"codec": "jpeg", "model": "YBR_FULL_422"}])
def test_a_dicom_stack_that_is_cut_short_is_refused(tmp_path, options):
    content = vendor_files.dicom(tmp_path / "a.dcm", PLANES, **options).read_bytes()
    (tmp_path / "a.dcm").write_bytes(content[: len(content) * 3 // 4])
    with pytest.raises(SlideError, match="cut short"):
        open_slide(tmp_path / "a.dcm")


@pytest.mark.parametrize("planes", [1, 3])
def test_ndpi_gives_every_focal_plane_and_its_place_on_the_glass(tmp_path, planes):
    slide = open_slide(vendor_files.ndpi(tmp_path / "a.ndpi", PLANES[:planes], (7_000, -9_000)))
    assert (slide.planes, slide.unread_planes, slide.mpp, slide.centre_nm) == (planes, 0, 0.16, (7_000, -9_000))
    assert_close([slide.read(0, slide.scanned, z).values for z in range(planes)], PLANES[:planes])


def test_an_ndpis_set_is_one_image_with_a_channel_for_each_file(tmp_path):
    pixels, dyes = PIXELS // 2, ("TRITC 2 (560)", "FITC 2 (485)", "DAPI 2 (387)")
    for sample, dye in enumerate(dyes):
        vendor_files.ndpi(tmp_path / f"set-{dye}.ndpi", [(120 - pixels) * np.eye(3, dtype=np.uint8)[sample]])
    listed = "".join(f"Image{n}=set-{dye}.ndpi\r\n" for n, dye in enumerate(dyes))
    (tmp_path / "set.ndpis").write_text(f"[NanoZoomer Digital Pathology Image Set]\r\nNoImages=3\r\n{listed}")
    slide = open_slide(tmp_path / "set.ndpis")
    assert (slide.name, slide.channels) == ("set.ndpis", dyes)
    assert_close(slide.levels[0], 120 - pixels)
    slide.close()
    (tmp_path / f"set-{dyes[1]}.ndpi").unlink()
    with pytest.raises(SlideError, match=r"no file or folder at .*FITC"):
        open_slide(tmp_path / "set.ndpis")


@pytest.mark.parametrize("compression", [0, 4, 5])
def test_czi_scenes_lie_on_one_canvas_with_their_pyramid(tmp_path, compression):
    left, right = PIXELS[:, :200], PIXELS[:, 300:]
    blocks = [
        (left[:, :120], {"X": -900, "Y": 50}),
        (left[:, 100:], {"X": -800, "Y": 50}),
        (right, {"X": -600, "Y": 50, "S": 1}),
    ]
    blocks += [
        (reduced(part, 2), {"X": x, "Y": 50, "S": s, "step": 2})
        for s, (part, x) in enumerate([(left, -900), (right, -600)])
    ]
    blocks += [(reduced(left, 4), {"X": -900, "Y": 50, "step": 4})]  # this level lacks the second scene
    slide, expected = open_slide(vendor_files.czi(tmp_path / "a.czi", blocks, compression=compression)), PIXELS.copy()
    expected[:, 200:300] = 255
    assert (slide.is_rgb, slide.mpp, slide.downsamples, slide.other_scenes) == (True, 0.25, [1, 2], 0)
    np.testing.assert_array_equal(slide.levels[0], expected)
    np.testing.assert_array_equal(slide.levels[1], reduced(expected, 2))


@pytest.mark.parametrize("compression", [0, 4, 6])
def test_czi_fluorescence_keeps_channels_depth_and_planes(tmp_path, compression):
    pixels, names = noise(2, 100, 120, 3, dtype=np.uint16), ("DAPI", "FITC", "Orange")
    blocks = [(pixels[z, ..., c : c + 1], {"Z": z, "C": c}) for c in range(3) for z in range(2)]
    slide = open_slide(vendor_files.czi(tmp_path / "a.czi", blocks, names, compression))
    assert (slide.channels, slide.planes) == (names, 2)
    np.testing.assert_array_equal(slide.levels[0], pixels)


@pytest.mark.parametrize("axis", ["S", "T"])
def test_a_czi_image_that_would_cover_another_is_counted_as_not_analysed(tmp_path, axis):
    slide = open_slide(vendor_files.czi(tmp_path / "a.czi", [(plane, {axis: n}) for n, plane in enumerate(PLANES)]))
    assert slide.other_scenes == 2
    np.testing.assert_array_equal(slide.levels[0], PLANES[0])


@pytest.mark.parametrize("overlaps", [[(0, 0, 0)] * 3, [(0, 24, 0)] * 3, [(8, 0, 16), (0, 24, 0), (24, 0, 0)]])
def test_a_dp_200_scan_is_stitched(tmp_path, overlaps):
    pixels = section(384, 512 - sum(overlaps[0]))
    slide = open_slide(vendor_files.bif(tmp_path / "a.bif", pixels, overlaps))
    assert (slide.mpp, slide.objective, slide.other_scenes) == (0.25, 40, 0)
    np.testing.assert_array_equal(slide.levels[0], pixels)
    np.testing.assert_array_equal(slide.levels[1], pixels[::2, ::2])


@pytest.mark.parametrize(
    ("filters", "channels"),
    [
        ((), ("red", "green", "blue")),
        (("DAPI", "SpGreen", "SpOrange", "Cy5"), ("SpOrange", "SpGreen", "DAPI")),
        (("SpOrange", "SpGreen", "DAPI"), ("SpOrange", "SpGreen", "DAPI")),
        (("SpGreen", "DAPI", "SpOrange"), ("channel 1", "DAPI", "channel 3")),
    ],
)
def test_mrxs_fluorescence_is_dark_and_its_probes_are_named_only_where_that_is_sure(tmp_path, filters, channels):
    slide = open_slide(vendor_files.mirax(tmp_path / "a.mrxs", {0: imagecodecs.png_encode(fish())}, filters, planes=5))
    assert (slide.channels, slide.is_fluorescence, slide.unread_planes) == (channels, True, 4)
    assert not slide.read(0, Box(300, 300, 900, 900)).values.any()


@pytest.mark.parametrize(
    ("names", "dtype", "order"),
    [(["TL Brightfield"] * 3, np.uint8, 1), (["Red", "Green", "Blue"], np.uint16, 1), (["B", "G", "R"], np.uint8, -1)],
)
def test_bright_field_stored_as_three_channels_is_colour(tmp_path, names, dtype, order):
    stored = PIXELS[..., ::order].transpose(2, 0, 1).astype(dtype) * (np.iinfo(dtype).max // 255)
    metadata = {"axes": "CYX", "Channel": {"Name": names}}
    tifffile.imwrite(tmp_path / "a.ome.tif", stored, photometric="minisblack", metadata=metadata)
    np.testing.assert_array_equal(
        Brightfield(open_slide(tmp_path / "a.ome.tif")).read(0, Box(0, 0, 500, 384))[0], PIXELS
    )


@pytest.mark.parametrize("tag", ["unspecified", "unassalpha"])
def test_a_fourth_sample_is_padding_or_a_dye_unless_it_looks_like_opacity(tmp_path, tag):
    for pixels, fourth, channels in (
        (PIXELS, 0, 3),
        (PIXELS, noise(384, 500), 3),
        (fish(), 0, 3),
        (fish(), fish()[..., 2], 4),
    ):
        stored = np.dstack([pixels, np.broadcast_to(np.uint8(fourth), pixels.shape[:2])])
        with open_slide(write_tiff(tmp_path / "a.tif", stored, photometric="rgb", extrasamples=[tag])) as slide:
            np.testing.assert_array_equal(slide.levels[0], stored[..., :channels])


def test_a_burnt_in_scale_bar_does_not_darken_twelve_bit_colour(tmp_path):
    stored = PIXELS.astype(np.uint16) * 16
    stored[-20:, :200], stored[-21, :200] = 65_535, 30_000
    read = Brightfield(open_slide(write_tiff(tmp_path / "a.tif", stored, photometric="rgb"))).read(
        0, Box(0, 0, 500, 360)
    )
    np.testing.assert_allclose(read.values, PIXELS[:360], atol=1)


def test_an_imagej_palette_is_colour_unless_it_only_tints(tmp_path):
    quantised = Image.fromarray(PIXELS).quantize(64)
    table = np.zeros((3, 256), np.uint16)
    table[:, :64] = np.reshape(quantised.getpalette()[:192], (64, 3)).T * 256
    tifffile.imwrite(tmp_path / "a.tif", np.asarray(quantised), imagej=True, colormap=table)
    np.testing.assert_array_equal(open_slide(tmp_path / "a.tif").levels[0], quantised.convert("RGB"))
    green = np.outer([0, 256, 0], np.arange(256)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "b.tif", PIXELS[..., 0], imagej=True, colormap=green)
    np.testing.assert_array_equal(open_slide(tmp_path / "b.tif").levels[0], PIXELS[..., :1])


@pytest.mark.parametrize(
    ("labels", "planes"), [(["DAPI", "FITC", "Orange"], 1), (["DAPI z1", "DAPI z2", "DAPI z3"], 3)]
)
def test_imagej_slices_are_channels_if_each_names_another_dye(tmp_path, labels, planes):
    tifffile.imwrite(tmp_path / "a.tif", noise(3, 50, 60), imagej=True, metadata={"axes": "ZYX", "Labels": labels})
    assert (open_slide(tmp_path / "a.tif").planes, len(open_slide(tmp_path / "a.tif").channels)) == (
        planes,
        3 // planes,
    )


@pytest.mark.parametrize(
    "description",
    [
        b"Motic V1.0.0\r\n|AppMag = 20|MPP = 0.5",
        b"Aperio Image\r\n|AppMag = 20,0|MPP = 0,50",
        b"Aperio \x81\x8d\r\n|AppMag = 20|MPP = 0.5",
    ],
)
def test_an_svs_gives_its_pixel_size_in_any_dialect(tmp_path, description):
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        for step, tile in ((1, (128, 128)), (8, None), (2, (128, 128))):
            tiff.write(reduced(PIXELS, step), tile=tile, description=description, metadata=None)
    slide = open_slide(tmp_path / "a.svs")
    assert (slide.mpp, slide.objective, slide.downsamples[:2], slide.other_scenes) == (0.5, 20, [1, 2], 0)


@pytest.mark.parametrize("name", ["a.jp2", "a.j2k"])
def test_jpeg_2000(tmp_path, name):
    Image.fromarray(PIXELS).save(tmp_path / name)
    np.testing.assert_array_equal(open_slide(tmp_path / name).levels[0], PIXELS)


def test_heic_goes_to_its_reader_or_is_refused_by_name(tmp_path, monkeypatch):
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(100))  # the reader has no encoder
    Image.fromarray(PIXELS).save(tmp_path / "a.bmp")
    monkeypatch.setattr(pi_heif, "HeifImageFile", lambda path: Image.open(path.with_suffix(".bmp")))
    np.testing.assert_array_equal(open_slide(tmp_path / "a.heic").levels[0], PIXELS)
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    with pytest.raises(SlideError, match="HEIC, which needs"):
        open_slide(tmp_path / "a.heic")


@pytest.mark.parametrize(
    ("name", "cause"), [("a.VSI", "Olympus VSI"), ("a.isyntax", "iSyntax"), ("a.kfb", "KFB"), ("a.dng", "raw")]
)
def test_a_format_that_stays_out_is_named_even_if_it_begins_with_a_tiff_preview(tmp_path, name, cause):
    with pytest.raises(SlideError, match=f"{cause}.*: .*(export|convert|save)"):
        open_slide(write_tiff(tmp_path / name, PIXELS))


def test_a_file_of_only_a_label_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.ome.tif", PIXELS, metadata={"Name": "macro image"})
    with pytest.raises(SlideError, match="only a label or a preview"):
        open_slide(tmp_path / "a.ome.tif")


@pytest.mark.parametrize("planes", [1, 3])
def test_a_large_sparse_dicom_scan_has_the_planes_that_it_does_not_state(tmp_path, monkeypatch, planes):
    monkeypatch.setattr("napari_her2.slides.dicom._MANY_FRAMES", 2)
    data = pydicom.dcmread(vendor_files.dicom(tmp_path / "a.dcm", PLANES[:planes], sparse=True))
    data.TotalPixelMatrixColumns = data.TotalPixelMatrixRows = 1024
    data.save_as(tmp_path / "a.dcm")
    assert open_slide(tmp_path / "a.dcm").planes == planes


@pytest.mark.parametrize("names", ["Brightfield Blue,Brightfield Green,Brightfield Red", "HE_B,HE_G,HE_R"])
def test_colours_stored_as_channels_go_by_their_names(tmp_path, names):
    metadata = {"axes": "CYX", "Channel": {"Name": names.split(",")}}
    tifffile.imwrite(
        tmp_path / "a.ome.tif", PIXELS.transpose(2, 0, 1)[::-1], photometric="minisblack", metadata=metadata
    )
    np.testing.assert_array_equal(open_slide(tmp_path / "a.ome.tif").levels[0], PIXELS)


def test_dyes_that_a_colour_camera_took_are_one_channel_each(tmp_path):
    tinted = fish().transpose(2, 0, 1)[..., None] * np.eye(3, dtype=np.uint8)[:, None, None]
    metadata = {"axes": "CYXS", "Channel": {"Name": ["Orange", "FITC", "DAPI"]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", tinted, photometric="rgb", metadata=metadata)
    slide = open_slide(tmp_path / "a.ome.tif")
    assert slide.channels == ("Orange", "FITC", "DAPI")
    np.testing.assert_array_equal(slide.levels[0], fish())


@pytest.mark.parametrize("name", ["Macro met node 1.svs", "MAP 24-1234 A1"])
def test_a_scan_is_told_from_a_larger_overview_by_its_whole_name(tmp_path, name):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(section(400, 900), photometric="rgb", metadata={"Name": "slide.vsi - overview"})
        tiff.write(PIXELS, photometric="rgb", metadata={"Name": name})
    slide = open_slide(tmp_path / "a.ome.tif")
    assert (slide.width, slide.other_scenes) == (500, 0)


def test_another_makers_label_is_no_scan_and_a_pixel_size_may_have_an_exponent(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        tiff.write(PIXELS, tile=(128, 128), description="Motic\n500x384|mpp = 2.5E-01", metadata=None)
        tiff.write(section(300, 900), description="Motic\nmacro 900x300", metadata=None)
    slide = open_slide(tmp_path / "a.svs")
    assert (slide.width, slide.other_scenes, slide.mpp) == (500, 0, 0.25)


@pytest.mark.parametrize("gain", [16, 20, 160])
def test_deep_bright_field_is_scaled_to_its_glass(tmp_path, gain):
    deep = PIXELS.astype(np.uint16) * gain
    deep[100, 100:103] = 50_000  # faulty pixels
    image = Brightfield(open_slide(write_tiff(tmp_path / "a.tif", deep)))
    assert 215 <= np.percentile(image.read(0, Box(0, 0, 500, 384)).values, 99) <= 255


def test_planes_in_a_file_each_come_in_the_order_of_their_numbers(tmp_path):
    files = [write_tiff(tmp_path / f"a_z{z}.tif", plane) for z, plane in zip((2, 9, 10), PLANES, strict=True)]
    with open_slide(sorted(files)) as slide:
        np.testing.assert_array_equal(slide.levels[0], PLANES)
    with pytest.raises(SlideError, match="planes of one image"):
        open_slide([*files, write_tiff(tmp_path / "a_z11.tif", PIXELS)])
