import cv2
import numpy as np
import pytest
import shapely
from making import blurred, empty_slide
from making_her2 import counted_field, record_count
from PIL import Image
from quality_changes import Picture, faded
from synthetic.ish import around, draw_field

from napari_her2 import Her2Error, count_signals, load_model, open_case, open_slide
from napari_her2.assays.ish import probes
from napari_her2.assays.ish.nucleus import SkipReason
from napari_her2.cases.edits import author
from napari_her2.cases.runs import UnusableArea
from napari_her2.guidelines.kits import KITS
from napari_her2.guidelines.quality import Artefact
from napari_her2.reports.report import write_report
from napari_her2.stains.recognition import Stain
from napari_her2.training.augment import compressed

WIDTH = 60
BOTH = pytest.mark.parametrize("kit", ["ventana", "dako"])


@pytest.fixture(scope="module")
def model():
    return load_model("nuclei", "cpu")


@pytest.fixture
def count(model, tmp_path):
    def counted(image, kit, case=None, **options):
        Image.fromarray(image).save(path := tmp_path / "field.bmp")
        return count_signals(path, case, kit=kit, model=model, **options)

    return counted


def field(kit, her2):
    """The same 80 nuclei, whatever their counts."""
    return draw_field(KITS[kit], around(her2, 2), 11, (10 * WIDTH, 14 * WIDTH), WIDTH, 80).image.copy()


def defocused(image, widths):
    """The camera's noise and JPEG come after the blur."""
    blurred = cv2.GaussianBlur(image.astype(np.float32), (0, 0), widths * WIDTH)
    return compressed((blurred + np.random.default_rng(0).normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8), 90)


@BOTH
def test_a_sharp_field_is_not_held_up(count, kit):
    result = count(field(kit, 2), kit, mpp=0.15)
    assert (result.status, result.to_look_at, result.to_json()["fields"][0]["unassessed_mm2"]) == ("negative", [], 0)


@BOTH
@pytest.mark.parametrize("widths", [0.025, 0.035, 0.05, 0.08])
def test_a_defocused_amplified_field_is_never_negative(count, kit, widths):
    result = count(defocused(field(kit, 12), widths), kit)
    assert result.status == "positive" or (result.status == "not_assessable" and "focus" in result.verdict.comment)


def test_one_probe_alone_out_of_focus_is_found(count):
    image = field("dako", 12)
    image[..., 0] = defocused(np.dstack([image[..., 0]] * 3), 0.045)[..., 0]
    result = count(image, "dako")
    assert [(entry.cause, entry.holds_back) for entry in result.to_look_at] == [("out of focus", True)]


def test_blurred_nuclei_count_if_a_person_overrules_but_give_no_negative(count):
    image = defocused(field("ventana", 2), 0.045)
    assert SkipReason.OUT_OF_FOCUS in count(image, "ventana").fields[0].nuclei.values()
    result = count(image, "ventana", overrule=True)
    assert (result.tally.group, result.status) == (5, "not_assessable")
    assert ["out of focus" in refusal.reason for refusal in result.overruled] == [True]


@BOTH
@pytest.mark.parametrize("widths", [0.05, 0.2])
def test_an_amplified_part_out_of_focus_holds_back_the_negative_until_it_is_cleared(count, tmp_path, kit, widths):
    image = field(kit, 2)
    image[:, : 3 * WIDTH] = field(kit, 12)[:, : 3 * WIDTH]
    image[:, : 4 * WIDTH] = defocused(image, widths)[:, : 4 * WIDTH]
    result = count(image, kit, tmp_path / "case")
    assert (result.status, result.group, result.to_json()["fields"][0]["unassessed_mm2"]) == (
        "not_assessable",
        None,
        None,
    )
    (entry,) = result.to_look_at
    assert (entry.cause, entry.bounds[2]) == ("out of focus", pytest.approx(4 * WIDTH, abs=2 * WIDTH))
    review = open_case(tmp_path / "case").ish_review()
    with pytest.raises(Her2Error, match="look there yourself"):
        review.mark_reviewed()
    review.clear(entry)
    review.mark_reviewed()
    assert (review.result.status, review.result.reviewed) == ("negative", True)


@pytest.mark.parametrize(
    ("kit", "passed", "artefact"),
    [("ventana", (0.2, 0.7, 0.4), Artefact.PEN), ("ventana", 0, Artefact.BLANK), ("dako", 0, Artefact.BLANK)],
)
def test_pen_or_zeros_over_a_part_give_no_negative(count, kit, passed, artefact):
    image = field(kit, 2)
    image[-3 * WIDTH :] = image[-3 * WIDTH :] * np.array(passed)
    result = count(image, kit)
    assert (result.status, result.to_look_at[0].artefacts[0]) == ("not_assessable", artefact)


@BOTH
def test_a_turned_or_mirrored_field_gives_the_same_counts_in_the_right_places(count, kit):
    image = field(kit, 5)
    upright = sorted((round(n.outline.centroid.x, 3), n.counts) for n in count(image, kit).counted)
    mirrored = sorted(
        (round(14 * WIDTH - n.outline.centroid.x, 3), n.counts) for n in count(image[:, ::-1], kit).counted
    )
    turned = sorted((round(n.outline.centroid.y, 3), n.counts) for n in count(np.rot90(image, -1), kit).counted)
    assert upright == mirrored == turned


