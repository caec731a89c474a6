"""The overview map and the magnifications, in a corner of the canvas."""

from functools import partial

from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QTransform
from qtpy.QtWidgets import QFrame, QGridLayout, QWidget

from napari_her2.gui.viewer.painting import pixmap
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.controls import button, text_label

POWERS = (1, 2, 4, 10, 20, 40)
_MAP_SIDE = 160


class OverviewMap(QWidget):
    """The whole slide, with the view and the finds on it. A click or a drag moves the view."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._picture = QPixmap()
        self._plain: tuple[object, QPixmap] = None, QPixmap()
        self._to_map = QTransform()

    def reload(self) -> None:
        """Draw the slide that is shown, and its finds."""
        if (view := self._workspace.active) is None:
            return
        box = view.slide.scanned
        if view is not self._plain[0] or view.source.display.slow:
            self._plain = view, pixmap(view.source.display.picture(box, _MAP_SIDE))
        self._picture = self._plain[1].copy()
        self.setFixedSize(self._picture.size())
        scale = _MAP_SIDE / max(box.shape)
        self._to_map = QTransform.fromScale(scale, scale).translate(-box.left, -box.top)
        painter = QPainter(self._picture)
        for colour, point in view.overlay.labelling.landmarks():
            painter.setPen(QPen(QColor(*colour), 4))
            painter.drawPoint(self._to_map.map(QPointF(*point)))
        painter.end()
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.drawPixmap(0, 0, self._picture)
        if self._workspace.viewport.usable:
            left, top, right, bottom = self._workspace.viewport.bounds()
            painter.setPen(QPen(QColor("#0072b2"), 2))
            painter.drawRect(self._to_map.mapRect(QRectF(left, top, right - left, bottom - top)))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = self._to_map.inverted()[0].map(event.position())
        self._workspace.viewport.centre_on((point.x(), point.y()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)


class Navigator(QFrame):
    """The map, with buttons for the usual magnifications."""

    def __init__(self, workspace: Workspace) -> None:
        viewport = workspace.viewport
        super().__init__(viewport.canvas)
        self._workspace = workspace
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self.setStyleSheet("QPushButton { padding: 2px 0; min-width: 34px; }")
        self.map = OverviewMap(workspace)
        self.power = text_label(wrap=False)
        self.presets = {power: button(f"{power}x", partial(self._set_power, power)) for power in POWERS}
        layout = QGridLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.setSpacing(3)
        layout.addWidget(self.map, 0, 0, 1, 4, Qt.AlignmentFlag.AlignCenter)
        for index, widget in enumerate([button("Fit", workspace.fit_slide), *self.presets.values(), self.power]):
            layout.addWidget(widget, 1 + index // 4, index % 4, Qt.AlignmentFlag.AlignCenter)
        layout.setSizeConstraint(QGridLayout.SizeConstraint.SetFixedSize)
        workspace.changed.connect(self._reload)
        viewport.camera.events.connect(self._follow_camera)
        viewport.canvas.installEventFilter(self)
        self.hide()

    def detach(self) -> None:
        """Leave the canvas."""
        self._workspace.viewport.camera.events.disconnect(self._follow_camera)
        self.deleteLater()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._place()
        return False

    def _place(self) -> None:
        self.adjustSize()
        self.move(self._workspace.viewport.canvas.width() - self.width() - 6, 6)

    def _reload(self) -> None:
        view = self._workspace.active
        self.setVisible(view is not None)
        for preset in self.presets.values():
            preset.setEnabled(view is not None and view.slide.mpp is not None)
        self.map.reload()
        self._follow_camera()
        self._place()

    def _follow_camera(self) -> None:
        view, power = self._workspace.active, self._workspace.viewport.magnification
        self.power.setText(f"{power:.{int(power < 9.95)}f}x" if view and view.slide.mpp else "?")
        self.map.update()

    def _set_power(self, power: int) -> None:
        self._workspace.viewport.magnification = power
