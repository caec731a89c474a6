"""The nuclei of an image as a gallery or a table, after the areas that a person must look at."""

from collections.abc import Callable, Sequence

from qtpy.QtCore import QSize
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QHeaderView, QListView, QStackedWidget, QTableView

from napari_her2.assays.ish.nucleus import Nucleus
from napari_her2.assays.unassessed import ARTEFACT_COLOURS, UnassessedArea
from napari_her2.gui.assays.ish.marks import CURRENT, THUMBNAIL
from napari_her2.gui.viewer.painting import untinted
from napari_her2.gui.widgets.controls import choice
from napari_her2.gui.widgets.listing import Listing

Entry = Nucleus | UnassessedArea


class NucleusLists(QStackedWidget):
    """The gallery and the table, of which one is shown."""

    def __init__(
        self, texts: Callable[[Entry], list[str]], pick: Callable[[Entry], None], icon: Callable[[Nucleus], QIcon]
    ) -> None:
        """`texts` gives an entry's number, its two counts and its state."""
        super().__init__()
        self.switch = choice({"Gallery": 0, "Table": 1})
        self.switch.setToolTip("The gallery shows the counted nuclei; the table also those skipped, and why")
        self.gallery, self.table = QListView(uniformItemSizes=True), QTableView()

        def caption(entry: Entry) -> list[str]:
            if isinstance(entry, UnassessedArea):
                return ["✓ Seen" if entry.decided else "Look"]
            return [" / ".join(texts(entry)[1:3]).strip(" /")]

        self.listings = [
            Listing[Entry](self.gallery, caption, pick, lambda e: icon(e) if isinstance(e, Nucleus) else _swatch(e)),
            Listing[Entry](self.table, texts, pick, headers=("No.", "HER2", "CEN17", "")),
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
        current = self.listings[self.currentIndex()].current
        return current if isinstance(current, Nucleus) else None

    def show_entries(self, entries: Sequence[Entry], current: Entry | None) -> None:
        """List these entries, with one of them selected."""
        self.setCurrentIndex(self.switch.currentData())
        for index, listing in enumerate(self.listings):
            listing.show(entries if index == self.currentIndex() else [], current)


def _swatch(area: UnassessedArea) -> QIcon:
    picture = QPixmap(THUMBNAIL, THUMBNAIL)
    picture.fill(QColor(*ARTEFACT_COLOURS[area.artefacts[0]]))
    return untinted(picture)
