"""The soft-weight softmax loss (Equations 4 to 8 of the DSL-FCN2s paper)."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

CORE_WEIGHT = 2.0
BAND_WEIGHT = 1.5
BACKGROUND_WEIGHT = 1.0


def soft_weights(annotations: NDArray[np.integer], radius: int = 2) -> NDArray[np.float32]:
    """Weigh the pixels of a label image in which each annotation has its own number and 0 is background.

    Each annotation is eroded and dilated on its own by a disc of `radius` pixels, so the line between two
    that touch is band, not core. The paper does not give its radius.
    """
    disc = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius
    lowest = ndimage.minimum_filter(annotations, footprint=disc, mode="nearest")
    highest = ndimage.maximum_filter(annotations, footprint=disc, mode="nearest")
    weights = np.where(highest > 0, BAND_WEIGHT, BACKGROUND_WEIGHT).astype(np.float32)
    weights[(lowest > 0) & (lowest == highest)] = CORE_WEIGHT
    return weights


def pixel_losses(logits: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """Return each pixel's weighted cross-entropy. The paper's Equation 8 is the plain mean of these."""
    return weights * functional.cross_entropy(logits, target, reduction="none")
