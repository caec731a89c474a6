from hypothesis import given
from hypothesis import strategies as st

from napari_her2.geometry.frames import Box, Grid
from napari_her2.slides.level import level_grid

corners, sides = st.integers(-20, 20), st.integers(0, 20)
boxes = st.builds(lambda x, y, width, height: Box(x, y, x + width, y + height), corners, corners, sides, sides)


def pixels(box):
    return [(x, y) for x in range(box.left, box.right) for y in range(box.top, box.bottom)]


@given(boxes, boxes)
def test_clipping_keeps_the_shared_pixels(box, other):
    shared = box.clipped(other)
    assert set(pixels(shared)) == set(pixels(box)) & set(pixels(other))
    if shared.area:
        rows, columns = shared.within(other)
        assert Box(columns.start, rows.start, columns.stop, rows.stop).moved(*other[:2]) == shared


@given(boxes, st.integers(1, 9), st.integers(1, 9))
def test_tiles_lie_on_the_grid_and_hold_each_pixel_once(box, width, height):
    tiles = list(box.tiles(width, height))
    assert sorted(pixel for tile in tiles for pixel in pixels(tile.clipped(box))) == pixels(box)
    assert all(tile.clipped(box).area and tile.left % width == tile.top % height == 0 for tile in tiles)


@given(boxes, st.floats(0.1, 300))
def test_a_box_taken_to_level_0_and_back_loses_nothing_and_gains_at_most_a_pixel(box, step):
    back = Box.around(Grid(step, 0, 0).bounds(box), step)
    assert box.clipped(back) == box
    assert back.clipped(box.grown(1)) == back


@given(st.integers(2_000, 300_000), st.integers(2_000, 300_000), st.sampled_from([2, 3, 4, 16, 32]), st.booleans())
def test_a_level_has_its_true_step_however_its_size_was_rounded(width, height, step, up):
    size = tuple((side + up * (step - 1)) // step for side in (width, height))
    assert level_grid((width, height), size) == Grid(step, *size)
