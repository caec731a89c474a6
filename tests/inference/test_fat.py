import cv2
import numpy as np
import pytest
from synthetic.node import blob, draw_node

from napari_her2.geometry.frames import ArrayPyramid, Box, Grid
from napari_her2.inference.engine import every_cell, run_blocks
from napari_her2.inference.fat import plain_fat
from napari_her2.inference.resampling import CELL, Resampled
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import finish


@pytest.mark.parametrize("strength", [1, 0.5])
def test_fat_is_spared_but_not_the_node_or_a_nest_of_35_microns_in_the_fat(strength):
    image = np.full((1024, 1024, 3), 243, np.uint8)
    for x in range(30, 1000, 70):
        for y in range(30, 1000, 70):
            cv2.circle(image, (x, y), 36, (215, 150, 200), 2)
    image[:320, :320] = draw_node(1280, 1280)[320:960:2, 320:960:2]
    image[720:755, 650:685] = draw_node(256, 256, [blob(128, 128, 200, 200)])[92:162:2, 92:162:2]
    image = (243 * (image / 243) ** strength).astype(np.uint8)
    tissue, grid = finish(find_tissue(ArrayPyramid(image), 1)), Grid(1, 1024, 1024)
    searched = tissue.cells(grid) & ~plain_fat(tissue, grid)
    assert tissue.cells(grid)[6:15, 1:9].all()
    assert not searched[6:15, 1:9].any()
    assert searched[:5, :5].all()
    assert searched[737 // CELL, 667 // CELL]


def test_spared_cells_count_as_analysed_and_change_no_other(model, benign_pixels):
    view = Resampled(ArrayPyramid(benign_pixels), 2)
    spared = np.zeros_like(cells := every_cell(view))
    spared[:, 6:] = spared[2, 2] = True
    (whole,), (part,) = (run_blocks(view, model.runner, cells, spared=each) for each in (None, spared))
    assert part.analysed.all()
    assert not part.probabilities[:, :, 6 * CELL :].any()
    assert not part.probabilities[:, *Box(2, 2, 3, 3).scaled(CELL).slices].any()
    assert part.probabilities[:, :128, :384] == pytest.approx(whole.probabilities[:, :128, :384], abs=0.02)
