"""Lines that Qt draws over the canvas, sharp at any zoom."""

from collections.abc import Iterable

import numpy as np
import shapely
from numpy.typing import NDArray
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QIcon, QImage, QPainter, QPen, QPixmap, QPolygonF, QTransform

from napari_her2.assays.invasive import INVASIVE_COLOUR
from napari_her2.cases.slides import SlideRecord
from napari_her2.geometry.regions import Point, polygons

BLUE = QColor(*INVASIVE_COLOUR)


def pixmap(rgb: NDArray[np.uint8]) -> QPixmap:
    """RGB pixels as a picture for Qt."""
    height, width = rgb.shape[:2]
    return QPixmap.fromImage(QImage(rgb.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy())


def untinted(picture: QPixmap) -> QIcon:
    """Qt would tint the icon of a selected row."""
    icon = QIcon(picture)
    icon.addPixmap(picture, QIcon.Mode.Selected)
    return icon


def polyline(ring: shapely.Geometry) -> QPolygonF:
    """A ring or a line as points for Qt."""
    return QPolygonF([QPointF(x, y) for x, y in shapely.get_coordinates(ring).tolist()])


def paint_outlines(
    painter: QPainter,
    to_screen: QTransform,
    regions: Iterable[shapely.Geometry | None],
    style: Qt.PenStyle = Qt.PenStyle.SolidLine,
    colour: QColor = BLUE,
    width: float = 2,
) -> None:
    """Draw round regions that are given in level-0 pixels."""
    painter.setPen(QPen(colour, width, style))
    parts = polygons(list(regions))
    for ring in shapely.get_rings(parts) if parts else []:
        painter.drawPolyline(to_screen.map(polyline(ring)))


def paint_area(painter: QPainter, to_screen: QTransform, area: shapely.Geometry | None, slide: SlideRecord) -> None:
    """The limits of the invasive area, other than the slide's own."""
    if area is not None and not area.is_empty:
        painter.setPen(QPen(BLUE, 2))
        for line in shapely.get_parts(area.boundary - slide.canvas.exterior):
            painter.drawPolyline(to_screen.map(polyline(line)))


def paint_extent(painter: QPainter, to_screen: QTransform, ends: tuple[Point, Point], text: str) -> None:
    """Draw a measuring line between two points of the slide, with its length."""
    start, end = (to_screen.map(QPointF(*point)) for point in ends)
    for colour, width in (("white", 4), ("black", 1.5)):
        painter.setPen(QPen(QColor(colour), width))
        painter.drawLine(start, end)
        for point in (start, end):
            painter.drawEllipse(point, 2, 2)
    paint_label(painter, min(start, end, key=QPointF.y) + QPointF(6, -6), text)


def paint_label(painter: QPainter, bottom_left: QPointF, text: str) -> None:
    """Write on a white ground, so that it can be read over any tissue."""
    box = QRectF(painter.fontMetrics().boundingRect(text)).adjusted(-4, -2, 4, 2)
    box.moveBottomLeft(bottom_left)
    painter.fillRect(box, QColor(255, 255, 255, 220))
    painter.setPen(QColor("black"))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
