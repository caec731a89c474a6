"""Drawing on the canvas. A stroke is painted by Qt while it is made, and touches the mask only when it ends."""

import math
from collections.abc import Callable

import shapely
from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QCursor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QPolygonF, QTransform
from qtpy.QtWidgets import QWidget

from napari_her2.geometry.regions import Point, valid_area
from napari_her2.gui.viewer.painting import BLUE, paint_outlines
from napari_her2.gui.viewer.tools import Tool
from napari_her2.gui.viewer.viewport import Viewport

BRUSH_SIZES = range(4, 121)
_PRESSES = (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick)


class DrawingSurface(QWidget):
    """A clear sheet over the canvas, on which the pages also draw their marks."""

    drawn = Signal(object, object)
    """The tool, and what it drew in level-0 pixels."""
    clicked = Signal(object)
    """The place of a click that neither drew nor moved anything."""
    tool_changed = Signal()
    region_changed = Signal()

    def __init__(self, viewport: Viewport) -> None:
        super().__init__(viewport.canvas)
        self._viewport = viewport
        self.tool = Tool.MOVE
        self.brush_size = 24
        """In screen pixels, whatever the zoom."""
        self.paused = False
        self.region: shapely.Geometry | None = None
        self.drawings: list[Callable[[QPainter, QTransform], None]] = []
        """Each is given the transform from level-0 pixels to the screen."""
        self.inks: dict[Tool, QColor] = {}
        """For the tools that do not draw in blue."""
        self._pressed = QPointF()
        self._stroke: list[QPointF] = []
        self._to_slide = QTransform()
        self._usual_cursor = viewport.canvas.cursor()
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent;")
        self.setGeometry(viewport.canvas.rect())
        viewport.canvas.installEventFilter(self)
        viewport.camera.events.connect(self._follow_camera)
        self.show()

    def detach(self) -> None:
        """Leave the canvas as it was."""
        self._viewport.camera.events.disconnect(self._follow_camera)
        self._viewport.canvas.removeEventFilter(self)
        self._viewport.canvas.setCursor(self._usual_cursor)
        self.deleteLater()

    def choose(self, tool: Tool) -> None:
        """Pick up a tool."""
        self.tool, self._stroke = tool, []
        self._set_cursor()
        self.update()
        self.tool_changed.emit()

    def set_region(self, region: shapely.Geometry | None) -> None:
        """Set or clear the region to analyse."""
        self.region = region
        if self.tool is Tool.REGION:
            self.choose(Tool.MOVE)
        self.update()
        self.region_changed.emit()

    def set_brush_size(self, size: int) -> None:
        """Set the brush's width on screen, within `BRUSH_SIZES`."""
        self.brush_size = min(max(size, BRUSH_SIZES[0]), BRUSH_SIZES[-1])
        self.choose(self.tool)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if kind == QEvent.Type.Resize:
            self.setGeometry(self._viewport.canvas.rect())
        elif kind == QEvent.Type.Enter and self.tool is not Tool.MOVE:
            self._set_cursor()
        elif kind == QEvent.Type.Wheel:
            return bool(self._stroke)  # the view holds still under a stroke
        elif isinstance(event, QMouseEvent):
            return self._on_mouse(event)
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._viewport.usable:
            return
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        to_screen = (self._to_slide if self._stroke else self._viewport.to_slide()).inverted()[0]
        paint_outlines(painter, to_screen, [self.region])
        for paint in self.drawings:
            paint(painter, to_screen)
        if self._stroke:
            colour = QColor(self.inks.get(self.tool, BLUE))
            colour.setAlpha(130 if self.tool.is_brush else 255)
            width = self.brush_size if self.tool.is_brush else 2
            painter.setPen(
                QPen(colour, width, Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap, Qt.PenJoinStyle.RoundJoin)
            )
            painter.drawPolyline(QPolygonF([self._stroke[0] + QPointF(0.01, 0), *self._stroke]))

    def _on_mouse(self, event: QMouseEvent) -> bool:
        left, position = event.button() == Qt.MouseButton.LeftButton, event.position()
        if not self._stroke:
            if event.type() in _PRESSES and left and self.tool is not Tool.MOVE and not self.paused:
                if self._viewport.usable:
                    self._stroke, self._to_slide = [position], self._viewport.to_slide()
                    self.update()
                return self._viewport.usable
            if event.type() in _PRESSES:
                self._pressed = position
            elif left and (position - self._pressed).manhattanLength() < 4 and self._viewport.usable:
                place = self._viewport.to_slide().map(position)
                self.clicked.emit((place.x(), place.y()))
            return False
        if (position - self._stroke[-1]).manhattanLength() >= 2:
            reach = self.brush_size + 4
            changed = QRectF(self._stroke[-1], position).normalized().adjusted(-reach, -reach, reach, reach)
            self._stroke.append(position)
            self.update(changed.toRect())
        if event.type() == QEvent.Type.MouseButtonRelease and left:
            points, self._stroke = [self._to_slide.map(point) for point in self._stroke], []
            self.update()
            shape = self._shape([(point.x(), point.y()) for point in points])
            if shape.area and self.tool is Tool.REGION:
                self.set_region(shape)
            elif shape.length:
                self.drawn.emit(self.tool, shape)
        return True

    def _shape(self, points: list[Point]) -> shapely.Geometry:
        pixel = math.sqrt(abs(self._to_slide.determinant()))
        if self.tool.gesture == "click":
            return shapely.Point(points[0]).buffer(4 * pixel)
        if self.tool.gesture == "line":
            return shapely.LineString([points[0], *points])
        if self.tool.is_brush:
            return shapely.LineString([points[0], *points]).simplify(pixel / 2).buffer(self.brush_size / 2 * pixel, 6)
        return valid_area(shapely.Polygon(points if len(points) > 2 else None))

    def _set_cursor(self) -> None:
        cursor = self._usual_cursor if self.tool is Tool.MOVE else QCursor(Qt.CursorShape.CrossCursor)
        if self.tool.is_brush:
            ring = QPixmap(self.brush_size + 4, self.brush_size + 4)
            ring.fill(Qt.GlobalColor.transparent)
            painter = QPainter(ring)
            for colour, width in (("white", 3), ("black", 1)):
                painter.setPen(QPen(QColor(colour), width))
                painter.drawEllipse(2, 2, self.brush_size, self.brush_size)
            painter.end()
            cursor = QCursor(ring)
        self._viewport.canvas.setCursor(cursor)

    def _follow_camera(self) -> None:
        self._stroke = []
        self.update()
