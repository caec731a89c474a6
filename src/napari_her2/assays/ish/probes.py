"""Which channels of an image show the nuclei and the two probes."""

from dataclasses import dataclass

from napari_her2.assays.staining import stain_of
from napari_her2.errors import KitError
from napari_her2.guidelines.kits import Kit
from napari_her2.slides.slide import Slide
from napari_her2.stains.dyes import dye_colour, probe_named
from napari_her2.stains.recognition import Stain

_OTHER_STAINS: dict[Stain | None, str] = {Stain.H_AND_E: "H&E", Stain.DAB: "IHC", Stain.NUCLEAR_DAB: "IHC"}
_recognised: dict[tuple[str, float | None], Stain | None] = {}
"""By identity and pixel size. A request is checked several times, and each would add a tenth to a count."""
_MOST_RECOGNISED = 256  # more than the fields of any case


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


def stain_refusal(slide: Slide) -> str | None:
    """Why a slide should not be counted, if it is recognised as H&E or IHC. A person may overrule that."""
    if (key := (slide.identity, slide.mpp)) not in _recognised:
        if len(_recognised) >= _MOST_RECOGNISED:
            _recognised.clear()
        _recognised[key] = stain_of(slide)
    name = _OTHER_STAINS.get(_recognised[key])
    return name and f"{slide.name} looks like {name}, which has no signals to count."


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
