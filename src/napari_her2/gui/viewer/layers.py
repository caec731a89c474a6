"""A slide as napari's image layers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_her2.slides.display import Display
from napari_her2.stains.dyes import channel_colours

if TYPE_CHECKING:
    from napari_her2.results.case import Case

SOURCE = "napari-her2 slide"
"""The key of a `SlideSource` in the metadata of each layer that shows a slide."""

LayerData = tuple[Any, dict[str, Any], str]


@dataclass(eq=False)
class SlideSource:
    """The slide that a layer shows."""

    display: Display
    case: "Case | None" = None
    """Where the slide was opened as part of a case."""


def image_layers(source: SlideSource, unit: str) -> list[LayerData]:
    """One layer for a colour slide, else one for each channel."""
    slide = source.display.slide
    common = {"multiscale": True, "cache": False, "metadata": {SOURCE: source}}
    dimensions = 2 + (slide.planes > 1)
    common |= {"scale": scale_of(slide.mpp, dimensions), "units": ("pixel", unit, unit)[-dimensions:]}
    if slide.is_rgb:
        white = max(float(source.display.brightest.max()), 16) if source.display.is_dark else 255
        settings = {"name": slide.name, "rgb": True, "contrast_limits": (0, white), "interpolation2d": "linear"}
        return [(source.display.arrays(), common | settings, "image")]
    layers: list[LayerData] = []
    several = len(slide.channels) > 1
    for index, (name, values, colour) in enumerate(
        zip(slide.channels, slide.sample().T, channel_colours(slide.channels), strict=True)
    ):
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0, 1)
        settings = {
            "name": f"{slide.name}: {name}" if several else slide.name,
            "rgb": False,
            "colormap": colour if several else "gray",
            "blending": "additive" if several else "translucent",
            "contrast_limits": (low, high) if high > low else (min(low, 0), max(high, 1)),
        }
        layers.append((source.display.arrays(index), common | settings, "image"))
    return layers


def scale_of(mpp: float | None, dimensions: int) -> tuple[float, ...]:
    """A layer's scale, in microns where the pixel size is known."""
    return (1, mpp or 1, mpp or 1)[-dimensions:]


def unit_of(mpp: float | None) -> str:
    """The unit that goes with `scale_of`."""
    return "um" if mpp else "pixel"


def share_unit(layers: Iterable[Any], unit: Any) -> None:
    """One layer in another unit would turn units off for all, so hidden slides borrow that of the one shown.

    napari warns as it inserts such a layer, before any plugin hears of it, so this comes first.
    """
    for layer in layers:
        if SOURCE in layer.metadata:
            layer.units = (*layer.units[:-2], unit, unit)
