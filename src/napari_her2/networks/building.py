"""A network from its settings."""

import torch

from napari_her2.errors import ModelError
from napari_her2.networks.architectures import Architecture
from napari_her2.networks.classifier import PatchClassifier
from napari_her2.networks.fcn import FCN

Network = FCN | PatchClassifier


def build_network(architecture: Architecture, classes: int) -> Network:
    return PatchClassifier(architecture, classes) if architecture.library else FCN(architecture, classes)


def count_parameters(architecture: Architecture, classes: int = 3) -> int | None:
    """The first paper counts at three classes. None for a network whose library is not installed."""
    try:
        with torch.device("meta"):
            return sum(parameter.numel() for parameter in build_network(architecture, classes).parameters())
    except ModelError:
        return None
