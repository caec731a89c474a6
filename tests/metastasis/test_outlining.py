import cv2
import numpy as np
import pytest
import shapely
from synthetic.node import blob, draw_node

from napari_her2.assays.metastasis.counting import count_cells
from napari_her2.assays.metastasis.outlining import outline_nodes
from napari_her2.geometry.frames import ArrayPyramid, Grid
from napari_her2.geometry.regions import rasterise
from napari_her2.inference.resampling import Resampled
from napari_her2.inference.tissue import Tissue

GRID = Grid(16, 600, 400)  # level-0 pixels are microns
FAT, CAPSULE, CORTEX, TUMOUR = (0.05, 0.09, 0.05), (0.12, 0.5, 0.25), (0.7, 1.0, 0.5), (0.3, 0.9, 0.5)


def disc(x, y, radius):
    return shapely.Point(x, y).buffer(radius)


def outlined(cortex, tumour=(), capsules=None, strength=1.0, is_lymphoid=lambda _: True):
    density = np.full((*GRID.box.shape, 3), FAT)
    capsules = shapely.buffer([*cortex, *tumour], 60) if capsules is None else capsules
    for regions, colour in ((capsules, CAPSULE), (cortex, CORTEX), (tumour, TUMOUR)):
        density[rasterise(regions, GRID.box, GRID.step)] = colour
    overview = (242 * np.exp(-strength * density)).astype(np.uint8)
    tissue = Tissue(GRID, GRID.step, np.ones(GRID.box.shape, bool), True, ArrayPyramid(overview), overview)
    return outline_nodes(tissue, tumour, is_lymphoid)


NODE = disc(3000, 3000, 2000)
RIM = NODE - disc(3000, 3000, 1550) - shapely.box(3000, 2300, 6000, 3700)
SLIDES = {
    "apart": ([NODE, disc(8000, 3000, 750)], 2),
    "nearly touching": ([NODE, disc(6320, 3000, 1200)], 2),
    "two lobes": ([NODE | disc(6000, 3000, 1200)], 1),
    "a fatty hilum": ([RIM], 1),
    "a broken rim": ([RIM - shapely.box(0, 2750, 3000, 3250)], 1),
    "torn": ([NODE - shapely.box(2800, 0, 3250, 6000)], 1),
    "dilated sinuses": ([disc(2000 + 640 * i, 2000 + 640 * j, 220) for i in range(4) for j in range(4)], 1),
    "aggregates": ([NODE, disc(7000, 2000, 300), disc(8000, 4000, 200)], 1),
    "only an aggregate": ([disc(7000, 2000, 300)], 0),
}


@pytest.mark.parametrize("name", SLIDES)
def test_the_number_of_nodes_is_right_at_any_strength_of_stain(name):
    cortex, count = SLIDES[name]
    assert [len(outlined(cortex, strength=strength)) for strength in (0.4, 1.5)] == [count, count]


def test_an_outline_takes_in_the_capsule_and_blue_tissue_without_crowded_nuclei_is_no_node():
    (found,) = outlined([NODE, disc(8000, 3000, 900)], is_lymphoid=lambda region: region.centroid.x < 6000)
    assert found.hausdorff_distance(NODE.buffer(50)) < 40


def test_a_replaced_node_is_a_node_and_tumour_in_a_vessel_is_none():
    (found,) = outlined([], [NODE, disc(8000, 3000, 400)], is_lymphoid=lambda _: False)
    assert found.covers(NODE)


def test_tumour_under_a_capsule_is_within_the_outline_and_a_tongue_or_a_mass_in_fat_is_not():
    half, tongue, mass = (
        NODE & shapely.box(3000, 0, 6000, 6000),
        shapely.box(4500, 2600, 6500, 3400),
        disc(5500, 3000, 1800),
    )
    assert outlined([NODE - half], [half])[0].covers(NODE)
    assert outlined([NODE], [tongue])[0].bounds[2] == pytest.approx(5050, abs=100)
    assert outlined([NODE], [mass], capsules=[NODE.buffer(60)])[0].bounds[2] < 5100


def test_tumour_cells_are_counted_and_lymphocytes_are_not():
    nest = blob(400, 400, 400, 400)
    pixels = cv2.resize(draw_node(1200, 800, [nest]), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    view, drawn = Resampled(ArrayPyramid(pixels), 1), nest.area / (29 * 29 * 0.87)
    assert count_cells(view, shapely.transform(nest, lambda xy: xy / 2)) == pytest.approx(drawn, rel=0.3)
    assert count_cells(view, shapely.box(340, 130, 480, 270)) < 110  # of some 530 lymphocytes