@BOTH
@pytest.mark.parametrize("gain", [0.6, 1.2, (1.15, 1, 0.85), (0.85, 1, 1.15)])
def test_light_and_white_balance_change_no_group(count, kit, gain):
    assert count((field(kit, 6) * np.array(gain)).clip(0, 255).astype(np.uint8), kit).group == 1


def blurred_over(folder, counts, nuclei):
    """A stored count whose first `nuclei`, ten at most, lie in an area that is out of focus."""
    area = UnusableArea.of(Artefact.OUT_OF_FOCUS, shapely.box(50, 50, 50 + 100 * nuclei, 150))
    return counted_field(folder, counts, flaws={"OUT_OF_FOCUS": list(range(nuclei))}, unusable=[area])


@pytest.mark.parametrize(
    ("counts", "nuclei", "status"),
    [
        ((2, 2), 5, "negative"),
        ((2, 2), 6, "not_assessable"),
        ((4, 2), 10, "positive"),
    ],
)
def test_an_area_holds_back_a_negative_if_it_may_hold_over_a_tenth_of_the_nuclei(tmp_path, counts, nuclei, status):
    assert blurred_over(tmp_path, [counts] * 50, nuclei)[2].result.status == status


def test_a_smaller_area_holds_back_a_count_that_is_close_to_a_limit(tmp_path):
    assert blurred_over(tmp_path, [(4, 3)] * 45 + [(3, 3)] * 5, 2)[2].result.status == "not_assessable"


@pytest.mark.parametrize(("visible", "top"), [(0, 0), (0, 500), (1, 200)])
def test_a_field_too_blurred_to_show_its_nuclei_holds_back_the_negative_of_another(tmp_path, visible, top):
    case, *_ = counted_field(tmp_path, [(2, 2)] * 60)
    slide = open_slide(empty_slide(tmp_path / "second.tif", 1200, 800, 0.2))
    review = record_count(case, slide, [(2, 2)] * visible, unusable=blurred(shapely.box(0, top, 1200, 800)))
    review.outline_area(case.record(slide).id, shapely.box(10, 10, 1190, 790))
    assert review.result.status == "not_assessable"
    review.clear(*review.result.to_look_at)
    assert review.result.status == "negative"


def test_an_area_outside_the_outlined_tumour_holds_nothing_back(tmp_path):
    *_, review = blurred_over(tmp_path, [(2, 2)] * 50, 10)
    review.outline_area(1, shapely.box(0, 160, 1200, 700))
    assert (review.result.status, review.result.to_look_at) == ("negative", [])


def test_a_person_can_count_a_blurred_nucleus_and_the_report_gives_the_area(tmp_path):
    case, _, review = blurred_over(tmp_path, [(2, 2)] * 50, 10)
    review.set_included(review.nucleus_at(1, (100, 100)), True)
    assert review.result.tally.nuclei == 41
    write_report(case, tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text("utf-8")
    assert ("could not judge: 0.004 mm²" in report, "Look here yourself: out of focus" in report) == (True, True)


def recognise_as(monkeypatch, stain):
    monkeypatch.setattr(probes, "stain_of", lambda _: stain)
    monkeypatch.setattr(probes, "_recognised", {})


def test_the_refusal_of_a_stain_is_overruled_on_the_record(count, monkeypatch):
    recognise_as(monkeypatch, Stain.NUCLEAR_DAB)
    with pytest.raises(Her2Error, match=r"looks like IHC.*--overrule"):
        count(field("ventana", 6), "ventana")
    result = count(field("ventana", 6), "ventana", overrule=True)
    (refusal,) = result.overruled
    assert (result.group, refusal.by, "looks like IHC" in refusal.reason) == (1, author(), True)


def test_faded_dish_signals_hold_back_a_negative(count):
    result = count(faded(Picture(field("ventana", 2), 0.25), 0.18), "ventana", overrule=True)
    assert (result.status, Artefact.PALE in result.fields[0].unassessed.found) == ("not_assessable", True)


def test_a_group_that_rests_on_a_few_clusters_needs_review_until_they_are_checked(tmp_path):
    _, _, review = counted_field(tmp_path, [(5, 3)] * 28 + [(41, 3)] * 2)
    assert (review.result.status, review.result.group, review.result.question) == ("needs_review", 1, "clusters")
    assert "is 4 without them" in review.why_not_signable()
    review.set_included(review.result.counted[-1], True)
    review.set_included(review.result.counted[-2], True)
    assert (review.result.status, review.why_not_signable()) == ("positive", None)


@pytest.mark.parametrize("counts", [[(8, 2)] * 28 + [(41, 2)] * 2, [(3, 2)] * 15 + [(20, 2)] * 15])
def test_clusters_that_are_common_or_change_nothing_need_no_review(tmp_path, counts):
    assert counted_field(tmp_path, counts)[2].result.status == "positive"


def test_a_signature_that_predates_the_check_of_clusters_stands(tmp_path, monkeypatch):
    case, _, review = counted_field(tmp_path, [(5, 3)] * 28 + [(41, 3)] * 2)
    with monkeypatch.context() as earlier:
        earlier.setattr(review, "why_not_signable", lambda: None)
        review.mark_reviewed()
    result = open_case(case.folder).ish_review().result
    assert (result.status, result.reviewed) == ("positive", True)
