"""The panel's section for how the overlay looks."""

from collections.abc import Iterator

from magicgui.widgets import ComboBox, Container, Slider
from qtpy.QtWidgets import QWidget

from napari_her2.gui.viewer.drawing import BRUSH_SIZES, DrawingSurface
from napari_her2.gui.viewer.overlay import OPACITY
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.controls import column, text_label


class AppearanceSection(QWidget):
    """Sets the overlay's fill and the brush's size."""

    def __init__(self, workspace: Workspace, drawing: DrawingSurface) -> None:
        super().__init__()
        self._workspace, self._drawing = workspace, drawing
        self.look = ComboBox(label="Overlay", choices=["fill", "outline"])
        self.opacity = Slider(label="Opacity", min=5, max=100, value=round(OPACITY * 100))
        self.brush = Slider(label="Brush", min=BRUSH_SIZES[0], max=BRUSH_SIZES[-1], value=drawing.brush_size)
        self._form = Container(widgets=[self.look, self.opacity, self.brush])
        self.setLayout(column(self._form.native, text_label("Hold H to hide the overlay. [ and ] size the brush.")))
        self.look.changed.connect(self._apply)
        self.opacity.changed.connect(self._apply)
        self.brush.changed.connect(drawing.set_brush_size)
        drawing.tool_changed.connect(lambda: setattr(self.brush, "value", drawing.brush_size))
        workspace.changed.connect(self._apply)

    def hide_overlay(self) -> Iterator[None]:
        """While a key is held."""
        if (view := self._workspace.active) is not None:
            layer = view.overlay.layer
            layer.opacity = 0
            self._drawing.hide()
            yield
            self._drawing.show()
            layer.opacity = 1

    def _apply(self) -> None:
        for view in self._workspace.views:
            view.overlay.set_fill(self.opacity.value / 100 if self.look.value == "fill" else 0)
        self.opacity.enabled = self.look.value == "fill"
