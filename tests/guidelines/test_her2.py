from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_her2.assays.ish.tally import Tally, rounded_down
from napari_her2.guidelines.her2 import (
    Score,
    Status,
    Verdict,
    her2_status,
    ihc_score,
    ish_group,
    ish_status,
    needs_more_nuclei,
)
from napari_her2.guidelines.patches import CLASSES, seven_classes

P, N = Status.POSITIVE, Status.NEGATIVE


@pytest.mark.parametrize(
    ("her2", "cen17", "group"),
    [(80, 40, 1), (79, 39, 2), (79, 40, 5), (80, 41, 4), (119, 60, 4), (120, 61, 3), (120, 60, 1), (40, 20, 2)],
)
def test_groups_at_their_thresholds_for_20_nuclei(her2, cen17, group):
    assert ish_group(her2, cen17, 20) == group


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        (1, [P, P, P, P, P]),
        (2, [Status.NEEDS_IHC, N, N, N, P]),
        (3, [Status.NEEDS_IHC, N, N, P, P]),
        (4, [Status.NEEDS_IHC, N, N, N, P]),
        (5, [N, N, N, N, N]),
    ],
)
def test_status_for_each_ihc_score_when_the_second_count_agrees(group, expected):
    assert [ish_status(group, ihc, group).status for ihc in (None, *Score)] == expected


def test_ihc_2_plus_waits_for_a_second_count_and_a_different_one_needs_adjudication():
    assert [ish_status(3, Score.TWO, second).status for second in (None, 4)] == [
        Status.NEEDS_RECOUNT,
        Status.NEEDS_REVIEW,
    ]


def test_combined_status():
    table = [[her2_status(ihc, ish).status for ish in (None, Verdict(N), Verdict(P))] for ihc in Score]
    assert table == [[N, N, P], [N, N, P], [Status.NEEDS_ISH, N, P], [P, Status.NEEDS_REVIEW, P]]
    assert "Discordant" in her2_status(Score.ONE, Verdict(P)).comment
    assert her2_status(Score.TWO, Verdict(N)).comment == "HER2-low."


def test_twenty_more_nuclei_are_asked_for_from_1_8_to_2_2():
    assert [needs_more_nuclei(her2, 50, 20) for her2 in (89, 90, 110, 111)] == [False, True, True, False]
    assert not needs_more_nuclei(100, 50, 40)


@given(st.integers(1, 5000), st.integers(1, 2500))
def test_a_printed_ratio_is_on_the_same_side_of_2_as_the_true_one(her2, cen17):
    assert (float(rounded_down(her2 / cen17)) >= 2) == (her2 >= 2 * cen17)
    assert rounded_down(1.996) == "1.99"


@settings(max_examples=200)
@given(st.integers(1, 40), st.integers(1, 20), st.integers(1, 5), st.integers(1, 50))
def test_a_group_is_the_guidelines_for_the_exact_ratio_and_mean_however_many_are_counted(her2, cen17, nuclei, times):
    ratio, mean = Fraction(her2, cen17), Fraction(her2, nuclei)
    table = {
        1: ratio >= 2 and mean >= 4,
        2: ratio >= 2 and mean < 4,
        3: ratio < 2 and mean >= 6,
        4: ratio < 2 and 4 <= mean < 6,
        5: ratio < 2 and mean < 4,
    }
    assert table[ish_group(her2 * times, cen17 * times, nuclei * times)]


@settings(max_examples=200)
@given(st.lists(st.sampled_from([0] * 9 + [1, 2, 3]), min_size=10, max_size=30), st.booleans())
def test_the_score_is_the_highest_that_over_a_tenth_reach_and_a_focus_gives_at_least_2_plus(patches, focus):
    reached = sorted(patches, reverse=True)[len(patches) // 10]
    score = ihc_score(len(patches), *map(patches.count, (1, 2, 3)), focus)
    assert score is list(Score)[max(reached, 2 * focus)]


@pytest.mark.parametrize("group", range(1, 6))
def test_a_higher_ihc_score_never_makes_a_positive_less_and_3_plus_is_never_negative(group):
    for second in (None, *range(1, 6)):
        statuses = [her2_status(ihc, ish_status(group, ihc, second)).status for ihc in Score]
        assert (positive := [status is P for status in statuses]) == sorted(positive)
        assert statuses[-1] is not N


def test_intervals_hold_the_truth_in_about_95_percent_of_samples():
    random = np.random.default_rng(0)
    tallies = [Tally(1 + random.poisson((4, 1), (25, 2))) for _ in range(600)]
    for interval, truth in (("ratio_interval", 2.5), ("her2_interval", 5)):
        assert 0.92 < np.mean([low <= truth <= high for low, high in (getattr(t, interval) for t in tallies)]) < 0.98


@pytest.mark.parametrize(
    ("probabilities", "name", "tumour"),
    [
        ((0, 0, 0, 0.6, 0.4, 0), "1.5", 1),
        ((0, 0, 0, 0.75, 0.25, 0), "1+", 1),
        ((0, 0, 0, 0.1, 0.4, 0.5), "2.5+", 1),
        ((0, 0, 0.5, 0.4, 0.1, 0), "0", 1),
        ((0, 0.4, 0, 0, 0.05, 0.55), "3+", 0.6),
        ((0, 0.8, 0, 0, 0, 0.2), "0", 0.2),
    ],
)
def test_a_patch_between_two_scores_is_equivocal(probabilities, name, tumour):
    seven, found = seven_classes(np.float32(probabilities)[:, None], ("background", "other", "0", "1+", "2+", "3+"))
    assert (CLASSES[seven.argmax()], seven.sum(), found[0]) == (name, pytest.approx(1), pytest.approx(tumour))
