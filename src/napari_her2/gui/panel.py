"""The dock panel: its sections, the result, and the keys."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import napari
import zarr  # noqa: F401 - the readers leave it until it is needed, and the first zoom should not wait for it
from qtpy.QtCore import QEvent, QObject, QSize, Qt
from qtpy.QtWidgets import QComboBox, QSlider, QTabWidget, QWidget

from napari_her2.gui.appearance import AppearanceSection, legend
from napari_her2.gui.controls import Notice, column, text_label
from napari_her2.gui.files import FilesSection
from napari_her2.gui.guards import route_opening, unwrapped
from napari_her2.gui.navigator import Navigator
from napari_her2.gui.nodes import NodesSection
from napari_her2.gui.reviewing import ReviewSection
from napari_her2.gui.running import RunSection
from napari_her2.gui.sheet import Sheet
from napari_her2.gui.sketch import Sketch
from napari_her2.gui.workspace import Workspace


class Panel(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.workspace = workspace = Workspace(unwrapped(napari_viewer), self)
        self.notice = Notice()
        self.sketch = Sketch(workspace.viewport)
        self.navigator = Navigator(workspace)
        self.files = FilesSection(workspace, self.sketch, self.notice)
        self.running = RunSection(workspace, self.sketch, self.notice, self.files.ask_pixel_size)
        self.reviewing = ReviewSection(workspace, self.sketch, self.notice)
        self.nodes = NodesSection(workspace, self.reviewing.edit)
        self.appearance = AppearanceSection(workspace, self.sketch)
        self.headline = text_label()
        self.headline.setStyleSheet("font-weight: bold;")
        self.stage = text_label()
        self._shown: Sheet | None = None
        self._attached = True

        settings = QWidget()
        settings.setLayout(options := column(self.appearance, self.running.options.native))
        options.addStretch()
        self.tabs = QTabWidget()
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for title, page in (("Review", self.reviewing), ("Nodes", self.nodes), ("Settings", settings)):
            self.tabs.addTab(page, title)
        footer = text_label("For research. Not a medical device.")
        layout = column(self.files, self.running, self.notice, self.headline, self.stage, legend(), self.tabs, footer)
        layout.setStretchFactor(self.tabs, 1)
        layout.setContentsMargins(6, 4, 6, 4)
        self.setLayout(layout)
        self.setStyleSheet("QPushButton { padding: 4px 3px; min-width: 0; }")

        for control in (*self.findChildren(QComboBox), *self.findChildren(QSlider)):
            control.installEventFilter(self)
        workspace.changed.connect(self._reload)
        workspace.failed.connect(self.notice.say)
        route_opening(workspace.viewer, self.files.open_dropped)
        workspace.sync()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """The wheel zooms the slide. Straying over the panel, it must not change a category or a setting."""
        return event.type() == QEvent.Type.Wheel

    def sizeHint(self) -> QSize:
        return QSize(340, 600)

    def event(self, event: QEvent) -> bool:
        # napari closes a panel by taking it out of its dock; the window closes by destroying the dock.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.detach()
        return super().event(event)

    def detach(self) -> None:
        """Stop any run, and give the viewer back as it was."""
        if self._attached:
            self._attached = False
            if self.running.job is not None:
                self.running.job.stop()
            for sheet in self.workspace.sheets:
                for layer in self.workspace.layers(sheet):
                    layer.keymap.clear()
            route_opening(self.workspace.viewer, None)
            self.sketch.detach()
            self.navigator.detach()
            self.workspace.close()

    def _reload(self) -> None:
        sheet = self.workspace.active
        if sheet is not self._shown:
            self._shown = sheet
            self.sketch.set_region(None)
        if sheet is None or sheet.case is None or sheet.review is None:
            self.headline.setText("Not segmented yet." if sheet else "Open a slide, or drop one on the window.")
            self.stage.setText("")
        else:
            result = sheet.review.result
            self.headline.setText(f"{result.status.capitalize()}: " * bool(result.category) + result.headline())
            self.stage.setText(f"Case: {self.workspace.stage}")
        if sheet is not None and sheet.running:
            self.headline.setText("Segmenting: no result until it has finished.")
            self.stage.setText("")
        # On the layers, because a layer's own keys come before the viewer's.
        for layer in self.workspace.layers(sheet) if sheet else []:
            if not layer.keymap:
                for key, action in (self.reviewing.keys | {"H": self.appearance.hide_overlay}).items():
                    layer.bind_key(key, _without_layer(action), overwrite=True)


def _without_layer(action: Callable[[], Any]) -> Callable[[Any], Any]:
    def hold(layer: Any) -> Iterator[None]:
        yield from action()

    # napari runs the rest of a generator function when the key is released.
    return hold if inspect.isgeneratorfunction(action) else lambda layer: action()
