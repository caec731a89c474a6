from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from making import noise, write_tiff

from napari_her2 import open_slide
from napari_her2.errors import DeviceError
from napari_her2.geometry.frames import ArrayPyramid, Box
from napari_her2.inference import runner as runner_module
from napari_her2.inference.engine import every_cell, run_blocks
from napari_her2.inference.resampling import Resampled
from napari_her2.inference.runner import Runner
from napari_her2.networks.architectures import ARCHITECTURES, Architecture
from napari_her2.networks.building import build_network
from napari_her2.networks.fcn import FCN, network_input

NARROW = {"stages": ((3, 3), (3, 3), (3, 3, 3), (3, 3, 3), (3, 3, 3)), "head": 4}
SETTINGS = [
    ARCHITECTURES["compact-d-fcn2s"],
    Architecture(**NARROW),
    Architecture(**NARROW, decoder="32s", conv6_kernel=7, conv6_dilation=1),
]


@pytest.fixture(autouse=True)
def _full_precision(monkeypatch):
    monkeypatch.setattr(runner_module, "fastest_precision", lambda device: torch.float32)


def random_network(settings):
    torch.manual_seed(1)
    network = FCN(settings, 2).eval().requires_grad_(False)
    for parameter in network.parameters():
        if parameter.ndim == 4:
            torch.nn.init.kaiming_normal_(parameter)
    return network


def stitched(image, runner, cells, block_size):
    whole = np.full(image.grid.box.shape, np.nan)
    for block in run_blocks(image, runner, cells, block_size):
        whole[block.box.slices] = np.where(block.analysed, block.probabilities[1], np.nan)
    return whole


@pytest.mark.parametrize("settings", SETTINGS)
def test_blocks_of_any_size_equal_one_pass_of_the_plain_network(settings):
    network, image = random_network(settings), Resampled(ArrayPyramid(noise(430, 610, 3)), 1.37)
    pixels = image.read(Box(0, 0, 448, 320).grown(network.margin)).values
    expected = network(network_input(pixels, torch.device("cpu")))[0].softmax(0)[1].numpy()[image.grid.box.slices]
    assert expected.std() > 1e-3
    runner = Runner(network, torch.device("cpu"))
    for size in (128, 192, 1024):
        np.testing.assert_allclose(stitched(image, runner, every_cell(image), size), expected, atol=2e-5)


