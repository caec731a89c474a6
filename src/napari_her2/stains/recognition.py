"""Telling stains and kinds of microscopy apart."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_her2.stains.eyepiece import SURROUND_LEVEL

_GLASS_LEVEL, _GLASS_SHARE = 0.75, 0.05  # where this share of pixels is this near white, pure black is only padding
_PALE_LEVEL, _LIT_LEVEL = 0.3, 0.35  # of white: in bright-field a quarter pass the first in all colours, 80% in one
_LEAST_FIELD = 0.12  # share of a photograph through an eyepiece that is lit
_LAMP_BALANCE = 0.55  # the weakest colour over the strongest, in the palest quarter of even a dense section
_TINT_LEVEL, _TINTED_SHARE = 0.04, 0.2  # stains part the colours by this share of white, in this share of the field
_MAGENTA_OD, _RED_MARGIN_OD = 0.16, 0.1  # how much more green than blue magenta absorbs; over red it leads by more
_SIGNAL_PIXELS, _DISH_SHARE = 3, 0.3  # magenta pixels that make a signal, and the share of samples with one in DISH
_TISSUE_OD = 0.1  # a paler pixel has too little colour to judge
_GREY_SHARE, _INK_OD = 0.12, 0.5  # spread between the densities: below this share is black, above this density ink
_LEAST_JUDGED = 0.05  # share of the tissue that must be left once black and ink are set aside
_EOSIN_LEAD, _H_AND_E_SHARE = 0.15, 0.7  # green leads by this share of the density, in this share of H&E's pixels


class Stain(StrEnum):
    """What a slide is stained with. The values read as "it looks like ..."."""

    H_AND_E = "H&E"
    DAB = "IHC with membranous or cytoplasmic DAB"  # also the counterstain alone, as on a slide that scores 0
    NUCLEAR_DAB = "IHC with nuclear DAB"
    BRIGHTFIELD_ISH = "bright-field ISH"
    FLUORESCENCE = "fluorescence"
    OTHER = "another stain"


def looks_brightfield(pixels: NDArray[Any], white: float) -> bool:
    """Whether RGB pixels (n, 3) are bright-field: a section passes most light, while fluorescence has a dark ground."""
    pixels = pixels[:: len(pixels) // 20_000 + 1]
    if (pixels.min(axis=1) > _GLASS_LEVEL * white).mean() > _GLASS_SHARE:
        pixels = pixels[pixels.any(axis=1)]
    return _passes_light(pixels, white) or _is_section_in_the_dark(pixels, white)


def _is_section_in_the_dark(pixels: NDArray[Any], white: float) -> bool:
    """Whether the pixels are those of a section inside a dark surround. Glowing nuclei are blue, or grey throughout."""
    field = pixels[pixels.max(axis=1) > SURROUND_LEVEL * white].astype(np.float32)
    if len(field) < _LEAST_FIELD * len(pixels) or not _passes_light(field, white):
        return False
    palest = field[field.min(axis=1) >= np.percentile(field.min(axis=1), 75)]
    lamp = np.median(palest.min(axis=1) / palest.max(axis=1))
    return bool(lamp > _LAMP_BALANCE and np.mean(np.ptp(field, axis=1) > _TINT_LEVEL * white) > _TINTED_SHARE)


def _passes_light(pixels: NDArray[Any], white: float) -> bool:
    pale, lit = np.percentile(pixels.min(axis=1), 75), np.percentile(pixels.max(axis=1), 20)
    return bool(pale > _PALE_LEVEL * white and lit > _LIT_LEVEL * white)


def has_red_signals(places: Iterable[NDArray[np.uint8]]) -> bool:
    """Whether many RGB samples of tissue hold magenta, as in DISH. DAB absorbs blue at least as much as green."""
    densities = (-np.log(pixels + np.float32(16)) for pixels in places)
    magenta = (d[..., 1] - np.maximum(d[..., 0] + _RED_MARGIN_OD, d[..., 2]) > _MAGENTA_OD for d in densities)
    return bool(np.mean([pixels.sum() >= _SIGNAL_PIXELS for pixels in magenta]) > _DISH_SHARE)


def looks_like_h_and_e(density: NDArray[np.float64]) -> bool:
    """Whether the optical densities (pixels, RGB) of tissue seen at low power are those of H&E.

    Eosin absorbs green, so in H&E green leads nearly everywhere, even among lymphocytes. Haematoxylin alone
    absorbs red as much, and DAB absorbs blue most. Other pink stains, such as PAS, pass as H&E.
    """
    density = density[density.max(axis=1) > _TISSUE_OD]
    red, green, blue = density.T
    strongest, colourfulness = density.max(axis=1), np.ptp(density, axis=1)
    black = colourfulness < _GREY_SHARE * strongest
    green_or_blue_ink = (red == strongest) & (colourfulness > _INK_OD)
    lead = ((green - np.maximum(red, blue)) / strongest)[~black & ~green_or_blue_ink]
    return len(lead) > _LEAST_JUDGED * len(density) and bool(np.mean(lead > _EOSIN_LEAD) >= _H_AND_E_SHARE)
