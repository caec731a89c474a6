import json
import subprocess
import sys
from pathlib import Path

import pytest
import shapely
from making import bar, empty_slide, outlined_slide, record_run, reviewed_slide, square
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QKeyEvent, QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from using import CONTROL, PLAIN, SHIFT, choose, click, drag, drop, press, wait_until

from napari_her2 import open_case, open_slide
from napari_her2.annotations.meanings import Meaning
from napari_her2.gui.widgets import dialogs

Key = Qt.Key


@pytest.fixture
def review(panel, tmp_path):
    findings = [(bar(2000, 2000, 2500), 0.99), (square(9000, 9000, 300), 0.95), (square(15_000, 3000, 100), 0.7)]
    case, *_ = reviewed_slide(tmp_path, findings, width=113_000, height=228_000)
    panel.files.open_paths([case.folder])
    return panel.workspace.active.review


def test_one_key_each_steps_accepts_and_rejects(panel, review):
    press(panel, Key.Key_N)
    assert shapely.box(*panel.workspace.viewport.bounds()).covers(review.result.deposits[0].outline)
    assert (f"{panel.pages['metastasis'].measured.size_mm:.3f} mm", panel.stage.text()) == (
        "2.500 mm",
        "Nodes: pN1a, provisional.",
    )
    press(panel, Key.Key_R)
    assert (f"{panel.pages['metastasis'].measured.size_mm:.3f} mm", panel.stage.text()) == (
        "0.424 mm",
        "Nodes: pN1mi, provisional.",
    )
    press(panel, Key.Key_A)
    press(panel, Key.Key_A)
    assert [(find.size_mm, find.decided) for find in review.result.finds] == [(0.424, True), (0.141, True)]
    click(panel.pages["metastasis"].reviewed)
    assert panel.headline.text().startswith("Reviewed: Micrometastasis")
    for _ in range(4):
        press(panel, Key.Key_Z, CONTROL)
    assert panel.stage.text() == "Nodes: pN1a, provisional."
    press(panel, Key.Key_Z, CONTROL | SHIFT)
    assert panel.stage.text() == "Nodes: pN1mi, provisional."


def test_a_find_that_is_off_screen_is_shown_and_not_decided(panel, review):
    press(panel, Key.Key_N)
    panel.workspace.viewport.centre_on((90_000, 90_000))
    press(panel, Key.Key_R)
    assert review.log.edits == []
    assert panel.workspace.is_in_view(review.queue.current.bounds)


@pytest.mark.parametrize("power", [0.03, 1, 40])
def test_the_brush_is_sized_on_screen_at_any_zoom(panel, review, power):
    viewport, pixel = panel.workspace.viewport, 10 / power
    viewport.magnification = power
    viewport.centre_on((60_000, 100_000))
    press(panel, Key.Key_B)
    drag(panel, (60_000, 100_000), (60_000 + 25 * pixel, 100_000), (60_000 + 50 * pixel, 100_000))
    left, top, right, bottom = review.queue.current.bounds
    assert ((right - left) / pixel, (bottom - top) / pixel) == pytest.approx((74, 24), abs=1.1)
    assert (left, top) == pytest.approx((60_000 - 12 * pixel, 100_000 - 12 * pixel), abs=pixel)


def test_eraser_lassos_delete_and_checked(panel, review):
    panel.workspace.viewport.fit((8500, 8500, 10_000, 10_000))

    def lasso(left, top, right, bottom):
        drag(panel, (left, top), (right, top), (right, bottom), (left, bottom))

    def area():
        return next((d.area_mm2 for d in review.result.deposits if d.bounds[0] > 8000), 0)

    press(panel, Key.Key_L)
    lasso(9200, 9000, 9600, 9300)
    assert area() == pytest.approx(0.18, rel=0.03)
    press(panel, Key.Key_L, SHIFT)
    lasso(8900, 8900, 9100, 9400)
    assert area() == pytest.approx(0.15, rel=0.03)
    press(panel, Key.Key_E)
    drag(panel, (9100, 9150), (9600, 9150))
    assert area() < 0.135
    press(panel, Key.Key_C)
    lasso(8800, 8800, 9800, 9800)
    assert [deposit.decided for deposit in review.result.deposits if deposit.bounds[0] > 8000] == [True]
    press(panel, Key.Key_D)
    drag(panel, (9300, 9040))
    assert area() == 0


