import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_her2.guidelines.nodes import Category, deposit_category, pn_range, pn_stage, worst

NEGATIVE, ITC, MICRO, MACRO = Category
STAGES = ["pN0", "pN0(i+)", "pN1mi", "pN1a", "pN2a", "pN3a"]
categories = st.sampled_from(Category)


@pytest.mark.parametrize(("size_mm", "category"), [(0.2, ITC), (0.201, MICRO), (2.0, MICRO), (2.001, MACRO)])
def test_a_size_exactly_on_a_limit_takes_the_lower_category(size_mm, category):
    assert deposit_category(size_mm) == category


@pytest.mark.parametrize(
    ("nodes", "stage"),
    [
        ([NEGATIVE] * 3, "pN0"),
        ([ITC] * 12, "pN0(i+)"),
        ([MICRO] * 5, "pN1mi"),
        ([MACRO, MICRO, MICRO, ITC, ITC], "pN1a"),
        ([MACRO, MICRO, MICRO, MICRO], "pN2a"),
        ([MACRO] * 9, "pN2a"),
        ([MACRO] + [MICRO] * 9, "pN3a"),
    ],
)
def test_stage(nodes, stage):
    assert pn_stage(nodes) == stage


@pytest.mark.parametrize(
    ("deposits", "stages"),
    [
        ([(MACRO, None)] * 4, ("pN1a", "pN2a")),
        ([(MACRO, "a")] * 4, ("pN1a", "pN1a")),
        ([(MACRO, node) for node in "abcd"], ("pN2a", "pN2a")),
        ([(MICRO, node) for node in "abc"] + [(ITC, "d"), (MACRO, None)], ("pN1a", "pN2a")),
        ([], ("pN0", "pN0")),
    ],
)
def test_unplaced_deposits_give_a_range(deposits, stages):
    assert pn_range(deposits) == stages


@given(st.lists(categories, max_size=20), categories)
def test_a_further_node_never_lowers_the_stage_and_order_plays_no_part(nodes, further):
    assert STAGES.index(pn_stage([further, *nodes])) >= STAGES.index(pn_stage(nodes))
    assert pn_stage(sorted(nodes)) == pn_stage(nodes)


@given(st.lists(st.tuples(categories, st.integers(0, 3)), max_size=6), st.lists(categories, max_size=3))
def test_the_range_is_that_of_all_the_ways_to_place_the_unplaced_deposits(placed, unplaced):
    def stage(places):
        deposits = [*placed, *zip(unplaced, places, strict=True)]
        return pn_stage(worst(category for category, place in deposits if place == node) for node in range(7))

    stages = sorted(map(stage, itertools.product(range(7), repeat=len(unplaced))), key=STAGES.index)
    assert pn_range(placed + [(category, None) for category in unplaced]) == (stages[0], stages[-1])
