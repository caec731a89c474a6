import gc
from unittest.mock import Mock

import dask.array as da
import imagecodecs
import numpy as np
import pytest
import tifffile
import vendor_files
import zarr
from making import QUADRANTS, empty_slide, noise, quadrants, spoil_tile, write_tiff
from PIL import Image

from napari_her2 import open_slide
from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box
from napari_her2.slides.brightfield import Brightfield


def streamed(monkeypatch):
    """Has small levels read as large ones are."""
    for limit in ("_OVERVIEW_PIXELS", "_WINDOW_PIXELS"):
        monkeypatch.setattr(f"napari_her2.slides.tiff_pixels.{limit}", 0)


def test_levels_are_lazy_dask_arrays_that_index_like_numpy(tmp_path):
    pixels = noise(700, 900, 3)
    level = open_slide(write_tiff(tmp_path / "a.tif", pixels, pixels[::2, ::2])).levels[0]
    for key in (
        np.s_[:],
        np.s_[130:555, -300:],
        np.s_[5],
        np.s_[::3, ::-2, 1],
        np.s_[..., 2],
        np.s_[9:9],
        np.s_[[1, 7]],
    ):
        assert isinstance(level[key], da.Array)
        np.testing.assert_array_equal(level[key], pixels[key])
    assert level.sum().compute() == pixels.sum()


def test_a_gigapixel_slide_opens_and_unwritten_tiles_are_white(tmp_path):
    slide = open_slide(empty_slide(tmp_path / "a.tif", 113_000, 228_000, mpp=0.25))
    assert slide.levels[0].shape == (228_000, 113_000, 3)
    assert np.asarray(slide.levels[0][200_000:200_100, 100_000:100_100]).min() == 255


@pytest.mark.parametrize("through_zarr", [True, False])
def test_a_fluorescence_pyramid_keeps_channels_names_depth_and_planes(tmp_path, monkeypatch, through_zarr):
    if through_zarr:
        streamed(monkeypatch)
    pixels, names = noise(4, 3, 256, 320, dtype=np.uint16), ["DAPI", "FITC", "Orange", "Cy5"]
    metadata = {"axes": "CZYX", "Channel": {"Name": names}, "PhysicalSizeX": 160, "PhysicalSizeXUnit": "nm"}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(pixels, tile=(128, 128), subifds=1, photometric="minisblack", metadata=metadata)
        tiff.write(pixels[..., ::2, ::2], tile=(128, 128), subfiletype=1, photometric="minisblack")
    slide = open_slide(tmp_path / "a.ome.tif")
    assert (list(slide.channels), slide.planes, slide.downsamples, slide.mpp) == (names, 3, [1, 2], 0.16)
    np.testing.assert_array_equal(slide.levels[0], pixels.transpose(1, 2, 3, 0))
    np.testing.assert_array_equal(slide.levels[1][2], pixels[:, 2, ::2, ::2].transpose(1, 2, 0))


@pytest.mark.parametrize(("names", "rgb"), [(["DAPI", "FITC", "TRITC"], False), (["R", "G", "B"], True)])
def test_three_channels_are_colour_only_without_dye_names(tmp_path, names, rgb):
    metadata = {"axes": "CYX", "Channel": {"Name": names}}
    tifffile.imwrite(tmp_path / "a.ome.tif", noise(3, 64, 64), photometric="minisblack", metadata=metadata)
    assert open_slide(tmp_path / "a.ome.tif").is_rgb == rgb


def test_imagej_gives_its_unit_and_labels(tmp_path):
    pixels, metadata = noise(2, 40, 50, dtype=np.uint16), {"unit": "micron", "axes": "CYX", "Labels": ["DAPI", "HER2"]}
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, resolution=(4, 4), metadata=metadata)
    slide = open_slide(tmp_path / "a.tif")
    assert (slide.mpp, slide.channels) == (0.25, ("DAPI", "HER2"))
    np.testing.assert_array_equal(slide.levels[0], pixels.transpose(1, 2, 0))


