"""A counted field for other programs."""

from pathlib import Path

from napari_her2.annotations.qupath import feature, write_geojson
from napari_her2.assays.invasive import INVASIVE_COLOUR
from napari_her2.assays.ish.result import FieldResult, IshResult

COUNTED_COLOUR, SKIPPED_COLOUR = (0, 200, 160), (150, 150, 150)
PROBE_COLOURS = ((255, 150, 0), (0, 200, 255))
"""Of the marks on HER2 and CEN17, whatever the kit: orange and sky blue, which colour-blind readers tell apart."""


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
