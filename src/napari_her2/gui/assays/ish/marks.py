"""Nuclei and their signals, drawn over the image and in the gallery."""

from functools import lru_cache

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPen, QPixmap, QPolygonF, QTransform

from napari_her2.assays.ish.exchange import COUNTED_COLOUR, PROBE_COLOURS, SKIPPED_COLOUR
from napari_her2.assays.ish.nucleus import Nucleus, Probe
from napari_her2.assays.ish.result import FieldResult
from napari_her2.geometry.frames import Box
from napari_her2.gui.viewer.painting import pixmap, polyline, untinted
from napari_her2.slides.display import Display

THUMBNAIL = 63
_MOST_OUTLINES = 700
_SMALLEST_MARKED = 45
"""On screen, in pixels. Marks would hide the signals of a smaller nucleus."""
CURRENT = QColor("#ffd400")
SYMBOLS = {Probe.HER2: "○", Probe.CEN17: "□"}


class Marks:
    """Draws an image's nuclei and signals. `blind` hides all that would give the first count away."""

    def __init__(self, field: FieldResult, blind: bool) -> None:
        self._field, self._blind = field, blind
        self._nuclei = list(field.nuclei)
        self._points = np.array([nucleus.point for nucleus in self._nuclei]).reshape(-1, 2)

    def paint(self, painter: QPainter, to_screen: QTransform, current: Nucleus | None) -> None:
        """Outline the nuclei on screen, and mark their signals where there is room."""
        width = self._field.nucleus_px or 50
        view = to_screen.inverted()[0].mapRect(QRectF(painter.viewport())).adjusted(-width, -width, width, width)
        x, y = self._points.T
        inside = (x > view.left()) & (x < view.right()) & (y > view.top()) & (y < view.bottom())
        shown = [self._nuclei[index] for index in np.flatnonzero(inside)]
        if len(shown) > _MOST_OUTLINES:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
            painter.setPen(QPen(QColor(*COUNTED_COLOUR), 2))
            counted = [QPointF(*n.point) for n in shown if self._blind or not self._field.nuclei[n]]
            painter.drawPoints(to_screen.map(QPolygonF(counted)))
            shown = []
        size = width * abs(to_screen.determinant()) ** 0.5
        for nucleus in shown:
            marked = size > _SMALLEST_MARKED and not self._field.nuclei[nucleus]
            self._paint(painter, to_screen, nucleus, size if marked else 0)
        if current in self._field.nuclei and current is not None:
            self._paint(painter, to_screen, current, max(size, 1), CURRENT)

    def icon(self, display: Display, nucleus: Nucleus) -> QIcon:
        """A nucleus's picture for the gallery."""
        return _icon(display, nucleus, self._colour(nucleus).rgb())

    def _colour(self, nucleus: Nucleus) -> QColor:
        return QColor(*(SKIPPED_COLOUR if self._blind or self._field.nuclei.get(nucleus) else COUNTED_COLOUR))

    def _paint(
        self, painter: QPainter, to_screen: QTransform, nucleus: Nucleus, size: float, colour: QColor | None = None
    ) -> None:
        painter.setPen(QPen(colour or self._colour(nucleus), 3 if colour else 2 if size and not self._blind else 1))
        painter.drawPolyline(to_screen.map(_outline(nucleus)))
        if size and not self._blind:
            _paint_signals(painter, to_screen, nucleus, float(np.clip(size / 16, 4, 16)))


def _paint_signals(painter: QPainter, to_screen: QTransform, nucleus: Nucleus, radius: float) -> None:
    """HER2 in circles and CEN17 in squares, with the estimate beside a cluster."""
    for signal in nucleus.signals:
        place, reach = to_screen.map(QPointF(signal.x, signal.y)), radius * (2 if signal.copies > 1 else 1)
        box = QRectF(place.x() - reach, place.y() - reach, 2 * reach, 2 * reach)
        painter.setPen(QPen(QColor(*PROBE_COLOURS[signal.probe]), 1.3))
        if signal.probe:
            painter.drawRect(box)
        else:
            painter.drawEllipse(box)
        if signal.copies > 1:
            painter.drawText(box.topRight(), f"~{signal.copies}")


@lru_cache(4 * _MOST_OUTLINES)
def _outline(nucleus: Nucleus) -> QPolygonF:
    return polyline(nucleus.outline.exterior)


@lru_cache(300)
def _icon(display: Display, nucleus: Nucleus, colour: int) -> QIcon:
    box = Box.square_around(nucleus.bounds).clipped(display.slide.grids[0].box)
    picture, scale = QPixmap(THUMBNAIL, THUMBNAIL), THUMBNAIL / max(box.shape)
    picture.fill(Qt.GlobalColor.transparent)
    painter = QPainter(picture)
    painter.drawPixmap(0, 0, pixmap(display.picture(box, THUMBNAIL)))
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QColor(colour))
    painter.drawPolyline(QTransform.fromScale(scale, scale).translate(-box.left, -box.top).map(_outline(nucleus)))
    painter.end()
    return untinted(picture)