def test_qptiff_gives_channel_names_and_levels_but_not_its_thumbnail(tmp_path):
    pixels = noise(2, 256, 256, dtype=np.uint16)

    def write(tiff, image, kind, name=""):
        text = f"<PerkinElmer-QPI-ImageDescription><ImageType>{kind}</ImageType><Name>{name}</Name>"
        tiled = {"tile": (64, 64), "resolution": (2e4, 2e4), "resolutionunit": "centimeter"} if name else {}
        description = text + "</PerkinElmer-QPI-ImageDescription>"
        tiff.write(image, description=description, software="PerkinElmer-QPI", metadata=None, **tiled)

    with tifffile.TiffWriter(tmp_path / "a.qptiff") as tiff:
        for plane, name in zip(pixels, ["DAPI", "FITC"], strict=True):
            write(tiff, plane, "FullResolution", name)
        write(tiff, noise(32, 32, 3), "Thumbnail")
        for plane, name in zip(pixels, ["DAPI", "FITC"], strict=True):
            write(tiff, plane[::2, ::2], "ReducedResolution", name)
    slide = open_slide(tmp_path / "a.qptiff")
    assert (slide.channels, slide.downsamples, slide.mpp, slide.other_scenes) == (("DAPI", "FITC"), [1, 2], 0.5, 0)
    np.testing.assert_array_equal(slide.levels[0], pixels.transpose(1, 2, 0))


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr(tmp_path, version):
    pixels = noise(1, 2, 1, 300, 400, dtype=np.uint16)
    axes = [{"name": name} for name in "tcz"] + [{"name": name, "unit": "nanometer"} for name in "yx"]
    scales = [[{"type": "scale", "scale": [1, 1, 1, size, size]}] for size in (200, 400)]
    datasets = [{"path": str(level), "coordinateTransformations": scale} for level, scale in enumerate(scales)]
    metadata = {
        "multiscales": [{"axes": axes, "datasets": datasets}],
        "omero": {"channels": [{"label": "a"}, {"label": "b1"}]},
    }
    group = zarr.create_group(
        tmp_path / "a.zarr", zarr_format=version, attributes={"ome": metadata} if version == 3 else metadata
    )
    for level in (0, 1):
        group.create_array(str(level), data=pixels[..., :: 2**level, :: 2**level], chunks=(1, 1, 1, 128, 128))
    slide = open_slide(tmp_path / "a.zarr")
    assert (slide.mpp, slide.channels, slide.downsamples) == (0.2, ("a", "b1"), [1, 2])
    np.testing.assert_array_equal(slide.levels[0], pixels[0, :, 0].transpose(1, 2, 0))


@pytest.mark.parametrize("name", ["a.png", "a.BMP", "Präparat [1] (乳腺).JPG", "a.tif", "really a jpeg.png"])
@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_camera_images_under_any_name(tmp_path, name, mode):
    jpeg = "jp" in name.lower()
    image = Image.fromarray(quadrants(64)).convert("RGB" if jpeg else mode, palette=Image.Palette.ADAPTIVE)
    image.save(tmp_path / name, "JPEG" if jpeg else None)
    slide = open_slide(tmp_path / name)
    assert (slide.is_rgb, slide.mpp) == (True, None)
    np.testing.assert_allclose(np.asarray(slide.levels[0])[16::32, 16::32], QUADRANTS, atol=3)


def test_transparency_is_glass_and_deep_colour_is_kept(tmp_path):
    pixels = noise(20, 30, 4, dtype=np.uint16)
    pixels[:10, :, 3], pixels[10:, :, 3] = 0, 65_535
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    read = np.asarray(open_slide(tmp_path / "a.png").levels[0])
    assert read[:10].min() == 65_535
    np.testing.assert_array_equal(read[10:], pixels[10:, :, :3])


def test_twelve_bit_colour_reaches_a_model_at_its_true_brightness(tmp_path):
    slide = open_slide(write_tiff(tmp_path / "a.tif", quadrants().astype(np.uint16) * 16, photometric="rgb"))
    np.testing.assert_allclose(Brightfield(slide).read(0, Box(0, 0, 512, 512)).values, quadrants(), atol=1)


