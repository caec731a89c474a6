"""The tissue that could not be judged, in files for other programs and in the report's pictures."""

from typing import Any

import shapely

from napari_her2.annotations.qupath import feature
from napari_her2.assays.unassessed import ARTEFACT_COLOURS, Unassessed
from napari_her2.geometry.regions import EMPTY, valid_area
from napari_her2.pictures.canvas import Canvas

NOT_ANALYSED = "Not analysed"
"""The class of the outlines in an annotation file whose inside is unlabelled."""


def unassessed_features(
    unassessed: Unassessed, origin: tuple[int, int], metadata: dict[str, str]
) -> list[dict[str, Any] | None]:
    """For each artefact, an annotation of what is listed and not yet looked at. Every section has specks."""
    listed = shapely.union_all([EMPTY, *(entry.outline for entry in unassessed.waiting)])
    return [
        feature(part, origin, NOT_ANALYSED, ARTEFACT_COLOURS[artefact], {}, metadata | {"artefact": artefact})
        for artefact, outline in unassessed.found.items()
        if (part := valid_area(outline, listed)).area
    ]


def outline_unassessed(canvas: Canvas, unassessed: Unassessed) -> None:
    """Draw round each artefact in its colour."""
    for artefact, outline in unassessed.found.items():
        canvas.outline(outline, ARTEFACT_COLOURS[artefact])
