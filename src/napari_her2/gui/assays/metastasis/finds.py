"""A deposit or candidate as a row of the list."""

from functools import lru_cache

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPen, QPixmap

from napari_her2.assays.metastasis.deposits import Deposit
from napari_her2.assays.metastasis.exchange import CANDIDATE_COLOUR, TUMOUR_COLOUR
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.geometry.frames import Box
from napari_her2.gui.viewer.painting import pixmap, untinted
from napari_her2.slides.display import Display

THUMBNAIL = 48
_LEAST_FIELD_UM = 80


def describe(result: NodeResult, find: Deposit) -> str:
    """Two lines: what it is, and how sure that is."""
    kind = find.category.label if find.counted else "candidate, not counted"
    node = result.node_of(find) if find.counted else None
    state = "✓ confirmed" if find.decided else f"score {find.score:.2f}"
    return f"{find.size_mm:.3f} mm, {kind}\n{state}{f', node {node}' if node else ''}"


@lru_cache(100)
def thumbnail(display: Display, find: Deposit) -> QIcon:
    """Its tissue, framed in its colour."""
    box = Box.portrait(find.bounds, _LEAST_FIELD_UM / find.mpp).clipped(display.slide.grids[0].box)
    picture = QPixmap(THUMBNAIL, THUMBNAIL)
    picture.fill(Qt.GlobalColor.white)
    painter = QPainter(picture)
    painter.drawPixmap(0, 0, pixmap(display.picture(box, THUMBNAIL)))
    painter.setPen(QPen(QColor(*(TUMOUR_COLOUR if find.counted else CANDIDATE_COLOUR)), 4))
    painter.drawRect(picture.rect())
    painter.end()
    return untinted(picture)
