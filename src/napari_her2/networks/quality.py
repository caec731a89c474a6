"""The two small networks of the quality step: one finds artefacts, and one recognises the stain."""

from functools import cache
from pathlib import Path
from typing import TypeVar

import safetensors.torch
import torch
from torch import Tensor, nn

from napari_her2.networks.folding import fold_batch_norm

SQUARE_PX = 64
"""Artefacts are judged in squares of this side, at 1 µm a pixel."""
CLOSE_UP_PX, THUMBNAIL_PX = 32, 8
"""Each square is seen twice: its middle in full detail, and all of it reduced."""
CONDITIONS = ("usable", "fold", "pen", "bubble")
STAIN_PATCH_PX = 96
PATCH_STAINS = ("H&E", "counterstain", "membranous", "nuclear", "DISH", "other")
FEATURES, _CONTEXT = 32, 20  # channels that describe one square, and its surroundings
_BANDS = 14  # of spatial frequency, from the coarsest that a close-up holds to the finest
_DILATIONS = (1, 2, 4, 8, 1)  # together they reach 1 mm in each direction
_WEIGHTS = Path(__file__).parents[1] / "models" / "quality"


class ArtefactNetwork(nn.Module):
    """Describes each square of tissue alone, then judges it among its neighbours.

    A fold is known mostly by being darker than what lies round it, and fat has too little detail to show its own focus.
    """

    file = "artefacts.safetensors"

    def __init__(self) -> None:
        super().__init__()
        self.close_up = nn.Sequential(*_layer(3, 12, 4, 2), *_layer(12, 16, 3, 2), *_layer(16, 24, 3, 2))
        self.focus = nn.Sequential(nn.Linear(_BANDS, 48), nn.ReLU(), nn.Linear(48, 24), nn.ReLU())
        self.thumbnail = nn.Sequential(nn.Linear(3 * THUMBNAIL_PX**2, 32), nn.ReLU())
        self.square = nn.Sequential(nn.Linear(24 + 24 + 32, 64), nn.ReLU(), nn.Linear(64, FEATURES))
        self.entry = nn.Conv2d(FEATURES, _CONTEXT, 1)
        self.context = nn.ModuleList(nn.Conv2d(_CONTEXT, _CONTEXT, 3, padding=d, dilation=d) for d in _DILATIONS)
        self.head = nn.Sequential(nn.Linear(FEATURES + _CONTEXT, 32), nn.ReLU(), nn.Linear(32, len(CONDITIONS) + 1))

    def describe(self, close_ups: Tensor, thumbnails: Tensor) -> Tensor:
        """The features (n, f) of squares, from their 8-bit RGB pixels (n, y, x, 3)."""
        density = _density(close_ups)
        parts = [
            self.close_up(density.permute(0, 3, 1, 2)).mean((2, 3)),
            self.focus(_spectrum(density[..., 1].contiguous())),
            self.thumbnail(_density(thumbnails).flatten(1)),
        ]
        features: Tensor = self.square(torch.cat(parts, 1))
        return features

    def forward(self, features: Tensor, tissue: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of `CONDITIONS` and the blur in µm, for the squares that `tissue` (batch, y, x) marks."""
        grid = features.new_zeros((*tissue.shape, FEATURES))
        grid[tissue] = features
        present = tissue[:, None]
        context = self.entry(grid.permute(0, 3, 1, 2)) * present
        for layer in self.context:
            context = (context + layer(context).relu()) * present
        outputs = self.head(torch.cat([features, context.permute(0, 2, 3, 1)[tissue]], 1))
        return outputs[:, :-1], outputs[:, -1].expm1()


class StainNetwork(nn.Module):
    """Gives the logits of `PATCH_STAINS` for patches of 8-bit RGB (n, y, x, 3), at 0.2 to 2 µm a pixel."""

    file = "stain.safetensors"

    def __init__(self) -> None:
        super().__init__()
        layers = ((3, 16, 4, 2), (16, 32, 3, 2), (32, 32, 3, 1), (32, 48, 3, 2), (48, 64, 3, 1), (64, 64, 3, 1))
        self.body = nn.Sequential(*(module for layer in layers for module in _layer(*layer)))
        self.head = nn.Linear(128, len(PATCH_STAINS))

    def forward(self, patches: Tensor) -> Tensor:
        features = self.body(_density(patches).permute(0, 3, 1, 2))
        logits: Tensor = self.head(torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1))
        return logits


QualityNetwork = TypeVar("QualityNetwork", ArtefactNetwork, StainNetwork)


@cache
def bundled(kind: type[QualityNetwork]) -> QualityNetwork:
    """Load a network with its bundled weights. Both are so small that they always run on the CPU."""
    network = kind()
    network.load_state_dict(safetensors.torch.load_file(_WEIGHTS / kind.file))
    fold_batch_norm(network.eval())
    return network.requires_grad_(False)


def _layer(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def _spectrum(planes: Tensor) -> Tensor:
    """The log power of close-ups in each band, over that of the band before, which does not depend on contrast."""
    window, bands = (each.to(planes.device) for each in _window_and_bands())
    waves = torch.fft.rfft2((planes - planes.mean((1, 2), keepdim=True)) * window)
    power = ((waves.real.square() + waves.imag.square()).flatten(1) @ bands + 1e-5).log()
    return torch.cat([power[:, :1] / 4, power.diff()], 1)


@cache
def _window_and_bands() -> tuple[Tensor, Tensor]:
    """A window that hides a close-up's edges, and the weights that average its spectrum in rings."""
    taper = torch.hann_window(CLOSE_UP_PX + 2, periodic=False)[1:-1].sqrt()
    frequency = torch.hypot(torch.fft.fftfreq(CLOSE_UP_PX)[:, None], torch.fft.rfftfreq(CLOSE_UP_PX)).flatten()
    rings = ((frequency[:, None] * CLOSE_UP_PX / 1.3 - 1 - torch.arange(_BANDS)).abs() < 0.7).float()
    return torch.outer(taper, taper), rings / rings.sum(0)


def _density(pixels: Tensor) -> Tensor:
    """Optical density against corrected glass. The offset keeps black finite."""
    return pixels.float().add_(8).div_(250).log_().neg_()
