"""Time correcting, opening and exporting a slide that already has 5,000 strokes or 5,000 deposits."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
import numpy as np
import shapely
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_her2 import open_case, open_slide
from napari_her2.cases.runs import finish_run, start_run
from napari_her2.gui.launch import dock_panel
from napari_her2.gui.tools import Tool
from napari_her2.results.case import Case
from napari_her2.review.log import Edit
from napari_her2.slides.slide import Slide
from napari_her2.synthetic.node import blob

COUNT = 5_000
LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


def with_strokes(case: Case, slide: Slide) -> None:
    """Wandering strokes within 5 x 5 mm, a third of them the eraser's, so that they overlap heavily."""
    random, log = np.random.default_rng(0), case.review(case.add_slide(slide)).log
    for index in range(COUNT):
        path = random.uniform(20_000, 40_000, 2) + random.normal(0, 60, (12, 2)).cumsum(axis=0)
        stroke = shapely.LineString(path).buffer(48, 6)
        log.append(Edit("add", stroke, stroke) if index % 3 else Edit("remove", stroke, shapely.Polygon()))


def with_deposits(case: Case, slide: Slide) -> None:
    findings = [(blob(5000 + 1400 * (i % 70), 5000 + 1400 * (i // 70), 500, 400, i), 0.95) for i in range(COUNT)]
    run = start_run(
        case.database,
        case.add_slide(slide),
        "metastasis",
        None,
        {"model": "none", "model_checksum": "", "confident_score": 0.9},
    )
    finish_run(case.database, run, {"tissue_mm2": 1.0, "other_scenes": 0}, findings)


def milliseconds(action: Callable[[], object], draw: bool = False) -> float:
    began = time.perf_counter()
    action()
    if draw:
        QApplication.processEvents()
    elapsed = 1000 * (time.perf_counter() - began)
    QApplication.processEvents()
    return elapsed


def measure(slide: Slide, fill: Callable[[Case, Slide], None], folder: Path) -> None:
    fill(case := open_case(folder / fill.__name__, create=True), slide)
    viewer = napari.Viewer()
    viewer.window.resize(1366, 740)
    panel = dock_panel(viewer)
    times = {"open": milliseconds(partial(panel.files.open_paths, [case.folder]))}
    QTest.qWait(2000)
    viewport, moves, strokes = panel.workspace.viewport, [], []
    viewport.magnification = 10
    viewport.centre_on((30_000, 30_000))
    panel.sketch.choose(Tool.BRUSH)
    for y in range(250, 550, 30):
        milliseconds(partial(QTest.mousePress, viewport.canvas, LEFT, PLAIN, QPoint(50, y)))
        moves += [
            milliseconds(partial(QTest.mouseMove, viewport.canvas, QPoint(x, y)), True) for x in range(54, 400, 4)
        ]
        strokes.append(milliseconds(partial(QTest.mouseRelease, viewport.canvas, LEFT, PLAIN, QPoint(400, y))))
    times |= {"mouse move, drawn": statistics.median(moves), "its 99th percentile": np.percentile(moves, 99)}
    times["stroke"] = statistics.median(strokes)
    times["undo"] = statistics.median(milliseconds(panel.nodes.undo.click) for _ in range(5))
    times["overview"] = milliseconds(partial(viewport.fit, slide.scanned), True)
    times["GeoJSON"] = milliseconds(partial(panel.workspace.active.case.export, folder, masks=False))
    times["mask"] = milliseconds(partial(panel.workspace.active.case.export, folder, geojson=False))
    print(fill.__name__, ", ".join(f"{name} {value:.1f} ms" for name, value in times.items()), flush=True)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NAPARI_HER2_CASES"] = scratch
        for filling in (with_strokes, with_deposits):
            measure(open_slide(sys.argv[1]), filling, Path(scratch))
