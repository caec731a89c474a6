import csv
import json

import pytest
import shapely
from making import bar, blurred, outlined_slide, record_run, reviewed_slide, square

from napari_her2 import Her2Error, open_case
from napari_her2.cases.runs import StoredOutline
from napari_her2.reports.report import write_report
from napari_her2.reports.tables import Tables

NODES = [square(1000 + 4000 * n, 1000, 3000) for n in range(4)]
MACROS = [(bar(1200 + 4000 * n, 2000, 2500), 0.99) for n in range(4)]
IN_FAT = (bar(1000, 9000, 600), 0.99)


def counts(case):
    stage = case.stage()
    return stage.value, stage.nodes_positive, stage.nodes_examined, stage.nodes_confirmed


def run_again(case, slide, nodes, findings):
    return record_run(case, slide, findings, nodes=[StoredOutline(wkt=node.wkt) for node in nodes], cells={})


def test_each_deposit_has_its_node_and_each_node_its_category(tmp_path):
    findings = [MACROS[0], *((bar(1200, y, 500), 0.98) for y in (1300, 2600, 3200)), (bar(9500, 2000, 100), 0.97)]
    case, *_ = outlined_slide(tmp_path, NODES[2::-1], findings)
    whole = case.to_json()["metastasis"]
    (slide,) = whole["slides"]
    assert [(n["number"], n["x"], n["size_mm"], n["category"]) for n in slide["nodes"]] == [
        (1, 2500, 4.24, "macro"),
        (2, 6500, 4.24, "negative"),
        (3, 10_500, 4.24, "itc"),
    ]
    assert [deposit["node"] for deposit in slide["deposits"]] == ["slide.tif #1"] * 4 + ["slide.tif #3"]
    assert (whole["nodes_examined"], whole["nodes_positive"], whole["nodes_examined_range"]) == (3, 1, [1, 3])
    assert case.stage().headline() == "pN1a, provisional. Positive nodes: 1 of 3, not confirmed."


def test_four_positive_sections_are_a_range_until_a_person_has_confirmed_or_merged_them(tmp_path):
    case, _, review = outlined_slide(tmp_path, NODES, MACROS)
    review.mark_reviewed()
    assert counts(case) == ("pN1a to pN2a", 4, 4, False)
    review.confirm_nodes()
    assert counts(case) == ("pN2a", 4, 4, True)
    review.merge_nodes(review.result.nodes[:2])
    assert counts(case) == ("pN1a", 3, 3, False)
    review.split_node(shapely.LineString([(4500, 0), (4500, 5000)]))
    assert counts(case) == ("pN1a to pN2a", 4, 4, False)


def test_the_pieces_of_a_torn_section_may_be_two_nodes(tmp_path):
    case, _, review = outlined_slide(tmp_path, [NODES[0] | NODES[1], *NODES[2:]], MACROS)
    assert counts(case) == ("pN1a to pN2a", 3, 3, False)
    review.confirm_nodes()
    assert counts(case) == ("pN1a", 3, 3, True)


def test_a_second_level_is_not_counted_as_certain_even_if_each_was_confirmed_alone(tmp_path):
    (tmp_path / "other").mkdir()
    case, _, first = outlined_slide(tmp_path, NODES[:2], MACROS[:2], "a.tif")
    other, slide, second = outlined_slide(tmp_path / "other", NODES[:2], MACROS[:2], "b.tif")
    for review in (first, second):
        review.confirm_nodes()
    case.adopt(slide, other)
    assert counts(case) == ("pN1a to pN2a", 4, 4, False)
    for review, names in ((first, "AB"), (case.review(slide), "ab")):
        for index, name in enumerate(names):
            review.name_node(review.result.nodes[index], name)
    assert counts(case) == ("pN1a", 2, 2, True)


def test_a_name_for_the_slide_or_for_a_deposit_names_its_sections(tmp_path):
    case, _, review = outlined_slide(tmp_path, NODES[:2], [MACROS[0], (bar(1200, 3000, 500), 0.95)])
    review.set_node("A", review.result.deposits[1])
    assert ([node.name for node in review.result.nodes], counts(case)) == (["A", None], ("pN1a", 1, 2, False))
    review.set_node("a")
    assert counts(case) == ("pN1a", 1, 1, True)


def test_a_deposit_that_spans_two_nodes_makes_both_positive(tmp_path):
    review = outlined_slide(tmp_path, NODES[:1], MACROS[:1])[2]
    review.split_node(shapely.LineString([(3400, 0), (3400, 5000)]))
    assert [node.category for node in review.result.nodes] == ["macro", "micro"]
    with pytest.raises(Her2Error, match="right across"):
        review.split_node(shapely.LineString([(2000, 0), (2000, 2000)]))