def test_nodes_sentinel_category_and_sensitivity(panel, review):
    QTest.keyClicks(panel.pages["metastasis"].section[1].slide_node.native, "level I")
    QTest.keyClick(panel.pages["metastasis"].section[1].slide_node.native, Key.Key_Return)
    panel.pages["metastasis"].section[1].sentinel.value = True
    panel.pages["metastasis"].section[1].category.value = "micro"
    panel.pages["metastasis"].sensitivity.setValue(3)
    assert (review.result.node, panel.stage.text()) == ("level I", "Nodes: pN1mi(sn), provisional.")
    assert (len(review.result.deposits), len(review.log.edits)) == (3, 4)


def test_a_dropped_case_restores_slides_and_place_and_asks_for_a_moved_slide(viewer, panel, tmp_path, monkeypatch):
    case, _, first = reviewed_slide(tmp_path, [], "first.tif")
    second = record_run(case, open_slide(empty_slide(tmp_path / "second.tif")), [(square(7000, 8000, 100), 0.99)])
    second.queue.step()
    case.database.set_bookmark("slide shown", second.result.slide.id)
    moved = first.result.slide.path.rename(tmp_path / "moved.tif")
    monkeypatch.setattr(dialogs, "ask_files", lambda *_: [moved])
    drop(viewer, case.folder)
    assert [record.name for record in case.slides] == [view.slide.name for view in panel.workspace.views]
    assert (case.slides[0].name, panel.workspace.active.slide.name) == ("moved.tif", "second.tif")
    left, top, right, bottom = panel.workspace.viewport.bounds()
    assert ((left + right) / 2, (top + bottom) / 2) == pytest.approx((7050, 8050), abs=3)


def test_import_asks_about_a_class_and_export_and_save_write_the_result(viewer, panel, tmp_path, monkeypatch):
    panel.files.open_paths([empty_slide(tmp_path / "a.tif", 2000, 2000)])
    outline = {"type": "Feature", "geometry": square(100, 100, 300).__geo_interface__, "properties": {"name": "A"}}
    (tmp_path / "in.geojson").write_text(json.dumps(outline))
    monkeypatch.setattr(dialogs, "ask_files", lambda *_: [tmp_path / "in.geojson"])
    monkeypatch.setattr(dialogs, "ask_meanings", lambda _, names: dict.fromkeys(names, Meaning.TUMOUR))
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: tmp_path / "out")
    choose(panel, "Import outlines")
    assert "0.424 mm" in panel.headline.text()
    click(panel.exports.everything)
    wait_until(lambda: "10 files written" in panel.notice.text())
    layer = panel.workspace.active.overlay.layer
    layer.save(str(tmp_path / "saved.geojson"))
    layer.save(str(tmp_path / "saved.ome.tif"), plugin="napari-her2")
    assert (tmp_path / "saved.geojson").read_text() == (tmp_path / "out" / "a.metastases.geojson").read_text()
    assert (open_slide(tmp_path / "saved.ome.tif").levels[0] == 1).sum().compute() == 90_000


CORRECT_AND_DIE = """
import json, os, signal, sys
from pathlib import Path
import napari
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QKeyEvent, QWheelEvent
from qtpy.QtWidgets import QApplication
from using import drag, press, analyse
from napari_her2.gui.launch import dock_panel

panel = dock_panel(napari.Viewer())
panel.files.open_paths([Path(sys.argv[1])])
analyse(panel)
press(panel, Qt.Key.Key_N)
press(panel, Qt.Key.Key_A)
panel.workspace.viewport.fit((0, 0, 3584, 2560))
press(panel, Qt.Key.Key_E)
drag(panel, (1250, 700), (1250, 1400))
press(panel, Qt.Key.Key_B)
drag(panel, (2350, 1550), (2900, 1550))
print(json.dumps([panel.headline.text(), panel.workspace.active.review.result.to_json()]), flush=True)
os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
"""


