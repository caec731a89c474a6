import numpy as np
import pytest
from making import write_tiff
from marking import through_eyepiece
from synthetic.ihc import STRENGTHS, draw_ihc
from synthetic.ish import around, draw_field

from napari_her2 import count_signals, grade_ihc, open_slide, segment_metastases
from napari_her2.guidelines.kits import KITS
from napari_her2.stains.eyepiece import find_eyepiece
from napari_her2.stains.recognition import looks_brightfield

ALL = np.ones((768, 1024), bool)
EYEPIECES = {
    "black": {"radius": 370, "dark": (0, 0, 0), "noise": 0},
    "grey and noisy": {"radius": 370, "dark": (50, 50, 50), "noise": 6},
    "tinted and soft": {"radius": 340, "dark": (40, 25, 12), "soft": 25},
    "small and off-centre": {"radius": 250, "centre": (400, 320)},
    "cut by the frame": {"radius": 480},
}


@pytest.mark.parametrize("name", EYEPIECES)
def test_only_the_field_is_tissue(model, benign_pixels, tmp_path, name):
    section, eyepiece = benign_pixels[256:1024, 256:1280], EYEPIECES[name]
    lit = through_eyepiece(np.full_like(section, 255), **eyepiece)[..., 0] > 140
    path = write_tiff(tmp_path / "a.tif", through_eyepiece(section, **eyepiece), mpp=0.5)
    result = segment_metastases(path, model=model)
    assert not open_slide(path).is_fluorescence
    assert (result.headline(), result.tissue_mm2) == ("Negative.", pytest.approx(lit.sum() * 0.25e-6, rel=0.06))


@pytest.mark.parametrize("name", EYEPIECES)
@pytest.mark.parametrize("score", ["0", "3+"])
def test_the_surround_changes_no_score(tmp_path, name, score):
    photograph = through_eyepiece(draw_ihc({STRENGTHS[score]: ALL}, ALL), **EYEPIECES[name])
    assert grade_ihc(write_tiff(tmp_path / "a.tif", photograph, mpp=0.5)).score == score


@pytest.mark.parametrize("name", EYEPIECES)
def test_the_surround_adds_no_signals(tmp_path, name):
    image = draw_field(KITS["ventana"], around(2, 2), 0, ALL.shape, 60).image
    whole, seen = (
        count_signals(write_tiff(tmp_path / f"{n}.tif", each, mpp=None), kit="ventana").to_json()
        for n, each in enumerate([image, through_eyepiece(image, **EYEPIECES[name])])
    )
    assert 5 <= seen["nuclei_counted"] < whole["nuclei_counted"]
    assert seen["her2_per_nucleus"] == pytest.approx(whole["her2_per_nucleus"], abs=0.4)


@pytest.mark.parametrize("dark", [np.s_[:, :300], np.s_[:400, :500], np.tri(768, 1024, -200, bool)])
def test_a_dark_part_with_straight_edges_is_no_surround(dark):
    picture = np.full((768, 1024, 3), 230, np.uint8)
    picture[dark] = 10
    assert find_eyepiece(picture) is None


@pytest.mark.parametrize("nuclei", [(200, 200, 200), (100, 130, 250)])
def test_crowded_pale_nuclei_on_black_are_still_fluorescence(nuclei):
    assert not looks_brightfield(np.repeat([nuclei, (8, 8, 12)], [400, 600], axis=0), 255)


@pytest.mark.parametrize("gains", [(1.2, 1.2, 1.2), (1.15, 1, 0.85), (1, 1.15, 1)])
def test_pale_nuclei_in_a_bright_haze_are_fluorescence_in_any_light(tmp_path, gains):
    picture = np.repeat([(100, 95, 165), (54, 42, 46)], [40, 60], axis=0)[:, None].repeat(100, axis=1)
    assert open_slide(write_tiff(tmp_path / "a.tif", (picture * gains).astype(np.uint8))).is_fluorescence


@pytest.mark.parametrize("exposure", [1, 0.8, 0.6, 0.4])
def test_crowded_dark_lymphocytes_are_bright_field_at_any_exposure(exposure):
    colours = np.repeat([(35, 20, 70), (80, 45, 115), (170, 120, 180), (235, 225, 240)], [300, 450, 220, 30], axis=0)
    assert looks_brightfield(colours * exposure, 255)


def test_pale_blue_nuclei_on_a_dark_ground_are_no_section_in_an_eyepiece():
    colours = np.repeat([(20, 35, 16), (75, 80, 120), (90, 92, 160)], [700, 150, 150], axis=0)
    assert not looks_brightfield(colours, 255)


def test_dense_tissue_in_a_weak_light_is_not_fluorescence(tmp_path, benign_pixels):
    assert not open_slide(
        write_tiff(tmp_path / "a.tif", (benign_pixels[400:800, 500:900] * 0.55).astype("u1"))
    ).is_fluorescence
