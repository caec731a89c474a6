"""A graded slide for other programs."""

from pathlib import Path

import cv2
import numpy as np

from napari_her2.annotations.qupath import feature, write_geojson
from napari_her2.assays.exchange import outline_unassessed, unassessed_features
from napari_her2.assays.ihc.result import IhcResult
from napari_her2.assays.invasive import INVASIVE_COLOUR
from napari_her2.guidelines.patches import Grade
from napari_her2.pictures.canvas import Canvas
from napari_her2.slides.display import Display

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
    """One annotation for each class of the tumour that counts, and for pieces, the invasive area and artefacts."""
    origin, patches = result.slide.origin, result.patches
    metadata = {"status": result.review_state, "slide result": result.headline()}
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
    write_geojson(path, features + unassessed_features(result.unassessed, origin, metadata), metadata)


def ihc_picture(display: Display, result: IhcResult) -> Canvas:
    """The slide with the tumour that counts coloured by class, and its pieces numbered."""
    canvas = Canvas(display, display.slide.scanned)
    if (patches := result.patches) is not None:
        rows, columns = (
            np.floor(((np.arange(length) + 0.5) / canvas.scale + start) / patches.step).astype(int) - first + 1
            for length, start, first in zip(canvas.pixels.shape, canvas.box[1::-1], patches.box[1::-1], strict=False)
        )
        grades = np.pad(result.shares.grades, 1).take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        for grade, colour in GRADE_COLOURS.items():
            canvas.pixels[grades == grade] = 0.5 * canvas.pixels[grades == grade] + 0.5 * np.array(colour)
    outline_unassessed(canvas, result.unassessed)
    canvas.outline([result.invasive], INVASIVE_COLOUR)
    for piece in (piece for piece in result.pieces if piece.score and result.pieces[1:]):
        x, y = canvas.place(piece.bounds[:2]).tolist()
        cv2.putText(
            canvas.pixels, str(piece.number), (x + 4, y + 24), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (0, 0, 0), 2, cv2.LINE_AA
        )
    return canvas