def test_edits_of_nodes_outlast_a_run_and_what_it_finds_beyond_them_is_not_confirmed(tmp_path):
    case, slide, review = outlined_slide(tmp_path, NODES[:2], MACROS[:1])
    review.remove_node(stale := review.result.nodes[1])
    review.add_node(square(1000, 9000, 2000))
    review.confirm_nodes()
    run_again(case, slide, [node.buffer(60) for node in NODES[:3]], MACROS[:1])
    nodes = open_case(case.folder).review(slide).result.nodes
    assert [(node.bounds[:2], node.confirmed) for node in nodes] == [
        ((1000, 9000), True),
        ((1000, 1000), True),
        ((8940, 940), False),
    ]
    with pytest.raises(Her2Error, match="changed since"):
        review.name_node(stale, "A")


def test_six_sentinel_sections_take_no_sn_unless_two_are_one_node(tmp_path):
    case, _, review = outlined_slide(tmp_path, [square(3000 * n, 0, 2000) for n in range(6)])
    review.set_sentinel(True)
    assert "confirm or name the nodes" in case.stage().headline()
    assert case.stage().value == "pN0"
    review.merge_nodes(review.result.nodes[:2])
    assert case.stage().value == "pN0(sn)"


def test_a_slide_with_no_node_is_not_pn0_until_one_is_outlined(tmp_path):
    case, _, review = outlined_slide(tmp_path, [])
    assert (review.result.category, review.result.automatic_category) == (None, None)
    assert (counts(case), case.stage().reason[:17]) == ((None, None, 0, False), "no node was found")
    review.set_category("negative")
    assert case.stage().value is None
    review.undo()
    review.add_node(NODES[0])
    assert counts(case) == ("pN0", 0, 1, False)


def test_a_node_is_not_negative_while_its_slide_is_not_fully_assessed(tmp_path):
    case, _, review = outlined_slide(tmp_path, NODES[:2], MACROS[:1], unusable=blurred(square(5000, 1000, 900)))
    assert ([node.category for node in review.result.nodes], counts(case)) == (["macro", None], (None, None, 2, False))


def test_an_older_slide_is_counted_once_its_nodes_are_outlined_and_confirmed(tmp_path):
    case, _, review = reviewed_slide(tmp_path, MACROS[:1])
    review.add_node(NODES[0])
    assert counts(case) == ("pN1a", None, None, False)
    review.confirm_nodes()
    assert counts(case) == ("pN1a", 1, 1, True)


@pytest.mark.parametrize(
    ("site", "expected"),
    [("nodule", ("pN1mi", 1, 2, False)), ("node", ("pN1mi", 1, 1, False)), ("vessel", ("pN0", 0, 1, False))],
)
def test_tumour_outside_the_nodes_counts_until_it_is_classed(tmp_path, site, expected):
    case, _, review = outlined_slide(tmp_path, NODES[:1], [IN_FAT])
    assert (counts(case), review.result.nodes[0].category) == (("pN1mi", 1, 1, False), "negative")
    with pytest.raises(Her2Error, match="outside the nodes"):
        review.mark_reviewed()
    review.set_site(review.result.deposits[0], "vessel")
    review.set_site(review.result.deposits[0], site)
    review.mark_reviewed()
    assert (counts(case), review.result.to_json()["deposits"][0]["site"]) == (expected, site)


def test_unclassed_tumour_widens_the_range_and_a_vessels_comes_back_if_it_grows(tmp_path):
    case, slide, review = outlined_slide(tmp_path, NODES[:3], [*MACROS[:3], IN_FAT])
    review.confirm_nodes()
    assert "pN1a to pN2a, provisional: class the tumour outside the nodes" in case.stage().headline()
    review.set_site(*review.result.apart, "vessel")
    assert counts(case) == ("pN1a", 3, 3, True)
    run_again(case, slide, NODES[:3], [*MACROS[:3], (bar(1000, 9000, 900), 0.99)])
    assert counts(case) == ("pN1a to pN2a", 3, 3, False)


@pytest.mark.parametrize(("beyond_um", "suggested"), [(200, None), (2000, "up to 2 mm"), (2001, "over 2 mm")])
def test_extranodal_extension_is_suggested_by_the_reach_beyond_the_outline(tmp_path, beyond_um, suggested):
    review = outlined_slide(tmp_path, NODES[:1], [(bar(3000, 2000, 1000 + beyond_um), 0.99)])[2]
    assert (review.result.nodes[0].suggested_extension, review.result.nodes[0].extension) == (suggested, None)


