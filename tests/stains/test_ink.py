import cv2
import numpy as np
import pytest
import shapely
from making import write_tiff
from marking import PENS, with_stroke
from PIL import Image
from quality_changes import Picture, under_bubble
from synthetic.ihc import STRENGTHS, draw_ihc
from synthetic.node import draw_node

from napari_her2 import grade_ihc, load_model, open_slide, segment_metastases
from napari_her2.geometry.frames import ArrayPyramid, Box
from napari_her2.guidelines.quality import Artefact
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import finish

SECTION = np.zeros((896, 1408), bool)
SECTION[128:768, 64:832] = True
BESIDE, ACROSS = [(1100, 200), (1150, 700)], [(420, 0), (480, 895)]


@pytest.fixture(scope="module")
def grader():
    return load_model("ihc", "cpu")


@pytest.fixture(scope="module")
def negative():
    return draw_ihc({0: SECTION}, SECTION)


@pytest.fixture
def grade(grader, tmp_path):
    return lambda image: grade_ihc(write_tiff(tmp_path / "a.tif", image, mpp=0.5), model=grader)


def tissue_of(image):
    return finish(find_tissue(ArrayPyramid(image), 0.5))


@pytest.mark.parametrize("pen", PENS)
@pytest.mark.parametrize(("width", "strength"), [(300, 1), (80, 1), (200, 0.4)])
def test_a_mark_beside_the_section_is_neither_tissue_nor_stain(grade, negative, pen, width, strength):
    result = grade(with_stroke(negative, BESIDE, width, PENS[pen], strength))
    assert result.headline() == "0, negative."
    assert result.coverage.tissue_mm2 == pytest.approx(tissue_of(negative).mm2(), rel=0.02)


@pytest.mark.parametrize("pen", PENS)
@pytest.mark.parametrize("opaque", [False, True])
def test_a_broad_mark_across_the_section_holds_back_a_negative(grade, negative, pen, opaque):
    result = grade(with_stroke(negative, ACROSS, 300, PENS[pen], opaque=opaque))
    assert (result.score, result.shares.score) == (None, "0")
    assert result.unassessed.found[Artefact.PEN].area == pytest.approx(330 * 640, rel=0.2)


@pytest.mark.parametrize("pen", PENS)
def test_a_thin_line_across_the_section_leaves_its_score(grade, negative, pen):
    assert grade(with_stroke(negative, ACROSS, 80, PENS[pen])).score == "0"


@pytest.mark.parametrize("strength", [STRENGTHS["3+"], 3.5])
@pytest.mark.parametrize("blur", [0.1, 4, 10, 16])
def test_dark_dab_is_not_ink_even_out_of_focus(strength, blur):
    tissue = tissue_of(cv2.GaussianBlur(draw_ihc({strength: SECTION}, SECTION), (0, 0), blur))
    assert tissue.mask[8:48, 4:52].all()


def test_the_cortex_round_a_bubble_is_not_ink(real_data):
    with open_slide(real_data / "nodes/benign-nodes.tif") as slide:
        node = Picture(slide.read(0, Box(9_550, 5_250, 11_550, 7_250)).values, 1, Box(410, 735, 1590, 1265))
    inked = finish(find_tissue(ArrayPyramid(under_bubble(node)), 1)).inked
    assert (inked - shapely.box(360, 480, 1640, 1520)).area < 100**2


def test_a_brown_dot_beside_the_section_is_not_tissue(negative):
    tissue = tissue_of(with_stroke(negative, [(1100, 400), (1110, 400)], 350, PENS["brown"]))
    assert (tissue.mm2(), tissue.inked.area) == (pytest.approx(tissue_of(negative).mm2(), rel=0.02), 0)


@pytest.mark.parametrize("blur_um", [2, 5, 8])
def test_a_real_3_plus_core_out_of_focus_stays_tissue(real_data, blur_um):
    sharp, positive = (
        np.asarray(Image.open(real_data / "ihc/cores" / name).resize((1367, 1367), Image.Resampling.BOX))
        for name in ("1_154a.jpg", "3_a1f1.jpg")
    )
    before, after = (
        finish(find_tissue(ArrayPyramid(np.hstack([sharp, each])), 1))
        for each in (positive, cv2.GaussianBlur(positive, (0, 0), blur_um))
    )
    assert after.mask[before.mask].mean() > 0.98


@pytest.mark.parametrize("light", [(0.6, 0.6, 0.6), (0.68, 0.75, 0.8)])
def test_dim_or_tinted_glass_is_no_film_of_ink(negative, light):
    tissue = tissue_of((negative * light).astype(np.uint8))
    assert (tissue.mask[8:48, 4:52].all(), tissue.inked.is_empty) == (True, True)


def test_a_scanners_black_padding_is_no_mark_but_a_pure_black_line_is(negative):
    padded = negative.copy()
    padded[:, 640:] = 0
    assert tissue_of(padded).inked.is_empty
    assert tissue_of(with_stroke(negative, ACROSS, 300, (0, 0, 0), 2, opaque=True)).inked.area > 300 * 600


def test_3_plus_beside_a_brown_mark_is_3_plus(grade):
    assert grade(with_stroke(draw_ihc({0.9: SECTION}, SECTION), BESIDE, 300, PENS["brown"])).score == "3+"


@pytest.mark.parametrize("pen", PENS)
def test_a_mark_beside_a_node_changes_nothing(model, benign_pixels, tmp_path, pen):
    image = np.pad(benign_pixels, ((0, 0), (0, 768), (0, 0)), "edge")
    marked = with_stroke(image, [(1900, 0), (1950, 1280)], 500, PENS[pen])
    result = segment_metastases(write_tiff(tmp_path / "a.tif", marked, mpp=0.5), model=model)
    assert (result.headline(), result.tissue_mm2) == ("Negative.", pytest.approx(tissue_of(image).mm2(), rel=0.02))


def test_a_thin_line_beside_isolated_tumour_cells_makes_their_size_a_lower_bound(model, tmp_path):
    image = draw_node(1536, 1280, [shapely.box(480, 500, 800, 720)])
    marked = with_stroke(image, [(770, 0), (770, 1280)], 120, PENS["black"])
    assert segment_metastases(write_tiff(tmp_path / "a.tif", marked, mpp=0.5), model=model).headline()[:8] == "At least"
