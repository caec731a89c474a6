"""Counted fields for other programs and for the report."""

import math
from pathlib import Path

import cv2
import numpy as np
import shapely

from napari_her2.annotations.masks import write_mask
from napari_her2.annotations.qupath import feature, write_geojson
from napari_her2.assays.exchange import outline_unassessed, unassessed_features
from napari_her2.assays.invasive import INVASIVE_COLOUR
from napari_her2.assays.ish.nucleus import Nucleus
from napari_her2.assays.ish.result import FieldResult, IshResult
from napari_her2.assays.ish.tally import Tally
from napari_her2.geometry.frames import Box
from napari_her2.pictures.canvas import Canvas
from napari_her2.pictures.plots import Axes
from napari_her2.slides.display import Display
from napari_her2.writing import replacing

COUNTED_COLOUR, SKIPPED_COLOUR = (0, 200, 160), (150, 150, 150)
PROBE_COLOURS = ((255, 150, 0), (0, 200, 255))
"""Of the marks on HER2 and CEN17, whatever the kit: orange and sky blue, which colour-blind readers tell apart."""
_PORTRAIT_PX = 150
_MOST_HER2, _MOST_CEN17 = 30, 12  # signals per nucleus; higher counts are drawn at these


def export_nuclei(result: IshResult, field: FieldResult, path: Path) -> None:
    """Write an image's nuclei with their counts, its invasive area and its artefacts, for QuPath."""
    origin, metadata = field.slide.origin, {"status": result.review_state, "case result": result.headline()}
    features = [
        feature(
            nucleus.outline,
            origin,
            *(("Skipped nucleus", SKIPPED_COLOUR) if skip else ("Counted nucleus", COUNTED_COLOUR)),
            dict(zip(("Number", "HER2", "CEN17"), (nucleus.number, *nucleus.counts), strict=True)),
            {"status": result.review_state} | ({"reason": skip.value} if skip else {}),
        )
        for nucleus, skip in field.nuclei.items()
    ]
    if field.invasive is not None:
        features.append(feature(field.invasive, origin, "Invasive area", INVASIVE_COLOUR, {}, metadata))
    write_geojson(path, features + unassessed_features(field.unassessed, origin, metadata), metadata)


def export_numbers(field: FieldResult, path: Path) -> None:
    """Write an image of the field's size in which each nucleus has its number."""
    labels = {nucleus.number: [nucleus.outline] for nucleus in field.nuclei}
    slide = field.slide
    with replacing(path) as partial:
        write_mask(partial, Box(0, 0, slide.width, slide.height), slide.mpp, labels, "Nuclei by number.")


def field_picture(display: Display, field: FieldResult) -> Canvas:
    """The part of an image that holds nuclei or artefacts, with those outlined."""
    outlines = [nucleus.outline for nucleus in field.nuclei]
    scanned = display.slide.scanned
    box = (
        Box.around(shapely.total_bounds([*outlines, field.unassessed.outline])).grown(60).clipped(scanned)
        if outlines
        else scanned
    )
    canvas, width = Canvas(display, box), 2 if len(outlines) < 500 else 1
    canvas.outline([n.outline for n, skip in field.nuclei.items() if skip], SKIPPED_COLOUR, 1)
    canvas.outline([n.outline for n, skip in field.nuclei.items() if not skip], COUNTED_COLOUR, width)
    outline_unassessed(canvas, field.unassessed)
    canvas.outline([field.invasive], INVASIVE_COLOUR)
    return canvas


def portrait(display: Display, nucleus: Nucleus) -> Canvas:
    """One nucleus, enlarged, with its signals marked."""
    canvas = Canvas(display, Box.square_around(nucleus.bounds).clipped(display.slide.grids[0].box), _PORTRAIT_PX)
    canvas.outline([nucleus.outline], COUNTED_COLOUR, 1)
    for signal in nucleus.signals:
        (x, y), reach = canvas.place(signal[:2]).tolist(), 8 * (1 + (signal.copies > 1))
        if signal.probe:
            cv2.rectangle(canvas.pixels, (x - reach, y - reach), (x + reach, y + reach), PROBE_COLOURS[1], 1)
        else:
            cv2.circle(canvas.pixels, (x, y), reach, PROBE_COLOURS[0], 1, cv2.LINE_AA)
    return canvas


def counts_plot(tally: Tally, width: int, height: int) -> str:
    """Plot HER2 against CEN17 as SVG. A disc's area is its number of nuclei; dashes mark the guideline's limits."""
    counts = np.minimum(tally.counts, (_MOST_HER2, _MOST_CEN17))
    up, across = np.maximum(counts.max(axis=0, initial=0) + 1, (8, 5)).tolist()
    names = [
        f"{name} per nucleus" + f" ({most}: or more)" * (end > most)
        for name, end, most in (("CEN17", across, _MOST_CEN17), ("HER2", up, _MOST_HER2))
    ]
    axes, dashed = Axes(width, height, (names[0], across), (names[1], up)), 'stroke-dasharray="4,3"'
    for points in ([(0, 0), (min(across, up / 2), min(2 * across, up))], [(0, 4), (across, 4)], [(3, 6), (across, 6)]):
        axes.line(points, "#777777", dashed)
    pairs, nuclei = np.unique(counts, axis=0, return_counts=True)
    for (her2, cen17), count, amplified in zip(pairs, nuclei, Tally(pairs).amplified, strict=True):
        (x, y), radius = axes.place(cen17, her2), max(2, 9 * math.sqrt(count / nuclei.max()))
        colour = "#d55e00" if amplified else "#0072b2"
        axes.parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}" fill="{colour}" fill-opacity="0.75"/>')
    return axes.svg()
