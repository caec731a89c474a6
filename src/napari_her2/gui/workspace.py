"""The slides that are open in a viewer. One is shown at a time, with its own overlay and its own case."""

from typing import Any

import napari
import shapely
from qtpy.QtCore import QEvent, QObject, QTimer, Signal

from napari_her2.errors import Her2Error
from napari_her2.gui.guards import guard, redraw, show_layer_controls
from napari_her2.gui.layers import SOURCE, Source, image_layers, scale_of, share_unit, unit_of
from napari_her2.gui.sheet import Sheet
from napari_her2.gui.viewport import Bounds, Viewport
from napari_her2.results import library
from napari_her2.results.summary import Summary

SHOWN = "slide shown"
"""The bookmark of the slide that a case was left on."""
_SURROUND = "#f0f0f0"


class Workspace(QObject):
    changed = Signal()
    """Another slide is shown, or the slides, a calibration or a result have changed."""
    failed = Signal(str)

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.sheets: list[Sheet] = []
        self.active: Sheet | None = None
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
        self._refit.timeout.connect(lambda: self.active and self.viewport.fit(self.active.slide.scanned))
        self.viewport.canvas.installEventFilter(self)
        guard(viewer)
        viewer.layers.events.inserted.connect(self._on_layers)
        viewer.layers.events.removed.connect(self._on_layers)
        viewer.layers.events.moved.connect(self._on_layers)
        viewer.layers.selection.events.active.connect(self._on_selected)
        viewer.dims.events.ndisplay.connect(self._on_layers)
        viewer.canvas.grid.events.enabled.connect(self._on_layers)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and self._settling.isActive():
            self._refit.start()
            self._settling.start()
        elif event.type() == QEvent.Type.WindowActivate:
            self._on_layers()
        return False

    def close(self) -> None:
        events = self.viewer.layers.events
        modes = (self.viewer.dims.events.ndisplay, self.viewer.canvas.grid.events.enabled)
        for emitter in (events.inserted, events.removed, events.moved, *modes):
            emitter.disconnect(self._on_layers)
        self.viewer.layers.selection.events.active.disconnect(self._on_selected)
        self._arranging = True
        self.viewer.canvas.background_color_override = None
        for sheet in self.sheets:
            if sheet.overlay.layer in self.viewer.layers:
                self.viewer.layers.remove(sheet.overlay.layer)

    def open(self, source: Source) -> Sheet:
        """Show a slide. One that is open already is not opened twice, but goes over to the source's case."""
        for sheet in self.sheets:
            if sheet.slide.identity == source.display.slide.identity:
                if source.case:
                    sheet.slide = source.display.slide
                    sheet.join(source.case)
                    self._calibrate(sheet)
                self.activate(sheet)
                return sheet
        share_unit(self.viewer.layers, unit := unit_of(source.display.slide.mpp))
        for data, settings, _ in image_layers(source, unit):
            self.viewer.add_image(data, **settings)
        self.sync()
        return self.sheets[-1]

    def close_sheet(self, sheet: Sheet) -> None:
        for layer in self.images(sheet):
            self.viewer.layers.remove(layer)
        self.sync()

    def look_at(self, bounds: Bounds, power: float = 20, fill: float = 0.6) -> None:
        """Show all of something with some of its setting, at no more than a given magnification."""
        self._settling.stop()
        self._refit.stop()
        self.viewport.fit(bounds, fill)
        self.viewport.magnification = min(self.viewport.magnification, power)

    def is_in_view(self, bounds: Bounds) -> bool:
        return self.viewport.usable and shapely.box(*self.viewport.bounds()).intersects(shapely.box(*bounds))

    def layers(self, sheet: Sheet) -> list[Any]:
        return [layer for layer in self.viewer.layers if layer.metadata.get(SOURCE) is sheet.source]

    def images(self, sheet: Sheet) -> list[Any]:
        return [layer for layer in self.layers(sheet) if isinstance(layer, napari.layers.Image)]

    def sync(self) -> None:
        """Follow the layer list: take up new slides, and close those whose images are gone."""
        layers = self.viewer.layers
        sources = [layer.metadata.get(SOURCE) for layer in layers if isinstance(layer, napari.layers.Image)]
        known = [sheet.source for sheet in self.sheets]
        new = [self._take_up(source) for source in dict.fromkeys(sources) if source and source not in known]
        self._arranging = True
        for sheet in list(self.sheets):
            if sheet.source not in sources:
                self.sheets.remove(sheet)
                for layer in self.layers(sheet):
                    layers.remove(layer)
            elif sheet.overlay.layer not in layers:  # the result is in the case, so nothing was deleted
                self._add_overlay(sheet)
            elif self.layers(sheet)[-1] in self.images(sheet):
                layers.move(layers.index(sheet.overlay.layer), len(layers))
            self._follow(sheet)
        self._arranging = False
        wanted = [*reversed(new), self._sheet_of(layers.selection.active), self.active, *reversed(self.sheets)]
        self.activate(next((sheet for sheet in wanted if sheet in self.sheets), None))

    def activate(self, sheet: Sheet | None) -> None:
        camera, previous = self.viewer.scene.camera, self.active
        if previous is not None:
            previous.camera = (camera.center, camera.zoom)
        self.active, self._arranging = sheet, True
        for other in self.sheets:
            for layer in self.layers(other):
                if other is not sheet or sheet is not previous:
                    layer.visible = other is sheet
        if sheet is not None and sheet is not previous:
            self.viewer.layers.selection.active = sheet.overlay.layer
            self._calibrate(sheet)
            if sheet.camera:
                camera.center, camera.zoom = sheet.camera
            else:
                self.viewport.fit(sheet.slide.scanned)
                self._settling.start()
                if not sheet.slide.is_rgb:  # channels are switched and scaled there
                    show_layer_controls(self.viewer)
            self._overview.start()
            if sheet.case:
                sheet.case.database.set_bookmark(SHOWN, sheet.slide_id)
        if sheet is not None and sheet.slide.is_rgb:  # in 3D the mask vanishes, and in a grid it lies beside the slide
            self.viewer.dims.ndisplay, self.viewer.canvas.grid.enabled = 2, False
        if sheet is None:
            self.viewer.canvas.background_color_override = None
        self._arranging = False
        self.update()

    def set_mpp(self, sheet: Sheet, mpp: float) -> None:
        bounds = self.viewport.bounds()
        sheet.slide = sheet.slide.with_mpp(mpp)
        sheet.join(sheet.case or library.new_case(sheet.slide))
        self._calibrate(sheet)
        self.viewport.fit(bounds, 1)
        self.update()

    def update(self) -> None:
        """Show the active slide's current result, whichever program has changed it."""
        if (sheet := self.active) is not None:
            try:
                sheet.follow_case()
                self.summary = sheet.case.summary() if sheet.case else None
                self.stage = self.summary.headline() if self.summary else ""
            except Her2Error as error:
                self.summary, self.stage = None, str(error)
            sheet.overlay.show_result(sheet.review and sheet.review.result)
        self.changed.emit()

    def _take_up(self, source: Source) -> Sheet:
        sheet = Sheet(source)
        self.sheets.append(sheet)
        try:
            if case := source.case or library.last_case(sheet.slide):
                sheet.join(case)
        except Her2Error as error:
            self.failed.emit(str(error))
        return sheet

    def _follow(self, sheet: Sheet) -> None:
        """Channels can arrive one by one, so this is repeated; napari ignores a second connection."""
        for layer in self.layers(sheet):
            if tuple(layer.scale) != (scale := scale_of(sheet.slide.mpp, layer.ndim)):
                layer.scale = scale
            layer.events.visible.connect(self._on_visible)
        for layer in self.images(sheet):
            for name in ("affine", "rotate", "shear", "translate"):
                getattr(layer.events, name).connect(self._on_transformed)

    def _add_overlay(self, sheet: Sheet) -> None:
        selected, camera = self.viewer.layers.selection.active, self.viewer.scene.camera
        view = camera.center, camera.zoom
        share_unit([sheet.overlay.layer], self.images(sheet)[0].units[-1])
        self.viewer.add_layer(sheet.overlay.layer)
        for layer in self.layers(sheet):
            layer.help = ""  # napari's hint names keys that are blocked
        self.viewer.layers.selection.active = selected
        camera.center, camera.zoom = view

    def _calibrate(self, sheet: Sheet) -> None:
        self._follow(sheet)
        share_unit(self.viewer.layers, unit_of(sheet.slide.mpp))
        canvas = self.viewer.canvas
        bright = sheet.slide.is_rgb and sheet.source.display.picture(sheet.slide.scanned, 32).mean() > 100
        canvas.background_color_override = _SURROUND if bright else "black"
        canvas.overlays.scale_bar.visible = True

    def _show_overview(self) -> None:
        if self.active is None or not self.active.source.display.building:
            self._overview.stop()
        if self.active is not None and self.active.source.display.slow:
            for layer in self.images(self.active):
                redraw(layer)
            self.changed.emit()

    def _sheet_of(self, layer: Any) -> Sheet | None:
        source = None if layer is None else layer.metadata.get(SOURCE)
        return next((sheet for sheet in self.sheets if sheet.source is source), None)

    def _on_layers(self) -> None:
        if not self._arranging:
            self._soon.start()

    def _on_selected(self, event: Any) -> None:
        if self._sheet_of(event.value) not in (None, self.active):
            self._on_layers()

    def _on_visible(self, event: Any) -> None:
        sheet = self._sheet_of(event.source)
        if not self._arranging and event.source.visible and sheet not in (None, self.active):
            self.activate(sheet)

    def _on_transformed(self, event: Any) -> None:
        sheet = self._sheet_of(event.source)
        if sheet is not None and event.source.ndim == 2:
            setattr(sheet.overlay.layer, event.type, getattr(event.source, event.type))
