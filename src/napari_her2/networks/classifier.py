"""A published image classifier, from a library, that grades a block one patch at a time."""

from typing import cast

from torch import Tensor, nn

from napari_her2.errors import ModelError
from napari_her2.networks.architectures import Architecture

PATCH = 64


class PatchClassifier(nn.Module):
    """Applies a published classifier to each patch of an image, with the interface of `FCN`."""

    margin = 0
    stride = patch = PATCH

    def __init__(self, architecture: Architecture, classes: int, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture, self.classes = architecture, classes
        self.body = published_network(architecture.library or "", classes, pretrained)

    def forward(self, image: Tensor) -> Tensor:
        """Logits (batch, classes, rows, columns) for normalised images whose sides are whole patches."""
        patches = image.unfold(2, PATCH, PATCH).unfold(3, PATCH, PATCH).permute(0, 2, 3, 1, 4, 5)
        logits: Tensor = self.body(patches.reshape(-1, 3, PATCH, PATCH))
        return logits.reshape(*patches.shape[:3], -1).permute(0, 3, 1, 2)

    score_mosaic = forward


def published_network(name: str, classes: int, pretrained: bool) -> nn.Module:
    """Build a network of timm or torchvision. `pretrained` downloads its ImageNet weights unless they are cached."""
    try:
        import timm
        import torchvision
    except ImportError as error:
        raise ModelError(f"The network {name} needs napari-her2's 'papers' extra: install that first.") from error
    try:
        if name not in ("alexnet", "googlenet"):
            return cast("nn.Module", timm.create_model(f"{name}.tv_in1k", pretrained=pretrained, num_classes=classes))
        plain = {"aux_logits": False, "init_weights": True} if name == "googlenet" and not pretrained else {}
        network: nn.Module = torchvision.models.get_model(name, weights="DEFAULT" if pretrained else None, **plain)
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f"ImageNet weights for {name} cannot be downloaded: start from random weights instead."
        ) from error
    last = "fc" if name == "googlenet" else "classifier.6"
    network.set_submodule(last, nn.Linear(network.get_submodule(last).in_features, classes))  # type: ignore[arg-type]
    if name == "googlenet":
        network.transform_input = False  # type: ignore[assignment]  # it is no weight, so a saved model would lose it
    return network
