"""Using the window with mouse and key events, as a person does."""

import numpy as np
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDropEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
SHIFT, CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier


def wait_until(condition, seconds=120):
    """Unlike Qt's own waiting, this lets other threads run."""
    import time

    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        QApplication.processEvents()
        time.sleep(0.01)


def click(widget):
    QTest.mouseClick(widget, LEFT)


def analyse(panel, assay="metastasis"):
    click(panel.running.buttons[assay])
    wait_until(lambda: panel.running.job is None)


def press(panel, key, modifier=PLAIN):
    QTest.keyClick(panel.workspace.viewport.canvas, key, modifier)


def on_screen(panel, point):
    return panel.workspace.viewport.to_slide().inverted()[0].map(QPointF(*point)).toPoint()


def drag(panel, *points):
    """Drag through points of the slide."""
    canvas, places = panel.workspace.viewport.canvas, [on_screen(panel, point) for point in points]
    QTest.mousePress(canvas, LEFT, PLAIN, places[0])
    for place in places[1:]:
        QTest.mouseMove(canvas, place)
    QTest.mouseRelease(canvas, LEFT, PLAIN, places[-1])


def drop(viewer, *paths):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    viewer.window._qt_viewer.dropEvent(QDropEvent(QPointF(9, 9), Qt.DropAction.CopyAction, data, LEFT, PLAIN))
    QApplication.processEvents()


def canvas_pixels(viewer):
    for _ in range(2):  # the first drawing picks the level
        QApplication.processEvents()
        pixels = viewer.screenshot(canvas_only=True, flash=False)
    return np.asarray(pixels)[..., :3].astype(int)


def choose(panel, title):
    next(action for action in panel.files.menu.actions() if action.text().startswith(title)).trigger()
