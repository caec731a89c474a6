"""Building a network from its architecture, with random or ImageNet weights."""

import torch
from torch import nn

from napari_her2.errors import ModelError
from napari_her2.networks.architectures import Architecture
from napari_her2.networks.classifier import PatchClassifier, published_network
from napari_her2.networks.fcn import FCN
from napari_her2.networks.second_look import SecondLook

Network = FCN | PatchClassifier | SecondLook


def build_network(architecture: Architecture, classes: int) -> Network:
    """Build a network with random weights."""
    return PatchClassifier(architecture, classes) if architecture.library else FCN(architecture, classes)


def count_parameters(architecture: Architecture, classes: int = 3) -> int | None:
    """Count a network's weights, at 3 classes as in the first paper. None if its library is not installed."""
    try:
        with torch.device("meta"):
            return sum(parameter.numel() for parameter in build_network(architecture, classes).parameters())
    except ModelError:
        return None


@torch.no_grad()
def pretrained_network(architecture: Architecture, classes: int) -> Network:
    """Build a network with ImageNet weights. A full-size FCN takes all of VGG-16's layers but the last."""
    if architecture.library:
        return PatchClassifier(architecture, classes, pretrained=True)
    network, vgg = FCN(architecture, classes), published_network("vgg16", 1000, pretrained=True)
    ours, theirs = ([layer for layer in each.modules() if isinstance(layer, nn.Conv2d)] for each in (network, vgg))
    for layer, source in zip(ours, theirs, strict=False):
        step = layer.dilation[0]  # a 3x3 conv6 takes every third tap of VGG's 7x7
        layer.weight.copy_(source.weight[..., ::step, ::step])
        layer.bias.copy_(source.bias)  # type: ignore[union-attr, arg-type]
    nn.init.zeros_(network.conv8.weight)
    for skip in network.skips:  # at the usual scale, these weights' small activations would take very long to count
        skip.scale.fill_(1)  # type: ignore[operator]
    return network