def test_a_stated_extension_lapses_when_more_is_suggested(tmp_path):
    review = outlined_slide(tmp_path, NODES[:1], [(bar(3000, 2000, 1500), 0.99)])[2]
    review.set_extension(review.result.nodes[0], "none")
    assert review.result.nodes[0].extension_text() == "none"
    review.add(bar(4400, 2000, 2000))
    assert review.result.nodes[0].extension_text() == "over 2 mm (suggested)"


@pytest.mark.parametrize(
    ("cells", "second_x", "category", "stage"),
    [
        (50, 2000, "itc", "pN0(i+)"),
        (100, 2000, "itc", "pN0(i+) to pN1mi"),
        (101, 2000, "micro", "pN0(i+) to pN1mi"),
        (201, 2000, "micro", "pN1mi"),
        (100, 6000, "itc", "pN0(i+)"),
    ],
)
def test_the_cells_of_one_section_add_up_and_are_in_doubt_near_200(tmp_path, cells, second_x, category, stage):
    findings = [(square(x, 2000, 130), 0.99) for x in (1200, second_x)]
    case, _, review = outlined_slide(tmp_path, NODES[:2], findings, cells={0: cells, 1: cells})
    assert (review.result.category, case.stage().value, review.result.cells_in_doubt) == (
        category,
        stage,
        "to" in stage,
    )
    review.set_category("itc")
    assert (case.stage().value, review.result.automatic_category) == ("pN0(i+)", category)


def test_ones_own_count_of_cells_settles_the_stage_until_there_is_more_tumour(tmp_path):
    case, _, review = outlined_slide(tmp_path, NODES, [*MACROS[:3], (square(14_000, 2000, 130), 0.99)], cells={3: 190})
    review.confirm_nodes()
    assert "pN1a to pN2a, provisional: count the tumour cells" in case.stage().headline()
    review.set_over_200_cells(review.result.nodes[3], True)
    assert counts(case) == ("pN2a", 4, 4, True)
    review.set_over_200_cells(review.result.nodes[3], False)
    assert counts(case) == ("pN1a", 3, 4, True)
    review.add(square(15_000, 3000, 50))
    assert case.stage().value == "pN1a to pN2a"


@pytest.mark.parametrize(
    ("category", "expected"), [("micro", ("pN2a", 4, 5, False)), ("negative", ("pN1a", 3, 5, True))]
)
def test_ones_own_category_without_a_deposit_is_that_of_one_of_the_slides_nodes(tmp_path, category, expected):
    case, _, first = outlined_slide(tmp_path, NODES[:3], MACROS[:3], "a.tif")
    second = outlined_slide(tmp_path, NODES[:2], name="b.tif")[2]
    second.set_category(category)
    for review in (first, second):
        review.confirm_nodes()
    assert counts(case) == expected


def test_a_count_of_cells_follows_edits_and_drawn_tumour_has_none(tmp_path):
    case, _, review = outlined_slide(tmp_path, NODES[:1], [(square(2000, 2000, 100), 0.7)], cells={0: 60})
    review.accept(review.result.candidates[0])
    review.remove(square(2050, 2000, 100))
    assert review.result.nodes[0].cells == 30
    for x in (1200, 3000):
        review.add(square(x, 3000, 130))
    assert [deposit.cells for deposit in review.result.deposits] == [None, None, 30]
    assert (review.result.nodes[0].cells, case.stage().value) == (None, "pN0(i+) to pN1mi")


@pytest.mark.parametrize("lapse", ["a run", "drawing"])
def test_a_lapsed_own_category_does_not_come_back_with_another_pixel_size(tmp_path, lapse):
    case, slide, review = reviewed_slide(tmp_path, [])
    review.set_category("micro")
    assert case.review(case.add_slide(slide.with_mpp(0.5))).result.override == "micro"
    case.add_slide(slide.with_mpp(1.0))
    record_run(case, slide, MACROS[:1]) if lapse == "a run" else review.add(MACROS[0][0])
    assert (review.result.category, review.result.override) == ("macro", None)
    assert case.review(case.add_slide(slide.with_mpp(0.05))).result.override is None
    assert record_run(case, slide.with_mpp(0.05), []).result.override is None


