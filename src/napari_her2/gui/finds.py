"""The list of deposits and candidates. Only the rows on screen are ever drawn."""

from typing import Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, QObject, QPersistentModelIndex, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPen, QPixmap

from napari_her2.geometry.frames import Box
from napari_her2.gui.navigator import pixmap
from napari_her2.gui.overlay import COLOURS, Label
from napari_her2.gui.sheet import Sheet
from napari_her2.metastasis.deposits import Deposit

THUMBNAIL = 48
_LEAST_FIELD_UM = 80
_ROOT = QModelIndex()
Index = QModelIndex | QPersistentModelIndex


class FindsModel(QAbstractListModel):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.finds: tuple[Deposit, ...] = ()
        self._sheet: Sheet | None = None
        self._thumbnails: dict[Deposit, QIcon] = {}

    def show(self, sheet: Sheet | None) -> None:
        self.beginResetModel()
        self._sheet = sheet
        self.finds = sheet.review.result.finds if sheet and sheet.review else ()
        self._thumbnails = {find: self._thumbnails[find] for find in self._thumbnails.keys() & set(self.finds)}
        self.endResetModel()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.finds)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        find, sheet = self.finds[index.row()], self._sheet
        if sheet is None or sheet.review is None:
            return None
        if role == Qt.ItemDataRole.DisplayRole:
            kind = find.category.label if find.counted else "candidate, not counted"
            node = sheet.review.result.node_of(find) if find.counted else None
            state = "✓ confirmed" if find.decided else f"score {find.score:.2f}"
            return f"{find.size_mm:.3f} mm, {kind}\n{state}{f', node {node}' if node else ''}"
        if role == Qt.ItemDataRole.DecorationRole:
            if find not in self._thumbnails:
                self._thumbnails[find] = _thumbnail(sheet, find)
            return self._thumbnails[find]
        return None


def _thumbnail(sheet: Sheet, find: Deposit) -> QIcon:
    left, top, right, bottom = find.bounds
    x, y, half = (
        (left + right) / 2,
        (top + bottom) / 2,
        max(right - left, bottom - top, _LEAST_FIELD_UM / find.mpp) * 0.6,
    )
    box = Box.around((x - half, y - half, x + half, y + half)).clipped(sheet.slide.grids[0].box)
    picture = QPixmap(THUMBNAIL, THUMBNAIL)
    picture.fill(Qt.GlobalColor.white)
    painter = QPainter(picture)
    painter.drawPixmap(0, 0, pixmap(sheet.source.display.picture(box, THUMBNAIL)))
    painter.setPen(QPen(QColor(*COLOURS[Label.TUMOUR if find.counted else Label.CANDIDATE]), 4))
    painter.drawRect(picture.rect())
    painter.end()
    icon = QIcon(picture)
    icon.addPixmap(picture, QIcon.Mode.Selected)  # Qt would tint it
    return icon
