"""Filling a network's replay buffer, and replaying it while fine-tuning."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_her2.networks.building import Network
from napari_her2.networks.fcn import FCN, ReplayBuffer, network_input
from napari_her2.training.sampling import Sampler, TrainingImage

_BYTES = 3_400_000
"""The most that the buffer may add to a model's file."""
_LEAST_WEIGHT = 0.4
"""A pixel of a lower weight, such as the rim of a patch, is too weakly labelled to keep."""
_BATCH = 256
"""The entries that are replayed at each step."""


def can_replay(network: Network) -> bool:
    """Whether a network is compact enough for a replay buffer: a full-size one's would be too few pixels."""
    return isinstance(network, FCN) and network.conv6[0].weight[0].numel() <= 1024  # type: ignore[index]


@torch.no_grad()
def fill_replay_buffer(network: FCN, sampler: Sampler, tiles: int = 4_000) -> ReplayBuffer:
    """Make a replay buffer from one pixel of each class in each of many tiles of the training data.

    Mosaics would not do: fine-tuning would learn to tell their seams from real tissue, and change only the latter.
    """
    random, vectors, labels = np.random.default_rng(0), [], []
    room = _BYTES // network.conv6[0].weight[0].numel()  # type: ignore[index]
    for _ in range(tiles):
        found, classes = _conv6_inputs(network.eval(), sampler.tile())
        for label in np.unique(classes[classes >= 0]):
            vectors.append(found[random.choice(np.flatnonzero(classes == label))].clone())
            labels.append(label)
        if len(labels) >= room:
            break
    features, order = torch.stack(vectors), random.permutation(len(labels))
    scale = features.amax((0, 2, 3), keepdim=True).clamp(min=1e-6) / 255
    quantised = (features[order] / scale).round().to(torch.uint8)
    return ReplayBuffer(quantised, scale, torch.tensor(labels, dtype=torch.uint8)[order])


def _conv6_inputs(network: FCN, tile: TrainingImage) -> tuple[Tensor, np.ndarray]:
    """For each cell of conv6's output, what it sees, and its true class or -1."""
    margin = max(0, network.origin + 2 * network.stride - min(tile.weights.shape) // 2)
    mirrored = np.pad(tile.image, [(margin, margin), (margin, margin), (0, 0)], "symmetric")
    features = network_input(mirrored, next(network.parameters()).device)
    for stage in (*network.stages, network.neck):
        features = stage(features)
    dilation = network.architecture.conv6_dilation
    seen = functional.unfold(features, 3, dilation)[0].T.reshape(-1, features.shape[1], 3, 3).cpu()
    first = network.origin + network.stride // 2 - margin
    rows, columns = (
        np.clip(first + np.arange(side - 2 * dilation) * network.stride, 0, end - 1)
        for side, end in zip(features.shape[2:], tile.weights.shape, strict=True)
    )
    truth, weights = tile.mask[np.ix_(rows, columns)], tile.weights[np.ix_(rows, columns)]
    return seen, np.where(weights >= _LEAST_WEIGHT, truth.argmax(2) if truth.ndim == 3 else truth, np.int64(-1)).ravel()


class Replay:
    """Holds a network to its replay buffer. A fifth is never replayed, and measures what has been forgotten."""

    def __init__(self, network: FCN, buffer: ReplayBuffer) -> None:
        device = next(network.parameters()).device
        self._features = (buffer.features * buffer.scale).to(device)
        self._labels, self._spare = buffer.labels.long().to(device), len(buffer.labels) // 5
        with torch.no_grad():
            self._before = self._logits(copy.deepcopy(network).eval(), slice(None))

    def loss(self, network: FCN) -> Tensor:
        """Return how far the true class's log odds have fallen on a random batch. They are free to rise."""
        chosen = torch.randint(self._spare, len(self._labels), (_BATCH,))
        true = functional.one_hot(self._labels[chosen], network.classes).bool()
        old, new = (
            logits[true] - logits.masked_fill(true, -torch.inf).logsumexp(1)
            for logits in (self._before[chosen], self._logits(network, chosen))
        )
        return (old - new).clamp(min=0).mean()

    @torch.no_grad()
    def recall(self, network: FCN) -> dict[int, tuple[float, float]]:
        """Return each class's recall on the fifth that is never replayed, before training and now."""
        spare = slice(self._spare)
        labels, calls = self._labels[spare], (self._before[spare].argmax(1), self._logits(network, spare).argmax(1))
        shares = {int(c): [float((call[labels == c] == c).float().mean()) for call in calls] for c in labels.unique()}
        return {label: (before, now) for label, (before, now) in shares.items()}

    def _logits(self, network: FCN, chosen: Tensor | slice) -> Tensor:
        first, *rest = network.conv6
        features = functional.conv2d(self._features[chosen], first.weight, first.bias)  # type: ignore[arg-type]
        logits: Tensor = nn.Sequential(*rest, network.conv7, network.conv8)(features)
        return logits.flatten(1)
