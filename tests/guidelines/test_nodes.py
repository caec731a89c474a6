import pytest

from napari_her2.guidelines.nodes import Category, deposit_category, pn_range, pn_stage

NEGATIVE, ITC, MICRO, MACRO = Category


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
