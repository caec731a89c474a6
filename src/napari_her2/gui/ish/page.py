"""The page for checking and correcting the nuclei of an ISH image, and for the blinded second count."""

import math
from collections.abc import Callable
from functools import partial

import shapely
from qtpy.QtCore import QSize
from qtpy.QtGui import QIcon, QPainter, QTransform
from qtpy.QtWidgets import QHeaderView, QListView, QSpinBox, QStackedWidget, QTableView, QWidget

from napari_her2 import ish
from napari_her2.errors import Her2Error
from napari_her2.geometry.regions import Point
from napari_her2.gui.controls import Notice, button, choice, column, row, text_label
from napari_her2.gui.ish.marks import THUMBNAIL, Marks
from napari_her2.gui.listing import Listing
from napari_her2.gui.page import Page
from napari_her2.gui.painting import paint_area
from napari_her2.gui.sketch import Sketch
from napari_her2.gui.tools import Tool
from napari_her2.gui.workspace import Workspace
from napari_her2.guidelines.her2 import LEAST_NUCLEI
from napari_her2.ish.nucleus import Nucleus, Probe
from napari_her2.ish.result import FieldResult
from napari_her2.ish.review import MOST_COPIES, IshReview
from napari_her2.review.base import Review
from napari_her2.review.queue import ReviewQueue

_TOOLS = (Tool.MOVE, Tool.HER2, Tool.CEN17, Tool.INVASIVE, Tool.EXCLUDE, Tool.NUCLEUS, Tool.SPLIT, Tool.MERGE)


