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


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 4e-3
    weight_decay: float = 0.05
    report_every: int = 500
    seed: int = 0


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
    """Train a new network with AdamW on a one-cycle schedule."""
    torch.manual_seed(schedule.seed)
    network = FCN(architecture, classes).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    decay = min(0.997, 1 - 1 / (1 + schedule.steps / 20))
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)  # type: ignore[no-untyped-call]
    optimiser = _optimiser(network, schedule)
    rates = torch.optim.lr_scheduler.OneCycleLR(
        optimiser,
        schedule.learning_rate,
        schedule.steps,
        pct_start=0.05,
        anneal_strategy="linear",
        cycle_momentum=False,
    )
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
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        rates.step()
        average.update_parameters(network)
        sampler.remember(mosaic, losses[0].detach().cpu().numpy())
        recent.append(loss.item())
        if step % schedule.report_every == 0 or step == schedule.steps:
            yield Checkpoint(step, float(np.mean(recent)), average.module.eval())  # type: ignore[arg-type]
            recent.clear()


def _optimiser(network: FCN, schedule: Schedule) -> torch.optim.AdamW:
    named = dict(network.named_parameters())
    upsampling = [named.pop(name) for name in list(named) if name.startswith("deconvolutions")]
    # The deconvolutions stay bilinear: left to learn from patch labels, they draw a chequerboard.
    for parameter in upsampling:
        parameter.requires_grad_(False)
    return torch.optim.AdamW(
        [
            {"params": [p for p in named.values() if p.ndim > 1], "weight_decay": schedule.weight_decay},
            {"params": [p for p in named.values() if p.ndim <= 1], "weight_decay": 0.0},
        ]
    )