def test_the_tables_outlines_and_report_give_the_nodes(tmp_path):
    case, slide, review = outlined_slide(tmp_path, NODES[:2], [(bar(2000, 2000, 2500), 0.99)])
    review.name_node(review.result.nodes[0], "=<b>A")
    with Tables(tmp_path) as tables:
        tables.add(case)
    nodes, (whole,) = (
        [*csv.DictReader((tmp_path / n).read_text("utf-8-sig").splitlines())] for n in ("nodes.csv", "cases.csv")
    )
    assert [(row["node"], row["category"], row["suggested_extension"]) for row in nodes] == [
        ("'=<b>A", "macro", "up to 2 mm"),
        ("slide.tif #2", "negative", ""),
    ]
    assert (whole["nodes_positive"], whole["nodes_examined"], whole["nodes_confirmed"]) == ("1", "2", "no")
    write_report(case, tmp_path / "case.html")
    report = (tmp_path / "case.html").read_text("utf-8")
    assert all(text in report for text in ("=&lt;b&gt;A", "With a macrometastasis: 1.", "up to 2 mm (suggested)"))
    (path,) = case.export(tmp_path / "out", masks=False)
    names = [each["properties"]["classification"]["name"] for each in json.loads(path.read_text())["features"]]
    assert names == ["Tumor", "Node outline", "Node outline"]
    assert case.annotate(slide, path).tumour.area == MACROS[0][0].area


def test_a_smaller_deposit_with_more_cells_is_in_doubt_too_and_obeys_ones_own_count(tmp_path):
    findings = [(bar(1200, 2000, 195), 0.99), (square(2000, 2000, 130), 0.99)]
    case, _, review = outlined_slide(tmp_path, NODES[:1], findings, cells={0: 20, 1: 250})
    assert case.stage().value == "pN0(i+) to pN1mi"
    review.set_over_200_cells(review.result.nodes[0], False)
    assert case.stage().value == "pN0(i+)"
    assert [deposit["category"] for deposit in review.result.to_json()["deposits"]] == ["itc", "itc"]


def test_merged_sections_may_be_levels_whose_cells_do_not_add_up(tmp_path):
    findings = [(square(2000 + 4000 * n, 2000, 130), 0.99) for n in range(3)]
    case, _, review = outlined_slide(tmp_path, NODES[:3], findings, cells=dict.fromkeys(range(3), 150))
    review.merge_nodes(review.result.nodes)
    assert case.stage().value == "pN0(i+) to pN1mi"


@pytest.mark.parametrize(
    "reshape",
    [
        lambda review: review.add_node(NODES[0].buffer(100)),
        lambda review: review.merge_nodes(review.result.nodes[::-1]),
        lambda review: review.split_node(shapely.LineString([(2000, 0), (2000, 5000)])),
    ],
)
def test_ones_own_count_and_extension_stay_with_the_tumour_when_its_node_is_reshaped(tmp_path, reshape):
    case, _, review = outlined_slide(tmp_path, NODES[:2], [(square(1200, 2000, 130), 0.99)], cells={0: 60})
    review.set_over_200_cells(review.result.nodes[0], True)
    review.set_extension(review.result.nodes[0], "up to 2 mm")
    reshape(review)
    first, *others = review.result.nodes
    assert (case.stage().value, first.extension) == ("pN1mi", "up to 2 mm")
    assert not any(node.extension or node.by_cells for node in others)


def test_a_negative_node_has_no_extranodal_extension(tmp_path):
    review = outlined_slide(tmp_path, NODES[:1], [(bar(3000, 2000, 1500), 0.99)])[2]
    review.set_extension(review.result.nodes[0], "over 2 mm")
    review.set_category("negative")
    assert review.result.nodes[0].extension_text() == ""
    with pytest.raises(Her2Error, match="tumour first"):
        review.set_extension(review.result.nodes[0], "over 2 mm")


def test_sections_of_two_names_are_not_merged_as_other_slides_may_bear_either(tmp_path):
    review = outlined_slide(tmp_path, NODES[:2])[2]
    for index, name in enumerate("AB"):
        review.name_node(review.result.nodes[index], name)
    with pytest.raises(Her2Error, match="one name"):
        review.merge_nodes(review.result.nodes)


def test_a_later_count_over_200_ends_ones_own_lower_category(tmp_path):
    case, _, review = outlined_slide(tmp_path, NODES[:1], [(square(1200, 2000, 130), 0.99)], cells={0: 250})
    review.set_category("itc")
    review.set_over_200_cells(review.result.nodes[0], True)
    assert case.stage().value == "pN1mi"


