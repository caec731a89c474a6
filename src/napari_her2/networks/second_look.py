"""The network that takes a second look at what the first pass suspects: the first three stages of ResNet-18."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTHS = (64, 128, 256)


class _Residual(nn.Module):
    """Its layers have the published network's names, so that ImageNet weights load as they are."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        stride = width // channels
        self.conv1, self.bn1 = nn.Conv2d(channels, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        narrowing = nn.Conv2d(channels, width, 1, stride, bias=False), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential(*narrowing if stride > 1 else ())

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return change.add_(self.downsample(features)).relu_()


class SecondLook(nn.Module):
    """Scores every pixel of an image whose sides are multiples of `stride`."""

    stride, patch = 16, 1
    margin = 16
    """It sees further than this, but has learnt from small tiles to make little of what lies there."""
    moments: Tensor
    """The second moments of the last features over the training data, for fine-tuning."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        fine, middle, coarse = _WIDTHS
        self.conv1, self.bn1 = nn.Conv2d(3, fine, 7, 2, 3, bias=False), nn.BatchNorm2d(fine)
        self.layer1 = nn.Sequential(_Residual(fine, fine), _Residual(fine, fine))
        self.layer2 = nn.Sequential(_Residual(fine, middle), _Residual(middle, middle))
        self.layer3 = nn.Sequential(_Residual(middle, coarse), _Residual(coarse, coarse))
        self.edges = nn.Conv2d(middle, classes, 1, bias=False)
        self.scores = nn.Conv2d(coarse, classes, 1)
        # On the meta device this would import triton, which crashes a process that has drawn with Mesa.
        self.register_buffer("moments", torch.eye(coarse, device="cpu"))

    def forward(self, image: Tensor) -> Tensor:
        """Logits (batch, classes, y, x) for normalised images, less the margin on every side."""
        return self.score_mosaic(image)[:, :, self.margin : -self.margin, self.margin : -self.margin]

    def score_mosaic(self, mosaic: Tensor) -> Tensor:
        """Logits for the whole of a mosaic."""
        middle, last = self.features(mosaic)
        coarse = functional.interpolate(self.scores(last), scale_factor=2, mode="bilinear")
        return functional.interpolate(coarse + self.edges(middle), mosaic.shape[2:], mode="bilinear")

    def features(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The output of the last two stages, at strides of 8 and 16."""
        middle = self.layer2(self.layer1(functional.max_pool2d(self.bn1(self.conv1(image)), 3, 2, 1).relu_()))
        return middle, self.layer3(middle)
