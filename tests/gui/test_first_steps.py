import sys

import pytest
from making import empty_slide
from napari.utils.notifications import notification_manager
from qtpy.QtCore import Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from using import canvas_pixels, choose, click, drag, press, wait_until

from napari_her2.gui import samples
from napari_her2.gui.viewer.tools import Tool
from napari_her2.gui.widgets import dialogs


def test_a_slide_has_no_tools_until_it_is_analysed_or_taken_as_a_node(panel, tmp_path):
    assert (panel.start.isVisible(), panel.pages["metastasis"].isVisible()) == (True, False)
    panel.files.open_paths([empty_slide(tmp_path / "a.tif", 2000, 2000)])
    press(panel, Qt.Key.Key_B)
    assert (panel.start.isVisible(), panel.drawing.tool, panel.tabs.isTabVisible(1)) == (True, Tool.MOVE, False)
    click(panel.start.by_hand)
    press(panel, Qt.Key.Key_B)
    drag(panel, (500, 500), (900, 500))
    assert (panel.pages["metastasis"].isVisible(), len(panel.pages["metastasis"].review.result.deposits)) == (True, 1)
    panel.files.open_paths([empty_slide(tmp_path / "b.tif", 2000, 2000)])
    assert (panel.start.isVisible(), panel.drawing.tool) == (True, Tool.MOVE)


def test_slides_with_and_without_a_pixel_size_open_together_without_a_warning(viewer, panel):
    before = len(notification_manager.records)
    click(panel.start.case)
    viewer.open_sample("napari-her2", "synthetic_dish")
    wait_until(lambda: len(panel.workspace.views) == 4)
    for view in panel.workspace.views:
        panel.workspace.activate(view)
        canvas_pixels(viewer)
        assert {str(layer.units[-1]) for layer in viewer.layers} == {"micrometer" if view.slide.mpp else "pixel"}
    assert notification_manager.records[before:] == []
    panel.workspace.activate(panel.workspace.views[0])
    assert panel.stage.text() == "Still to analyse: synthetic-fish.jpg and 2 more."


def test_slides_opened_together_can_be_put_in_one_case_and_closed(panel, monkeypatch):
    panel.files.open_paths([samples.NODE.path, samples.IHC.path])
    assert "separate cases" in panel.notice.text()
    monkeypatch.setattr(dialogs, "confirm", lambda *_: True)
    choose(panel, "Put all open slides")
    choose(panel, "Close this slide")
    (view,) = panel.workspace.views
    assert len(view.case.slides) == 2


@pytest.mark.parametrize(("typed", "mpp"), [("0.5", 0.5), ("0,25", 0.25), ("", None), ("0", None)])
def test_a_pixel_size_can_be_typed_at_once_with_either_decimal_mark(panel, typed, mpp):
    def answer():
        dialog = QApplication.activeModalWidget()
        QTest.keyClicks(dialog.focusWidget(), typed)
        dialog.accept()

    panel.files.open_paths([samples.FISH.path])
    QTimer.singleShot(200, answer)
    click(panel.files.pixel_size)
    assert panel.workspace.active.slide.mpp == mpp


def test_retraining_that_cannot_start_says_so(panel, tmp_path, monkeypatch):
    panel.files.open_paths([samples.NODE.path])
    panel.workspace.active.require_case()
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    click(panel.models.retrain)
    wait_until(lambda: panel.models.training is None, 10)
    assert panel.notice.text().startswith("Training could not be started")
