"""Telling stains and kinds of microscopy apart."""

from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_her2.stains.eyepiece import SURROUND_LEVEL

_GLASS_LEVEL, _GLASS_SHARE = 0.75, 0.05  # where this share of pixels is this near white, pure black is only padding
_PALE_LEVEL, _LIT_LEVEL = 0.3, 0.35  # of white: in bright-field a quarter pass the first in all colours, 80% in one
_LEAST_FIELD = 0.12  # share of a photograph through an eyepiece that is lit
_MOST_STRAY_LIGHT = 0.3  # of its light falls on the surround; the haze between glowing nuclei is brighter
_LAMP_BALANCE = 0.55  # the weakest colour over the strongest, in the palest quarter of even a dense section
_DIM_GAPS, _GAP_BALANCE = 0.4, 0.75  # the clearest pixels of a dim section: their share of white, and the same ratio
_LEAST_SPREAD = 0.35  # of the range of levels lies under the median; a dark ground leaves under 0.3 there
_TINT_LEVEL, _TINTED_SHARE = 0.04, 0.2  # stains part the colours by this share of white, in this share of the field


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
    return _passes_light(pixels, white) or _is_dim_section(pixels, white) or _is_section_in_the_dark(pixels, white)


def _is_dim_section(pixels: NDArray[Any], white: float) -> bool:
    """Whether the pixels are dense tissue in a weak light: stained, with nearly neutral gaps and no dark ground."""
    strongest, weakest = pixels.max(axis=1).astype(np.float32), pixels.min(axis=1).astype(np.float32)
    dark, usual, bright = np.percentile(strongest, (5, 50, 99))
    gaps = weakest >= max(np.percentile(weakest, 99), _DIM_GAPS * white)
    if not gaps.any() or usual - dark < _LEAST_SPREAD * (bright - dark):
        return False
    tinted = np.mean(strongest - weakest > _TINT_LEVEL * white) > _TINTED_SHARE
    return bool(tinted and np.median(weakest[gaps] / strongest[gaps]) > _GAP_BALANCE)


def _is_section_in_the_dark(pixels: NDArray[Any], white: float) -> bool:
    """Whether the pixels are those of a section inside a dark surround. Glowing nuclei are blue, or grey throughout."""
    lit = (levels := pixels.max(axis=1)) > SURROUND_LEVEL * white
    field = pixels[lit].astype(np.float32)
    if len(field) < _LEAST_FIELD * len(pixels) or not _passes_light(field, white):
        return False
    if not lit.all() and np.median(levels[~lit]) > _MOST_STRAY_LIGHT * np.median(levels[lit]):
        return False
    palest = field[field.min(axis=1) >= np.percentile(field.min(axis=1), 75)]
    lamp = np.median(palest.min(axis=1) / palest.max(axis=1))
    return bool(lamp > _LAMP_BALANCE and np.mean(np.ptp(field, axis=1) > _TINT_LEVEL * white) > _TINTED_SHARE)


def _passes_light(pixels: NDArray[Any], white: float) -> bool:
    pale, lit = np.percentile(pixels.min(axis=1), 75), np.percentile(pixels.max(axis=1), 20)
    return bool(pale > _PALE_LEVEL * white and lit > _LIT_LEVEL * white)
