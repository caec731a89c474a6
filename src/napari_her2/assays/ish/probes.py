"""Which channels of an image show the nuclei and the two probes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_her2.errors import KitError
from napari_her2.guidelines.kits import Kit
from napari_her2.inference.clearing import WithoutSurround, eyepiece_of
from napari_her2.slides.brightfield import Brightfield, to_8_bit
from napari_her2.slides.slide import Slide
from napari_her2.stains.density import optical_density
from napari_her2.stains.dyes import dye_colour, probe_named
from napari_her2.stains.recognition import looks_like_h_and_e

_STAINED_OD = 0.25  # optical density below which a pixel is glass or a tint
_PURPLE_RATIO = 1.1  # green over red density of the darkest specks; silver and blue nuclei stay below it
_EOSIN_PERCENTILES, _EOSIN_LEADS_OD = (8, 50), (0.03, 0.2)  # green over red: a little nearly everywhere, mostly much
_DAB_LEAD_OD, _DAB_SHARE = 0.3, 0.02  # brown absorbs this much more blue than red; IHC has this share of such pixels


@dataclass(frozen=True)
class Probes:
    """Where the HER2 and CEN17 probes are to be found in one image."""

    names: tuple[str, str]  # of HER2 and CEN17: "black" and "red" in DISH, else the names of their channels
    channels: tuple[int, int, int] | None  # of HER2, CEN17 and the counterstain; None in bright-field


def find_probes(slide: Slide, kit: Kit) -> Probes:
    """Match a kit's colours to a slide's channels, or raise a `KitError` if the kit cannot be the one used."""
    brightfield, names = not slide.is_fluorescence, slide.stated_channels
    if kit.brightfield != brightfield:
        kinds = ("fluorescence", "bright-field")
        raise KitError(
            f"{slide.name} is a {kinds[brightfield]} image, and the kit {kit.label} is for {kinds[kit.brightfield]}."
        )
    if brightfield:
        if stain := _other_stain(slide):
            raise KitError(f"{slide.name} looks like {stain}, which has no signals to count.")
        if {kit.her2, kit.cen17} != {"black", "red"}:
            raise KitError("In bright-field, one probe must be black and the other red.")
        return Probes((kit.her2, kit.cen17), None)
    if len(names) < 3:
        raise KitError(f"{slide.name} lacks channels: FISH needs the counterstain and both probes, opened together.")
    her2, cen17 = _channel(slide, kit.her2, "HER2"), _channel(slide, kit.cen17, "CEN17")
    if her2 == cen17:
        raise KitError(f"HER2 and CEN17 would both be read from the channel '{names[her2]}' of {slide.name}.")
    others = [index for index in range(len(names)) if index not in (her2, cen17)]
    named = kit.counterstain or others[1:] or "blue" in map(dye_colour, names)
    counterstain = _channel(slide, kit.counterstain or "dapi", "the counterstain") if named else others[0]
    if counterstain not in others:
        raise KitError(f"The channel '{names[counterstain]}' is the counterstain, and cannot be a probe too.")
    return Probes((names[her2], names[cen17]), (her2, cen17, counterstain))


def _other_stain(slide: Slide) -> str | None:
    """Name the stain if it is plainly not DISH. Densities are against white, as an H&E field may show no glass."""
    pixels = _field_pixels(slide)
    density = optical_density(pixels[:: len(pixels) // 20_000 + 1], np.full(3, 245.0))
    stained = density[density.max(axis=1) > _STAINED_OD]
    # In DISH, however pink its cytoplasm, the nuclei are blue or the darkest specks black.
    lead, darkest = stained[:, 1] - stained[:, 0], stained[np.argsort(stained[:, 0])[-len(stained) // 500 - 1 :]]
    purple = len(stained) and np.median(darkest[:, 1] / np.maximum(darkest[:, 0], 0.01)) > _PURPLE_RATIO
    if looks_like_h_and_e(stained) and purple and (np.percentile(lead, _EOSIN_PERCENTILES) > _EOSIN_LEADS_OD).all():
        return "H&E"
    red, green, blue = (density - np.percentile(density, 10, axis=0)).T
    brown = (blue > red + _DAB_LEAD_OD) & (blue > green) & (red > _STAINED_OD)
    return "IHC" if brown.mean() > _DAB_SHARE else None


def _field_pixels(slide: Slide) -> NDArray[np.uint8]:
    """Sample the RGB pixels (n, 3) of a bright-field image, apart from the surround of an eyepiece."""
    image = Brightfield(slide)
    if (eyepiece := eyepiece_of(image)) is None:
        return to_8_bit(slide.sample(), slide.white)
    grid = image.grids[-1]
    pixels = WithoutSurround(image, eyepiece).read(len(image.grids) - 1, grid.box).values
    return np.asarray(pixels[~eyepiece.surround(grid.box, grid.step)])


def _channel(slide: Slide, wanted: str, role: str) -> int:
    names, wanted = [name.lower() for name in slide.stated_channels], wanted.lower()
    colour, probes = dye_colour(wanted), list(map(probe_named, slide.stated_channels))
    # A channel that is named after the other probe contradicts the kit's colour.
    coloured = [index for index, probe in enumerate(probes) if colour and probe in (None, role)]
    for matches in (
        [index for index, name in enumerate(names) if name == wanted],
        [index for index in range(len(names)) if wanted == str(index + 1)],
        [index for index in coloured if wanted in names[index]],
        [index for index in coloured if dye_colour(names[index]) == colour],
        [index for index in coloured if probes[index] == role and not dye_colour(names[index])],
    ):
        if len(matches) == 1:
            return matches[0]
    listed = ", ".join(f"{number}: {name}" for number, name in enumerate(slide.stated_channels, 1))
    raise KitError(
        f"No single channel of {slide.name} is '{wanted}': name the one of {role}, or its number ({listed})."
    )
