"""Teaching a second look what a person has corrected, so that it does not veto what the first pass has just learnt."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from napari_her2.networks.fcn import network_input
from napari_her2.networks.second_look import SecondLook
from napari_her2.training.sampling import Sampler

_SURE = 3.0
"""The log odds of its true class that a labelled place is brought to."""
_STIFFNESS = 5.0
"""The weight of the scores on the original training data, against that of each class of the corrections."""
_RIDGE = 0.01
"""The share of each feature's own moment that is added to it, since the moments are rounded estimates."""


@torch.no_grad()
def measure_moments(network: SecondLook, sampler: Sampler, mosaics: int = 100) -> None:
    """Record how the last features are spread over the training data, which tells `adapt` what to leave alone."""
    features = torch.cat([features for features, *_ in _places(network, sampler, mosaics)])
    network.moments.copy_(features.T @ features / len(features))


@torch.no_grad()
def adapt(network: SecondLook, sampler: Sampler, mosaics: int) -> None:
    """Change the last layer by least squares: to fit the labels, and to keep its scores on its own training data."""
    features, odds, tumour, weights = map(torch.cat, zip(*_places(network, sampler, mosaics), strict=True))
    lacking = torch.where(tumour, (_SURE - odds).clamp(min=0), (-_SURE - odds).clamp(max=0))
    for members in (tumour, ~tumour):
        weights[members] /= weights[members].sum().clamp(min=1)
    held = _STIFFNESS * (network.moments + torch.diag(_RIDGE * network.moments.diag() + 1e-4))
    change = torch.linalg.solve(features.T * weights @ features + held, features.T * weights @ lacking)
    network.scores.weight[1] += change[:, None, None]


def _places(network: SecondLook, sampler: Sampler, mosaics: int) -> Iterator[tuple[Tensor, ...]]:
    """For each cell of the last layer: its features, its log odds of tumour, whether it is tumour, and its weight."""
    device = network.eval().moments.device
    for _ in range(mosaics):
        mosaic = sampler.draw()
        middle, last = network.features(network_input(mosaic.image, device))
        logits = network.scores(last) + functional.avg_pool2d(network.edges(middle), 2)
        truth = mosaic.mask if mosaic.mask.ndim == 2 else mosaic.mask[..., 1]
        planes = torch.stack([torch.from_numpy(each).float() for each in (truth * mosaic.weights, mosaic.weights)])
        tumour, weights = functional.avg_pool2d(planes.to(device), network.stride).flatten(1)
        yield last[0].flatten(1).T, (logits[0, 1] - logits[0, 0]).flatten(), tumour > weights / 2, weights
