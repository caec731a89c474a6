"""Telling stains and kinds of microscopy apart."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_EOSIN_LEAD = 0.15
_H_AND_E_SHARE = 0.7


def looks_brightfield(pixels: NDArray[Any], white: float) -> bool:
    """Judge RGB pixels (n, 3). Most light passes through a stained section, while fluorescence has a dark ground."""
    pixels = pixels[:: len(pixels) // 20_000 + 1]
    pixels = (
        pixels[pixels.any(axis=1)] if (pixels.min(axis=1) > 0.75 * white).mean() > 0.05 else pixels
    )  # black padding
    return bool(
        np.percentile(pixels.min(axis=1), 75) > 0.3 * white and np.percentile(pixels.max(axis=1), 20) > 0.35 * white
    )


def has_red_signals(places: Iterable[NDArray[np.uint8]]) -> bool:
    """Whether many RGB samples of tissue hold magenta, as in DISH. DAB absorbs blue at least as much as green."""
    densities = (-np.log(pixels + np.float32(16)) for pixels in places)
    magenta = [(d[..., 1] - np.maximum(d[..., 0] + 0.1, d[..., 2]) > 0.16).sum() >= 3 for d in densities]
    return bool(np.mean(magenta) > 0.3)


def looks_like_h_and_e(density: NDArray[np.float64]) -> bool:
    """Judge the optical densities (pixels, RGB) of tissue seen at low power.

    Eosin absorbs green, so in H&E green leads nearly everywhere, even among lymphocytes. Haematoxylin alone
    absorbs red as much, and DAB absorbs blue most. Other pink stains, such as PAS, pass as H&E.
    """
    density = density[density.max(axis=1) > 0.1]
    red, green, blue = density.T
    strongest, colourfulness = density.max(axis=1), np.ptp(density, axis=1)
    black = colourfulness < 0.12 * strongest
    green_or_blue_ink = (red == strongest) & (colourfulness > 0.5)
    lead = ((green - np.maximum(red, blue)) / strongest)[~black & ~green_or_blue_ink]
    return len(lead) > 0.05 * len(density) and bool(np.mean(lead > _EOSIN_LEAD) >= _H_AND_E_SHARE)
