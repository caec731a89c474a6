"""Making a network's memory, and holding the network to it."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_her2.networks.building import Network
from napari_her2.networks.fcn import FCN
from napari_her2.networks.memory import Memory
from napari_her2.training.fields import Field, Sampler, network_input

_BYTES = 3_400_000
_BATCH = 256


def can_remember(network: Network) -> bool:
    """The memory of a full-size network would be too small a sample, or too large a file."""
    return isinstance(network, FCN) and network.conv6[0].weight[0].numel() <= 1024  # type: ignore[index]


@torch.no_grad()
def memorise(network: FCN, sampler: Sampler, tiles: int = 4_000) -> Memory:
    """One place of each class from each of many tiles of the training data.

    Not from mosaics: fine-tuning would learn to tell their seams from real tissue, and change only the latter.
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
    return Memory(
        (features[order] / scale).round().to(torch.uint8), scale, torch.tensor(labels, dtype=torch.uint8)[order]
    )


def _conv6_inputs(network: FCN, tile: Field) -> tuple[Tensor, np.ndarray]:
    """For each cell of conv6's output, what it sees, and its true class or -1."""
    margin = max(0, network.origin + 2 * network.stride - min(tile.weights.shape) // 2)
    mirrored = np.pad(tile.image, [(margin, margin), (margin, margin), (0, 0)], "symmetric")
    features = network_input(mirrored, next(network.parameters()).device)
    for stage in (*network.stages, network.neck):
        features = stage(features)
    dilation = network.architecture.conv6_dilation
    seen = functional.unfold(features, 3, dilation)[0].T.reshape(-1, features.shape[1], 3, 3).cpu()
    rows, columns = (
        np.clip(
            np.arange(side - 2 * dilation) * network.stride + network.origin + network.stride // 2 - margin, 0, end - 1
        )
        for side, end in zip(features.shape[2:], tile.weights.shape, strict=True)
    )
    truth, weights = tile.mask[np.ix_(rows, columns)], tile.weights[np.ix_(rows, columns)]
    return seen, np.where(weights >= 0.4, truth.argmax(2) if truth.ndim == 3 else truth, np.int64(-1)).ravel()


class Rehearsal:
    """A fifth of the memory is never rehearsed, and tells how much has been forgotten."""

    def __init__(self, network: FCN, memory: Memory) -> None:
        device = next(network.parameters()).device
        self._features = (memory.features * memory.scale).to(device)
        self._labels, self._spare = memory.labels.long().to(device), len(memory.labels) // 5
        with torch.no_grad():
            self._before = self._logits(copy.deepcopy(network).eval(), slice(None))

    def loss(self, network: FCN) -> Tensor:
        """How far the log odds of the true class have fallen. They are free to rise."""
        chosen = torch.randint(self._spare, len(self._labels), (_BATCH,))
        true = functional.one_hot(self._labels[chosen], network.classes).bool()
        old, new = (
            logits[true] - logits.masked_fill(true, -torch.inf).logsumexp(1)
            for logits in (self._before[chosen], self._logits(network, chosen))
        )
        return (old - new).clamp(min=0).mean()

    @torch.no_grad()
    def recall(self, network: FCN) -> dict[int, tuple[float, float]]:
        """For each class, the share of its unrehearsed places that were called rightly before, and that are now."""
        spare = slice(self._spare)
        labels, calls = self._labels[spare], (self._before[spare].argmax(1), self._logits(network, spare).argmax(1))
        shares = {int(c): [float((call[labels == c] == c).float().mean()) for call in calls] for c in labels.unique()}
        return {label: (before, now) for label, (before, now) in shares.items()}

    def _logits(self, network: FCN, chosen: Tensor | slice) -> Tensor:
        first, *rest = network.conv6
        features = functional.conv2d(self._features[chosen], first.weight, first.bias)  # type: ignore[arg-type]
        logits: Tensor = nn.Sequential(*rest, network.conv7, network.conv8)(features)
        return logits.flatten(1)
