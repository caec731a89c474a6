"""The nuclei of an image as a gallery or a table."""

from collections.abc import Callable, Sequence

from qtpy.QtCore import QSize
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QHeaderView, QListView, QStackedWidget, QTableView

from napari_her2.assays.ish.nucleus import Nucleus
from napari_her2.gui.assays.ish.marks import CURRENT, THUMBNAIL
from napari_her2.gui.widgets.controls import choice
from napari_her2.gui.widgets.listing import Listing


class NucleusLists(QStackedWidget):
    """The gallery and the table, of which one is shown."""

    def __init__(
        self, texts: Callable[[Nucleus], list[str]], pick: Callable[[Nucleus], None], icon: Callable[[Nucleus], QIcon]
    ) -> None:
        """`texts` gives a nucleus's number, its two counts and its state."""
        super().__init__()
        self.switch = choice({"Gallery": 0, "Table": 1})
        self.switch.setToolTip("The gallery shows the counted nuclei; the table also those skipped, and why")
        self.gallery, self.table = QListView(uniformItemSizes=True), QTableView()
        self.listings = [
            Listing[Nucleus](self.gallery, lambda nucleus: [" / ".join(texts(nucleus)[1:3]).strip(" /")], pick, icon),
            Listing[Nucleus](self.table, texts, pick, headers=("No.", "HER2", "CEN17", "")),
        ]
        self.addWidget(self.gallery)
        self.addWidget(self.table)

        self.gallery.setToolTip("HER2 / CEN17; ~ is an estimate from a cluster")
        self.gallery.setViewMode(QListView.ViewMode.IconMode)
        self.gallery.setMovement(QListView.Movement.Static)
        self.gallery.setResizeMode(QListView.ResizeMode.Adjust)
        self.gallery.setIconSize(QSize(THUMBNAIL, THUMBNAIL))
        self.gallery.setGridSize(QSize(THUMBNAIL + 4, THUMBNAIL + 22))
        self.gallery.setStyleSheet(
            "QListView::item { margin: 0; padding: 0; border: 0; }"
            f"QListView::item:selected {{ background: {CURRENT.name()}; color: black; }}"
        )
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(20)
        self.table.horizontalHeader().setDefaultSectionSize(50)
        self.table.horizontalHeader().setSectionResizeMode(3, QHeaderView.ResizeMode.Stretch)
        self.table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)

    @property
    def shows_skipped(self) -> bool:
        return bool(self.switch.currentData())

    @property
    def picked(self) -> Nucleus | None:
        return self.listings[self.currentIndex()].current

    def show_nuclei(self, nuclei: Sequence[Nucleus], picked: Nucleus | None) -> None:
        """List these nuclei, with one of them selected."""
        self.setCurrentIndex(self.switch.currentData())
        for index, listing in enumerate(self.listings):
            listing.show(nuclei if index == self.currentIndex() else [], picked)
