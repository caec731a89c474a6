import csv
import json

import pytest
import shapely
from making import bar, empty_slide, record_run, reviewed_slide

from napari_her2 import open_case, open_slide
from napari_her2.geometry.regions import valid_area


def case_of(folder, *lengths):
    made = [reviewed_slide(folder, [(bar(0, 100, n), 0.99)] if n else [], f"{i}.tif") for i, n in enumerate(lengths)]
    return made[0][0], [review for *_, review in made]


def test_four_positive_slides_are_a_range_until_their_nodes_are_named(tmp_path):
    case, reviews = case_of(tmp_path, 2500, 500, 500, 500)
    assert case.stage().value == "pN1a to pN2a"
    for review, node in zip(reviews, ["A", "a ", "B", "C"], strict=True):
        review.set_node(node)
    assert case.stage().value == "pN1a"
    reviews[1].set_node("D")
    assert case.stage().value == "pN2a"


def test_one_slide_can_hold_several_nodes(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [(bar(0, 100 + 3000 * row, 2500), 0.99) for row in range(4)])
    review.set_node("left")
    assert case.stage().value == "pN1a"
    for index in range(3):
        review.set_node(str(index), review.result.deposits[index])
    assert case.stage().value == "pN2a"


def test_sentinel_nodes_and_an_overridden_category(tmp_path):
    case, reviews = case_of(tmp_path, 150, 0)
    reviews[0].set_sentinel(True)
    assert case.stage().value == "pN0(i+)"
    reviews[1].set_sentinel(True)
    reviews[0].set_category("micro")
    assert (case.stage().value, reviews[0].result.measured) == ("pN1mi(sn)", "itc")
    reviews[0].set_category(None)
    assert case.stage().value == "pN0(i+)(sn)"


def test_a_waiting_slide_holds_the_stage_back_until_it_is_taken_out(tmp_path):
    case, _ = case_of(tmp_path, 0)
    waiting = case.add_slide(open_slide(empty_slide(tmp_path / "waiting.tif")))
    assert (case.stage().value, case.stage().reason) == (None, "waiting.tif is not fully assessed.")
    case.remove_slide(waiting)
    assert case.stage().value == "pN0"


def test_camelyon16_outlines_give_all_48_reference_categories(tmp_path, real_data):
    slides = json.loads((real_data / "nodes" / "camelyon16-outlines.json").read_text())
    slide, found = open_slide(empty_slide(tmp_path / "a.tif", 230_000, 230_000, mpp=0.243)), {}
    for name, reference in slides.items():
        review = record_run(open_case(tmp_path / name, create=True), slide, [])
        review.add(shapely.union_all([valid_area(shapely.Polygon(points)) for points in reference["outlines"]]))
        found[name] = review.result.category
    assert len(found) == 48
    assert found == {name: reference["category"] for name, reference in slides.items()}


def test_camelyon17_slides_give_all_100_reference_stages(tmp_path, real_data):
    with (real_data / "nodes" / "camelyon17-stages.csv").open() as file:
        rows = {row["patient"]: row["stage"] for row in csv.DictReader(file)}
    expected = {name[:-4]: stage for name, stage in rows.items() if name.endswith(".zip")}
    slides = [open_slide(empty_slide(tmp_path / f"{node}.tif", 4000, 4000)) for node in range(5)]
    lengths, found = {"itc": 150, "micro": 900, "macro": 2500}, {}
    for patient in expected:
        case = open_case(tmp_path / patient, create=True)
        for node, slide in enumerate(slides):
            length = lengths.get(rows[f"{patient}_node_{node}.tif"])
            record_run(case, slide, [(bar(0, 100, length), 0.99)] if length else []).set_node(str(node))
        found[patient] = case.stage().value.removesuffix("a")  # the challenge writes pN1 and pN2
    assert len(found) == 100
    assert found == expected


@pytest.mark.parametrize(
    ("nodes", "stage", "asks"),
    [("ABCDE", "pN0(sn)", False), ("ABCDEF", "pN0", False), ("AABBCCD", "pN0(sn)", False), ("ABC   ", "pN0", True)],
)
def test_six_nodes_take_no_sn(tmp_path, nodes, stage, asks):
    case, reviews = case_of(tmp_path, *[0] * len(nodes))
    for review, node in zip(reviews, nodes, strict=True):
        review.set_sentinel(True)
        review.set_node(node)
    assert (case.stage().value, "name the nodes" in case.stage().headline()) == (stage, asks)


def test_six_nodes_on_one_slide_take_no_sn(tmp_path):
    case, _, review = reviewed_slide(tmp_path, [(bar(0, 100 + 3000 * row, 500), 0.99) for row in range(6)])
    review.set_sentinel(True)
    for index in range(6):
        assert case.stage().value == "pN1mi(sn)"
        review.set_node(str(index), review.result.deposits[index])
    assert case.stage().value == "pN1mi"
