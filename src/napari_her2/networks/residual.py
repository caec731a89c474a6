"""A light encoder's block: that of ConvNeXt, in a form whose normalisation folds away and that needs no padding."""

from torch import Tensor, nn

EXPANSION = 4


class ResidualBlock(nn.Module):
    """Its output is smaller than its input by `kernel // 2` cells on every side."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.trim = kernel // 2
        # Dilation means nothing to a 1x1 kernel, but without it torch takes a slower path on one thread.
        self.branch = nn.Sequential(
            nn.Conv2d(width, width, kernel, groups=width, bias=False),
            nn.BatchNorm2d(width),
            nn.Conv2d(width, EXPANSION * width, 1, dilation=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(EXPANSION * width, width, 1, dilation=2),
        )

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.branch(features)
        return change.add_(self.shortcut(features))

    def shortcut(self, features: Tensor) -> Tensor:
        inner = slice(self.trim, -self.trim)  # cut with channels last, or the gradient would come back in another order
        return features.permute(0, 2, 3, 1)[:, inner, inner].permute(0, 3, 1, 2)
