"""The training loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from napari_her2.networks.fcn import FCN, normalise
from napari_her2.networks.loss import pixel_losses
from napari_her2.networks.modelfile import ModelCard
from napari_her2.training.fields import Field
from napari_her2.training.optimiser import Muon


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 4e-3
    weight_decay: float = 0.1
    report_every: int = 500

    def rate(self, step: int) -> float:
        """Rises over the first fiftieth of the steps, then falls in a line to nearly nothing."""
        return self.learning_rate * min(50 * step / self.steps, 1.01 - step / self.steps)


@dataclass(frozen=True)
class Checkpoint:
    step: int
    loss: float
    """The mean since the last checkpoint."""
    network: FCN
    """A running average of the weights, which training goes on changing."""


class Sampler(Protocol):
    def draw(self) -> Field:
        """A mosaic whose sides are multiples of the network's stride."""

    def remember(self, losses: NDArray[np.float32]) -> None:
        """Note the loss that each pixel of the last mosaic had."""


def new_network(card: ModelCard, seed: int) -> FCN:
    torch.manual_seed(seed)
    return FCN(card.settings, len(card.classes))


def train(network: FCN, sampler: Sampler, schedule: Schedule, device: torch.device) -> Iterator[Checkpoint]:
    """Train `network` in place."""
    torch.set_flush_denormal(True)
    network.train().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    decay = min(0.997, 1 - 1 / (1 + schedule.steps / 20))
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)
    optimisers = _optimisers(network, schedule)
    context = [(network.margin, network.margin)] * 2 + [(0, 0)]
    recent = []
    for step in range(1, schedule.steps + 1):
        mosaic = sampler.draw()
        image, mask, weight = (
            torch.from_numpy(layer)[None].to(device)
            for layer in (np.pad(mosaic.image, context, mode="wrap"), mosaic.mask, mosaic.weights)
        )
        losses = pixel_losses(network(normalise(image)), *_targets(mask, weight, network.patch))
        loss = losses.mean()
        network.zero_grad()
        loss.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate(step)
            optimiser.step()
        average.update_parameters(network)
        sampler.remember(losses[0].detach().cpu().numpy())
        recent.append(loss.item())
        if step % schedule.report_every == 0 or step == schedule.steps:
            yield Checkpoint(step, float(np.mean(recent)), average.module.eval())  # type: ignore[arg-type]
            recent.clear()


def _targets(mask: Tensor, weights: Tensor, patch: int) -> tuple[Tensor, Tensor]:
    """A grader is given probabilities for each pixel, and learns their mean over each patch."""
    if patch == 1:
        return mask.long(), weights
    pooled = functional.avg_pool2d(mask.permute(0, 3, 1, 2) * weights[:, None], patch)
    known = pooled.sum(1)
    return pooled / known[:, None].clamp(min=1e-6), known**2


def _optimisers(network: FCN, schedule: Schedule) -> list[torch.optim.Optimizer]:
    # The deconvolutions stay bilinear: patch labels hold nothing finer for them to learn.
    network.deconvolutions.requires_grad_(False)
    hidden = torch.nn.ModuleList([network.stages, network.neck, network.conv6, network.conv7])
    kernels = [parameter for parameter in hidden.parameters() if parameter.ndim > 1]
    others = [p for p in network.parameters() if p.requires_grad and all(p is not kernel for kernel in kernels)]
    return [Muon(kernels, schedule.weight_decay), torch.optim.Adam(others)]
