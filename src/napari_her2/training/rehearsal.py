"""Making a network's memory, and holding the network to it."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_her2.networks.building import Network
from napari_her2.networks.fcn import FCN
from napari_her2.networks.memory import Memory
from napari_her2.training.fields import Field, Sampler, in_context

_BYTES = 2_600_000
_PER_MOSAIC = 24
"""Of each class. Neighbouring places are much alike, so few are taken from each mosaic."""
_BATCH = 512
_SOFTNESS = 1.5


def can_remember(network: Network) -> bool:
    """The memory of a full-size network would be too small a sample, or too large a file."""
    return isinstance(network, FCN) and network.conv6[0].weight[0].numel() <= 1024  # type: ignore[index]


@torch.no_grad()
def memorise(network: FCN, sampler: Sampler, mosaics: int = 120) -> Memory:
    """Sample every class alike from the training data."""
    random, vectors, labels = np.random.default_rng(0), [], []
    for _ in range(mosaics):
        found, classes = _conv6_inputs(network.eval(), sampler.draw())
        for label in np.unique(classes[classes >= 0]):
            chosen = random.permutation(np.flatnonzero(classes == label))[:_PER_MOSAIC]
            vectors.append(found[chosen])
            labels += [label] * len(chosen)
    features, kept = torch.cat(vectors), random.permutation(len(labels))[: _BYTES // vectors[0][0].numel()]
    scale = features.amax((0, 2, 3), keepdim=True).clamp(min=1e-6) / 255
    return Memory(
        (features[kept] / scale).round().to(torch.uint8), scale, torch.tensor(labels, dtype=torch.uint8)[kept]
    )


def _conv6_inputs(network: FCN, mosaic: Field) -> tuple[Tensor, np.ndarray]:
    """For each cell of conv6's output, what it sees, and its true class or -1."""
    features = in_context(mosaic, network.margin, next(network.parameters()).device)
    for stage in (*network.stages, network.neck):
        features = stage(features)
    dilation = network.architecture.conv6_dilation
    seen = functional.unfold(features, 3, dilation)[0].T.reshape(-1, features.shape[1], 3, 3).cpu()
    rows, columns = (
        (np.arange(side - 2 * dilation) * network.stride + network.origin + network.stride // 2 - network.margin)
        % length
        for side, length in zip(features.shape[2:], mosaic.weights.shape, strict=True)
    )
    truth, weights = mosaic.mask[np.ix_(rows, columns)], mosaic.weights[np.ix_(rows, columns)]
    return seen, np.where(weights >= 0.5, truth.argmax(2) if truth.ndim == 3 else truth, np.int64(-1)).ravel()


class Rehearsal:
    """A quarter of the memory is never rehearsed, and tells how much has been forgotten."""

    def __init__(self, network: FCN, memory: Memory) -> None:
        device = next(network.parameters()).device
        self._features = (memory.features * memory.scale).to(device)
        self._labels, self._spare = memory.labels.long().to(device), len(memory.labels) // 4
        with torch.no_grad():
            self._before = self._logits(copy.deepcopy(network).eval(), slice(None))

    def loss(self, network: FCN) -> Tensor:
        """How far the answers have moved on places where they have become worse."""
        chosen = torch.randint(self._spare, len(self._labels), (_BATCH,))
        old, new = (
            (logits / _SOFTNESS).log_softmax(1) for logits in (self._before[chosen], self._logits(network, chosen))
        )
        worse = (new - old).gather(1, self._labels[chosen, None])[:, 0] < 0
        return (functional.kl_div(new, old, reduction="none", log_target=True).sum(1) * worse).mean()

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
