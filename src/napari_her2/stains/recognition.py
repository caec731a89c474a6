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
_BLUEST_LAMP = 1.4  # blue over the stronger of the other colours; DAPI is bluer even through a colour camera
_DARKEST_AND_CLEAREST = 15, 98  # percentiles of brightness, beyond which lie a section's nuclei and its gaps
_DIMMEST_GAPS = 0.2  # of white; anything dimmer holds too few levels to judge
_LEAST_SPREAD = 0.35  # of the range of levels lies under the median; a dark ground leaves under 0.3 there
_LEAST_CROWDED_SPREAD, _HAEMATOXYLIN_BLUE = 0.2, 1.8  # or this, if nuclei pass so many times more blue than green
_TINT_LEVEL, _TINTED_SHARE = 0.04, 0.2  # stains part the colours by this share of the light, in this share of the field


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
    """Whether the pixels are stained tissue with nearly neutral gaps, judged by ratios so that any exposure will do."""
    levels = pixels.astype(np.float32) + white / 255
    brightness = levels.sum(axis=1)
    darkest, clearest = np.percentile(brightness, _DARKEST_AND_CLEAREST)
    nuclei, gaps = (np.median(levels[part], axis=0) for part in (brightness <= darkest, brightness >= clearest))
    if gaps.min() < _DIMMEST_GAPS * white or not _is_stained_in(gaps, levels):
        return False
    dark, usual, bright = np.percentile(levels.max(axis=1), (5, 50, 99))
    _, green, blue = nuclei / gaps
    # Crowded nuclei are as dark a ground as fluorescence has, but they are far bluer than the brightest parts.
    least = _LEAST_CROWDED_SPREAD if blue > _HAEMATOXYLIN_BLUE * green else _LEAST_SPREAD
    return bool(usual - dark > least * (bright - dark))


def _is_section_in_the_dark(pixels: NDArray[Any], white: float) -> bool:
    """Whether the pixels are those of a section inside a dark surround. Glowing nuclei are blue, or grey throughout."""
    lit = (levels := pixels.max(axis=1)) > SURROUND_LEVEL * white
    field = pixels[lit].astype(np.float32)
    if len(field) < _LEAST_FIELD * len(pixels) or not _passes_light(field, white):
        return False
    if not lit.all() and np.median(levels[~lit]) > _MOST_STRAY_LIGHT * np.median(levels[lit]):
        return False
    palest = field[field.min(axis=1) >= np.percentile(field.min(axis=1), 75)]
    return _is_stained_in(np.median(palest, axis=0), field)


def _is_stained_in(light: NDArray[Any], pixels: NDArray[Any]) -> bool:
    """Whether `light` has a colour that a lamp can have, and many of the pixels have another."""
    is_lamp = light.min() > _LAMP_BALANCE * light.max() and light[2] < _BLUEST_LAMP * light[:2].max()
    return bool(is_lamp and np.mean(np.ptp(pixels / light, axis=1) > _TINT_LEVEL) > _TINTED_SHARE)


def _passes_light(pixels: NDArray[Any], white: float) -> bool:
    pale, lit = np.percentile(pixels.min(axis=1), 75), np.percentile(pixels.max(axis=1), 20)
    return bool(pale > _PALE_LEVEL * white and lit > _LIT_LEVEL * white)
