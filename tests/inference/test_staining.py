import cv2
import numpy as np
import pytest
from making import write_tiff
from marking import PENS, through_eyepiece, with_stroke
from synthetic.ihc import counterstain, draw_ihc
from synthetic.ish import around, draw_field

from napari_her2 import grade_ihc, open_slide
from napari_her2.assays.staining import stain_of
from napari_her2.guidelines.kits import KITS
from napari_her2.stains.density import DAB, HAEMATOXYLIN, mix
from napari_her2.stains.recognition import Stain

ALL = np.ones((640, 640), bool)


def brown_nuclei():
    nuclei, _ = counterstain(ALL, ALL, np.random.default_rng(0))
    count, numbers = cv2.connectedComponents((nuclei > 0.45).view(np.uint8))
    brown = 2 * nuclei * ((np.arange(count) % 2)[numbers])
    return mix(cv2.GaussianBlur(np.dstack([0.6 * nuclei, brown, 0 * nuclei]).astype(np.float32), (0, 0), 0.8))


@pytest.fixture(scope="module")
def pictures(benign_pixels):
    red = np.column_stack([HAEMATOXYLIN, (0.1, 1, 0.5), DAB])
    amounts = np.log(243 / (draw_ihc({0.9: ALL}, ALL) + 1.0)) @ np.linalg.pinv(np.array([HAEMATOXYLIN, DAB]))
    return {
        "node": (benign_pixels, Stain.H_AND_E),
        "0": (draw_ihc({0: ALL}, ALL), Stain.DAB),
        "3+": (draw_ihc({0.9: ALL}, ALL), Stain.DAB),
        "cytoplasm": (draw_ihc({0: ALL}, ALL, cytoplasmic=0.5), Stain.DAB),
        "nuclei": (brown_nuclei(), Stain.NUCLEAR_DAB),
        "red": (mix(np.dstack([amounts, ALL * 0]).astype(np.float32), red), Stain.OTHER),
        "dish": (draw_field(KITS["ventana"], around(4, 2), 0, (640, 640), 50).image, Stain.BRIGHTFIELD_ISH),
    }


@pytest.fixture
def stain(tmp_path):
    def of(pixels, mpp=0.5):
        with open_slide(write_tiff(tmp_path / "a.tif", np.ascontiguousarray(pixels), mpp=mpp)) as slide:
            return stain_of(slide)

    return of


@pytest.mark.parametrize(
    "change",
    [lambda p: p, lambda p: np.rot90(p)[::-1], lambda p: (p * (0.6, 0.65, 0.7)).astype(np.uint8)],
    ids=["plain", "mirrored", "dim and cool"],
)
@pytest.mark.parametrize("mpp", [0.5, None])
def test_each_stain_is_recognised_in_any_light_and_without_a_pixel_size(stain, pictures, change, mpp):
    found = {name: stain(change(pixels), mpp) for name, (pixels, _) in pictures.items()}
    assert found == {name: expected for name, (_, expected) in pictures.items()}


def test_glass_has_no_stain_and_fluorescence_is_named(stain):
    assert stain(np.full((400, 400, 3), 238, np.uint8)) is None
    assert stain(draw_field(KITS["dako"], around(2, 2), 0, (400, 400), 40).image) is Stain.FLUORESCENCE


def test_a_pen_mark_or_an_eyepiece_does_not_change_the_stain(stain, benign_pixels):
    assert stain(with_stroke(benign_pixels, [(100, 0), (200, 1280)], 200, PENS["green"])) is Stain.H_AND_E
    assert stain(through_eyepiece(benign_pixels, 600)) is Stain.H_AND_E


def test_brown_nuclei_get_no_her2_score_unless_a_person_overrules_that(tmp_path):
    path = write_tiff(tmp_path / "a.tif", brown_nuclei(), mpp=0.5)
    refused, overruled = grade_ihc(path), grade_ihc(path, overrule=True)
    assert (refused.score, "nuclear DAB" in refused.reason) == (None, True)
    assert overruled.patches is not None
    assert [(each["by"], "nuclear DAB" in each["refusal"]) for each in overruled.to_json()["overruled"]] == [
        ("tester", True)
    ]


def test_real_stains_are_recognised(real_data):
    for pattern, mpp, expected in (
        ("nodes/*/*.jpg", 0.5, Stain.H_AND_E),
        ("ihc/[cfpt]*/*_*.jpg", None, Stain.DAB),
        ("ihc/not-her2/*.jpg", 0.25, Stain.NUCLEAR_DAB),
        ("ish/fields/dish?.jpg", None, Stain.BRIGHTFIELD_ISH),
        ("pairs/pancreas-keratin-red.tif", None, Stain.OTHER),
    ):
        paths = sorted(real_data.glob(pattern))
        assert paths
        assert [path.name for path in paths if stain_of(open_slide(path, mpp)) is not expected] == []
