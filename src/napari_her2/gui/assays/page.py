"""What the assays' pages of the panel share: stepping, drawing tools, undo and signing."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, ClassVar, Generic, TypeVar

import shapely
from magicgui.widgets import Widget
from qtpy.QtWidgets import QGridLayout, QPushButton, QWidget

from napari_her2.assays.base import Assay, Request, Result
from napari_her2.assays.queue import ReviewQueue
from napari_her2.assays.review import Review
from napari_her2.assays.unassessed import Unassessed, UnassessedArea
from napari_her2.errors import Her2Error
from napari_her2.geometry.frames import Box
from napari_her2.gui.assays.quality import QualityOverlay
from napari_her2.gui.viewer.drawing import DrawingSurface
from napari_her2.gui.viewer.overlay import WRITERS, Labelling
from napari_her2.gui.viewer.slide_view import SlideView
from napari_her2.gui.viewer.tools import Tool
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.controls import Notice, button, column

AnyReview = TypeVar("AnyReview", bound=Review[Any])
_COMMAND = "Cmd" if sys.platform == "darwin" else "Ctrl"
"""napari takes the name literally, so on macOS "Ctrl" would not be the key that people undo with."""


class Page(QWidget, Generic[AnyReview]):
    """An assay's part of the panel. This plain one shows the result, and can undo and sign."""

    labelling: ClassVar[type[Labelling]] = Labelling
    tools_offered: ClassVar[Sequence[Tool]] = (Tool.MOVE,)
    section_tools: ClassVar[Sequence[Tool]] = ()
    """Further tools, whose buttons its section lays out."""
    model_title: ClassVar[str] = ""
    """In the list of models to choose or retrain."""
    power: ClassVar[float] = 20
    """The highest magnification at which an entry of the queue is shown."""
    fill: ClassVar[float] = 0.6
    """How much of the view it may take."""

    def __init__(self, assay: Assay[Any], workspace: Workspace, drawing: DrawingSurface, notice: Notice) -> None:
        super().__init__()
        self.assay, tools = assay, (*self.tools_offered, *self.section_tools)
        self._workspace, self._drawing, self._notice = workspace, drawing, notice
        self.section: tuple[str, QWidget] | None = None
        """The title and content of a further tab."""
        self.run_controls: list[QWidget] = []
        self.settings: list[Widget] = []
        """These two are for its runs: beside the buttons, and under 'Settings'."""
        undo, redo = (partial(self.edit, methodcaller(name)) for name in ("undo", "redo"))
        self.keys: dict[str, Callable[[], object]] = {
            "N": partial(self._step, 1),
            "Shift-N": partial(self._step, -1),
            f"{_COMMAND}-Y": redo,
            f"{_COMMAND}-Z": undo,
            f"{_COMMAND}-Shift-Z": redo,
            "[": lambda: drawing.set_brush_size(int(drawing.brush_size / 1.25)),
            "]": lambda: drawing.set_brush_size(int(drawing.brush_size * 1.25) + 1),
            "Space": self._pause_tool,
            **{tool.key: partial(drawing.choose, tool) for tool in (*tools, Tool.REGION)},
        }
        self.next = button("Next (N)", self.keys["N"], "Shift+N goes back")
        self.undo = button("Undo", undo, f"{_COMMAND}+Z")
        self.redo = button("Redo", redo, f"{_COMMAND}+Shift+Z")
        self.reviewed = button("Mark reviewed", partial(self.edit, Review.mark_reviewed))
        self.quality = QualityOverlay(drawing)
        self.looked = self._decision("Looked at (K)", "K", _clear, "I have looked here, and the result stands")
        """A page that lists the tissue that could not be judged lays these two out."""
        for widget in (self.quality, self.looked):
            widget.setParent(self)
            widget.hide()
        self.tools = {t: button(t.text, self.keys[t.key], f"{t.hint} ({t.key.replace('-', '+')})") for t in tools}
        self._grid = QGridLayout()
        self._grid.setSpacing(3)
        widgets = [*(self.tools[tool] for tool in self.tools_offered), self.undo, self.redo]
        for index, widget in enumerate(widgets):
            self._grid.addWidget(widget, *divmod(index, 6 if len(widgets) == 6 else 5))
            widget.setMinimumWidth(48)
        for widget in self.tools.values():
            widget.setCheckable(True)
        drawing.drawn.connect(self._on_drawn)
        drawing.tool_changed.connect(self._show_tool)
        workspace.changed.connect(self._on_changed)
        self._show_tool()
        self._build()

    @property
    def view(self) -> SlideView | None:
        """The slide shown, if it is of this page's assay."""
        view = self._workspace.active
        return view if view is not None and view.assay is self.assay else None

    @property
    def review(self) -> AnyReview | None:
        return self.view.review if self.view else None  # type: ignore[return-value]

    @property
    def queue(self) -> ReviewQueue[Any] | None:
        return self.view.queue if self.view else None

    def headline(self) -> str:
        """The result of the slide shown, in bold at the top of the panel."""
        if (review := self.review) is None:
            return "Not analysed yet."
        result: Result = review.result
        return f"{result.review_state.capitalize()}: " * result.assessable + result.headline()

    def requests(self, view: SlideView, area: Callable[[], shapely.Geometry | None], drawn: bool) -> list[Request]:
        """What a click on the assay's button asks for. `area` gives what to analyse, which may have been `drawn`."""
        return [Request(self.assay, view.slide, area(), first=Box.around(self._workspace.viewport.bounds()))]

    def edit(self, action: Callable[[AnyReview], object]) -> None:
        """Apply a change to the slide shown, then show its consequences."""
        if (view := self.view) is not None:
            with self._notice.on_error():
                view.require_idle()  # the overlay shows the run, so even a step through the list would be blind
                view.require_case()
                if (review := self.review) is not None:
                    action(review)
            self._workspace.update()

    def _decision(self, text: str, key: str, decision: Callable[[AnyReview, Any], None], tip: str) -> QPushButton:
        def once() -> Iterator[None]:
            """As a generator it is not repeated while its key is held, which would run through the whole list."""
            self._decide(decision)
            yield

        self.keys[key] = once
        return button(text, partial(self._decide, decision), tip)

    def _go_to(self, entry: Any) -> None:
        self._move(lambda queue: queue.go_to(entry))

    def _step(self, direction: int) -> None:
        self._move(lambda queue: queue.step(direction))

    def _move(self, action: Callable[[ReviewQueue[Any]], object]) -> None:
        if (queue := self.queue) is not None:
            self.edit(lambda _: action(queue))
            if current := queue.current:
                self._workspace.look_at(current.bounds, self.power, self.fill)

    def _decide(self, decision: Callable[[AnyReview, Any], None]) -> None:
        """An entry that is off screen is first shown: nothing is decided unseen."""

        def action(queue: ReviewQueue[Any]) -> None:
            current, review = queue.current, self.review
            if current is None:
                queue.go_to(next((entry for entry in queue.entries() if not entry.decided), None))
            elif review and self._workspace.is_in_view(current.bounds):
                queue.decide(partial(decision, review))

        self._move(action)

    def _draw(self, review: AnyReview, tool: Tool, shape: shapely.Geometry) -> None:
        """Act on what a tool has drawn."""

    def _unassessed(self, review: AnyReview) -> Unassessed | None:
        """What could not be judged on the slide shown."""
        result: Result = review.result
        shown = self.view.slide_id if self.view else 0
        return next((each for slide, each in result.unassessed_by_slide.items() if slide.id == shown), None)

    def _build(self) -> None:
        """Make and lay out the page's own widgets."""
        self.setLayout(column(self.quality, self._grid, self.reviewed))

    def _reload(self, review: AnyReview | None) -> None:
        """Bring those widgets up to date."""

    def _on_drawn(self, tool: Tool, shape: shapely.Geometry) -> None:
        if tool in self.tools:
            self.edit(lambda review: self._draw(review, tool, shape))

    def _on_changed(self) -> None:
        review = self.review
        if self.view and self._drawing.tool not in (*self.tools, Tool.REGION):
            self._drawing.choose(Tool.MOVE)
        self.setEnabled(self.view is not None)
        self.undo.setEnabled(bool(review and review.log.edits))
        self.redo.setEnabled(bool(review and review.log.next_to_redo))
        self.reviewed.setEnabled(bool(review and not review.signature))
        if (view := self.view) and review and not view.running:
            view.overlay.use(self.labelling, view.slide_id)
            view.overlay.show(review.result, review.blinded)
            files = () if review.blinded else self.assay.exports(review.result)
            view.overlay.layer.metadata[WRITERS] = {f.form: f.write for f in files if f.slide.id == view.slide_id}
        self._reload(review)
        current = self.queue.current if self.queue else None
        self.quality.show_areas(self._unassessed(review) if view and review and not view.running else None, current)
        self.looked.setVisible(isinstance(current, UnassessedArea))

    def _pause_tool(self) -> Iterator[None]:
        self._drawing.paused = True
        yield
        self._drawing.paused = False

    def _show_tool(self) -> None:
        for tool, widget in self.tools.items():
            widget.setChecked(tool is self._drawing.tool)


def _clear(review: Review[Any], entry: object) -> None:
    if not isinstance(entry, UnassessedArea):
        raise Her2Error("K is only for the entries that say 'Look here yourself'.")
    review.clear(entry)
