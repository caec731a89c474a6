"""Muon for convolutions, which reaches a given loss in far fewer steps than Adam does."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.92
_QUINTIC = (3.4445, -4.7750, 2.0315)
"""Keller Jordan's coefficients for the Newton-Schulz iteration."""


class Muon(torch.optim.Optimizer):
    """torch's own takes only matrices and works in bfloat16, which most CPUs would emulate."""

    def __init__(self, kernels: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(kernels, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                velocity = self.state[kernel].setdefault("velocity", torch.zeros_like(kernel))
                velocity.lerp_(kernel.grad, 1 - _MOMENTUM)
                direction = _orthogonal(kernel.grad.lerp(velocity, _MOMENTUM).flatten(1))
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
