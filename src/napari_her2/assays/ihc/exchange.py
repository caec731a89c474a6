"""A graded slide for other programs."""

from pathlib import Path

from napari_her2.annotations.qupath import feature, write_geojson
from napari_her2.assays.ihc.result import IhcResult
from napari_her2.assays.invasive import INVASIVE_COLOUR
from napari_her2.guidelines.patches import Grade

GRADE_COLOURS = {
    Grade.ZERO: (70, 110, 220),
    Grade.ONE: (40, 160, 50),
    Grade.ONE_AND_A_HALF: (0, 240, 255),
    Grade.TWO: (250, 220, 40),
    Grade.TWO_AND_A_HALF: (255, 0, 255),
    Grade.THREE: (205, 20, 20),
}
"""The equivocal classes have the two colours that no stain has."""


def export_grades(result: IhcResult, path: Path) -> None:
    """One annotation for each class of the tumour that counts, one for each piece, and the invasive area."""
    origin, patches = result.slide.origin, result.patches
    metadata = {"status": result.state, "slide result": result.headline()}
    features = [
        feature(
            patches.outline(result.shares.grades == grade),
            origin,
            f"HER2 {grade.label}",
            colour,
            {"Share": result.shares.counts[grade] / result.shares.total},
            metadata,
        )
        for grade, colour in GRADE_COLOURS.items()
        if patches and result.shares.counts[grade]
    ]
    for piece in (piece for piece in result.pieces if piece.suspect or not piece.counted):
        name, own = "Possible control" if piece.suspect else "Left out", {"own score": str(piece.score or "none")}
        features.append(feature(piece.outline, origin, name, (90, 90, 90), {}, metadata | own))
    if result.invasive is not None:
        features.append(feature(result.invasive, origin, "Invasive area", INVASIVE_COLOUR, {}, metadata))
    write_geojson(path, features, metadata)