def test_tumour_that_was_taken_out_of_a_vessel_stays_out_when_it_is_trimmed(tmp_path):
    case, _, review = outlined_slide(tmp_path, NODES[:1], MACROS[:1])
    for site in ("vessel", "node"):
        review.set_site(review.result.deposits[0], site)
    review.remove(shapely.Point(review.result.deposits[0].point).buffer(10))
    assert case.stage().value == "pN1a"


def test_other_tumour_that_touches_a_vessels_place_counts(tmp_path):
    case, _, review = outlined_slide(tmp_path, NODES[:1], [(square(2000, 2000, 500), 0.99)])
    review.set_site(review.result.deposits[0], "vessel")
    review.reject(review.result.deposits[0])
    review.add(bar(2450, 2200, 900))
    assert case.stage().value == "pN1mi"


def test_classing_a_deposit_leaves_the_other_nodes_and_the_extension_alone(tmp_path):
    horseshoe = square(4400, 400, 4200) - shapely.box(4500, 0, 8500, 4500)
    findings = [(horseshoe, 0.99), (bar(14_000, 2000, 2500), 0.98)]
    review = outlined_slide(tmp_path, NODES[1::2], findings)[2]
    review.set_site(review.result.deposits[1], "node")
    review.set_site(review.result.deposits[0], "nodule")
    found = [(node.title, node.category, node.suggested_extension) for node in review.result.nodes]
    assert sorted(each[1:] for each in found if "nodule" not in each[0]) == [
        ("macro", "up to 2 mm"),
        ("negative", None),
    ]
    assert len(found) == 3


def test_classing_a_deposit_does_not_say_that_a_torn_section_is_one_node(tmp_path):
    case, _, review = outlined_slide(tmp_path, [NODES[0] | NODES[1], *NODES[2:]], [*MACROS, IN_FAT])
    review.set_site(*review.result.apart, "node")
    assert case.stage().value == "pN1a to pN2a"


def test_ones_own_category_without_a_deposit_may_be_that_of_all_the_slides_nodes(tmp_path):
    case, _, review = outlined_slide(tmp_path, NODES)
    review.confirm_nodes()
    review.set_category("macro")
    assert (counts(case), case.stage().positive) == (("pN1a to pN2a", 1, 4, False), (1, 1, 4))
    assert "draw the tumour" in case.stage().headline()
    review.add(MACROS[0][0])
    assert counts(case) == ("pN1a", 1, 4, True)


def test_the_count_is_not_confirmed_while_a_nodes_cells_are_in_doubt(tmp_path):
    case, _, review = outlined_slide(tmp_path, NODES[:2], [MACROS[0], (square(6000, 2000, 130), 0.99)], cells={1: 210})
    review.confirm_nodes()
    assert counts(case) == ("pN1a", 2, 2, False)
    assert case.stage().headline().endswith("2 of 2, not confirmed: count the tumour cells that are near 200.")


def test_the_count_is_not_confirmed_while_a_negative_node_holds_a_candidate(tmp_path):
    candidates = [(bar(x, 3000, 900), score) for x, score in ((6000, 0.8), (2000, 0.7))]
    case, _, review = outlined_slide(tmp_path, NODES[:2], [MACROS[0], *candidates])
    review.confirm_nodes()
    review.mark_reviewed()
    assert counts(case) == ("pN1a", 1, 2, False)
    assert "decide the candidates" in case.stage().headline()
    review.reject(review.result.candidates[0])
    assert counts(case) == ("pN1a", 1, 2, True)


def test_a_fold_that_could_make_a_further_node_positive_must_be_looked_at(tmp_path):
    findings, line = [MACROS[0], (bar(6000, 2000, 150), 0.99)], blurred(shapely.box(6160, 1980, 6500, 2020))
    case, _, review = outlined_slide(tmp_path, NODES[:2], findings, unusable=line)
    assert (len(review.result.to_look_at), case.stage().nodes_positive) == (1, None)


def test_a_nodule_is_no_node_on_a_slide_that_one_calls_negative(tmp_path):
    case, _, review = outlined_slide(tmp_path, [], [IN_FAT])
    review.set_site(*review.result.apart, "nodule")
    review.set_category("negative")
    assert counts(case) == (None, None, 0, False)


def test_a_split_that_the_slides_name_would_undo_is_refused(tmp_path):
    review = outlined_slide(tmp_path, NODES[:1])[2]
    review.set_node("A")
    with pytest.raises(Her2Error, match="clear that name"):
        review.split_node(shapely.LineString([(2500, 0), (2500, 5000)]))
