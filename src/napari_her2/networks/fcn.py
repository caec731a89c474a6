"""The fully convolutional network behind every named architecture."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from napari_her2.networks.architectures import Architecture

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_DEVIATION = (58.395, 57.12, 57.375)
PAPER_PADDING = 99
"""The paper pads conv1_1 by 100: these pixels, and the one that every 3x3 convolution adds."""


class ReplayBuffer(NamedTuple):
    """The input of conv6 at a sample of training pixels, which fine-tuning replays so as not to forget them."""

    features: Tensor
    """Of shape (pixels, channels, 3, 3), in 8 bits. No image can be read from it directly."""
    scale: Tensor
    """The factor that restores each channel of `features`."""
    labels: Tensor


class SkipConnection(nn.Module):
    """Class scores from an encoder stage: a scale and a 1x1 convolution."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(0.1))
        self.score = nn.Conv2d(channels, classes, 1, bias=False)
        nn.init.zeros_(self.score.weight)

    def forward(self, features: Tensor) -> Tensor:
        return functional.conv2d(features, self.score.weight * self.scale)


class FCN(nn.Module):
    """Scores the pixels of an image that lie inside a margin of context.

    With `margin` pixels of context, no score depends on where the image ends, provided that the scored
    area starts and ends on multiples of `stride`. That is what lets blocks meet without seams.
    """

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.architecture, self.classes = architecture, classes
        self.replay_buffer: ReplayBuffer | None = None
        self.stride = 1
        self._channels = 3
        self.origin = 0  # input pixels before the first cell of the current feature map
        self._touched = 0  # cells at its edge that have seen zero padding

        self.stages = nn.ModuleList()
        self._stage_origins: list[int] = []
        widths = []
        for stage in ([()] if architecture.stem else []) + list(architecture.stages):
            self.stages.append(self._pooled_stage(stage) if stage else self._stem())
            self._stage_origins.append(self.origin)
            widths.append(self._channels)
            self.stride *= 2

        self.neck = nn.Sequential(*self._convolutions(architecture.neck))
        self.conv6 = self._head(architecture.conv6_kernel, architecture.conv6_dilation)
        self.conv7 = self._head(1, 1)
        self.conv8 = nn.Conv2d(architecture.head, classes, 1)
        fine, self.patch = architecture.decoder == "2s", self.stride if architecture.decoder == "none" else 1
        # One more cell of context where upsampling blends each cell with its neighbours.
        self.margin = self.origin + (self._touched + (self.patch == 1)) * self.stride

        self.skips = nn.ModuleList(SkipConnection(width, classes) for width in widths[:-1] if fine)
        factors = [2] * len(widths) if fine else [self.stride] * (self.patch == 1)
        self.deconvolutions = nn.ModuleList(_bilinear_deconvolution(classes, factor) for factor in factors)

    def forward(self, image: Tensor, margin: int | None = None) -> Tensor:
        """Logits (batch, classes, y, x) for normalised images, less `margin` pixels on every side."""
        margin = self.margin if margin is None else margin
        features, skipped = image, []
        for index, stage in enumerate(self.stages):
            features = stage(features)
            if index < len(self.skips):
                skipped.append(self.skips[index](features))
        return self._decode(features, skipped, margin, *(side - 2 * margin for side in image.shape[2:]))

    def score_mosaic(self, mosaic: Tensor) -> Tensor:
        """What `forward` gives with the mosaic's opposite sides for a margin, without computing that margin."""
        if self.architecture.padded:
            return self.forward(_wrap(mosaic, self.margin))
        features, skipped, origin, stride = mosaic, [], 0, 1
        for index, stage in enumerate(self.stages):
            features = stage(_wrap(features, (self._stage_origins[index] - origin) // stride))
            origin, stride = self._stage_origins[index], mosaic.shape[2] // features.shape[2]
            if index < len(self.skips):
                skipped.append(_wrap(self.skips[index](features), (self.margin - origin) // stride))
        return self._decode(_wrap(features, (self.margin - origin) // stride), skipped, self.margin, *mosaic.shape[2:])

    def _decode(self, features: Tensor, skipped: list[Tensor], margin: int, height: int, width: int) -> Tensor:
        scores = self.conv8(self.conv7(self.conv6(self.neck(features))))
        origin, stride = self.origin, self.stride
        for deconvolution in self.deconvolutions:
            factor: int = deconvolution.stride[0]  # type: ignore[index, assignment]
            scores = deconvolution(scores)
            origin, stride = origin - stride // 2, stride // factor
            if skipped:
                skip_origin, skip = self._stage_origins[len(skipped) - 1], skipped.pop()
                scores = scores + _crop(skip, (origin - skip_origin) // stride, *scores.shape[2:])
        return _crop(scores, (margin - origin) // self.patch, height // self.patch, width // self.patch)

    def score_tile(self, tile: Tensor) -> Tensor:
        """Logits for a whole normalised tile the paper's way, with zeros in place of context."""
        return self.forward(functional.pad(tile, [PAPER_PADDING] * 4), PAPER_PADDING)

    def _layer(self, width: int, kernel: int, stride: int = 1, padding: int = 0, dilation: int = 1) -> list[nn.Module]:
        normalised = self.architecture.batch_norm
        convolution = nn.Conv2d(self._channels, width, kernel, stride, padding, dilation, bias=not normalised)
        self._channels = width
        self.origin += ((kernel - stride) * dilation // 2 - padding) * self.stride
        self._touched += padding
        return [convolution, *([nn.BatchNorm2d(width)] if normalised else []), nn.ReLU(inplace=True)]

    def _convolutions(self, widths: tuple[int, ...]) -> list[nn.Module]:
        padding = int(self.architecture.padded)
        return [module for width in widths for module in self._layer(width, 3, padding=padding)]

    def _stem(self) -> nn.Sequential:
        return nn.Sequential(*self._layer(self.architecture.stem, 4, stride=2))

    def _pooled_stage(self, widths: tuple[int, ...]) -> nn.Sequential:
        *layers, _ = self._convolutions(widths)
        self._touched = math.ceil(self._touched / 2)
        # ReLU and max pooling commute, and in this order ReLU has a quarter of the work.
        return nn.Sequential(*layers, nn.MaxPool2d(2, ceil_mode=True), nn.ReLU())

    def _head(self, kernel: int, dilation: int) -> nn.Sequential:
        layers = self._layer(self.architecture.head, kernel, dilation=dilation)
        return nn.Sequential(*layers, nn.Dropout(self.architecture.dropout))


def network_input(pixels: NDArray[np.uint8], device: torch.device) -> Tensor:
    """Turn one 8-bit RGB image into a normalised batch (1, 3, y, x) on `device`, channels last in memory."""
    height, width, _ = pixels.shape
    # Whole rows at a time: broadcasting over three channels does not vectorise.
    mean = torch.tensor(IMAGENET_MEAN, device=device).repeat(width)
    deviation = torch.tensor(IMAGENET_DEVIATION, device=device).repeat(width)
    image = torch.from_numpy(np.require(pixels, requirements=["C", "W"])).to(device)
    rows = image.reshape(height, width * 3).to(torch.float32, copy=True).sub_(mean).div_(deviation)
    return rows.view(1, height, width, 3).permute(0, 3, 1, 2)


def _bilinear_deconvolution(classes: int, factor: int) -> nn.ConvTranspose2d:
    layer = nn.ConvTranspose2d(classes, classes, 2 * factor, factor, bias=False)
    ramp = 1 - (torch.arange(2 * factor, device="cpu") + 0.5 - factor).abs() / factor
    with torch.no_grad():
        layer.weight.copy_(torch.eye(classes, device="cpu")[:, :, None, None] * torch.outer(ramp, ramp))
    return layer


def _wrap(planes: Tensor, margin: int) -> Tensor:
    """Circular padding, which unlike torch's may be wider than the planes, and keeps channels last."""
    cells = planes.permute(0, 2, 3, 1)
    for axis in (1, 2):
        side = cells.shape[axis]
        turns, rest = divmod(margin, side)
        ends = cells.narrow(axis, side - rest, rest), cells.narrow(axis, 0, rest)
        cells = torch.cat([ends[0], *[cells] * (2 * turns + 1), ends[1]], axis)
    return cells.permute(0, 3, 1, 2)


def _crop(scores: Tensor, offset: int, height: int, width: int) -> Tensor:
    return scores[:, :, offset : offset + height, offset : offset + width]
