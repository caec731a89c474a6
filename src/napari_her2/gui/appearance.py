"""The panel's section for how the overlay looks."""

from collections.abc import Iterator

from magicgui.widgets import ComboBox, Container, Slider
from qtpy.QtWidgets import QWidget

from napari_her2.gui.controls import column, text_label
from napari_her2.gui.overlay import OPACITY
from napari_her2.gui.sketch import BRUSH_SIZES, Sketch
from napari_her2.gui.workspace import Workspace


class AppearanceSection(QWidget):
    def __init__(self, workspace: Workspace, sketch: Sketch) -> None:
        super().__init__()
        self._workspace, self._sketch = workspace, sketch
        self._styled: set[object] = set()
        self.look = ComboBox(label="Overlay", choices=["fill", "outline"])
        self.opacity = Slider(label="Opacity", min=5, max=100, value=round(OPACITY * 100))
        self.brush = Slider(label="Brush", min=BRUSH_SIZES[0], max=BRUSH_SIZES[-1], value=sketch.brush_size)
        self._form = Container(widgets=[self.look, self.opacity, self.brush])
        self.setLayout(column(self._form.native, text_label("Hold H to hide the overlay. [ and ] size the brush.")))
        self.look.changed.connect(self._apply)
        self.opacity.changed.connect(self._apply)
        self.brush.changed.connect(sketch.set_brush_size)
        sketch.tool_changed.connect(lambda: setattr(self.brush, "value", sketch.brush_size))
        workspace.changed.connect(self._on_slides)

    def hide_overlay(self) -> Iterator[None]:
        """While a key is held."""
        if (sheet := self._workspace.active) is not None:
            layer = sheet.overlay.layer
            layer.opacity = 0
            self._sketch.hide()
            yield
            self._sketch.show()
            layer.opacity = 1

    def _on_slides(self) -> None:
        if self._styled != set(self._workspace.sheets):
            self._styled = set(self._workspace.sheets)
            self._apply()

    def _apply(self) -> None:
        for sheet in self._workspace.sheets:
            sheet.overlay.set_fill(self.opacity.value / 100 if self.look.value == "fill" else 0)
        self.opacity.enabled = self.look.value == "fill"
