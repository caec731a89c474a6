"""The tissue that could not be judged, as every assay's page shows it."""

import shapely
from qtpy.QtCore import Qt
from qtpy.QtGui import QBrush, QColor, QPainter, QPainterPath, QPen, QTransform
from qtpy.QtWidgets import QGridLayout, QWidget

from napari_her2.assays.unassessed import ARTEFACT_COLOURS, Unassessed, UnassessedArea
from napari_her2.geometry.regions import polygons
from napari_her2.gui.viewer.drawing import DrawingSurface
from napari_her2.gui.viewer.painting import polyline
from napari_her2.gui.widgets.controls import row, swatch, text_label
from napari_her2.guidelines.quality import Artefact

_HINT = "Tissue that could not be judged. It is hatched until you have looked at it. Hold H to hide it."


class QualityOverlay(QWidget):
    """Outlines each artefact on the slide in its colour, and is the legend of those that the slide has."""

    def __init__(self, drawing: DrawingSurface) -> None:
        super().__init__()
        self._shown: tuple[Unassessed, UnassessedArea | None] | None = None
        self._outlines: dict[Artefact, QPainterPath] = {}
        self._hatched: dict[Artefact, QPainterPath] = {}
        self._current = QPainterPath()
        self.names = {artefact: QWidget(self) for artefact in Artefact}
        for artefact, widget in self.names.items():
            widget.setLayout(
                cell := row(swatch(ARTEFACT_COLOURS[artefact]), text_label(artefact.capitalize(), wrap=False))
            )
            cell.setStretch(1, 1)
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(1)
        for index in range(3):
            self._grid.setColumnStretch(index, 1)
        drawing.drawings.append(self._paint)

    def show_areas(self, unassessed: Unassessed | None, current: object = None) -> None:
        """Show a slide's areas, or none. If `current` is one of its entries, that is left clear to be looked at."""
        entry = current if isinstance(current, UnassessedArea) else None
        shown = (unassessed, entry) if unassessed and unassessed.found else None
        self.setVisible(shown is not None)
        if shown == self._shown:
            return
        self._shown, self._outlines, self._hatched = shown, {}, {}
        self._current = _path(entry.outline) if entry and shown else QPainterPath()
        if unassessed is None:
            return
        waiting = unassessed.open - entry.outline if entry else unassessed.open
        for index, (artefact, outline) in enumerate(unassessed.found.items()):
            self._outlines[artefact], self._hatched[artefact] = _path(outline), _path(outline & waiting)
            self._grid.addWidget(self.names[artefact], *divmod(index, 3))
        for artefact, widget in self.names.items():
            widget.setVisible(artefact in unassessed.found)
        self.setToolTip(_HINT + f" In all: {unassessed.mm2} mm²." * bool(unassessed.mm2))

    def _paint(self, painter: QPainter, to_screen: QTransform) -> None:
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)  # it would slow down panning
        painter.strokePath(to_screen.map(self._current), QPen(QColor("black"), 4))
        for artefact, outline in self._outlines.items():
            colour = QColor(*ARTEFACT_COLOURS[artefact])
            painter.fillPath(to_screen.map(self._hatched[artefact]), QBrush(colour, Qt.BrushStyle.BDiagPattern))
            painter.strokePath(to_screen.map(outline), QPen(colour, 2))
        painter.restore()


def describe(entry: UnassessedArea) -> tuple[str, str]:
    """For a list: what there is to do with an entry, and what it is."""
    size = f", {entry.size_mm:.2f} mm" if entry.size_mm else ""
    return "✓ Looked at" if entry.decided else "Look here yourself", f"{entry.cause}{size}"


def _path(region: shapely.Geometry) -> QPainterPath:
    path, parts = QPainterPath(), polygons(region)
    for ring in shapely.get_rings(parts) if parts else []:
        path.addPolygon(polyline(ring))
    return path
