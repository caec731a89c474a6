"""A counted field for other programs."""

from pathlib import Path
from typing import Protocol

from napari_her2.annotations.qupath import feature, write_geojson
from napari_her2.geometry.frames import Box
from napari_her2.ish.result import FieldResult, IshResult
from napari_her2.review.invasive import INVASIVE_COLOUR

COUNTED_COLOUR, SKIPPED_COLOUR = (0, 200, 160), (150, 150, 150)
PROBE_COLOURS = ((255, 150, 0), (0, 200, 255))
"""Of the marks on HER2 and CEN17, whatever the kit: orange and sky blue, which colour-blind readers tell apart."""


class Bounded(Protocol):
    @property
    def bounds(self) -> tuple[float, float, float, float]: ...


def portrait_box(subject: Bounded, canvas: Box, least_width: float = 0) -> Box:
    """A square around a nucleus or a deposit, for a gallery."""
    left, top, right, bottom = subject.bounds
    x, y, half = (left + right) / 2, (top + bottom) / 2, 0.6 * max(right - left, bottom - top, least_width)
    return Box.around((x - half, y - half, x + half, y + half)).clipped(canvas)


def export_nuclei(result: IshResult, field: FieldResult, path: Path) -> None:
    origin, metadata = field.slide.origin, {"status": result.state, "case result": result.headline()}
    features = [
        feature(
            nucleus.outline,
            origin,
            *(("Skipped nucleus", SKIPPED_COLOUR) if skip else ("Counted nucleus", COUNTED_COLOUR)),
            dict(zip(("Number", "HER2", "CEN17"), (nucleus.number, *nucleus.counts), strict=True)),
            {"status": result.state} | ({"reason": skip.value} if skip else {}),
        )
        for nucleus, skip in field.nuclei.items()
    ]
    if field.invasive is not None:
        features.append(feature(field.invasive, origin, "Invasive area", INVASIVE_COLOUR, {}, metadata))
    write_geojson(path, features, metadata)
