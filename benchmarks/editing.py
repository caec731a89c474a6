"""Time correcting, opening and exporting a slide that already has 5,000 strokes, deposits or nuclei."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
import numpy as np
import shapely
from inputs import giant_slide, ish_field
from measuring import show
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from synthetic.node import blob

from napari_her2 import count_signals, open_case, open_slide
from napari_her2.assays.ish.nucleus import Probe
from napari_her2.assays.metastasis.stored import Overruling, SegmentationOutcome, SegmentationSettings
from napari_her2.cases.edits import Edit
from napari_her2.cases.runs import finish_run, start_run
from napari_her2.geometry.regions import EMPTY
from napari_her2.gui.launch import dock_panel
from napari_her2.gui.panel.dock import Panel
from napari_her2.gui.viewer.tools import Tool
from napari_her2.progress import finish
from napari_her2.reports.exporting import FORMS, export_cases
from napari_her2.results.case import Case
from napari_her2.slides.slide import Slide

COUNT = 5_000
LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


def with_strokes(case: Case, slide: Slide) -> None:
    """Wandering strokes within 5 x 5 mm, a third of them the eraser's, so that they overlap heavily."""
    random, log = np.random.default_rng(0), case.review(case.add_slide(slide)).log
    for index in range(COUNT):
        path = random.uniform(20_000, 40_000, 2) + random.normal(0, 60, (12, 2)).cumsum(axis=0)
        stroke = shapely.LineString(path).buffer(48, 6)
        log.append(Edit("add" if index % 3 else "remove", Overruling(), stroke, stroke if index % 3 else EMPTY))


def with_deposits(case: Case, slide: Slide) -> None:
    findings = [(blob(5000 + 1400 * (i % 70), 5000 + 1400 * (i // 70), 500, 400, i), 0.95) for i in range(COUNT)]
    run = start_run(
        case.database,
        case.add_slide(slide),
        "metastasis",
        None,
        SegmentationSettings(confident_score=0.9, candidate_score=0.9),
    )
    finish_run(case.database, run, SegmentationOutcome(tissue_mm2=1), findings)


def milliseconds(action: Callable[[], object], draw: bool = False) -> float:
    began = time.perf_counter()
    action()
    if draw:
        QApplication.processEvents()
    elapsed = 1000 * (time.perf_counter() - began)
    QApplication.processEvents()
    return elapsed


def with_nuclei(case: Case, slide: Slide) -> None:
    count_signals(slide, case, kit="pathvysion")


def paint(panel: Panel) -> dict[str, float]:
    viewport, moves, strokes = panel.workspace.viewport, [], []
    viewport.magnification = 10
    viewport.centre_on((30_000, 30_000))
    panel.drawing.choose(Tool.BRUSH)
    for y in range(250, 550, 30):
        milliseconds(partial(QTest.mousePress, viewport.canvas, LEFT, PLAIN, QPoint(50, y)))
        moves += [
            milliseconds(partial(QTest.mouseMove, viewport.canvas, QPoint(x, y)), True) for x in range(54, 400, 4)
        ]
        strokes.append(milliseconds(partial(QTest.mouseRelease, viewport.canvas, LEFT, PLAIN, QPoint(400, y))))
    return {
        "drawn_move": statistics.median(moves),
        "move_p99": np.percentile(moves, 99),
        "edit": statistics.median(strokes),
    }


def recount(panel: Panel) -> dict[str, float]:
    nuclei = list(panel.pages["ish"].review.result.fields[0].nuclei)
    panel.workspace.look_at(nuclei[0].bounds)
    edits = [
        partial(panel.pages["ish"].edit, lambda review, n=n: review.set_count(n, Probe.HER2, 9)) for n in nuclei[:10]
    ]
    return {"nuclei": len(nuclei), "edit": statistics.median(map(milliseconds, edits))}


def measure(slide: Slide, fill: Callable[[Case, Slide], None], folder: Path) -> None:
    fill(case := open_case(folder / fill.__name__, create=True), slide)
    viewer = napari.Viewer()
    viewer.window.resize(1366, 740)
    panel = dock_panel(viewer)
    times = {"open": milliseconds(partial(panel.files.open_paths, [case.folder]))}
    QTest.qWait(2000)
    page, edit = (panel.pages["ish"], recount) if fill is with_nuclei else (panel.pages["metastasis"], paint)
    times |= edit(panel)
    times["undo"] = statistics.median(milliseconds(page.undo.click) for _ in range(5))
    viewer.close()
    for form in FORMS:
        times[form] = milliseconds(partial(finish, export_cases([case.folder], folder / "out", [form], overwrite=True)))
    show(f"{fill.__name__}, in ms", times)


def main(options: argparse.Namespace) -> None:
    giant = open_slide(giant_slide(options.inputs))
    fields = open_slide(ish_field(options.inputs, "pathvysion", 6, nuclei=145))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NAPARI_HER2_CASES"] = scratch
        for slide, filling in ((giant, with_strokes), (giant, with_deposits), (fields, with_nuclei)):
            measure(slide, filling, Path(scratch))
