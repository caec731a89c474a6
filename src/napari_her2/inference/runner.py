"""A network made ready to score blocks of pixels on one device."""

import copy
import itertools

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from napari_her2.errors import DeviceError, ModelError
from napari_her2.inference.devices import fastest_precision, is_out_of_memory
from napari_her2.networks.building import Network
from napari_her2.networks.fcn import FCN, normalise

_SMALLEST_SIDE = 64


class Runner:
    def __init__(self, network: Network, device: torch.device) -> None:
        self.device = device
        self.precision = fastest_precision(device)
        self.margin, self.stride, self.patch = network.margin, network.stride, network.patch
        self.classes = network.classes
        try:
            self._network = _streamlined(network).to(device, self.precision, memory_format=torch.channels_last)  # type: ignore[call-overload]
        except torch.OutOfMemoryError as error:
            raise self._too_little_memory() from error
        self._too_large = float("inf")

    @property
    def block_size(self) -> int:
        """Large enough that margins cost little; no larger on a CPU, whose caches would overflow."""
        return 1024 if self.device.type == "cpu" and self.margin < 100 else 2048

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Probabilities (classes, y, x) for the pixels inside the margin, in halves if memory runs out."""
        height, width = (side - 2 * self.margin for side in pixels.shape[:2])
        if height * width < self._too_large:
            try:
                return self._probabilities(pixels)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if max(height, width) <= _SMALLEST_SIDE:
                    raise self._too_little_memory() from error
                self._too_large = height * width
        axis = int(width > height)
        cut = max(height, width) // 2 // self.stride * self.stride
        first = np.split(pixels, [cut + 2 * self.margin], axis)[0]
        second = np.split(pixels, [cut], axis)[1]
        return np.concatenate([self(first), self(second)], axis + 1)

    @torch.inference_mode()
    def _probabilities(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        image = normalise(torch.from_numpy(np.require(pixels, requirements=["C", "W"]))[None].to(self.device))
        logits = self._network(image.to(self.precision))[0]
        probabilities: NDArray[np.float32] = logits.float().softmax(0).cpu().numpy()
        if not np.isfinite(probabilities.max()):
            raise ModelError("The model gave values that are not numbers, so its result cannot be used.")
        return probabilities

    def _too_little_memory(self) -> DeviceError:
        return DeviceError(f"The device {self.device} has too little free memory for this model.")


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


def _streamlined(network: Network) -> Network:
    """A copy that computes the same with fewer passes over memory."""
    network = copy.deepcopy(network).eval()
    for layers in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for index, (first, second) in enumerate(itertools.pairwise(list(layers))):
            if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
                layers[index], layers[index + 1] = fuse_conv_bn_eval(first, second), nn.Identity()
    if isinstance(network, FCN):
        network.deconvolutions = nn.ModuleList(_Subpixel(layer) for layer in network.deconvolutions)  # type: ignore[arg-type]
    return network
