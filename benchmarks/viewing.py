"""Time opening, zooming and panning a slide in a real window, beside napari-wsi if it is installed."""

import argparse
import importlib.util
import json
import statistics
import sys
import time
from functools import partial

import numpy as np
from measuring import compare, process

PEER = "napari-wsi"


def measure(path: str, plugin: str) -> dict[str, float]:
    """A slice is napari fetching the pixels of a view, for every layer; drawing them is left out."""
    import napari
    from napari.layers.base.base import _LayerSlicingState
    from qtpy.QtWidgets import QApplication

    viewer, slicing = napari.Viewer(), []
    viewer.window.resize(1366, 740)
    canvas = viewer.window._qt_viewer.canvas.native
    canvas.setFixedSize(700, 680)
    stock = _LayerSlicingState.set_view_slice

    def timed(self):
        began = time.perf_counter()
        stock(self)
        slicing.append(time.perf_counter() - began)

    def settle() -> float:
        slicing.clear()
        for _ in range(2):
            QApplication.processEvents()
            canvas.repaint()
        return 1000 * sum(slicing)

    _LayerSlicingState.set_view_slice = timed
    settle()
    frames = []
    canvas.frameSwapped.connect(lambda: viewer.layers and frames.append(time.perf_counter()))
    began = time.perf_counter()
    viewer.open(path, plugin=plugin)
    settle()
    settle()
    ready = time.perf_counter() - began
    time.sleep(2)
    settle()
    image, camera = viewer.layers[0], viewer.scene.camera
    height, width = image.level_shapes[0][:2]
    zooms, pans = [], []
    for y, x in ((0.13, 0.26), (0.39, 0.77), (0.64, 0.27), (0.88, 0.78)):
        centre = np.array([y * height, x * width])
        for step in (100, 50, 25, 12, 6, 3, 1.5, 1):  # slide pixels to a screen pixel
            camera.center, camera.zoom = image.data_to_world(centre), 1 / (step * image.scale[0])
            zooms.append(settle())
        for shift in range(1, 13):
            camera.center = image.data_to_world(centre + shift * np.array([60, 150]))
            pans.append(settle())
    return {
        "first_picture_s": frames[0] - began,
        "ready_s": ready,
        "zoom_ms": statistics.mean(zooms),
        "pan_ms": statistics.mean(pans),
    }


def main(options: argparse.Namespace) -> None:
    from inputs import giant_slide

    path, plugins = giant_slide(options.inputs), ["napari-her2"] + [PEER] * bool(importlib.util.find_spec("napari_wsi"))
    compare({name: partial(process, sys.executable, __file__, path, name) for name in plugins}, options.repeats)


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
