"""The training loop."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from napari_her2.networks.architectures import Architecture
from napari_her2.networks.fcn import FCN, normalise
from napari_her2.networks.loss import pixel_losses, soft_weights
from napari_her2.training.mosaics import MosaicSampler, Source
from napari_her2.training.optimiser import Muon


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 4e-3
    weight_decay: float = 0.1
    report_every: int = 500
    seed: int = 0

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


def train(
    architecture: Architecture, classes: int, sources: list[Source], schedule: Schedule, device: torch.device
) -> Iterator[Checkpoint]:
    """Train a new network."""
    torch.manual_seed(schedule.seed)
    network = FCN(architecture, classes).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    decay = min(0.997, 1 - 1 / (1 + schedule.steps / 20))
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)
    optimisers = _optimisers(network, schedule)
    sampler = MosaicSampler(sources, schedule.seed)
    context = [(network.margin, network.margin)] * 2 + [(0, 0)]
    recent = []
    for step in range(1, schedule.steps + 1):
        mosaic = sampler.draw()
        weights = mosaic.weights
        if architecture.loss == "soft-weight":
            weights = weights * soft_weights(mosaic.mask)
        image, mask, weight = (
            torch.from_numpy(layer)[None].to(device)
            for layer in (np.pad(mosaic.image, context, mode="wrap"), mosaic.mask, weights)
        )
        losses = pixel_losses(network(normalise(image)), mask.long(), weight)
        loss = losses.mean()
        network.zero_grad()
        loss.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate(step)
            optimiser.step()
        average.update_parameters(network)
        sampler.remember(mosaic, losses[0].detach().cpu().numpy())
        recent.append(loss.item())
        if step % schedule.report_every == 0 or step == schedule.steps:
            yield Checkpoint(step, float(np.mean(recent)), average.module.eval())  # type: ignore[arg-type]
            recent.clear()


def _optimisers(network: FCN, schedule: Schedule) -> list[torch.optim.Optimizer]:
    # The deconvolutions stay bilinear: patch labels hold nothing finer for them to learn.
    network.deconvolutions.requires_grad_(False)
    hidden = torch.nn.ModuleList([network.stages, network.neck, network.conv6, network.conv7])
    kernels = [parameter for parameter in hidden.parameters() if parameter.ndim > 1]
    others = [p for p in network.parameters() if p.requires_grad and all(p is not kernel for kernel in kernels)]
    return [Muon(kernels, schedule.weight_decay), torch.optim.Adam(others)]
