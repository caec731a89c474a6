import math

import numpy as np
import pytest
import torch
from torch import nn

from napari_her2.networks.architectures import ARCHITECTURES, Architecture
from napari_her2.networks.building import count_parameters
from napari_her2.networks.fcn import FCN
from napari_her2.networks.loss import pixel_losses, soft_weights


def test_shapes_are_those_of_table_2():
    shapes = []
    with torch.device("meta"):
        network = FCN(ARCHITECTURES["dsl-fcn2s"], 3)
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d | nn.ConvTranspose2d):
                layer.register_forward_hook(lambda _, __, out: shapes.append((out.shape[3], out.shape[1])))
        scores = network.score_tile(torch.empty(1, 3, 512, 512))
    assert shapes == [
        *[(710, 64), (710, 64), (355, 64)],
        *[(355, 128), (355, 128), (178, 128)],
        *[(178, 256), (178, 256), (178, 256), (89, 256)],
        *[(89, 512), (89, 512), (89, 512), (45, 512)],
        *[(45, 512), (45, 512), (45, 512), (23, 512)],
        *[(17, 4096), (17, 4096), (17, 3)],
        *[(36, 3), (74, 3), (150, 3), (302, 3), (606, 3)],  # the paper misprints 302 as 320
    ]
    assert scores.shape == (1, 3, 512, 512)


@pytest.mark.parametrize(
    ("architecture", "millions", "conv6"),
    [
        (ARCHITECTURES["d-fcn2s"], 50.39, 18_878_464),
        (ARCHITECTURES["dsl-fcn2s"], 50.39, 18_878_464),
        (ARCHITECTURES["modified-fcn"], 134.31, 102_764_544),
        (ARCHITECTURES["sl-fcn"], 134.31, 102_764_544),
        (Architecture(decoder="32s"), 50.42, 18_878_464),
    ],
)
def test_parameter_counts_are_those_of_table_5(architecture, millions, conv6):
    assert round(count_parameters(architecture) / 1e6, 2) == millions
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in FCN(architecture, 3).conv6.parameters()) == conv6


@pytest.mark.parametrize("decoder", ["2s", "32s"])
@pytest.mark.parametrize("padded", [True, False])
def test_scores_are_centred_on_their_pixels(decoder, padded):
    """With symmetric weights, a mirrored image gives mirrored scores only if no crop is off by a pixel."""
    stem = 0 if padded else 2
    settings = Architecture(stem=stem, stages=((2, 2), (2,), (2, 2)), head=2, padded=padded, decoder=decoder)
    network = FCN(settings, 2).eval().double().requires_grad_(False)
    for parameter in network.parameters():
        parameter.uniform_(0, 0.2)
        if parameter.ndim == 4:
            parameter += parameter.flip(2, 3)
    image = torch.rand(1, 3, 64 + 2 * network.margin, 96 + 2 * network.margin, dtype=torch.double)
    torch.testing.assert_close(network(image.flip(2, 3)), network(image).flip(2, 3), rtol=1e-10, atol=0)


def test_soft_weights_are_2_in_the_core_and_1_5_along_each_annotations_edge():
    annotations = np.tile([0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 0, 0], (5, 1))
    assert soft_weights(annotations, radius=1)[2].tolist() == [1, 1, 1.5, 1.5, 2, 1.5, 1.5, 2, 2, 1.5, 1.5, 1]


def test_soft_weight_loss_worked_by_hand():
    # Three pixels whose true classes have probabilities 1/2, 3/4 and 1/4.
    logits = torch.tensor([[0.0, 0.0, 0.0], [0.0, math.log(3), math.log(3)]]).view(1, 2, 1, 3)
    loss = pixel_losses(logits, torch.tensor([[[1, 1, 0]]]), torch.tensor([[[2.0, 1.5, 1.0]]])).mean()
    assert loss.item() == pytest.approx((2 * 0.693147 + 1.5 * 0.287682 + 1.386294) / 3, abs=1e-6)
