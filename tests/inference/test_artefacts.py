from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
import shapely
from making import write_tiff
from quality_changes import ARTEFACTS, Picture, blurred, faded, lit
from synthetic.ihc import STRENGTHS, draw_ihc
from synthetic.node import blob, draw_node
from synthetic.texture import fibres

from napari_her2 import grade_ihc, load_model, open_case, open_slide, segment_metastases
from napari_her2.geometry.frames import Box
from napari_her2.guidelines.quality import Weakness
from napari_her2.inference.runner import Runner

TUMOUR = Box(600, 700, 1400, 1300)
"""At 1 µm a pixel."""
CAUSES = {
    "local blur 5 µm": "out of focus",
    "bubble": "out of focus or under a bubble",
    "fold": "folded",
    "pen, translucent purple": "under pen",
    "pen, opaque black": "under pen",
    "zeros": "blank",
}
CORE = np.pad(np.ones((1100, 1100), bool), 150)


@pytest.fixture(scope="module")
def node():
    pixels = draw_node(4000, 4000, [blob(2000, 2000, 1300, 900)])
    return Picture(cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), 1, TUMOUR)


@pytest.fixture
def segment(tmp_path, model):
    return lambda pixels, **options: segment_metastases(write_tiff(tmp_path / "a.tif", pixels), model=model, **options)


def test_a_clean_node_is_complete(segment, node):
    result = segment(node.pixels)
    assert (result.category, result.complete, result.unassessed.entries) == ("micro", True, ())


@pytest.mark.parametrize("change", CAUSES)
def test_an_artefact_over_the_tumour_is_named_and_gives_no_negative(segment, node, change):
    result = segment(ARTEFACTS[change](node))
    (entry,) = result.unassessed.holding_back
    assert (result.complete, result.category == "negative") == (False, False)
    assert entry.artefacts[0] in CAUSES[change]
    assert entry.outline.contains(shapely.Point(1000, 1000))
    assert result.to_json()["unassessed_mm2"] > 0.3


def test_a_knife_line_and_specks_hold_nothing_up(segment, node):
    pixels = cv2.line(node.pixels.copy(), (300, 0), (450, 2000), (242, 242, 242), 20)
    for place in ((500, 700), (1500, 600), (900, 1550)):
        cv2.circle(pixels, place, 30, (30, 30, 30), -1)
    assert segment(pixels).complete


def test_the_map_does_not_depend_on_how_the_slide_is_read(segment, node, tmp_path, monkeypatch):
    pixels = ARTEFACTS["fold"](node)
    first = segment(pixels, case=tmp_path / "case")
    again = segment_metastases(tmp_path / "a.tif", tmp_path / "case")  # this reads no block for the model
    monkeypatch.setattr(Runner, "block_size", 512)
    assert first.unassessed.outline == again.unassessed.outline == segment(pixels).unassessed.outline


def test_a_badly_faded_node_is_not_negative(segment, benign_pixels):
    result = segment(faded(Picture(benign_pixels[::2, ::2].copy(), 1), 0.17))
    assert (result.category, "too pale" in result.reason) == (None, True)


def test_a_faded_ihc_slide_is_not_negative(tmp_path):
    pixels = faded(Picture(draw_ihc({STRENGTHS["2+"]: CORE}, CORE), 0.5), 0.2)
    result = grade_ihc(write_tiff(tmp_path / "a.tif", pixels, mpp=0.5))
    assert (result.score, "too pale" in result.reason) == (None, True)


def test_a_node_whose_nuclei_absorb_little_red_is_not_too_pale(segment, benign_pixels):
    magenta = faded(Picture(benign_pixels[::2, ::2].copy(), 1), np.array([0.17, 2, 0.5]))
    assert "too pale" not in segment(magenta, overrule=True).unassessed.found


@pytest.mark.parametrize(
    ("change", "cause"),
    [(partial(faded, share=0.4), "as if it had faded"), (partial(lit, gains=(1.25,)), "overexposed")],
)
def test_a_weakened_ihc_stain_needs_the_pathologists_own_score(tmp_path, change, cause):
    pixels = draw_ihc({STRENGTHS["1+"]: CORE}, CORE)
    assert not grade_ihc(write_tiff(tmp_path / "sound.tif", pixels, mpp=0.5)).why_too_low
    path = write_tiff(tmp_path / "a.tif", change(Picture(pixels, 0.5)), mpp=0.5)
    facts = grade_ihc(path, tmp_path / "case").to_json()
    assert (facts["needs_review"], facts["score_range"][1], cause in facts["reason"]) == (True, "2+", True)
    review = open_case(tmp_path / "case").ihc_review(open_slide(path))
    review.confirm_area()
    assert cause in review.why_not_signable()
    review.set_final_score("1+")
    assert review.why_not_signable() is None


def test_fading_cannot_have_lowered_a_3_plus(tmp_path):
    pixels = draw_ihc({STRENGTHS["3+"]: CORE}, CORE)
    result = replace(grade_ihc(write_tiff(tmp_path / "a.tif", pixels, mpp=0.5)), weakness=Weakness.FAINT_COUNTERSTAIN)
    assert (result.score, result.needs_review) == ("3+", False)


def test_tissue_without_a_node_is_not_negative_unless_a_person_overrules_that(segment):
    collagen = cv2.GaussianBlur(fibres((900, 900), 5, np.random.default_rng(0)), (0, 0), 0.5)[..., None]
    pixels = np.pad(242 * np.exp(-(0.2 + collagen) * (0.12, 0.6, 0.25)), ((100,), (100,), (0,)), constant_values=242)
    result = segment(pixels.astype(np.uint8))
    assert (result.category, "No lymphoid tissue" in result.reason) == (None, True)
    assert "No lymphoid" in segment(pixels.astype(np.uint8), overrule=True).to_json()["overruled"][0]["refusal"]


@pytest.mark.parametrize("blur_um", [1.5, 3, 6])
def test_a_blurred_3_plus_core_beside_a_sharp_1_plus_core_gives_no_negative(tmp_path, blur_um):
    strong, weak = (draw_ihc({STRENGTHS[score]: CORE}, CORE) for score in ("3+", "1+"))
    pixels = np.hstack([blurred(Picture(strong, 0.5), blur_um), weak])
    result = grade_ihc(write_tiff(tmp_path / "a.tif", pixels, mpp=0.5), model=load_model("ihc", "cpu"))
    assert result.score not in ("0", "1+")
    assert result.unassessed.outline.contains(shapely.Point(700, 700))
    assert not result.unassessed.outline.intersects(shapely.box(1700, 300, 2500, 1100))


@pytest.mark.parametrize("name", ["benign-nodes.tif", "macro-node.tif"])
def test_real_routine_sections_stay_complete(real_data, model, name):
    result = segment_metastases(real_data / "nodes" / name, model=model)
    assert (result.complete, len(result.unassessed.entries) <= 3) == (True, True)
