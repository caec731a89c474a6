"""Rows for Qt's views, whose text is made only for those on screen."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QAbstractItemView

Item = TypeVar("Item")
Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()


class Listing(QAbstractTableModel, Generic[Item]):
    """The model behind a list or a table of entries."""

    def __init__(
        self,
        view: QAbstractItemView,
        texts: Callable[[Item], Sequence[str]],
        on_click: Callable[[Item], object],
        icon: Callable[[Item], QIcon] | None = None,
        headers: Sequence[str] = ("",),
    ) -> None:
        super().__init__(view)
        self.entries: Sequence[Item] = ()
        self.current: Item | None = None
        self._view, self._texts, self._icon, self._headers = view, texts, icon, headers
        view.setModel(self)
        view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        view.setMinimumHeight(56)
        view.clicked.connect(lambda index: on_click(self.entries[index.row()]))

    def show(self, entries: Sequence[Item], current: Item | None) -> None:
        """List these entries with one of them selected, keeping the place in the list."""
        view, self.current = self._view, current
        if len(entries) == len(self.entries):  # a reset would lay all rows out again
            self.entries = entries
            view.viewport().update()
        else:
            scroll = view.verticalScrollBar().value()
            self.beginResetModel()
            self.entries = entries
            self.endResetModel()
            view.verticalScrollBar().setValue(scroll)
        view.setCurrentIndex(self.index(entries.index(current), 0) if current in entries else _ROOT)

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.entries)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(self._headers)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        wanted = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self._headers[section] if wanted else None

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.DisplayRole:
            return self._texts(self.entries[index.row()])[index.column()]
        if role == Qt.ItemDataRole.DecorationRole and self._icon:
            return self._icon(self.entries[index.row()])
        return None
