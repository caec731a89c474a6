"""Between the screen and the level-0 pixels of the slide that is shown."""

from collections.abc import Callable
from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QRectF
from qtpy.QtGui import QTransform

from napari_her2.geometry.regions import Point
from napari_her2.geometry.units import MPP_AT_1X
from napari_her2.gui.viewer.guards import canvas_widget

Bounds = tuple[float, float, float, float]


class Viewport:
    """The part of the slide that is on screen, and the means to move it."""

    def __init__(self, viewer: napari.Viewer, layer: Callable[[], Any]) -> None:
        self._viewer, self._layer = viewer, layer
        self.camera = viewer.scene.camera
        self.canvas = canvas_widget(viewer)
        self.canvas.setMinimumSize(240, 240)  # in a narrow window the docks would leave it nothing

    @property
    def usable(self) -> bool:
        """Whether the canvas shows one slide, flat."""
        viewer = self._viewer
        flat = sorted(viewer.dims.displayed) == [viewer.dims.ndim - 2, viewer.dims.ndim - 1]
        return self._layer() is not None and flat and not viewer.canvas.grid.enabled

    def to_slide(self) -> QTransform:
        """From the canvas widget's coordinates."""
        layer, size = self._layer(), 1000
        corners = (self._viewer.canvas_to_world(corner) for corner in ((0, 0), (0, size), (size, 0)))
        # napari's whole numbers are the centres of pixels; ours are their corners.
        origin, right, down = (np.array(layer.world_to_data(corner))[::-1] + 0.5 for corner in corners)
        return QTransform(*((right - origin) / size), *((down - origin) / size), *origin)

    def bounds(self) -> Bounds:
        """What is on screen, in level-0 pixels."""
        view = self.to_slide().mapRect(QRectF(self.canvas.rect()))
        return view.left(), view.top(), view.right(), view.bottom()

    def centre_on(self, point: Point) -> None:
        """Move a point of the slide to the middle of the canvas."""
        world = self._layer().data_to_world((point[1] - 0.5, point[0] - 0.5))
        self.camera.center = tuple(world[axis - self._viewer.dims.ndim] for axis in self._viewer.dims.displayed[-2:])

    def fit(self, bounds: Bounds, fill: float = 0.95) -> None:
        """Zoom and move so that `bounds` takes the share `fill` of the canvas."""
        if self.usable:
            left, top, right, bottom = bounds
            shown = self.to_slide().inverted()[0].mapRect(QRectF(left, top, right - left, bottom - top))
            self.camera.zoom *= fill * min(self.canvas.width() / shown.width(), self.canvas.height() / shown.height())
            self.centre_on(((left + right) / 2, (top + bottom) / 2))

    @property
    def magnification(self) -> float:
        """Meaningful only while the slide shown has a pixel size."""
        return float(self.camera.zoom * MPP_AT_1X)

    @magnification.setter
    def magnification(self, power: float) -> None:
        self.camera.zoom = power / MPP_AT_1X
