"""The dock panel: its sections, the result, and the keys."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import napari
from qtpy.QtCore import QEvent, QObject, QSize, Qt, QTimer
from qtpy.QtWidgets import QAbstractSpinBox, QComboBox, QSlider, QTabWidget, QWidget

from napari_her2.assays.registry import ASSAYS, assay_of_unassigned
from napari_her2.gui.assays.page import Page
from napari_her2.gui.assays.registry import PAGES
from napari_her2.gui.panel.appearance import AppearanceSection
from napari_her2.gui.panel.exporting import ExportSection
from napari_her2.gui.panel.files import FilesSection
from napari_her2.gui.panel.models import ModelsSection
from napari_her2.gui.panel.running import RunSection
from napari_her2.gui.panel.start import StartPage
from napari_her2.gui.panel.worklist import Worklist
from napari_her2.gui.viewer.drawing import DrawingSurface
from napari_her2.gui.viewer.guards import route_opening, unwrapped
from napari_her2.gui.viewer.navigator import Navigator
from napari_her2.gui.viewer.overlay import Labelling
from napari_her2.gui.viewer.slide_view import SlideView
from napari_her2.gui.viewer.tools import Tool
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.controls import Notice, column, text_label

_ASSAY_TAB = 1


class Panel(QWidget):
    """The plugin's one widget."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.workspace = workspace = Workspace(unwrapped(napari_viewer), self)
        self.notice = Notice()
        self.drawing = DrawingSurface(workspace.viewport)
        self.pages = {
            name: PAGES.get(name, Page)(assay, workspace, self.drawing, self.notice) for name, assay in ASSAYS.items()
        }
        pages = list(self.pages.values())
        self.navigator = Navigator(workspace)  # after the pages, as it shows what they put on the overlay
        self.files = FilesSection(workspace, self.drawing, self.notice)
        self.running = RunSection(workspace, self.drawing, self.notice, pages, self.files.ask_pixel_size)
        self.start = StartPage(workspace, self.files, lambda: self.tabs.setCurrentIndex(_ASSAY_TAB))
        self.appearance = AppearanceSection(workspace, self.drawing)
        self.exports = ExportSection(workspace, self.notice)
        self.models = ModelsSection(workspace, self.notice, pages, lambda: self.running.device.value)
        self.worklist = Worklist(workspace, self.files, self.exports, self.notice)
        self.headline = text_label()
        self.headline.setStyleSheet("font-weight: bold;")
        self.stage = text_label()
        self.notes = Notice()
        self._shown: SlideView | None = None
        self._bound: WeakKeyDictionary[Any, Page[Any] | None] = WeakKeyDictionary()
        self._reviewing: tuple[Page[Any] | None, bool] = None, False
        self._attached = True

        review, sections, settings = QWidget(), QWidget(), QWidget()
        review.setLayout(column(self.start, *pages))
        sections.setLayout(column(*(page.section[1] for page in pages if page.section)))
        settings.setLayout(options := column(self.appearance, self.running.options.native))
        options.addStretch()
        self.tabs = QTabWidget()
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        tabs = {"Review": review, "": sections, "Model": self.models, "Cases": self.worklist, "Settings": settings}
        for title, tab in tabs.items():
            self.tabs.addTab(tab, title)
        footer = text_label("For research. Not a medical device.")
        layout = column(
            self.files,
            self.running,
            self.notice,
            self.headline,
            self.running.overrule,
            self.stage,
            self.notes,
            self.tabs,
            self.exports,
            footer,
        )
        layout.setStretchFactor(self.tabs, 1)
        layout.setContentsMargins(6, 4, 6, 4)
        self.setLayout(layout)
        self.setStyleSheet("QPushButton { padding: 4px 3px; min-width: 0; } QTabBar::tab { padding: 3px 6px; }")

        for kind in (QComboBox, QSlider, QAbstractSpinBox):
            for control in self.findChildren(kind):
                control.installEventFilter(self)
        workspace.changed.connect(self._reload)
        workspace.failed.connect(self.notice.say)
        route_opening(workspace.viewer, self.files.open_dropped)
        workspace.sync()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """The wheel zooms the slide. Straying over the panel, it must not change a category or a setting."""
        return event.type() == QEvent.Type.Wheel

    def sizeHint(self) -> QSize:
        return QSize(376, 600)

    def event(self, event: QEvent) -> bool:
        # napari closes a panel by taking it out of its dock; the window closes by destroying the dock.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.detach()
        return super().event(event)

    def detach(self) -> None:
        """Stop any run, and give the viewer back as it was."""
        if self._attached:
            self._attached = False
            for job in filter(
                None, (self.running.job, self.running.recognition.job, self.exports.job, self.worklist.job)
            ):
                job.stop()
            self.models.stop()
            for timer in self.findChildren(QTimer):
                timer.stop()
            for view in self.workspace.views:
                for layer in self.workspace.layers(view):
                    layer.keymap.clear()
            route_opening(self.workspace.viewer, None)
            self.drawing.detach()
            self.navigator.detach()
            self.workspace.close()

    def _reload(self) -> None:
        view = self.workspace.active
        blind = bool(view and view.review and view.review.blinded)
        if view is not self._shown:
            self._shown = view
            self.drawing.set_region(None)
            self.drawing.choose(Tool.MOVE)  # or a drag to look round the new slide would draw on it
        page = self.pages[view.assay.name] if view and view.assay else None
        if view and not view.review and not view.running:
            view.overlay.use(Labelling, 0)
        self._show_page(page, blind)
        if view is None:
            self.headline.setText("Open a slide, or drop one on the window.")
        elif view.running:
            self.headline.setText("Analysing: no result until it has finished.")
        elif page:
            self.headline.setText(page.headline())
        else:
            refusal = self.running.refusal
            self.headline.setText(f"Refused. {refusal.reason}" if refusal else "Not analysed yet.")
        self.stage.setText(self.workspace.stage if view and not view.running and not blind else "")
        summary = self.workspace.summary if view else None
        self.notes.say(_first_few(summary.notes if summary else []))
        # These would give the first count away to a second observer.
        self.exports.setVisible(not blind)
        self.tabs.setTabEnabled(self.tabs.indexOf(self.worklist), not blind)
        self.drawing.update()
        if view is not None:
            self._bind_keys(view, page)

    def _show_page(self, page: Page[Any] | None, blind: bool) -> None:
        if (page, blind) != self._reviewing and self.tabs.currentIndex() == _ASSAY_TAB:
            self.tabs.setCurrentIndex(0)
        self._reviewing = page, blind
        self.start.setVisible(page is None)
        section = page.section if page else None
        if self.tabs.isTabVisible(_ASSAY_TAB) != (section is not None):
            self.tabs.setTabVisible(_ASSAY_TAB, section is not None)
        if section:
            self.tabs.setTabText(_ASSAY_TAB, section[0])
        for each in self.pages.values():
            each.setVisible(each is page)
            if each.section:
                each.section[1].setVisible(each is page)

    def _bind_keys(self, view: SlideView, page: Page[Any] | None) -> None:
        """On the layers, because a layer's own keys come before the viewer's."""
        plain = self.pages[assay_of_unassigned().name].keys
        keys = page.keys if page else {key: plain[key] for key in (Tool.MOVE.key, Tool.REGION.key, "Space")}
        for layer in self.workspace.layers(view):
            if not layer.keymap or self._bound.get(layer) is not page:
                self._bound[layer] = page
                layer.keymap.clear()
                for key, action in (keys | {"H": self.appearance.hide_overlay}).items():
                    layer.bind_key(key, _without_layer(action), overwrite=True)


def _first_few(notes: list[str]) -> str:
    return " ".join(notes[:2]) + f" And {len(notes) - 2} more, in the report." * (len(notes) > 2)


def _without_layer(action: Callable[[], Any]) -> Callable[[Any], Any]:
    def hold(layer: Any) -> Iterator[None]:
        yield from action()

    # napari runs the rest of a generator function when the key is released.
    return hold if inspect.isgeneratorfunction(action) else lambda layer: action()
