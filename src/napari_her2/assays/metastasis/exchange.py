"""A slide's result for other programs."""

from pathlib import Path
from typing import Any

from napari_her2.annotations.masks import write_mask
from napari_her2.annotations.qupath import feature, write_geojson
from napari_her2.assays.exchange import NOT_ANALYSED, outline_unassessed, unassessed_features
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.geometry.frames import Box
from napari_her2.pictures.canvas import Canvas
from napari_her2.slides.display import Display
from napari_her2.writing import replacing

TUMOUR_COLOUR = (0, 230, 190)
CANDIDATE_COLOUR = (240, 228, 66)
"""Turquoise and yellow: they differ in blue, which red-green colour-blind readers see, and are unlike H&E and DAB."""
NODE_COLOUR = (20, 60, 160)
NOT_ANALYSED_COLOUR = (90, 90, 90)
NODE = "Node outline"
MASK_TUMOUR, MASK_NOT_ANALYSED = 1, 2


def export_geojson(result: NodeResult, path: Path) -> None:
    """Write the deposits, the candidates, the nodes and what was not analysed, for QuPath."""
    origin, metadata = result.slide.origin, {"status": result.review_state, "slide result": result.headline()}
    features = [
        feature(
            deposit.outline,
            origin,
            *(("Tumor", TUMOUR_COLOUR) if deposit.counted else ("Candidate", CANDIDATE_COLOUR)),
            _known({"Size mm": deposit.size_mm, "Score": deposit.score, "Cells": deposit.cells}),
            metadata | _known({"place": result.whereabouts(deposit) or None}),
        )
        for deposit in result.finds
    ]
    for node in result.nodes:
        measures = _known({"Number": node.number, "Size mm": node.size_mm, "Cells": node.cells})
        features.append(feature(node.outline, origin, NODE, NODE_COLOUR, measures, metadata | {"node": node.line()}))
    features.append(feature(result.not_analysed, origin, NOT_ANALYSED, NOT_ANALYSED_COLOUR, {}, metadata))
    features += unassessed_features(result.unassessed, origin, metadata)
    write_geojson(path, features, metadata)


def export_mask(result: NodeResult, path: Path) -> None:
    """Write an image of the slide's size that marks the deposits, and what was not analysed."""
    slide = result.slide
    labels = {
        MASK_NOT_ANALYSED: [result.not_analysed, result.unassessed.open],
        MASK_TUMOUR: [piece.outline for deposit in result.deposits for piece in deposit.pieces],
    }
    description = (
        f"0: no tumour found, {MASK_TUMOUR}: tumour, {MASK_NOT_ANALYSED}: not analysed. Status: {result.review_state}."
    )
    with replacing(path) as partial:
        write_mask(partial, Box(0, 0, slide.width, slide.height), slide.mpp, labels, description)


def nodes_picture(display: Display, result: NodeResult) -> Canvas:
    """The slide with its numbered nodes, deposits, candidates, artefacts and unanalysed parts outlined."""
    canvas = Canvas(display, display.slide.scanned)
    if result.coverage.region or result.coverage.gaps:
        canvas.outline(result.not_analysed, NOT_ANALYSED_COLOUR)
    outline_unassessed(canvas, result.unassessed)
    for finds, colour in ((result.candidates, CANDIDATE_COLOUR), (result.deposits, TUMOUR_COLOUR)):
        canvas.outline([find.outline for find in finds], colour, 3)
    for node in result.nodes:
        canvas.outline(node.outline, NODE_COLOUR)
        canvas.label(node.point, str(node.number), NODE_COLOUR)
    return canvas


def _known(values: dict[str, Any]) -> dict[str, Any]:
    """QuPath fails on a null."""
    return {name: value for name, value in values.items() if value is not None}