def test_one_file_per_channel_opens_as_one_image(tmp_path):
    planes = noise(2, 50, 60)
    tifffile.imwrite(tmp_path / "field 3_DAPI.tif", planes[0])
    Image.fromarray(planes[1, ..., None] * np.array([0, 1, 0], np.uint8)).save(tmp_path / "field 3_DEAC.png")
    slide = open_slide(sorted(tmp_path.glob("field*")))
    assert slide.channels == ("DAPI", "DEAC")
    np.testing.assert_array_equal(slide.levels[0], planes.transpose(1, 2, 0))
    tifffile.imwrite(tmp_path / "other.tif", noise(9, 9))
    with pytest.raises(SlideError, match="differ in size"):
        open_slide([tmp_path / "field 3_DAPI.tif", tmp_path / "other.tif"])


def test_unscanned_canvas_is_white_and_the_scanned_part_is_known(tmp_path):
    slide = open_slide(vendor_files.leica(tmp_path / "a.scn", quadrants(), 600, 800))
    assert (slide.bounds, slide.mpp) == (Box(600, 800, 1112, 1312), 0.5)
    np.testing.assert_array_equal(slide.read(0, slide.bounds).values, quadrants())
    assert slide.read(0, Box(0, 0, 600, 2048)).values.min() == 255


def test_padded_levels_keep_their_true_scale(tmp_path):
    slide = open_slide(vendor_files.philips(tmp_path / "a.tiff", quadrants(640)))
    assert (slide.downsamples, slide.mpp) == ([1, 2], 0.25)
    np.testing.assert_array_equal(slide.levels[1], quadrants(320))


def test_mrxs_opens_by_file_or_folder_and_reads_on_past_a_bad_tile(tmp_path):
    pixels = noise(256, 256, 3)
    path = vendor_files.mirax(tmp_path / "a.mrxs", {5: imagecodecs.png_encode(pixels), 15: b"broken"})
    slide = open_slide(path)
    assert (slide.mpp, slide.bounds, slide.identity) == (
        0.25,
        Box(256, 256, 1024, 1024),
        open_slide(tmp_path / "a").identity,
    )
    assert slide.read(0, Box(800, 800, 900, 900)).gaps == (Box(800, 800, 900, 900),)
    np.testing.assert_array_equal(slide.read(0, Box(256, 256, 512, 512)).values, pixels)


def test_pieces_of_a_rounded_level_equal_the_whole(tmp_path):
    path = write_tiff(tmp_path / "a.tif", noise(1027, 1027, 3), small := noise(256, 256, 3, seed=1))
    assert open_slide(path).downsamples == [1, 4]
    for box in Box(0, 0, 256, 256).tiles(37):
        box = box.clipped(Box(0, 0, 256, 256))
        np.testing.assert_array_equal(open_slide(path).read(1, box).values, small[box.slices])


@pytest.mark.parametrize("side", [128, 256])
def test_one_bad_tile_is_a_gap_and_the_rest_reads(tmp_path, monkeypatch, side):
    if side == 128:
        streamed(monkeypatch)
    pixels = noise(512, 512, 3)
    spoil_tile(path := write_tiff(tmp_path / "a.tif", pixels, tile=(side, side)), 1)
    values, gaps = open_slide(path).read(0, Box(0, 0, 512, 512))
    assert gaps == (Box(side, 0, 2 * side, side),)
    pixels[gaps[0].slices] = 255
    np.testing.assert_array_equal(values, pixels)


