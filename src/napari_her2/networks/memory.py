"""What a model keeps of its training data, so that fine-tuning without that data does not make it forget."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Memory:
    """The input of conv6 at a sample of training pixels. No image can be read from it directly."""

    features: Tensor
    """Place, channel, 3, 3; in 8 bits."""
    scale: Tensor
    """Of each channel."""
    labels: Tensor
