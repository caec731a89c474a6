"""A network made ready to score blocks of pixels on one device."""

from copy import copy
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from napari_her2.errors import DeviceError, ModelError
from napari_her2.inference.devices import fastest_precision, is_out_of_memory
from napari_her2.inference.optimisation import optimise_for_inference
from napari_her2.inference.symmetry import in_all_orientations
from napari_her2.networks.building import Network
from napari_her2.networks.fcn import network_input

_SMALLEST_SIDE = 64  # pixels; a block this small is not halved again when memory runs out
_MOST_WORKERS = 4  # each takes about 200 MB


class Runner:
    """Runs an optimised copy of a network on one device: call it with RGB pixels to get probabilities."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self.device = device
        self.precision = fastest_precision(device)
        self.margin, self.stride, self.patch = network.margin, network.stride, network.patch
        self.classes = network.classes
        self._is_small_on_a_cpu = device.type == "cpu" and self.margin < 100
        try:
            self._network = optimise_for_inference(network, device, self.precision)
        except torch.OutOfMemoryError as error:
            raise self._too_little_memory() from error
        self._too_large = float("inf")
        self._symmetric = False

    def symmetric(self) -> Self:
        """The same runner, but averaging over all orientations of a block."""
        runner = copy(self)
        runner._symmetric = True
        return runner

    @property
    def block_size(self) -> int:
        """The side of a block in pixels: enough that margins cost little, but not so much that CPU caches overflow."""
        return 1024 if self._is_small_on_a_cpu else 2048

    @property
    def workers(self) -> int:
        """How many blocks to score at once. A small network's layers are too brief to keep several cores busy."""
        threads = torch.get_num_threads() if self._is_small_on_a_cpu else 1
        return max(count for count in range(1, _MOST_WORKERS + 1) if threads % count == 0)

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Probabilities (classes, y, x) for the pixels inside the margin, in halves if memory runs out."""
        height, width = (side - 2 * self.margin for side in pixels.shape[:2])
        if height * width < self._too_large:
            try:
                score = self._probabilities
                return in_all_orientations(score, pixels) if self._symmetric else score(pixels)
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
        image = network_input(pixels, self.device)
        logits = self._network(image.to(next(self._network.parameters()).dtype))[0]
        probabilities: NDArray[np.float32] = logits.float().softmax(0).cpu().numpy()
        if not np.isfinite(probabilities.max()):
            raise ModelError("The model gave values that are not numbers, so its result cannot be used.")
        return probabilities

    def _too_little_memory(self) -> DeviceError:
        return DeviceError(f"The device {self.device} has too little free memory for this model.")