def test_further_scans_in_a_file_are_counted(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for shape, name in (((300, 200), "A"), ((310, 260), "B"), ((400, 900), "macro image")):
            tiff.write(noise(*shape, 3), metadata={"Name": name})
    slide = open_slide(tmp_path / "a.ome.tif")
    assert (slide.width, slide.other_scenes) == (260, 1)


def test_identity_follows_content_and_not_name(tmp_path):
    first, copy, other = (write_tiff(tmp_path / f"{n}.tif", noise(64, 64, 3, seed=n // 2)) for n in range(3))
    assert open_slide(first).identity == open_slide(copy).identity != open_slide(other).identity


def test_a_jpeg_tile_that_stops_short_is_a_gap(tmp_path):
    spoil_tile(
        path := write_tiff(tmp_path / "a.tif", noise(512, 512, 3), tile=(256, 256), compression="jpeg"), 2, keep=1500
    )
    assert open_slide(path).read(0, Box(0, 0, 512, 512)).gaps == (Box(0, 256, 256, 512),)


@pytest.mark.parametrize(("name", "side"), [("a.ome.tif", 110), ("a.tif", 110), ("a.tif", 200)])
def test_a_second_scan_of_the_same_shape_is_not_taken_for_a_thumbnail_or_a_plane(tmp_path, name, side):
    options = {"resolution": (2e4, 2e4), "resolutionunit": "centimeter", "metadata": {} if "ome" in name else None}
    with tifffile.TiffWriter(tmp_path / name) as tiff:
        tiff.write(noise(200, 200, 3), **options)
        tiff.write(noise(side, side, 3), **options)
    assert open_slide(tmp_path / name).other_scenes == 1


def test_a_coarse_level_reads_after_its_slide_is_gone(tmp_path, monkeypatch):
    streamed(monkeypatch)
    pixels = noise(256, 256, 3)
    level = open_slide(write_tiff(tmp_path / "a.tif", pixels, pixels[::2, ::2])).levels[1]
    gc.collect()
    np.testing.assert_array_equal(level, pixels[::2, ::2])


@pytest.mark.parametrize("through_zarr", [True, False])
def test_a_philips_level_may_lack_its_last_row_of_tiles(tmp_path, monkeypatch, through_zarr):
    if through_zarr:
        streamed(monkeypatch)
    slide = open_slide(vendor_files.philips(tmp_path / "a.tiff", pixels := noise(384, 384, 3), rows=128))
    values, gaps = slide.read(1, slide.grids[1].box)
    np.testing.assert_array_equal(values[:128], pixels[:256:2, ::2])
    assert (values[128:].min(), gaps) == (255, ())


def test_what_a_mac_leaves_in_a_slides_folder_does_not_change_its_identity(tmp_path):
    root = zarr.create_group(
        tmp_path / "a.zarr", attributes={"multiscales": [{"axes": "yx", "datasets": [{"path": "0"}]}]}
    )
    root.create_array("0", data=noise(64, 64))
    before = open_slide(tmp_path / "a.zarr").identity
    for name in (".DS_Store", "._zarr.json"):
        (tmp_path / "a.zarr" / "0" / name).write_bytes(b"Finder")
    slide = open_slide(tmp_path / "a.zarr")
    assert slide.identity == before


def test_a_damaged_colour_profile_does_not_refuse_a_scanners_slide(tmp_path, monkeypatch):
    monkeypatch.setattr("openslide.lowlevel.read_icc_profile", Mock(return_value=b"scrambled"))
    assert open_slide(vendor_files.leica(tmp_path / "a.scn", quadrants(), 0, 0)).icc_profile is None


def test_a_label_in_ome_zarr_is_never_taken_for_the_slide(tmp_path):
    root = zarr.create_group(tmp_path / "a.zarr")
    for number, (name, side) in enumerate({"macro image": 90, "20x_01": 60}.items()):
        multiscales = [{"name": name, "axes": "yx", "datasets": [{"path": "0"}]}]
        image = root.create_group(str(number), attributes={"multiscales": multiscales})
        image.create_array("0", shape=(side, side), dtype="u1")
        if not number:
            with pytest.raises(SlideError, match="only a label or a preview"):
                open_slide(tmp_path / "a.zarr")
    assert (open_slide(tmp_path / "a.zarr").width, open_slide(tmp_path / "a.zarr").other_scenes) == (60, 0)
