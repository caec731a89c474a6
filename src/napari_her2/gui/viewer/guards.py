"""Keeps napari's stock controls from loading a whole slide into memory or moving a mask off its tissue.

napari has no public way to do this, so all reliance on its internals is gathered here.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import napari
from napari import layers
from napari.utils.notifications import show_info
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_her2.gui.viewer.layers import SOURCE, SlideSource

MAX_PIXELS = 50_000_000
_GUARDED = "_napari_her2_guarded"


class _Guarded:
    def __setattr__(self, name: str, value: Any) -> None:
        layer: Any = self
        if name == "locked_data_level" and value is not None and math.prod(layer.level_shapes[value][-2:]) > MAX_PIXELS:
            show_info("That resolution is too large to load whole; it is shown by itself as you zoom in.")
            value = None
        super().__setattr__(name, False if name == "editable" else value)


# napari takes a layer's type from the name of its class.
class Image(_Guarded, layers.Image):  # type: ignore[misc]
    """An image layer that cannot be locked to a level too large to load."""


class Labels(_Guarded, layers.Labels):  # type: ignore[misc]
    """A labels layer with the same guard, which napari cannot paint in."""


def redraw(layer: Any) -> None:
    """Show a lazy layer's new content."""
    if hasattr(layer, "_reset_thumbnail_level_data"):  # napari 0.10.0 keeps the coarsest level as it first saw it
        layer._reset_thumbnail_level_data()
    layer.refresh(extent=False, thumbnail=False)


def replace_levels(layer: Any, levels: Any) -> None:
    """Give a layer other data. napari would go to its coarsest level, but keep the view's corners in a finer one."""
    layer.corner_pixels = 0 * layer.corner_pixels
    layer.data = levels


def canvas_widget(viewer: napari.Viewer) -> QWidget:
    """The Qt widget that the slide is drawn on."""
    widget: QWidget = viewer.window._qt_viewer.canvas.native
    return widget


def after_next_layer_is_drawn(viewer: napari.Viewer, action: Callable[[], object]) -> None:
    """Call `action` once, when a newly added layer has reached the screen."""
    canvas, before = viewer.window._qt_viewer.canvas.native, len(viewer.layers)

    def on_frame() -> None:
        if len(viewer.layers) > before:
            canvas.frameSwapped.disconnect(on_frame)
            timer.start(0)

    timer = QTimer(canvas, singleShot=True)
    timer.timeout.connect(action)
    canvas.frameSwapped.connect(on_frame)


def unwrapped(viewer: napari.Viewer) -> napari.Viewer:
    """Plugins are handed a proxy, whose layers are new objects at every look."""
    return getattr(viewer, "__wrapped__", viewer)


def take_over_window(viewer: napari.Viewer) -> None:
    """Give a window of our own to the slide, without that layout being saved as the user's."""
    window = viewer.window._qt_window
    window._save_current_window_settings = lambda: None
    show_layer_controls(viewer, False)
    window.showMaximized()


def show_layer_controls(viewer: napari.Viewer, shown: bool = True) -> None:
    """Show or hide napari's own list of layers and their controls."""
    for dock in (viewer.window._qt_viewer.dockLayerControls, viewer.window._qt_viewer.dockLayerList):
        dock.setVisible(shown)


def route_opening(viewer: napari.Viewer, handle: Callable[[list[str], bool], bool] | None) -> None:
    """Offer dropped files and File > Open to `handle` first; None ends that.

    napari would ask which reader to use, and its own loads a slide whole.
    """
    window = viewer.window._qt_viewer
    stock = type(window)._qt_open

    def open_files(filenames: list[str], stack: Any, choose_plugin: bool = False, **options: Any) -> None:
        if handle is None or choose_plugin or not handle(filenames, bool(stack)):
            stock(window, filenames, stack, choose_plugin, **options)

    window._qt_open = open_files


def guard(viewer: napari.Viewer) -> None:
    """Guard a viewer for the rest of its life."""
    if _GUARDED in vars(viewer.window):
        return
    setattr(viewer.window, _GUARDED, True)

    def too_large() -> bool:
        if not viewer.layers:
            return False
        extent = viewer.layers.extent
        return bool(math.prod((extent.world[1] - extent.world[0])[-2:] / extent.step[-2:]) > MAX_PIXELS)

    def new_labels(*_: object) -> None:
        if too_large():
            show_info("A labels layer the size of a slide would not fit in memory: use the panel's brush.")
        else:
            type(viewer)._new_labels(viewer)

    def guard_layer(layer: Any) -> None:
        if isinstance(layer, layers.Shapes):

            def to_labels(*arguments: Any, **options: Any) -> Any:
                if too_large():
                    raise ValueError("Labels the size of a slide would not fit in memory.")
                return type(layer).to_labels(layer, *arguments, **options)

            layer.to_labels = to_labels
        elif SOURCE in layer.metadata and type(layer) in (layers.Image, layers.Labels):
            layer.__class__ = Image if isinstance(layer, layers.Image) else Labels
            layer.editable = False

    _release_files(viewer)
    vars(viewer)["_new_labels"] = new_labels
    button = viewer.window._qt_viewer.layerButtons.newLabelsButton
    button.clicked.disconnect()
    button.clicked.connect(new_labels)
    viewer.layers.events.inserted.connect(lambda event: guard_layer(event.value))
    for layer in viewer.layers:
        guard_layer(layer)


def _release_files(viewer: napari.Viewer) -> None:
    """Close a slide with its last layer, or with the window. napari keeps layers until they are collected."""
    shown: set[SlideSource] = set()

    def show_only(layers: Iterable[Any]) -> None:
        before = set(shown)
        shown.clear()
        shown.update(filter(None, (layer.metadata.get(SOURCE) for layer in layers)))
        for source in before - shown:
            source.display.close()

    show_only(viewer.layers)
    for change in (viewer.layers.events.inserted, viewer.layers.events.removed):
        change.connect(lambda event: show_only(event.source))
    viewer.window._qt_window.destroyed.connect(lambda: show_only([]))
