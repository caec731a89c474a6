"""Rewriting a trained network so that it computes the same, faster."""

import copy
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_her2.networks.building import Network
from napari_her2.networks.fcn import FCN
from napari_her2.networks.folding import fold_batch_norm

_STRIP_BYTES = 128  # in one column of one channel, which sets how many rows a strip has
_WIDE = 256  # channels; only an encoder that reaches this many gains from strips and Winograd's convolution


def optimise_for_inference(network: Network, device: torch.device, precision: torch.dtype) -> Network:
    """Make a faster copy of a network on `device`. Its input must have the dtype of its first weights."""
    network = copy.deepcopy(network).eval()
    fold_batch_norm(network)
    if isinstance(network, FCN):
        network.deconvolutions = nn.ModuleList(_Subpixel(layer) for layer in network.deconvolutions)  # type: ignore[arg-type]
        widths = [max(stage) for stage in network.architecture.stages]
        if device.type == "cpu" and network.architecture.padded and max(widths) >= _WIDE:
            winograd = precision == torch.float32 and torch.backends.nnpack.is_available()
            for index, width in enumerate(widths, len(network.stages) - len(widths)):
                stage = cast("nn.Sequential", network.stages[index])
                layers = [_Winograd(each) if winograd and isinstance(each, nn.Conv2d) else each for each in stage]
                context = sum(isinstance(each, nn.Conv2d) for each in stage)
                network.stages[index] = _InStrips(layers, context) if width < _WIDE else nn.Sequential(*layers)
            if winograd:
                return network
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if isinstance(network, FCN) and network.patch > 1:
        # Grades turn on faint colours: with its first stage in bfloat16 too, one patch in a hundred would change.
        first = copy.deepcopy(network.stages[0])
        first.register_forward_hook(lambda stage, inputs, features: features.to(precision))
        network.to(precision).stages[0] = first
        return network
    return network.to(precision)


class _Winograd(nn.Module):
    """A padded 3x3 convolution through NNPACK, which needs a fifth of the multiplications."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: Tensor) -> Tensor:
        return torch._nnpack_spatial_convolution(features.contiguous(), self.layer.weight, self.layer.bias, 1)


class _InStrips(nn.Module):
    """A pooled stage a few rows at a time, so that its gigabytes before the pooling are never held."""

    def __init__(self, layers: list[nn.Module], context: int) -> None:
        super().__init__()
        self.stage, self.context = nn.Sequential(*layers), context + context % 2

    def forward(self, features: Tensor) -> Tensor:
        strips, rows = [], _STRIP_BYTES // features.element_size()
        for top in range(0, features.shape[2], rows):
            first = max(0, top - self.context)
            pooled = self.stage(features[:, :, first : top + rows + self.context])
            strips.append(pooled[:, :, (top - first) // 2 :][:, :, : rows // 2])
        return torch.cat(strips, 2)


class _Subpixel(nn.Module):
    """A deconvolution as a 2x2 convolution and a shuffle, which is several times faster with few channels."""

    def __init__(self, layer: nn.ConvTranspose2d) -> None:
        super().__init__()
        self.stride = layer.stride
        classes, factor = layer.in_channels, layer.stride[0]
        taps = layer.weight.detach().reshape(classes, classes, 2, factor, 2, factor).flip(2, 4)
        self.weight = nn.Parameter(taps.permute(1, 3, 5, 0, 2, 4).reshape(-1, classes, 2, 2))

    def forward(self, scores: Tensor) -> Tensor:
        return functional.pixel_shuffle(functional.conv2d(scores, self.weight, padding=1), self.stride[0])
