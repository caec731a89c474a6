"""The optimisers, with how their learning rates change."""

from collections.abc import Iterable
from enum import Enum
from typing import Any

import torch
from torch import Tensor

from napari_her2.inference.devices import fastest_precision
from napari_her2.networks.building import Network
from napari_her2.networks.fcn import FCN

_MOMENTUM = 0.92
_QUINTIC = (3.4445, -4.7750, 2.0315)
"""Keller Jordan's coefficients for the Newton-Schulz iteration."""


class Optimiser(Enum):
    """A choice of optimiser, of the layers that it trains and of its learning rate schedule."""

    MUON = "Muon for the hidden convolutions, and Adam for the rest"
    HEAD = "Adam for conv6 to conv8 alone"
    FCN_PAPER = "SGD as in the DSL-FCN2s paper"
    CLASSIFIER_PAPER = "SGD as in the seven-class paper"

    def rate(self, progress: float) -> float:
        """The share of the learning rate to use, for progress from 0 to 1."""
        if self is Optimiser.FCN_PAPER:
            return 1
        if self is Optimiser.CLASSIFIER_PAPER:
            return 0.1 ** min(2, int(3 * progress - 1e-9))
        return min(50 * progress, 1.01 - progress)


def make_optimisers(network: Network, kind: Optimiser) -> list[torch.optim.Optimizer]:
    """Freeze the layers that `kind` does not train, and return the optimisers of the others."""
    if isinstance(network, FCN):
        # The deconvolutions stay bilinear: patch labels hold nothing finer for them to learn.
        frozen = [network.deconvolutions, *[network.stages, network.neck, network.skips] * (kind is Optimiser.HEAD)]
        torch.nn.ModuleList(frozen).requires_grad_(False)
    learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if kind is Optimiser.FCN_PAPER:
        return [torch.optim.SGD(learning, momentum=0.99, weight_decay=5e-4)]
    if kind is Optimiser.CLASSIFIER_PAPER:
        return [torch.optim.SGD(learning, momentum=0.9, weight_decay=0.004)]
    if kind is Optimiser.HEAD or not isinstance(network, FCN):
        return [torch.optim.Adam(learning)]
    hidden = torch.nn.ModuleList([network.stages, network.neck, network.conv6, network.conv7])
    kernels = [parameter for parameter in hidden.parameters() if parameter.ndim > 1]
    return [Muon(kernels, 0.1), torch.optim.Adam([p for p in learning if all(p is not kernel for kernel in kernels)])]


class Muon(torch.optim.Optimizer):
    """The Muon optimiser (orthogonalised momentum), which reaches a given loss in far fewer steps than Adam.

    torch's own takes only matrices and always works in bfloat16, which most CPUs would emulate.
    """

    def __init__(self, kernels: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(kernels, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                velocity = self.state[kernel].setdefault("velocity", torch.zeros_like(kernel))
                velocity.lerp_(kernel.grad, 1 - _MOMENTUM)
                direction = kernel.grad.lerp(velocity, _MOMENTUM).flatten(1)
                direction = _orthogonal(direction.to(fastest_precision(kernel.device)))
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                # Scaled to the size of Adam's steps, so that one learning rate serves both.
                kernel.sub_(direction.view(kernel.shape), alpha=group["lr"] * 0.2 * max(direction.shape) ** 0.5)


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T.contiguous()
    a, b, c = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix
