"""The panel's section for stepping through the finds and correcting them."""

from collections.abc import Callable, Iterator
from functools import partial

import shapely
from qtpy.QtCore import QModelIndex, QSize, Qt
from qtpy.QtWidgets import QGridLayout, QListView, QSlider, QWidget

from napari_her2.errors import Her2Error
from napari_her2.gui.controls import Notice, button, column, row, text_label
from napari_her2.gui.finds import THUMBNAIL, FindsModel
from napari_her2.gui.sketch import Sketch, Tool
from napari_her2.gui.workspace import Workspace
from napari_her2.metastasis.review import SENSITIVITIES, SlideReview

Action = Callable[[SlideReview], object]
_TOOLS = [tool for tool in Tool if tool is not Tool.REGION]


class ReviewSection(QWidget):
    def __init__(self, workspace: Workspace, sketch: Sketch, notice: Notice) -> None:
        super().__init__()
        self._workspace, self._sketch, self._notice = workspace, sketch, notice
        self._model = FindsModel(self)
        self.list = QListView(uniformItemSizes=True)
        self.list.setIconSize(QSize(THUMBNAIL, THUMBNAIL))
        self.list.setModel(self._model)
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.clicked.connect(self._on_clicked)

        self.keys: dict[str, Callable[[], object]] = {
            "N": partial(self._move, lambda review: review.queue.step(1)),
            "Shift-N": partial(self._move, lambda review: review.queue.step(-1)),
            "A": partial(self._decide_once, SlideReview.accept),
            "R": partial(self._decide_once, SlideReview.reject),
            "Control-Y": partial(self.edit, SlideReview.redo),
            "Control-Z": partial(self.edit, SlideReview.undo),
            "Control-Shift-Z": partial(self.edit, SlideReview.redo),
            "[": lambda: sketch.set_brush_size(int(sketch.brush_size / 1.25)),
            "]": lambda: sketch.set_brush_size(int(sketch.brush_size * 1.25) + 1),
            "Space": self._pause_tool,
            **{tool.value[1]: partial(sketch.choose, tool) for tool in Tool},
        }
        self.next = button("Next (N)", self.keys["N"], "Shift+N goes back")
        self.accept = button(
            "Accept (A)", partial(self._decide, SlideReview.accept), "Count it as tumour, with this outline"
        )
        self.reject = button("Reject (R)", partial(self._decide, SlideReview.reject), "It is not tumour")
        self.undo = button("Undo", self.keys["Control-Z"], "Ctrl+Z")
        self.redo = button("Redo", self.keys["Control-Shift-Z"], "Ctrl+Shift+Z")
        self.tools = {}
        for tool in _TOOLS:
            text, key, hint = tool.value
            self.tools[tool] = button(text, self.keys[key], f"{hint} ({key.replace('-', '+')})")
            self.tools[tool].setCheckable(True)
        grid = QGridLayout()
        grid.setSpacing(3)
        for index, widget in enumerate([*self.tools.values(), self.undo, self.redo]):
            grid.addWidget(widget, *divmod(index, 5))
            widget.setMinimumWidth(56)

        self.sensitivity = QSlider(Qt.Orientation.Horizontal)
        self.sensitivity.setPageStep(1)
        self.sensitivity.setTracking(False)
        self.sensitivity.setRange(SENSITIVITIES[0], SENSITIVITIES[-1])
        self.sensitivity.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.sensitivity.setToolTip("To the right, less certain finds are listed and counted")
        self.sensitivity.valueChanged.connect(self._set_sensitivity)
        self._sensitivity = text_label(wrap=False)
        self.reviewed = button("Mark reviewed", partial(self.edit, SlideReview.mark_reviewed))
        deciding = row(self.next, self.accept, self.reject)
        self.setLayout(column(self.list, deciding, grid, row(self._sensitivity, self.sensitivity, self.reviewed)))
        sketch.drawn.connect(self._on_drawn)
        sketch.tool_changed.connect(self._show_tool)
        workspace.changed.connect(self._reload)
        self._show_tool()

    def edit(self, action: Action) -> None:
        """Apply a change to the slide shown, then show its consequences."""
        if (sheet := self._workspace.active) is not None:
            with self._notice.on_error():
                if sheet.running:  # the overlay shows the run, so an edit would be made blind
                    raise Her2Error("Wait until this slide is segmented, or cancel the run.")
                action(sheet.require_review())
            self._workspace.update()

    def _move(self, action: Action) -> None:
        sheet = self._workspace.active
        if sheet is not None and sheet.review is not None:
            self.edit(action)
            if current := sheet.review.queue.current:
                self._workspace.look_at(current)

    def _decide(self, decision: Callable[..., None]) -> None:
        def action(review: SlideReview) -> None:
            current = review.queue.current
            if current is None:
                review.queue.go_to(next((find for find in review.result.finds if not find.decided), None))
            elif self._workspace.is_in_view(current):  # else it is first shown: nothing is decided unseen
                review.queue.decide(partial(decision, review))

        self._move(action)

    def _decide_once(self, decision: Callable[..., None]) -> Iterator[None]:
        """As a generator it is not repeated while its key is held, which would run through the whole list."""
        self._decide(decision)
        yield

    def _on_clicked(self, index: QModelIndex) -> None:
        self._move(lambda review: review.queue.go_to(self._model.finds[index.row()]))

    def _on_drawn(self, tool: Tool, shape: shapely.Geometry) -> None:
        def action(review: SlideReview) -> None:
            if tool is Tool.DELETE:
                if find := review.find_at(shape):
                    review.reject(find)
            elif tool is Tool.CHECKED:
                review.mark_checked(shape)
            elif tool in (Tool.BRUSH, Tool.LASSO_ADD):
                review.add(shape)
                review.queue.go_to(review.find_at(shape))
            else:
                review.remove(shape)

        self.edit(action)

    def _set_sensitivity(self, steps: int) -> None:
        sheet = self._workspace.active
        if sheet is not None and sheet.review is not None and steps != sheet.review.sensitivity:
            self.edit(lambda review: review.set_sensitivity(steps))

    def _pause_tool(self) -> Iterator[None]:
        self._sketch.paused = True
        yield
        self._sketch.paused = False

    def _show_tool(self) -> None:
        for tool, widget in self.tools.items():
            widget.setChecked(tool is self._sketch.tool)

    def _reload(self) -> None:
        sheet = self._workspace.active
        review = sheet.review if sheet else None
        scroll = self.list.verticalScrollBar().value()
        self._model.show(sheet)
        self.list.verticalScrollBar().setValue(scroll)
        current = review.queue.current if review else None
        if current is not None:
            self.list.setCurrentIndex(self._model.index(self._model.finds.index(current)))
        measured = current or max(review.result.deposits if review else (), key=lambda d: d.size_mm, default=None)
        self._sketch.extent = (measured.extent, f"{measured.size_mm:.3f} mm") if measured else None
        self._sketch.checked = review.checked if review else []
        self._sketch.update()
        self.setEnabled(sheet is not None)
        self.next.setEnabled(bool(self._model.finds))
        self.accept.setEnabled(current is not None)
        self.reject.setEnabled(current is not None)
        self.undo.setEnabled(bool(review and review.log.edits))
        self.redo.setEnabled(bool(review and review.log.can_redo))
        self.reviewed.setEnabled(bool(review and review.result.category and not review.result.reviewed))
        self.sensitivity.setEnabled(review is not None)
        self.sensitivity.setValue(review.sensitivity if review else 0)
        self._sensitivity.setText(f"Sensitivity {self.sensitivity.value():+d}".replace("+0", "0"))
