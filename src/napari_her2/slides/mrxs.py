"""What a 3DHISTECH slide says about itself beyond what OpenSlide makes of it: dyes and focal planes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from napari_her2.slides.slide import Slide
from napari_her2.stains.dyes import dye_colour

_FULLER = 1.5  # a counterstain fills at least this many times as much of its channel as a probe does


def is_fluorescence(stated: Mapping[str, str]) -> bool:
    """Whether OpenSlide's properties are those of an MRXS of dyes, whose unscanned parts must be black."""
    return "FLUOR" in stated.get("mirax.GENERAL.SLIDE_TYPE", "")


def described(slide: Slide, stated: Mapping[str, str]) -> Slide:
    """Name the channels after their filters, and count the planes that OpenSlide passes over."""
    slide = replace(slide, unread_planes=max(0, len(_sections(stated, "Microscope focus level")) - 1))
    # Three filters share the samples of one image. Any more are in images that OpenSlide does not read.
    filters = {
        int(stated[f"{section}.STORING_CHANNEL_NUMBER"]): stated.get(f"{section}.FILTER_NAME", "")
        for section in _sections(stated, "Slide filter level")
        if is_fluorescence(stated) and stated.get(f"{section}.DATA_IN_THIS_FILTER_LEVEL", "0").endswith("0")
    }
    if not filters:
        return slide
    names = [filters.get(sample, "") for sample in range(3)]
    # Readers disagree on whether the samples count from red or from blue. The counterstain shows which it is.
    pixels = slide.sample().astype(np.float32)
    first, _, last = (pixels.mean(axis=0) / np.maximum(np.percentile(pixels, 99.9, axis=0), 32)).tolist()
    blue = [dye_colour(name) == "blue" for name in names]
    if blue[0] == blue[2] or max(first, last) <= _FULLER * min(first, last):
        names = ["", names[1], ""]
    elif blue[0] != (first > last):
        names.reverse()
    return replace(slide, channels=tuple(name or f"channel {n}" for n, name in enumerate(names, 1)))


def _sections(stated: Mapping[str, str], name: str) -> list[str]:
    """The prefix of the properties of each value along one of the slide's dimensions."""
    keys = [key.removesuffix("_NAME") for key, value in stated.items() if value == name and ".HIER_" in key]
    return [f"mirax.{stated.get(f'{key}_VAL_{n}_SECTION')}" for key in keys for n in range(int(stated[f"{key}_COUNT"]))]
