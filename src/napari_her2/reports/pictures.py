"""A report's pictures: slides with their results drawn on them. No label or macro photograph is ever read."""

import base64
import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.ihc.exchange import GRADE_COLOURS
from napari_her2.assays.ihc.result import IhcResult
from napari_her2.assays.invasive import INVASIVE_COLOUR
from napari_her2.assays.ish.exchange import COUNTED_COLOUR, PROBE_COLOURS, SKIPPED_COLOUR
from napari_her2.assays.ish.nucleus import Nucleus
from napari_her2.assays.ish.result import FieldResult
from napari_her2.assays.metastasis.exchange import CANDIDATE_COLOUR, NOT_ANALYSED_COLOUR, TUMOUR_COLOUR
from napari_her2.assays.metastasis.result import SlideResult
from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import polygons
from napari_her2.slides.display import Display

Colour = tuple[int, int, int]
_SIDE, _PORTRAIT = 1100, 150


@dataclass(frozen=True)
class Picture:
    source: str
    """A data URL."""
    bar: str
    """The length of its scale bar, in words."""
    bar_percent: float


class _Canvas:
    def __init__(self, display: Display, box: Box, side: int = _SIDE) -> None:
        self.box, self.scale, self._mpp = box, side / max(box.shape), display.slide.mpp
        self.pixels: NDArray[Any] = display.picture(box, side).copy()

    def outline(self, regions: Any, colour: Colour, width: int = 2) -> None:
        if parts := polygons(regions):
            rings = [self.place(shapely.get_coordinates(ring), 8) for ring in shapely.get_rings(parts)]
            cv2.polylines(self.pixels, rings, True, colour, width, cv2.LINE_AA, 3)

    def place(self, points: Any, fineness: int = 1) -> NDArray[np.int32]:
        return np.asarray(np.rint(((np.asarray(points) - self.box[:2]) * self.scale - 0.5) * fineness), np.int32)

    def picture(self) -> Picture:
        length = self.box.width * (self._mpp or 1)
        power = 10 ** math.floor(math.log10(length / 4))
        bar = max(power * factor for factor in (1, 2, 5) if power * factor <= length / 4)
        words = f"{bar:g} pixels" if self._mpp is None else f"{bar:g} µm" if bar < 1000 else f"{bar / 1000:g} mm"
        encoded = cv2.imencode(".jpg", self.pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
        return Picture(
            f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}", words, 100 * bar / length
        )


def nodes_picture(display: Display, result: SlideResult) -> Picture:
    canvas = _Canvas(display, display.slide.scanned)
    if result.coverage.region or result.coverage.gaps:
        canvas.outline(result.not_analysed, NOT_ANALYSED_COLOUR)
    for finds, colour in ((result.candidates, CANDIDATE_COLOUR), (result.deposits, TUMOUR_COLOUR)):
        canvas.outline([find.outline for find in finds], colour, 3)
    return canvas.picture()


def ihc_picture(display: Display, result: IhcResult) -> Picture:
    canvas = _Canvas(display, display.slide.scanned)
    if (patches := result.patches) is not None:
        rows, columns = (
            np.floor(((np.arange(length) + 0.5) / canvas.scale + start) / patches.step).astype(int) - first + 1
            for length, start, first in zip(canvas.pixels.shape, canvas.box[1::-1], patches.box[1::-1], strict=False)
        )
        grades = np.pad(result.shares.grades, 1).take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        for grade, colour in GRADE_COLOURS.items():
            canvas.pixels[grades == grade] = 0.5 * canvas.pixels[grades == grade] + 0.5 * np.array(colour)
    canvas.outline([result.invasive], INVASIVE_COLOUR)
    for piece in (piece for piece in result.pieces if piece.score and result.pieces[1:]):
        x, y = canvas.place(piece.bounds[:2]).tolist()
        cv2.putText(
            canvas.pixels, str(piece.number), (x + 4, y + 24), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (0, 0, 0), 2, cv2.LINE_AA
        )
    return canvas.picture()


def field_picture(display: Display, field: FieldResult) -> Picture:
    outlines = [nucleus.outline for nucleus in field.nuclei]
    box = (
        Box.around(shapely.total_bounds(outlines)).grown(60).clipped(display.slide.scanned)
        if outlines
        else display.slide.scanned
    )
    canvas = _Canvas(display, box)
    canvas.outline([n.outline for n, skip in field.nuclei.items() if skip], SKIPPED_COLOUR, 1)
    canvas.outline(
        [n.outline for n, skip in field.nuclei.items() if not skip], COUNTED_COLOUR, 1 + (len(outlines) < 500)
    )
    canvas.outline([field.invasive], INVASIVE_COLOUR)
    return canvas.picture()


def portrait(display: Display, nucleus: Nucleus) -> str:
    canvas = _Canvas(display, Box.portrait(nucleus.bounds).clipped(display.slide.grids[0].box), _PORTRAIT)
    canvas.outline([nucleus.outline], COUNTED_COLOUR, 1)
    for signal in nucleus.signals:
        (x, y), reach = canvas.place(signal[:2]).tolist(), 8 * (1 + (signal.copies > 1))
        if signal.probe:
            cv2.rectangle(canvas.pixels, (x - reach, y - reach), (x + reach, y + reach), PROBE_COLOURS[1], 1)
        else:
            cv2.circle(canvas.pixels, (x, y), reach, PROBE_COLOURS[0], 1, cv2.LINE_AA)
    return canvas.picture().source
