import csv
import shutil

import cv2
import numpy as np
import pytest
import shapely
from making import spoil_tile, write_tiff
from synthetic.ihc import STRENGTHS, draw_ihc
from synthetic.ish import around, draw_field

from napari_her2 import Her2Error, count_signals, grade_ihc, load_model, open_case, segment_metastases
from napari_her2.guidelines.kits import KITS

NEST, ALL = np.zeros((640, 640), bool), np.ones((640, 640), bool)
NEST[192:448, 192:448] = True


@pytest.fixture(scope="module")
def grader():
    return load_model("ihc", "cpu")


@pytest.fixture
def grade(grader, tmp_path):
    return lambda image, mpp=0.5, **options: grade_ihc(
        write_tiff(tmp_path / "a.tif", image, mpp=mpp), model=grader, **options
    )


@pytest.mark.parametrize("score", STRENGTHS)
def test_the_score_is_the_same_at_20x_at_40x_and_in_five_times_as_much_stroma(grade, score):
    image = draw_ihc({STRENGTHS[score]: NEST}, ALL, seed=1)
    whole = grade(image)
    assert [
        whole.score,
        grade(image[192:448, 192:448]).score,
        grade(cv2.resize(image, None, fx=2, fy=2), 0.25).score,
    ] == [score] * 3
    assert whole.shares.total == pytest.approx(64, abs=14)


def test_thick_black_membranes_are_3_plus(grade):
    result = grade(draw_ihc({3.5: NEST}, ALL, seed=4))
    assert (result.fractions["3+"] > 0.9, result.shares.total) == (True, pytest.approx(64, abs=20))


def test_a_tinted_light_changes_no_score_of_brown_cytoplasm(grade):
    image = draw_ihc({0: NEST}, ALL, cytoplasmic=0.4)
    plain, tinted = (grade(each) for each in (image, (image * (0.85, 0.8, 0.7)).astype(np.uint8)))
    assert tinted.score == plain.score
    assert tinted.fractions == pytest.approx(plain.fractions, abs=0.02)
    assert tinted.fractions["0"] > 0.8


def test_the_model_gives_seven_classes_for_each_patch(grader):
    probabilities = grader.predict(draw_ihc({0.9: NEST}, ALL)[:, :480], mpp=0.5)
    assert (grader.classes, probabilities.shape) == (("background", "0", "1+", "1.5", "2+", "2.5+", "3+"), (7, 20, 15))
    assert probabilities.sum(0) == pytest.approx(1, abs=1e-4)
    assert (probabilities[6, 7:13, 7:13] > 0.5).all()


def test_what_cannot_be_graded_is_not_assessable(grade, benign_pixels):
    for image, reason in (
        (benign_pixels, "H&E"),
        (np.full((600, 600, 3), 238, np.uint8), "No tissue"),
        (draw_ihc({}, ALL), "Too little tumour"),
        (cv2.GaussianBlur(draw_ihc({0.12: ALL}, ALL), (0, 0), 4), "out of focus"),
        (draw_field(KITS["dako"], around(2, 2), 0, (400, 400), 40).image, "not a bright-field"),
        (draw_field(KITS["ventana"], around(2, 2), 0, (400, 400), 40).image, "bright-field ISH"),
    ):
        result = grade(image)
        assert (result.score, reason in result.reason) == (None, True)


def test_an_unreadable_part_is_not_negative(grader, tmp_path):
    path = write_tiff(tmp_path / "a.tif", draw_ihc({0: NEST}, ALL), mpp=0.5)
    spoil_tile(path, 0)
    assert "could not be read" in grade_ihc(path, model=grader).headline()


def test_a_lost_prediction_gives_no_score_until_it_is_graded_again(grade, tmp_path):
    image, case = draw_ihc({0.9: NEST}, ALL), tmp_path / "case"
    grade(image, case=case)
    shutil.rmtree(case / "predictions")
    assert "missing or damaged" in open_case(case).to_json()["ihc"]["slides"][0]["reason"]
    assert grade(image, case=case).score == "3+"


def test_the_wrong_button_takes_no_slide_from_its_assay(grader, model, sample, tmp_path):
    ihc, case = write_tiff(tmp_path / "a.tif", draw_ihc({0.9: NEST}, ALL), mpp=0.5), tmp_path / "case"
    segment_metastases(ihc, case, model=model)
    grade_ihc(ihc, case, model=grader)
    segment_metastases(ihc, case, model=model)
    grade_ihc(sample, case, model=grader)
    assert [record.assay for record in open_case(case).slides] == ["ihc", None]


def test_real_images_are_seldom_two_scores_out_and_pale_cores_are_whole(grader, real_data):
    with (real_data / "ihc/scores.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["um_per_px"] and row["score"]]
    results = {
        row["file"]: grade_ihc(real_data / "ihc" / row["file"], mpp=float(row["um_per_px"]), model=grader)
        for row in rows
    }
    scored = [(row, result.score) for row in rows if (result := results[row["file"]]).score]
    two_out = {row["file"] for row, found in scored if abs(int(row["score"][0]) - int(found[0])) > 1}
    assert len(scored) >= 18
    assert two_out <= {"photos/1_dark-edges.jpg"}  # docs/ihc-model.md states this failure
    assert (results["cores/0_9b0f.jpg"].patches.grades[25:65, 25:65] > 0).mean() > 0.95
    assert grade_ihc(real_data / "ihc/cores/blank.jpg", mpp=0.5, model=grader).score is None


def test_a_region_is_signed_only_as_the_whole_invasive_tumour_and_is_then_kept_from_other_assays(grade, tmp_path):
    result = grade(draw_ihc({0.9: NEST}, ALL), case=tmp_path / "case", roi=(100, 100, 540, 540))
    review = open_case(tmp_path / "case").ihc_review(result.slide)
    review.confirm_area()
    with pytest.raises(Her2Error, match="Only a region"):
        review.mark_reviewed()
    review.outline_area(shapely.box(150, 150, 500, 500))
    review.confirm_area()
    review.mark_reviewed()
    assert review.result.headline() == "3+, positive."
    with pytest.raises(Her2Error, match="corrected or reviewed under another assay"):
        segment_metastases(result.slide.path, tmp_path / "case")
    with pytest.raises(Her2Error, match="looks like IHC"):
        count_signals(result.slide.path, kit="ventana", mpp=0.25)