@pytest.mark.parametrize("name", ["compact-d-fcn2s", "compact-dsl-fcn2s", "compact-grader"])
def test_a_mosaic_scores_as_if_it_were_repeated_all_round(name):
    network, pixels = random_network(ARCHITECTURES[name]), noise(32, 96, 3)
    repeated = np.pad(pixels, [*[(network.margin,) * 2] * 2, (0, 0)], "wrap")
    expected = network(network_input(repeated, torch.device("cpu")))
    torch.testing.assert_close(
        network.score_mosaic(network_input(pixels, torch.device("cpu"))), expected, atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize("winograd", [True, False])
def test_a_wide_network_gives_the_same_in_strips_and_through_faster_convolutions(monkeypatch, winograd):
    if not winograd:
        monkeypatch.setattr(torch.backends.nnpack, "is_available", lambda: False)
    network = random_network(Architecture(stages=((8, 8), (8, 8, 8), (256,)), head=4))
    pixels = noise(128 + 2 * network.margin, 64 + 2 * network.margin, 3)
    expected = network(network_input(pixels, torch.device("cpu")))[0].softmax(0)
    assert expected.std() > 0.01
    np.testing.assert_allclose(Runner(network, torch.device("cpu"))(pixels), expected, atol=1e-3)


def test_chosen_cells_score_as_in_a_full_run_and_no_others_are_reported():
    runner, image = (
        Runner(random_network(SETTINGS[0]), torch.device("cpu")),
        Resampled(ArrayPyramid(noise(640, 640, 3)), 1),
    )
    cells = noise(10, 10) > 220
    expected = np.where(cells.repeat(64, 0).repeat(64, 1), stitched(image, runner, every_cell(image), 1024), np.nan)
    np.testing.assert_allclose(stitched(image, runner, cells, 512), expected, atol=2e-5)


def test_the_blocks_in_view_come_first():
    runner, image = (
        Runner(random_network(SETTINGS[0]), torch.device("cpu")),
        Resampled(ArrayPyramid(noise(512, 512, 3)), 2),
    )
    blocks = run_blocks(image, runner, every_cell(image), 128, first=Box(300, 200, 400, 300))
    assert [block.box[:2] for block in blocks] == [(128, 0), (128, 128), (0, 0), (0, 128)]


def test_running_out_of_memory_retries_in_smaller_blocks():
    network, pixels = random_network(SETTINGS[0]), noise(118 + 320, 118 + 448, 3)
    expected, sizes, limit = Runner(network, torch.device("cpu"))(pixels), [], [90_000]

    def allocate(_, inputs):
        sizes.append(inputs[0][0, 0].numel())
        if sizes[-1] > limit[0]:
            raise torch.OutOfMemoryError

    network.register_forward_pre_hook(allocate)
    runner = Runner(network, torch.device("cpu"))
    np.testing.assert_allclose(runner(pixels), expected, atol=2e-5)
    sizes.clear()
    runner(pixels)
    assert max(sizes) <= limit[0]  # it does not try again what has failed
    limit[0] = 0
    with pytest.raises(DeviceError, match="too little free memory"):
        runner(pixels)


@given(st.floats(0.75, 5), st.integers(-40, 60), st.integers(-40, 60))
def test_a_resampled_pixel_does_not_depend_on_the_box_it_is_read_in(step, x, y):
    image, whole = Resampled(ArrayPyramid(noise(300, 200, 3)), step), Box(-40, -40, 100, 100)
    part = Box(x, y, x + 33, y + 21)
    np.testing.assert_array_equal(image.read(part).values, image.read(whole).values[part.within(whole)])


@pytest.mark.parametrize("step", [1, 1.5, 2, 2.7, 4.1])
def test_resampling_does_not_shift_the_image(step):
    pixels = np.zeros((600, 600, 3), np.uint8)
    pixels[400:432, 200:232] = 255
    image = Resampled(ArrayPyramid(pixels), step)
    weights = image.read(image.grid.box).values[..., 0]
    centre = [np.average(index + 0.5, weights=weights) * image.grid.step for index in np.indices(weights.shape)]
    assert centre == pytest.approx([416, 216], abs=0.15)


@pytest.mark.parametrize(("step", "level"), [(1, 0), (3, 0), (3.9, 1), (9, 1), (16, 2)])
def test_the_coarsest_level_that_is_fine_enough_is_read(tmp_path, step, level):
    levels = [np.full((side, side, 3), index, np.uint8) for index, side in enumerate((1024, 256, 64))]
    image = Resampled(open_slide(write_tiff(tmp_path / "a.tif", *levels)), step)
    assert image.read(Box(0, 0, 8, 8)).values.max() == level
    assert image.grid.step == pytest.approx(step, rel=0.05)


@pytest.mark.parametrize("name", [name for name, settings in ARCHITECTURES.items() if settings.library])
def test_a_published_classifier_gives_the_same_through_the_engine(name):
    torch.manual_seed(0)
    network = build_network(ARCHITECTURES[name], 3).requires_grad_(False)
    pixels = noise(4, 6, 3).repeat(32, 0).repeat(32, 1)  # in fine noise, pooling would hide a lost ReLU
    image = network_input(pixels, torch.device("cpu"))
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            module.weight.uniform_(0.2, 0.4)
            module.bias.uniform_(0, 0.5)
        elif isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight)
    network(image)  # gives batch norm its statistics
    expected = network.eval()(image)[0].softmax(0)
    assert expected.std((1, 2)).max() > 1e-3
    np.testing.assert_allclose(Runner(network, torch.device("cpu"))(pixels), expected, atol=1e-4)


def test_blocks_side_by_side_score_the_same_and_leave_later_threads_their_cores(monkeypatch):
    runner = Runner(random_network(SETTINGS[0]), torch.device("cpu"))
    image, threads, maps = Resampled(ArrayPyramid(noise(320, 320, 3)), 1), torch.get_num_threads(), []
    for workers in (1, 3):
        monkeypatch.setattr(Runner, "workers", workers)
        maps.append(stitched(image, runner, every_cell(image), 128))
    np.testing.assert_allclose(*maps, atol=2e-5)
    with ThreadPoolExecutor() as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == threads
