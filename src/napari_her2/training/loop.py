"""The training loop."""

import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from napari_her2.errors import TrainingError
from napari_her2.inference.devices import fastest_precision
from napari_her2.networks.building import Network, build_network
from napari_her2.networks.cards import ModelCard
from napari_her2.networks.fcn import FCN, network_input
from napari_her2.networks.loss import pixel_losses
from napari_her2.training.optimiser import Optimiser, make_optimisers
from napari_her2.training.replay import Replay
from napari_her2.training.sampling import Sampler, TrainingImage

_REPLAY_WEIGHT = 2.0
"""The weight of the replay loss against that of the corrections, chosen with recipes/retraining_check.py."""
_GOOD_ENOUGH = 0.3
"""When fine-tuning, a pixel with a lower loss is left alone: pushing it further would drag its like along."""


@dataclass(frozen=True)
class Schedule:
    """How long and how fast to train. A run that is ended by `seconds`, not by `steps`, does not repeat exactly."""

    steps: int
    learning_rate: float = 4e-3
    optimiser: Optimiser = Optimiser.MUON
    seconds: float = float("inf")
    seed: int = 0


def new_network(card: ModelCard, seed: int) -> Network:
    """Build a card's network with seeded random weights."""
    torch.manual_seed(seed)
    return build_network(card.settings, len(card.classes))


def diverged(step: int) -> TrainingError:
    """Return the error for a run whose numbers have overflowed."""
    return TrainingError(f"The loss stopped being a number at step {step}: try a lower learning rate.")


class Trainer:
    """Trains a network in place on a sampler's batches."""

    def __init__(self, network: Network, sampler: Sampler, schedule: Schedule, device: torch.device) -> None:
        self._network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._sampler, self._schedule, self._device = sampler, schedule, device
        self.step, self.seconds = 0, 0.0
        self.replay: Replay | None = None
        if schedule.optimiser is Optimiser.HEAD and isinstance(network, FCN) and network.replay_buffer:
            self.replay = Replay(network, network.replay_buffer)
        self._optimisers = make_optimisers(network, schedule.optimiser)
        # Batch norm keeps its statistics when fine-tuning: a few corrections are no fair sample of tissue.
        network.train(schedule.optimiser is not Optimiser.HEAD)
        decay = min(0.997, 1 - 1 / (1 + schedule.steps / 20))
        averaging = schedule.optimiser in (Optimiser.MUON, Optimiser.HEAD) and not self.is_timed
        update = get_ema_multi_avg_fn(decay)
        self._average = AveragedModel(network, multi_avg_fn=update, use_buffers=True) if averaging else None

    @property
    def network(self) -> Network:
        """The result so far, which training goes on changing: a running average of the weights, where one is kept."""
        return self._average.module if self._average else self._network  # type: ignore[return-value]

    @property
    def is_timed(self) -> bool:
        """Whether the schedule has a time budget."""
        return self._schedule.seconds < float("inf")

    @property
    def progress(self) -> float:
        """The share of the schedule that is done, from 0 to 1."""
        return min(1, max(self.step / self._schedule.steps, self.seconds / self._schedule.seconds))

    def losses(self) -> Iterator[float]:
        """Train to the end, yielding each step's loss. The caller's time between steps counts towards the budget."""
        began = time.monotonic() - self.seconds
        while self.progress < 1:
            self.step += 1
            torch.manual_seed(self._schedule.seed * 1_000_003 + self.step)
            torch.set_flush_denormal(True)  # denormal numbers are slow on a CPU
            try:
                loss = self._learn(self._sampler.draw())
            finally:
                torch.set_flush_denormal(False)  # left on, it can crash SciPy's KDTree later in this thread
            yield loss
            self.seconds = time.monotonic() - began

    def state(self) -> dict[str, Tensor]:
        """Return the weights, the optimisers' state and the clock, for a checkpoint."""
        state = {"clock": torch.tensor([self.step, self.seconds], dtype=torch.float64)}
        for name, module in (("network", self._network), ("average", self._average)):
            state |= {f"{name}/{key}": value for key, value in (module.state_dict() if module else {}).items()}
        for number, optimiser in enumerate(self._optimisers):
            for index, values in optimiser.state_dict()["state"].items():
                state |= {f"optimiser {number}/{index}/{key}": value for key, value in values.items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        """Carry on from what `state` returned."""

        def part(name: str) -> dict[str, Tensor]:
            return {key.partition("/")[2]: value for key, value in state.items() if key.startswith(f"{name}/")}

        self.step, self.seconds = int(state["clock"][0]), float(state["clock"][1])
        self._network.load_state_dict(part("network"))
        if self._average:
            self._average.load_state_dict(part("average"))
        for number, optimiser in enumerate(self._optimisers):
            saved = optimiser.state_dict()
            for key, value in part(f"optimiser {number}").items():
                index, name = key.split("/")
                saved["state"].setdefault(int(index), {})[name] = value
            optimiser.load_state_dict(saved)

    def _learn(self, mosaic: TrainingImage) -> float:
        network, kind = self._network, self._schedule.optimiser
        mask, weights = (torch.from_numpy(layer)[None].to(self._device) for layer in (mosaic.mask, mosaic.weights))
        targets, weights = _targets(mask, weights, network.patch)
        image = network_input(mosaic.image, self._device)
        halved = kind is Optimiser.MUON and fastest_precision(self._device) == torch.bfloat16
        with torch.autocast(self._device.type, torch.bfloat16) if halved else nullcontext():
            logits = network.score_tile(image) if kind is Optimiser.FCN_PAPER else network.score_mosaic(image)
        losses = pixel_losses(logits.float(), targets, weights)
        loss = losses.mean()
        if kind is Optimiser.HEAD:  # corrections label few pixels, and those must not count for less on that account
            labelled = weights.sum().clamp(min=1e-3 * weights.numel())
            loss = (losses - _GOOD_ENOUGH * weights).clamp(min=0).sum() / labelled
        if not loss.isfinite():
            raise diverged(self.step)
        network.zero_grad()
        (loss + (_REPLAY_WEIGHT * self.replay.loss(network) if self.replay else 0)).backward()
        if kind is Optimiser.CLASSIFIER_PAPER:
            torch.nn.utils.clip_grad_norm_(network.parameters(), 0.05)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = self._schedule.learning_rate * kind.rate(self.progress)
            optimiser.step()
        if self._average:
            self._average.update_parameters(network)
        self._sampler.record_losses(losses[0].detach().cpu().numpy())
        return float(loss.item())


def _targets(mask: Tensor, weights: Tensor, patch: int) -> tuple[Tensor, Tensor]:
    """A grader is given probabilities for each pixel, and learns their mean over each patch."""
    if patch == 1:
        return mask.long() if mask.ndim == 3 else mask.permute(0, 3, 1, 2), weights
    pooled = functional.avg_pool2d(mask.permute(0, 3, 1, 2) * weights[:, None], patch)
    known = pooled.sum(1)
    return pooled / known[:, None].clamp(min=1e-6), known**2
