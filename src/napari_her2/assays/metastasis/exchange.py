"""A slide's result for other programs."""

from pathlib import Path

from napari_her2.annotations.masks import write_mask
from napari_her2.annotations.qupath import feature, write_geojson
from napari_her2.assays.metastasis.result import SlideResult
from napari_her2.errors import Her2Error
from napari_her2.geometry.frames import Box
from napari_her2.writing import replacing

TUMOUR_COLOUR = (0, 230, 190)
CANDIDATE_COLOUR = (240, 228, 66)
"""Turquoise and yellow: they differ in blue, which red-green colour-blind readers see, and are unlike H&E and DAB."""
NOT_ANALYSED_COLOUR = (90, 90, 90)
MASK_TUMOUR, MASK_NOT_ANALYSED = 1, 2


def export_geojson(result: SlideResult, path: Path) -> None:
    origin, metadata = result.slide.origin, {"status": result.status, "slide result": result.headline()}
    features = [
        feature(
            deposit.outline,
            origin,
            *(("Tumor", TUMOUR_COLOUR) if deposit.counted else ("Candidate", CANDIDATE_COLOUR)),
            {"Size mm": deposit.size_mm, "Score": deposit.score},
            metadata,
        )
        for deposit in result.finds
    ]
    features.append(feature(result.not_analysed, origin, "Not analysed", NOT_ANALYSED_COLOUR, {}, metadata))
    write_geojson(path, features, metadata)


def export_mask(result: SlideResult, path: Path) -> None:
    slide = result.slide
    if slide.mpp is None:
        raise Her2Error(f"{slide.name} has no pixel size, and so no mask.")
    labels = {
        MASK_NOT_ANALYSED: [result.not_analysed],
        MASK_TUMOUR: [piece.outline for deposit in result.deposits for piece in deposit.pieces],
    }
    description = (
        f"0: no tumour found, {MASK_TUMOUR}: tumour, {MASK_NOT_ANALYSED}: not analysed. Status: {result.status}."
    )
    with replacing(path) as partial:
        write_mask(partial, Box(0, 0, slide.width, slide.height), slide.mpp, labels, description)
