import cv2
import numpy as np
import pytest
from marking import through_eyepiece
from PIL import Image
from synthetic.ihc import STRENGTHS, draw_ihc

from napari_her2.geometry.frames import ArrayPyramid
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import finish
from napari_her2.stains.light import GLASS_LEVEL, find_light

SECTION = np.zeros((768, 1024), bool)
SECTION[128:640, 128:768] = True
UNCLIPPED = [(0.6, 0.6, 0.6), (1, 0.92, 0.85), (0.85, 0.92, 1), (1, 0.85, 1)]
CLIPPED = [(1.15, 1, 1), (1, 1.15, 1), (1, 1, 1.15), (1.15, 1, 0.85)]


@pytest.fixture(scope="module")
def slide():
    return draw_ihc({STRENGTHS["2+"]: SECTION}, SECTION)


def balanced(pixels):
    return find_light(pixels).corrected(pixels)


def lit(pixels, gains):
    return np.rint(pixels * np.array(gains)).clip(0, 255).astype(np.uint8)


def tissue_of(pixels, mpp=0.5):
    return finish(find_tissue(ArrayPyramid(pixels), mpp))


def seen(pixels, mpp=0.5):
    image = tissue_of(pixels, mpp).image
    return image.read(0, image.grids[0].box).values


def difference(one, other):
    return cv2.absdiff(one, other).mean(axis=(0, 1)).max()


@pytest.mark.parametrize("mpp", [0.5, 1])
@pytest.mark.parametrize("gains", UNCLIPPED + CLIPPED)
def test_models_see_the_same_picture_in_any_light(slide, gains, mpp):
    assert difference(seen(lit(slide, gains), mpp), slide) < 4
    assert not tissue_of(lit(slide, gains), mpp).overexposed


@pytest.mark.parametrize("gains", UNCLIPPED)
def test_a_field_without_glass_is_corrected_from_its_gaps(slide, gains):
    field = slide[150:600, 150:750]
    assert difference(balanced(lit(field, gains)), balanced(field)) < 1


@pytest.mark.parametrize("exposure", [1, 0.6])
def test_eosin_without_any_gap_is_not_bleached(exposure):
    pink = np.random.default_rng(0).normal((200, 140, 190), 4, (200, 200, 3)).astype(np.uint8)
    assert difference(balanced(lit(pink, exposure)), pink) < 15


@pytest.mark.parametrize("gains", [(1, 1, 1), *UNCLIPPED])
def test_a_scanners_white_is_not_the_glass(slide, gains):
    padded = np.pad(lit(slide, 0.93), ((0, 0), (0, 2048), (0, 0)), constant_values=255)
    assert difference(seen(lit(padded, gains))[:, :1024], slide) < 2


def test_flat_glass_is_not_taken_for_padding_round_a_blurred_section(slide):
    blurred = cv2.GaussianBlur(slide, (0, 0), 10)
    blurred[~SECTION] = GLASS_LEVEL
    assert (find_light(blurred).lamp == GLASS_LEVEL).all()


@pytest.mark.parametrize("part", [np.s_[:], np.s_[150:600, 150:750]], ids=["with glass", "without"])
def test_a_white_caption_is_not_the_glass(slide, part):
    dim = lit(slide[part], 0.6)
    captioned = cv2.putText(dim.copy(), "50 um", (20, 60), cv2.FONT_HERSHEY_SIMPLEX, 1, (255,) * 3, 4)
    assert find_light(captioned).lamp == pytest.approx(find_light(dim).lamp, rel=0.02)


def test_a_photograph_through_an_eyepiece_is_corrected(slide):
    photograph = through_eyepiece(lit(slide, (0.8, 0.72, 0.62)), 370)
    assert difference(seen(photograph)[200:560, 330:690], slide[200:560, 330:690]) < 3


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (64, 64)])
@pytest.mark.parametrize(("level", "expected"), [(0, 0), (30, 30), (150, GLASS_LEVEL), (255, GLASS_LEVEL)])
def test_a_plain_picture_is_glass_unless_it_is_dark(shape, level, expected):
    assert (balanced(np.full((*shape, 3), level, np.uint8)) == expected).all()


def test_white_glass_is_not_overexposure_but_lost_tissue_is(slide):
    pale = np.rint(GLASS_LEVEL * (slide / GLASS_LEVEL) ** 0.28)
    assert not tissue_of(lit(pale, 255 / GLASS_LEVEL)).overexposed
    assert tissue_of(lit(pale, 1.2)).overexposed


def test_a_stain_that_reaches_white_in_one_colour_is_overexposed(slide):
    field = np.rint(GLASS_LEVEL * (slide[150:600, 150:750] / GLASS_LEVEL) ** 0.6)
    assert not find_light(lit(field, 255 / GLASS_LEVEL)).overexposed
    assert find_light(lit(field, 1.2)).overexposed


@pytest.mark.parametrize("pattern", ["ihc/fields/*", "ihc/tiles/*", "nodes/masked/*.jpg"])
def test_real_fields_are_neither_bleached_nor_overexposed(real_data, pattern):
    for path in real_data.glob(pattern):
        pixels = np.asarray(Image.open(path))
        assert find_light(pixels).lamp.min() > 210, path.name
        assert not tissue_of(pixels, 0.4).overexposed, path.name
