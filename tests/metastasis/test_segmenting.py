import math
import shutil

import cv2
import numpy as np
import pytest
import shapely
import zarr
from making import noise, spoil_tile, write_tiff
from synthetic.node import blob, draw_node
from synthetic.pyramid import write_pyramid

from napari_her2 import open_case, open_slide, segment_metastases
from napari_her2.assays.metastasis.segmenting import segment
from napari_her2.assays.metastasis.tracing import discount_common, join_scores
from napari_her2.errors import AnnotationError, PixelSizeError
from napari_her2.geometry.regions import greatest_extent
from napari_her2.inference.runner import Runner

NESTS = [blob(1250, 1050, 820, 560, seed=3), blob(2350, 1550, 260, 230, seed=4)]


@pytest.fixture(scope="module")
def whole(sample, model):
    return segment_metastases(sample, model=model)


def sizes(result):
    return sorted((deposit.size_mm for deposit in result.deposits), reverse=True)


def test_the_samples_nests_are_found_and_measured(whole):
    assert (whole.category, whole.complete, whole.reviewed) == ("micro", True, False)
    assert sizes(whole) == pytest.approx([math.dist(*greatest_extent([nest])) / 2000 for nest in NESTS], abs=0.02)
    found, truth = shapely.union_all([deposit.outline for deposit in whole.deposits]), shapely.union_all(NESTS)
    assert 2 * (found & truth).area / (found.area + truth.area) > 0.95
    assert whole.tumour_mm2 == pytest.approx(found.area * 0.0005**2, rel=1e-3)
    (node,) = whole.nodes
    assert (node.size_mm, len(node.deposits), node.category) == (pytest.approx(1.45, abs=0.15), 2, "micro")
    assert [deposit.cells for deposit in whole.deposits if deposit.size_mm < 0.2] == [pytest.approx(65, rel=0.4)]


def test_the_result_does_not_depend_on_the_block_size(whole, sample, model, monkeypatch):
    monkeypatch.setattr(Runner, "block_size", 512)
    assert sizes(segment_metastases(sample, model=model)) == pytest.approx(sizes(whole), abs=0.001)


def test_a_benign_node_is_negative(tmp_path, benign_pixels, model):
    result = segment_metastases(write_pyramid(tmp_path / "a.tif", benign_pixels, 0.5), model=model)
    assert (result.category, result.tumour_mm2, result.deposits) == ("negative", 0, ())


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda pixels: np.full_like(pixels, 241), "No tissue"),
        (lambda pixels: np.zeros_like(pixels), "not a bright-field colour image"),
        (lambda pixels: pixels[..., [0, 2, 1]], "needs H&E"),
        (lambda pixels: 255 - pixels, "needs H&E"),
        (lambda pixels: np.full_like(pixels, (215, 150, 200)), "No lymphoid tissue"),
        (lambda pixels: pixels[..., 1], "not a bright-field colour image"),
    ],
)
def test_what_the_model_cannot_judge_is_not_assessable(tmp_path, benign_pixels, model, change, reason):
    result = segment_metastases(
        write_tiff(tmp_path / "a.tif", change(benign_pixels), mpp=0.5), tmp_path / "case", model=model
    )
    assert (result.category, result.tumour_mm2) == (None, None)
    assert reason in result.reason
    assert open_case(tmp_path / "case").stage().value is None


def test_a_node_that_is_blurred_throughout_has_no_category(tmp_path, benign_pixels, model):
    blurred = cv2.GaussianBlur(benign_pixels, (0, 0), 9)
    result = segment_metastases(write_tiff(tmp_path / "a.tif", blurred, mpp=0.5), model=model)
    assert (result.category, result.deposits, "out of focus" in result.reason) == (None, (), True)


@pytest.mark.parametrize(("level", "tile", "category"), [(1, 4, None), (2, 0, "negative")])
def test_a_slide_is_negative_only_if_all_its_tissue_was_read(tmp_path, benign_pixels, model, level, tile, category):
    spoil_tile(path := write_pyramid(tmp_path / "a.tif", benign_pixels, 0.5), tile, level)
    result = segment_metastases(path, model=model)
    assert result.category == category
    if category is None:
        assert "0.066 mm² of its tissue could not be read" in result.reason
        assert result.coverage.gaps.bounds == (512, 512, 1024, 1024)


def test_tumour_is_found_where_the_overview_cannot_be_decoded(tmp_path, model):
    path = write_pyramid(tmp_path / "a.tif", draw_node(1536, 1280, [blob(600, 600, 500, 400)]), 0.5)
    spoil_tile(path, 0, 2)
    assert segment_metastases(path, model=model).category == "micro"


