"""The slides that are open in a viewer. One is shown at a time, with its own overlay and its own case."""

from typing import Any

import napari
import shapely
from qtpy.QtCore import QEvent, QObject, QTimer, Signal

from napari_her2.errors import Her2Error
from napari_her2.gui.viewer.guards import guard, redraw, show_layer_controls
from napari_her2.gui.viewer.layers import SOURCE, SlideSource, image_layers, scale_of, share_unit, unit_of
from napari_her2.gui.viewer.slide_view import SlideView
from napari_her2.gui.viewer.viewport import Bounds, Viewport
from napari_her2.results import library
from napari_her2.results.summary import Summary

SHOWN = "slide shown"
"""The bookmark of the slide that a case was left on."""
_SURROUND = "#f0f0f0"


class Workspace(QObject):
    """Keeps the open slides in step with napari's layer list."""

    changed = Signal()
    """Another slide is shown, or the slides, a calibration or a result have changed."""
    failed = Signal(str)

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.views: list[SlideView] = []
        self.active: SlideView | None = None
        self.viewport = Viewport(viewer, lambda: self.active.overlay.layer if self.active else None)
        self.stage = ""
        """Of the active slide's case, in words."""
        self.summary: Summary | None = None
        self._arranging = False
        # napari is in the middle of its own work when it reports a layer, so the reaction waits for it.
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self.sync)
        self._overview = QTimer(self, interval=500)
        self._overview.timeout.connect(self._show_overview)
        # A window that has only just opened goes on changing size, and the slide should still fit it.
        self._settling = QTimer(self, singleShot=True, interval=1500)
        self._refit = QTimer(self, singleShot=True, interval=0)
        self._refit.timeout.connect(self.fit_slide)
        self.viewport.canvas.installEventFilter(self)
        guard(viewer)
        events, modes = viewer.layers.events, (viewer.dims.events.ndisplay, viewer.canvas.grid.events.enabled)
        self._followed = (events.inserted, events.removed, events.moved, *modes)
        for emitter in self._followed:
            emitter.connect(self._on_layers)
        viewer.layers.selection.events.active.connect(self._on_selected)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and self._settling.isActive():
            self._refit.start()
            self._settling.start()
        elif event.type() == QEvent.Type.WindowActivate:
            self._on_layers()
        return False

    def close(self) -> None:
        """Let go of the viewer, and take the overlays out of it."""
        for emitter in self._followed:
            emitter.disconnect(self._on_layers)
        self.viewer.layers.selection.events.active.disconnect(self._on_selected)
        self._arranging = True
        self.viewer.canvas.background_color_override = None
        for view in self.views:
            view.slide.close()
            if view.overlay.layer in self.viewer.layers:
                self.viewer.layers.remove(view.overlay.layer)

    def open(self, source: SlideSource) -> SlideView:
        """Show a slide. One that is open already is not opened twice, but goes over to the source's case."""
        for view in self.views:
            if view.slide.identity == source.display.slide.identity:
                if source.case:
                    view.slide = source.display.slide
                    view.join(source.case)
                    self._calibrate(view)
                source.display.close()
                self.activate(view)
                return view
        share_unit(self.viewer.layers, unit := unit_of(source.display.slide.mpp))
        for data, settings, _ in image_layers(source, unit):
            self.viewer.add_image(data, **settings)
        self.sync()
        return self.views[-1]

    def close_view(self, view: SlideView) -> None:
        """Close a slide. It stays in its case."""
        for layer in self.images(view):
            self.viewer.layers.remove(layer)
        self.sync()

    def fit_slide(self) -> None:
        """Show all of the active slide."""
        if self.active:
            self.viewport.fit(self.active.slide.scanned)

    def look_at(self, bounds: Bounds, power: float = 20, fill: float = 0.6) -> None:
        """Show all of something with some of its setting, at no more than a given magnification."""
        self._settling.stop()
        self._refit.stop()
        self.viewport.fit(bounds, fill)
        self.viewport.magnification = min(self.viewport.magnification, power)

    def is_in_view(self, bounds: Bounds) -> bool:
        """Whether any part of something is on screen."""
        return self.viewport.usable and shapely.box(*self.viewport.bounds()).intersects(shapely.box(*bounds))

    def layers(self, view: SlideView) -> list[Any]:
        """All of a slide's layers."""
        return [layer for layer in self.viewer.layers if layer.metadata.get(SOURCE) is view.source]

    def images(self, view: SlideView) -> list[Any]:
        """Those of a slide's layers that show its pixels."""
        return [layer for layer in self.layers(view) if isinstance(layer, napari.layers.Image)]

    def sync(self) -> None:
        """Follow the layer list: take up new slides, and close those whose images are gone."""
        layers = self.viewer.layers
        sources = [layer.metadata.get(SOURCE) for layer in layers if isinstance(layer, napari.layers.Image)]
        known = [view.source for view in self.views]
        new = [self._take_up(source) for source in dict.fromkeys(sources) if source and source not in known]
        self._arranging = True
        for view in list(self.views):
            if view.source not in sources:
                self.views.remove(view)
                view.slide.close()
                for layer in self.layers(view):
                    layers.remove(layer)
            elif view.overlay.layer not in layers:  # the result is in the case, so nothing was deleted
                self._add_overlay(view)
            elif self.layers(view)[-1] in self.images(view):
                layers.move(layers.index(view.overlay.layer), len(layers))
            self._follow(view)
        self._arranging = False
        wanted = [*reversed(new), self._view_of(layers.selection.active), self.active, *reversed(self.views)]
        self.activate(next((view for view in wanted if view in self.views), None))

    def activate(self, view: SlideView | None) -> None:
        """Show one slide as it was left, and hide the others."""
        camera, previous = self.viewer.scene.camera, self.active
        if previous is not None:
            previous.camera = (camera.center, camera.zoom)
        self.active, self._arranging = view, True
        for other in self.views:
            for layer in self.layers(other):
                if other is not view or view is not previous:
                    layer.visible = other is view
        if view is not None and view is not previous:
            self.viewer.layers.selection.active = view.overlay.layer
            self._calibrate(view)
            if view.camera:
                camera.center, camera.zoom = view.camera
            else:
                self.fit_slide()
                self._settling.start()
                if not view.slide.is_rgb:  # channels are switched and scaled there
                    show_layer_controls(self.viewer)
            self._overview.start()
            if view.case:
                view.case.database.set_bookmark(SHOWN, view.slide_id)
        if view is not None and view.slide.is_rgb:  # in 3D the mask vanishes, and in a grid it lies beside the slide
            self.viewer.dims.ndisplay, self.viewer.canvas.grid.enabled = 2, False
        if view is None:
            self.viewer.canvas.background_color_override = None
        self._arranging = False
        self.update()

    def set_mpp(self, view: SlideView, mpp: float) -> None:
        """Give a slide a pixel size, which its case remembers."""
        bounds = self.viewport.bounds()
        view.slide = view.slide.with_mpp(mpp)
        view.join(view.case or library.new_case(view.slide))
        self._calibrate(view)
        self.viewport.fit(bounds, 1)
        self.update()

    def update(self) -> None:
        """Show the active slide's current result, whichever program has changed it."""
        if (view := self.active) is not None:
            try:
                view.follow_case()
                self.summary = view.case.summary() if view.case else None
                self.stage = self.summary.headline() if self.summary else ""
            except Her2Error as error:
                self.summary, self.stage = None, str(error)
        self.changed.emit()

    def _take_up(self, source: SlideSource) -> SlideView:
        view = SlideView(source)
        self.views.append(view)
        try:
            if case := source.case or library.last_case(view.slide):
                view.join(case)
        except Her2Error as error:
            self.failed.emit(str(error))
        return view

    def _follow(self, view: SlideView) -> None:
        """Channels can arrive one by one, so this is repeated; napari ignores a second connection."""
        for layer in self.layers(view):
            if tuple(layer.scale) != (scale := scale_of(view.slide.mpp, layer.ndim)):
                layer.scale = scale
            layer.events.visible.connect(self._on_visible)
        for layer in self.images(view):
            for name in ("affine", "rotate", "shear", "translate"):
                getattr(layer.events, name).connect(self._on_transformed)

    def _add_overlay(self, view: SlideView) -> None:
        selected, camera = self.viewer.layers.selection.active, self.viewer.scene.camera
        before = camera.center, camera.zoom
        share_unit([view.overlay.layer], self.images(view)[0].units[-1])
        self.viewer.add_layer(view.overlay.layer)
        for layer in self.layers(view):
            layer.help = ""  # napari's hint names keys that are blocked
        self.viewer.layers.selection.active = selected
        camera.center, camera.zoom = before

    def _calibrate(self, view: SlideView) -> None:
        self._follow(view)
        share_unit(self.viewer.layers, unit_of(view.slide.mpp))
        canvas = self.viewer.canvas
        bright = view.slide.is_rgb and view.source.display.picture(view.slide.scanned, 32).mean() > 100
        canvas.background_color_override = _SURROUND if bright else "black"
        canvas.overlays.scale_bar.visible = True

    def _show_overview(self) -> None:
        if self.active is None or not self.active.source.display.building:
            self._overview.stop()
        if self.active is not None and self.active.source.display.slow:
            for layer in self.images(self.active):
                redraw(layer)
            self.changed.emit()

    def _view_of(self, layer: Any) -> SlideView | None:
        source = None if layer is None else layer.metadata.get(SOURCE)
        return next((view for view in self.views if view.source is source), None)

    def _on_layers(self) -> None:
        if not self._arranging:
            self._soon.start()

    def _on_selected(self, event: Any) -> None:
        if self._view_of(event.value) not in (None, self.active):
            self._on_layers()

    def _on_visible(self, event: Any) -> None:
        view = self._view_of(event.source)
        if not self._arranging and event.source.visible and view not in (None, self.active):
            self.activate(view)

    def _on_transformed(self, event: Any) -> None:
        view = self._view_of(event.source)
        if view is not None and event.source.ndim == 2:
            setattr(view.overlay.layer, event.type, getattr(event.source, event.type))
