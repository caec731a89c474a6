import pytest
from making import noise, write_tiff

from napari_her2 import open_slide
from napari_her2.errors import PixelSizeError


@pytest.mark.parametrize(
    ("resolution", "unit", "mpp"),
    [
        (((4_000_000, 100),) * 2, "centimeter", 0.25),
        ((50_800, 50_800), "inch", 0.5),
        ((72, 72), "inch", None),
        ((1200, 1200), "inch", None),
        ((10, 10), "centimeter", None),
        ((4, 4), "none", None),
        ((40_000, 20_000), "centimeter", None),
    ],
)
def test_only_a_plausible_square_pixel_size_is_believed(tmp_path, resolution, unit, mpp):
    path = write_tiff(tmp_path / "a.tif", noise(64, 64, 3), mpp=None, resolution=resolution, resolutionunit=unit)
    assert open_slide(path).mpp == pytest.approx(mpp)


@pytest.mark.parametrize("written", ["0.2520", "0,2520"])
def test_aperio_description_gives_pixel_size_and_objective(tmp_path, written):
    description = f"Aperio Image Library v12\n64x64 (128x128)|AppMag = 40|MPP = {written}"
    slide = open_slide(write_tiff(tmp_path / "a.svs", noise(64, 64, 3), mpp=None, description=description))
    assert (slide.format, slide.mpp, slide.objective) == ("Aperio", 0.252, 40)


@pytest.mark.parametrize("mpp", [0, -1, 250, float("nan")])
def test_an_implausible_override_is_refused(tmp_path, mpp):
    with pytest.raises(PixelSizeError, match="not plausible"):
        open_slide(write_tiff(tmp_path / "a.tif", noise(64, 64, 3)), mpp)