class IshPage(Page[IshReview]):
    assay = ish.ASSAY
    power = math.inf
    fill = 0.3

    def __init__(self, workspace: Workspace, sketch: Sketch, notice: Notice) -> None:
        super().__init__(workspace, sketch, notice, _TOOLS)
        self.observer: str | None = None
        """While there is a second observer, the first count is hidden."""
        self._field: FieldResult | None = None
        self._marks: Marks | None = None
        self._current: Nucleus | None = None
        self._queue: tuple[object, ReviewQueue[Nucleus]] | None = None
        self._listed: list[Nucleus] = []
        self.details = text_label()
        self.questions = {
            "colours": (
                button("The colours are right", partial(self.edit, lambda review: review.settle_colours(swap=False))),
                button("Swap them", partial(self.edit, lambda review: review.settle_colours(swap=True))),
            ),
            "population": (
                button("Count the amplified", partial(self.edit, lambda review: review.choose_population("amplified"))),
                button("Count all", partial(self.edit, lambda review: review.choose_population("all"))),
            ),
        }
        self._build_lists()
        self.include = self._decision("Count (A)", "A", partial(self._choose, True), "Count this nucleus")
        self.exclude = self._decision("Skip (R)", "R", partial(self._choose, False), "Leave this nucleus out")
        self.counts = [QSpinBox(maximum=MOST_COPIES, prefix=f"{probe.name} ") for probe in Probe]
        for probe, box in zip(Probe, self.counts, strict=True):
            box.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
            box.setToolTip("Type a count and press Enter")
            box.setMinimumWidth(70)
            box.editingFinished.connect(partial(self._on_typed, probe))
        self._tool_box = QWidget()
        self._tool_box.setLayout(self._grid)
        self._grid.setContentsMargins(0, 0, 0, 0)
        asking = row(*(widget for pair in self.questions.values() for widget in pair))
        deciding, typing = row(self.next, self.include, self.exclude, self.view), row(*self.counts, self.reviewed)
        self.setLayout(column(self.details, asking, self._lists, deciding, self._tool_box, typing))
        sketch.drawings.append(self._paint)
        sketch.clicked.connect(self._on_clicked)

    def _build_lists(self) -> None:
        self.gallery, self.table = QListView(uniformItemSizes=True), QTableView()
        self.gallery.setViewMode(QListView.ViewMode.IconMode)
        self.gallery.setMovement(QListView.Movement.Static)
        self.gallery.setResizeMode(QListView.ResizeMode.Adjust)
        self.gallery.setIconSize(QSize(THUMBNAIL, THUMBNAIL))
        self.gallery.setGridSize(QSize(THUMBNAIL + 4, THUMBNAIL + 22))
        self.gallery.setStyleSheet(
            "QListView::item { margin: 0; padding: 0; border: 0; }"
            "QListView::item:selected { background: #ffd400; color: black; }"
        )
        self._models = [
            Listing[Nucleus](self, lambda nucleus: [" / ".join(self._texts(nucleus)[1:3]).strip(" /")], self._icon),
            Listing[Nucleus](self, self._texts, headers=("No.", "HER2", "CEN17", "")),
        ]
        self._lists = QStackedWidget()
        for view, model in zip((self.gallery, self.table), self._models, strict=True):
            view.setModel(model)
            self._listing(view, lambda index: self._listed[index])
            self._lists.addWidget(view)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(20)
        self.table.horizontalHeader().setDefaultSectionSize(50)
        self.table.horizontalHeader().setSectionResizeMode(3, QHeaderView.ResizeMode.Stretch)
        self.table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.view = choice({"Gallery": 0, "Table": 1})
        self.view.setToolTip("The gallery shows the counted nuclei; the table also those skipped, and why")
        self.view.activated.connect(self._workspace.changed)

    @property
    def queue(self) -> ReviewQueue[Nucleus] | None:
        """It steps through what is listed."""
        if (sheet := self.sheet) is None or sheet.case is None:
            return None
        if self._queue is None or self._queue[0] != (sheet, sheet.case):
            name = f"{self.assay} {sheet.slide_id}"
            self._queue = (sheet, sheet.case), ReviewQueue(sheet.case.database, name, self._entries)
        return self._queue[1]

    def headline(self) -> str:
        if (review := self.review) is None:
            return ""
        if self.observer:
            return f"Second count, blinded: {len(review.result.second)} of at least {LEAST_NUCLEI} nuclei."
        return f"{review.result.state.capitalize()}: " * bool(review.result.group) + review.result.headline()

    def blind(self, observer: str | None) -> None:
        self.observer = observer
        self._sketch.choose(Tool.MOVE)
        if self.queue:
            self.queue.go_to(None)
        self._workspace.update()

    def edit(self, action: Callable[[IshReview], object]) -> None:
        """A second observer cannot undo what they cannot see."""
        review = self.review
        if (
            self.observer
            and review
            and action is Review.undo
            and review.log.edits[-1:]
            and review.log.edits[-1].kind != "second"
        ):
            return
        super().edit(action)

    def _entries(self) -> list[Nucleus]:
        review, sheet = self.review, self.sheet
        field = review.field(sheet.slide_id) if review and sheet else None
        if field is None or self.queue is None:
            return []
        if self.observer or self.view.currentData():
            return list(field.nuclei)
        place = self.queue.place or (-1, -1)
        return [n for n, skip in field.nuclei.items() if skip is None or n.holds(place)]

    def _texts(self, nucleus: Nucleus) -> list[str]:
        if self.observer and self.review:
            return [str(nucleus.number), *map(str, self.review.result.second_counts(nucleus) or ("", "")), ""]
        skip = self._field.nuclei.get(nucleus) if self._field else None
        return [str(nucleus.number), *nucleus.shown_counts, skip or "counted" + " ✓" * nucleus.decided]

    def _icon(self, nucleus: Nucleus) -> QIcon:
        return self._marks.icon(self.sheet.source.display, nucleus) if self._marks and self.sheet else QIcon()

    def _choose(self, included: bool, review: IshReview, nucleus: Nucleus) -> None:
        if self.observer:
            counts = self.counts[0].value(), self.counts[1].value()
            review.count_again(nucleus, counts if included else None, self.observer)
        else:
            review.set_included(nucleus, included)

    def _on_typed(self, probe: Probe) -> None:
        box, nucleus = self.counts[probe], self._current
        if self.observer and box.hasFocus():
            if probe is Probe.CEN17:
                self.include.click()
            following = self.counts[1 - probe]
            following.setFocus()
            following.selectAll()
        elif not self.observer and nucleus is not None and box.value() != nucleus.counts[probe]:
            self._current = None  # leaving the box reports the count a second time
            self.edit(lambda review: review.set_count(nucleus, probe, box.value()))
            self._workspace.viewport.canvas.setFocus()

    def _on_clicked(self, point: Point) -> None:
        if (
            self.review
            and self.sheet
            and self.queue
            and (nucleus := self.review.nucleus_at(self.sheet.slide_id, point))
        ):
            self.queue.go_to(nucleus)
            self._workspace.changed.emit()

    def _draw(self, review: IshReview, tool: Tool, shape: shapely.Geometry) -> None:
        if self.observer:
            raise Her2Error("End the second count before correcting the first.")
        slide_id = self.sheet.slide_id if self.sheet else 0
        point = shape.centroid.coords[0]
        if tool in (Tool.INVASIVE, Tool.EXCLUDE):
            return review.outline_area(slide_id, shape, invasive=tool is Tool.INVASIVE)
        if tool in (Tool.HER2, Tool.CEN17):
            review.toggle_signal(slide_id, Probe[tool.name], point, 2 * math.sqrt(shape.area / math.pi))
        else:
            {Tool.NUCLEUS: review.draw, Tool.SPLIT: review.split, Tool.MERGE: review.merge}[tool](slide_id, shape)
        return self.queue.go_to(review.nucleus_at(slide_id, point)) if self.queue else None

    def _paint(self, painter: QPainter, to_screen: QTransform) -> None:
        if self._marks and self._field:
            paint_area(painter, to_screen, self._field.invasive, self._field.slide)
            self._marks.paint(painter, to_screen, self._current)

    def _reload(self, review: IshReview | None) -> None:
        self.observer = self.observer if review else None
        result, blind = review and review.result, self.observer is not None
        self._field = review.field(self.sheet.slide_id) if review and self.sheet else None
        self._marks = Marks(self._field, blind) if self._field else None
        self._listed, self._current = self._entries(), self.queue.current if self.queue else None
        self._lists.setCurrentIndex(shown := self.view.currentData())
        for index, (view, model) in enumerate(zip((self.gallery, self.table), self._models, strict=True)):
            model.show(self._listed if index == shown else [], self._current, view)
        lines = [result.verdict.comment or "", *result.prompts] if result else []
        hint = "Choose a nucleus, then type its two counts, each followed by Enter."
        self.details.setText(hint if blind else " ".join(lines).strip())
        self.details.setVisible(bool(self.details.text()))
        asked = result.question if result and not blind else None
        for question, buttons in self.questions.items():
            for widget in buttons:
                widget.setVisible(question == asked)
        counts = self._current and result and (result.second_counts(self._current) if blind else self._current.counts)
        for box, count in zip(self.counts, counts or (0, 0), strict=True):
            box.setValue(count)
        for control in (*self.counts, self.include, self.exclude):
            control.setEnabled(self._current is not None)
        self.next.setEnabled(bool(self._listed))
        self._tool_box.setVisible(not blind)
        self.reviewed.setVisible(not blind)