def test_the_case_remembers_a_given_pixel_size_and_a_new_one_voids_the_run(tmp_path, benign_pixels, model):
    path, case = write_pyramid(tmp_path / "a.tif", benign_pixels, None), open_case(tmp_path / "case", create=True)
    with pytest.raises(PixelSizeError, match="--mpp"):
        segment_metastases(path, case, model=model)
    first = segment_metastases(path, case, mpp=0.5, model=model)
    assert segment_metastases(path, case, model=model).tissue_mm2 == first.tissue_mm2
    assert "pixel size has changed" in case.review(case.add_slide(open_slide(path, 0.25))).result.reason


def test_a_region_speaks_for_itself_and_never_replaces_the_whole(tmp_path, sample, model, whole):
    case = open_case(tmp_path / "case", create=True)
    small = segment_metastases(sample, case, roi=(2000, 1200, 2800, 1900), model=model)
    assert (sizes(small), small.category, small.complete) == (pytest.approx(sizes(whole)[1:], abs=0.001), "itc", False)
    assert small.tissue_mm2 == pytest.approx(0.4 * 0.35, rel=0.06)
    clear = segment_metastases(sample, case, roi=(1800, 600, 2400, 1000), model=model)
    assert (clear.category, clear.deposits) == (None, ())
    assert sizes(case.node_results()[0]) == sizes(small)
    assert (case.stage().value, case.stage().at_least) == (None, "pN0(i+)")
    segment_metastases(sample, case, model=model)
    segment_metastases(sample, case, roi=(1800, 600, 2400, 1000), model=model)
    assert (sizes(case.node_results()[0]), case.stage().value) == (pytest.approx(sizes(whole), abs=0.001), "pN1mi")
    with pytest.raises(AnnotationError, match="outside"):
        segment_metastases(sample, case, roi=(9000, 9000, 9500, 9500), model=model)


def segmenting_totals(work, stop=None):
    totals = []
    for progress in work:
        if progress.stage == "Segmenting":
            totals.append(progress.total)
            if len(totals) == stop:
                work.close()
    return totals


def test_a_cancelled_run_gives_no_result_and_resumes_to_the_same_one(tmp_path, sample, model, whole):
    case, slide = open_case(tmp_path / "case", create=True), open_slide(sample)
    first = segmenting_totals(segment(case.database, slide, model), stop=2)
    assert (case.review(slide).result.category, case.review(slide).result.deposits) == (None, ())
    assert "not finished" in case.review(slide).result.reason
    assert 0 < segmenting_totals(segment(case.database, slide, model))[0] < first[0]
    assert case.review(slide).result.to_json() == whole.to_json()


def test_lost_and_damaged_chunks_are_computed_again(tmp_path, sample, model, whole):
    segment_metastases(sample, tmp_path / "case", model=model)
    (store,) = (tmp_path / "case" / "predictions").iterdir()
    assert zarr.open_array(store / "0")[525, 625] > 200
    shutil.rmtree(store / "0" / "c" / "0")
    (store / "0" / "c" / "1" / "1").write_bytes(noise(99).tobytes())
    assert sizes(segment_metastases(sample, tmp_path / "case", model=model)) == pytest.approx(sizes(whole), abs=0.001)


def test_the_parts_of_one_outline_share_a_score_but_a_doubtful_neighbour_keeps_its_own():
    findings = [(shapely.box(x, 0, x + 20, 20), score) for x, score in ((0, 0.99), (20, 0.5), (100, 0.6), (180, 0.55))]
    speck = (shapely.box(500, 0, 505, 5), 0.99)
    assert [score for _, score in join_scores([*findings, speck], 1, 1)] == [0.99, 0.99, 0.6, 0.55]


def test_probable_nests_join_a_sure_one_but_not_across_a_doubtful_one_or_a_wide_gap():
    nests = {-200: 0.85, 0: 0.99, 80: 0.85, 160: 0.81, 240: 0.7, 320: 0.85}
    findings = [(shapely.box(x, 0, x + 20, 20), score) for x, score in nests.items()]
    assert [score for _, score in join_scores(findings, 1, 1)] == [0.85, 0.99, 0.99, 0.99, 0.7, 0.85]


@pytest.mark.parametrize(
    ("scores", "tissue_mm2", "listed"),
    [
        (np.linspace(0.7, 0.51, 30), 10, 5),
        (np.linspace(0.7, 0.51, 30), 160, 20),
        (np.linspace(0.7, 0.51, 5), 10, 5),
        ([*np.linspace(0.9, 0.76, 25), 0.7], 10, 25),
        ([0.6] * 30, 10, 30),
    ],
)
def test_weak_finds_that_are_common_on_a_slide_are_not_listed_but_its_best_are(scores, tissue_mm2, listed):
    findings = [(shapely.box(500 * n, 0, 500 * n + 40, 40), float(score)) for n, score in enumerate(scores)]
    after = discount_common(findings, 0.5, tissue_mm2, 1)
    assert after[:listed] == findings[:listed]
    assert all(0.4 < score < 0.5 for _, score in after[listed : listed + 1])
    assert [score for _, score in after] == sorted((score for _, score in after), reverse=True)
