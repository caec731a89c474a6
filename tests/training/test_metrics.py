import numpy as np
import pytest
import shapely
from making import square
from overlap import dice

from napari_her2.stains.density import mix
from napari_her2.stains.macenko import estimate_stains, transfer
from napari_her2.training.metrics import auc, class_metrics, froc, froc_score, matched, merged, weighted_kappa

# From "Deep Neural Networks for HER2 Grading of Whole Slide Images with Subclasses Levels"; background comes last.
TABLE_9 = [[853, 90, 3, 1, 53], [97, 844, 51, 0, 8], [2, 33, 913, 51, 1], [0, 0, 65, 933, 2], [26, 3, 0, 0, 971]]
TABLE_10 = """.853 .969 .872 .946 .862 .829  .844 .969 .870 .944 .857 .822  .913 .970 .885 .959 .899 .873
    .933 .987 .947 .976 .940 .925  .971 .984 .938 .981 .954 .943"""
TABLE_12 = [
    [901, 65, 0, 0, 0, 0, 34],
    [86, 855, 28, 23, 0, 0, 8],
    [0, 74, 889, 16, 21, 0, 0],
    [0, 34, 20, 896, 19, 31, 0],
    [0, 0, 18, 13, 952, 17, 0],
    [0, 0, 0, 29, 10, 961, 0],
    [39, 2, 0, 0, 0, 0, 959],
]
TABLE_13 = """.901 .979 .878 .968 .889 .871  .855 .971 .830 .954 .842 .816  .889 .989 .931 .975 .909 .895
    .896 .986 .917 .974 .906 .891  .952 .992 .950 .986 .951 .943  .961 .992 .952 .988 .957 .949
    .959 .993 .958 .988 .959 .952"""
TABLE_14 = [[901, 65, 0, 0, 34], [86, 855, 51, 0, 8], [0, 54, 911, 35, 0], [0, 0, 30, 970, 0], [39, 2, 0, 0, 959]]
TABLE_15 = """.901 .969 .878 .955 .889 .861  .855 .970 .876 .947 .865 .832  .911 .980 .918 .966 .915 .893
    .970 .991 .965 .987 .968 .959  .959 .989 .958 .983 .959 .948"""


@pytest.mark.parametrize(("matrix", "table"), [(TABLE_9, TABLE_10), (TABLE_12, TABLE_13), (TABLE_14, TABLE_15)])
def test_the_papers_figures_follow_from_its_confusion_matrices(matrix, table):
    found = class_metrics(np.array(matrix))
    columns = [found[name] for name in ("sensitivity", "specificity", "precision", "accuracy", "f1", "mcc")]
    assert np.column_stack(columns).ravel() == pytest.approx(np.array(table.split(), float), abs=0.0011)


def test_merging_seven_classes_gives_the_papers_five():
    five = merged(np.array(TABLE_12), (0, 1, 2, 2, 3, 3, 4))
    assert (1000 * five / five.sum(axis=1, keepdims=True)).ravel() == pytest.approx(np.ravel(TABLE_14), abs=0.5)


def test_metrics_worked_by_hand():
    assert auc([0.9, 0.4], [0.4, 0.1]) == 0.875
    assert dice(np.array([True, True, False]), np.array([False, True, True])) == 0.5
    assert weighted_kappa(np.array([[20, 5], [10, 15]])) == pytest.approx(0.4)
    assert matched(np.array([[1, 1, 1, 2, 2, 0]]), np.array([[5, 5, 0, 0, 7, 7]])) == 1


def test_froc_forgives_the_margin_and_ignores_small_lesions():
    truth = shapely.union_all([square(0, 0, 400), square(1000, 0, 400), square(2000, 0, 50)])
    points = [((430, 10), 0.9), ((2010, 10), 0.95), ((700, 700), 0.8), ((800, 800), 0.7), ((1100, 100), 0.6)]
    curve = froc([(truth, points, 1.0), (shapely.Polygon(), [], 1.0)])
    assert (curve[-1].tolist(), froc_score(curve)) == ([1, 1], pytest.approx((0.5 + 0.5 + 4) / 6))


def test_macenko_transfer_gives_the_references_hues():
    amounts = np.float32(np.random.default_rng(0).exponential(0.4, (64, 64, 3)) ** 2 * (1, 1, 0))
    reference = estimate_stains(mix(amounts, np.array([[1, 0.3, 0], [0.6, 0.6, 0], [0.2, 1, 0]]), 250))
    assert estimate_stains(transfer(mix(amounts, glass=250), reference)).vectors == pytest.approx(
        reference.vectors, abs=0.05
    )
