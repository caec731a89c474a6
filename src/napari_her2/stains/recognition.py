"""Telling H&E from other stains."""

import numpy as np
from numpy.typing import NDArray

_EOSIN_LEAD = 0.15
_H_AND_E_SHARE = 0.7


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