def test_corrections_made_in_a_window_that_is_killed_are_there_on_reopening(panel, sample):
    command = [sys.executable, "-c", CORRECT_AND_DIE, sample]
    killed = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=300)
    assert killed.stdout, killed.stderr
    headline, result = json.loads(killed.stdout)
    panel.files.open_paths([sample])
    review = panel.workspace.active.review
    assert [edit.kind for edit in review.log.edits] == ["accept", "remove", "add"]
    assert (panel.headline.text(), review.result.to_json()) == (headline, result)
    assert killed.returncode != 0


def test_neither_a_held_key_nor_a_stray_wheel_changes_more_than_was_meant(viewer, panel, review):
    press(panel, Key.Key_N)
    for repeated in (False, True, True):
        QApplication.sendEvent(
            panel.workspace.viewport.canvas, QKeyEvent(QEvent.Type.KeyPress, Key.Key_A, PLAIN, "a", repeated)
        )
    QTest.keyRelease(panel.workspace.viewport.canvas, Key.Key_A)
    assert len(review.log.edits) == 1
    for key in (Key.Key_A, Key.Key_A, Key.Key_R, Key.Key_R):
        press(panel, key)
    for control in (panel.pages["metastasis"].section[1].category.native, panel.pages["metastasis"].sensitivity):
        turn = QWheelEvent(
            QPointF(5, 5),
            QPointF(5, 5),
            QPoint(),
            QPoint(0, -120),
            Qt.MouseButton.NoButton,
            PLAIN,
            Qt.ScrollPhase.NoScrollPhase,
            False,
        )
        QApplication.sendEvent(control, turn)
    assert [edit.kind for edit in review.log.edits] == ["accept"] * 3
    viewer.canvas.grid.enabled, viewer.dims.ndisplay = True, 3
    wait_until(lambda: panel.workspace.viewport.usable, 10)


def test_a_slide_added_to_a_case_brings_its_work_and_the_stage_follows_other_programs(panel, tmp_path, monkeypatch):
    first, slide, review = reviewed_slide(tmp_path, [(bar(0, 100, 500), 0.99)], "first.tif")
    review.add(bar(500, 100, 100))
    review.mark_reviewed()
    second = open_case(tmp_path / "second", create=True)
    record_run(second, other := open_slide(empty_slide(tmp_path / "second.tif")), [])
    panel.files.open_paths([first.folder, second.folder])
    monkeypatch.setattr(dialogs, "ask_files", lambda *_: [slide.path])
    choose(panel, "Add slides")
    assert (len(panel.workspace.views), panel.headline.text()) == (
        2,
        "Reviewed: Micrometastasis, largest deposit 0.600 mm.",
    )
    second.review(other).add(bar(0, 100, 2500))
    press(panel, Key.Key_N)
    assert panel.stage.text() == "Nodes: pN1a, provisional."


def test_nodes_are_split_merged_named_and_confirmed_and_tumour_beside_them_is_classed(panel, tmp_path):
    findings = [(bar(3000, 4000, 2500), 0.99), (bar(3000, 15_000, 500), 0.95)]
    panel.files.open_paths([outlined_slide(tmp_path, [square(2000, 2000, 8000)], findings)[0].folder])
    page, review = panel.pages["metastasis"], panel.workspace.active.review
    press(panel, Key.Key_S)
    drag(panel, (7000, 1000), (7000, 11_000))
    press(panel, Key.Key_O)
    drag(panel, (12_000, 2000), (16_000, 2000), (16_000, 6000), (12_000, 6000))
    press(panel, Key.Key_M)
    drag(panel, (8000, 4000), (14_000, 4000))
    press(panel, Key.Key_Escape)
    drag(panel, (14_000, 4000))
    QTest.keyClicks(page.nodes.name, "apex")
    QTest.keyClick(page.nodes.name, Key.Key_Return)
    assert [(node.name, node.category) for node in review.result.nodes] == [(None, "macro"), ("apex", "negative")]
    for key in (Key.Key_N, Key.Key_N, Key.Key_F):
        press(panel, key)
    page.nodes.list.clicked.emit(page.nodes.list.model().index(0, 0))
    QTest.keyClicks(page.nodes.name, "low")
    page.nodes.list.clicked.emit(page.nodes.list.model().index(1, 0))
    assert review.result.nodes[0].name == "low"
    click(page.nodes.confirm)
    assert panel.stage.text() == "Nodes: pN1a, provisional. Positive nodes: 2 of 3."
