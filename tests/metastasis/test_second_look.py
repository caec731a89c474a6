"""The second look's rules, with a stand-in network that reads its answer from the colour of the pixels."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from synthetic.node import blob, draw_node

from napari_her2 import load_model
from napari_her2.assays.metastasis.second_look import Evidence
from napari_her2.assays.tiled import Tiling
from napari_her2.cases.predictions import encode
from napari_her2.errors import ModelError
from napari_her2.geometry.frames import ArrayPyramid, Box, Grid
from napari_her2.geometry.regions import rasterise
from napari_her2.inference.runner import Runner
from napari_her2.inference.tissue import Tissue
from napari_her2.networks.cards import find_model
from napari_her2.networks.modelfile import read_model, read_second_look, write_model
from napari_her2.networks.second_look import SecondLook
from napari_her2.progress import finish
from napari_her2.slides.level import Level
from napari_her2.training.adapting import adapt
from napari_her2.training.sampling import TrainingImage

SIDE = 1536


class ReadsRed:
    """Gives each pixel its red level as the probability of tumour, and counts the pixels that it is asked about."""

    margin, stride, patch, classes, workers, block_size = 16, 16, 1, 2, 1, 1024
    pixels = 0

    def __call__(self, pixels):
        red = pixels[16:-16, 16:-16, 0] / np.float32(255)
        self.pixels += red.size
        return np.stack([1 - red, red])


def looked_at(model, *areas):
    """Each area is a box, with the probabilities that the first pass and the second look give it."""
    first, image = np.zeros((SIDE, SIDE, 1), np.float32), np.zeros((SIDE, SIDE, 3), np.uint8)
    for box, early, late in areas:
        first[box.slices], image[box.slices] = early, round(255 * late)
    coarse = Grid(8, SIDE // 8, SIDE // 8)
    tissue = Tissue(coarse, 8, np.ones(coarse.box.shape, bool), True, ArrayPyramid(image), image[::8, ::8])
    tiling, runner = Tiling(tissue, 1, model, None, 512), ReadsRed()
    evidence = Evidence(Level(tiling.grid, lambda _, box: encode(first[box.slices]), np.zeros(1, np.uint8)), tiling)
    finish(evidence.look_again(runner))
    return evidence.read(tiling.grid.box), runner.pixels


def test_a_find_stands_only_if_the_second_look_agrees(model):
    false, true, unsuspected = Box(100, 100, 400, 400), Box(800, 100, 900, 200), Box(800, 800, 900, 900)
    found, _ = looked_at(model, (false, 0.97, 0.02), (true, 0.7, 0.99), (unsuspected, 0.1, 0.99))
    assert found[false.slices].max() < model.card.threshold
    assert found[true.slices].min() > model.card.confident_score
    assert not found[unsuspected.slices].any()


def test_a_find_is_followed_to_its_end_where_the_first_pass_is_unsure(model):
    head, tail, apart = Box(130, 130, 190, 190), Box(190, 130, 500, 190), Box(130, 800, 500, 860)
    found, _ = looked_at(model, (head, 0.9, 0.99), (tail, 0.35, 0.99), (apart, 0.35, 0.99))
    assert found[tail.slices].min() > model.card.threshold
    assert not found[apart.slices].any()


def test_a_large_deposit_is_only_sampled_but_cannot_vouch_for_the_false_find_beside_it(model):
    deposit, beside = Box(0, 0, 1024, 1024), Box(1024, 0, 1280, 1024)
    found, pixels = looked_at(model, (deposit, 0.97, 0.99), (beside, 0.97, 0.02))
    assert found[deposit.slices].min() > model.card.confident_score
    assert found[beside.slices].max() < model.card.threshold
    assert pixels < beside.area + deposit.area / 2


def test_a_model_file_keeps_its_second_look_and_a_damaged_one_is_refused(tmp_path):
    (network, card), second = read_model(find_model("metastasis")), SecondLook(2).eval()
    write_model(path := tmp_path / "a.safetensors", network, card, second)
    image = torch.randn(1, 3, 96, 96)
    assert torch.allclose(read_second_look(path)(image), second(image), atol=0.01)
    write_model(path, network, card)
    assert load_model(path, "cpu").second_look is None
    write_model(path, network, card, SecondLook(3))
    with pytest.raises(ModelError, match="damaged"):
        load_model(path, "cpu")


def test_a_second_look_learns_a_drawn_deposit_and_keeps_its_other_calls():
    """What is taught as tumour here is the drawn capsule, which it takes for normal tissue."""
    network, image = read_second_look(find_model("metastasis")), draw_node(1536, 1536, [blob(768, 768, 400, 400)])
    image = np.ascontiguousarray(image[::2, ::2])
    node = blob(384, 384, 568, 568)
    places = (node.buffer(30) - node.buffer(5), node.buffer(-40) - blob(384, 384, 280, 280), blob(384, 384, 150, 150))
    capsule, lymphoid, nest = (rasterise([place], Box(0, 0, 768, 768), 1) for place in places)

    def calls():
        found = Runner(network, torch.device("cpu"))(np.pad(image, [(16, 16), (16, 16), (0, 0)], "edge"))[1]
        return [found[place].mean() for place in (capsule, lymphoid, nest)]

    assert calls()[0] < 0.3
    labelled = TrainingImage(image, capsule.astype(np.uint8), (capsule | lymphoid).astype(np.float32))
    adapt(network, SimpleNamespace(draw=lambda: labelled), 1)
    taught, normal, tumour = calls()
    assert (taught > 0.7, normal < 0.1, tumour > 0.9) == (True, True, True)
