import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import cut_up, greatest_extent, rasterise, rasterise_exactly, trace, valid_area

scribbles = st.lists(st.tuples(st.integers(-50, 450), st.integers(-50, 450)), min_size=3, max_size=9)


def test_a_traced_ring_keeps_its_place_and_its_hole():
    values = np.zeros((40, 40), np.float32)
    values[10:30, 5:25], values[15:20, 10:15] = 1, 0
    (outline,) = trace(values, 0.5, Box(100, 200, 140, 240), 4)
    assert outline.bounds == (420, 840, 500, 920)
    assert outline.interiors[0].bounds == (440, 860, 460, 880)


@given(scribbles, st.sampled_from([1, 2, 7.5]))
def test_exact_rasterising_takes_the_pixels_whose_centres_are_inside(points, step):
    region, box = valid_area(shapely.Polygon(points)), Box(3, 5, 120, 90)
    rows, columns = np.mgrid[box.slices]
    expected = shapely.intersects_xy(region, (columns + 0.5) * step, (rows + 0.5) * step)
    np.testing.assert_array_equal(rasterise_exactly(region, box, step), expected)


def test_a_region_far_larger_than_the_view_is_drawn():
    drawn = rasterise([shapely.box(-1e9, -1e9, 1e9, 50)], Box(0, 0, 100, 100), 1)
    assert drawn[:50].all()
    assert not drawn[51:].any()


def test_both_loops_of_a_bow_tie_are_kept():
    assert valid_area(shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])).area == 50


def test_cutting_up_keeps_the_area():
    ring = shapely.Point(0, 0).buffer(100, 200) - shapely.Point(10, 0).buffer(30, 200)
    pieces = cut_up(ring, 100)
    assert shapely.get_num_coordinates(pieces).max() <= 100
    assert shapely.area(pieces).sum() == pytest.approx(ring.area)


def test_greatest_extent_spans_separate_pieces():
    assert math.dist(*greatest_extent([shapely.box(0, 0, 5, 5), shapely.box(25, 30, 30, 40)])) == 50
