import numpy as np

from napari_her2.stains.counterstain import counterstain_view


def test_a_signal_that_enlarging_has_pushed_below_black_is_the_densest_stain():
    pixels = np.full((64, 64, 3), 220, np.float32)
    pixels[30, 30] = -20
    assert counterstain_view(pixels)[30, 30].tolist() == [255] * 3
