import json
import threading

import numpy as np
import pytest
from making import write_tiff
from using import analyse, canvas_pixels, click, drag, on_screen, wait_until

from napari_her2.gui.assays.metastasis import labels as node_labels
from napari_her2.gui.launch import dock_panel
from napari_her2.gui.panel.running import Scope
from napari_her2.gui.viewer.tools import Tool
from napari_her2.gui.widgets import dialogs
from napari_her2.inference.runner import Runner
from napari_her2.results.library import choose_model


def label_at(panel, x, y):
    return int(panel.workspace.active.overlay.layer.data[0][y, x])


@pytest.fixture
def gate(monkeypatch):
    """Holds a run after its first block until the event is set."""
    opened, calls, compute = threading.Event(), [], Runner.__call__

    def held(self, pixels):
        calls.append(pixels.shape)
        if len(calls) > 1:
            assert opened.wait(120)
        return compute(self, pixels)

    monkeypatch.setattr(Runner, "__call__", held)
    monkeypatch.setattr(Runner, "workers", 1)  # so that the calls come in the order of the blocks
    monkeypatch.setattr("napari_her2.inference.engine._cover", lambda cells, box, margin: [box])
    yield opened
    opened.set()


def test_the_sample_brings_the_panel_and_the_mask_lies_on_its_tumour_at_every_zoom(viewer):
    viewer.open_sample("napari-her2", "synthetic_node")
    wait_until(lambda: viewer.window.dock_widgets)
    panel = dock_panel(viewer)
    plain = canvas_pixels(viewer)
    analyse(panel)
    assert panel.headline.text().startswith("Provisional: Micrometastasis")
    assert panel.stage.text() == "Nodes: pN1mi, provisional. Positive nodes: 1 of 1, not confirmed."
    assert (canvas_pixels(viewer) != plain).any()
    viewport, layer = panel.workspace.viewport, panel.workspace.active.overlay.layer
    for power in (1, 2, 4, 10, 20):
        viewport.magnification = power
        viewport.centre_on((2350, 1550))
        covered = canvas_pixels(viewer)
        layer.opacity = 0
        changed = (covered != canvas_pixels(viewer)).any(axis=2)
        layer.opacity = 1
        left, centre = on_screen(panel, (2000, 0)).x(), on_screen(panel, (2350, 1550))
        changed[:, : max(0, left)] = False  # the other nest
        rows, columns = changed.nonzero()
        assert (columns.mean(), rows.mean()) == pytest.approx((centre.x(), centre.y()), abs=2 + power * 0.8)
        assert len(rows) == pytest.approx(np.pi * 130 * 115 * (power / 20) ** 2, rel=0.6)
    panel.detach()


def test_the_mask_fills_in_while_it_runs_and_cancelling_leaves_no_result(panel, sample, gate):
    panel.files.open_paths([sample])
    click(panel.running.buttons["metastasis"])
    wait_until(lambda: label_at(panel, 1250, 1050) == node_labels.CANDIDATE)
    assert label_at(panel, 2350, 1550) == node_labels.NOT_ANALYSED
    assert 0 < panel.running.bar.value() < panel.running.bar.maximum()
    assert panel.running.status.text().endswith("left")
    assert not panel.running.buttons["metastasis"].isEnabled()
    click(panel.pages["metastasis"].tools[Tool.BRUSH])
    drag(panel, (1000, 1000), (1500, 1000))
    assert panel.notice.text().startswith("Wait until")
    click(panel.running.cancel)
    gate.set()
    wait_until(lambda: panel.running.job is None)
    assert panel.headline.text() == "Not assessable: its analysis has not finished."
    assert label_at(panel, 1250, 1050) == 0


def test_closing_the_slide_in_mid_run_cancels_it(viewer, panel, sample, gate):
    panel.files.open_paths([sample])
    click(panel.running.buttons["metastasis"])
    job = panel.running.job
    viewer.layers.clear()
    wait_until(lambda: panel.workspace.active is None)
    gate.set()
    wait_until(lambda: panel.running.job is None)
    assert job.result is None


def test_the_current_view_and_a_drawn_region(panel, sample):
    panel.files.open_paths([sample])
    panel.running.scope.value = Scope.REGION
    drag(panel, (1800, 600), (2400, 600), (2400, 1000), (1800, 1000))
    analyse(panel)
    assert panel.headline.text() == "No deposit in the part analysed. Not assessable: only a region of it was analysed."
    assert (label_at(panel, 2000, 800), label_at(panel, 1250, 1050)) == (0, node_labels.NOT_ANALYSED)
    panel.running.scope.value = Scope.VIEW
    panel.workspace.viewport.fit((2150, 1350, 2550, 1750))
    analyse(panel)
    assert panel.headline.text().startswith("Provisional: At least isolated tumour cells")
    assert (label_at(panel, 2000, 800), label_at(panel, 2350, 1550)) == (0, node_labels.TUMOUR)


def test_a_missing_pixel_size_is_asked_for_once(viewer, panel, tmp_path, benign_pixels, monkeypatch):
    path, answers = write_tiff(tmp_path / "a.tif", benign_pixels, mpp=None), [None, 0.5]
    monkeypatch.setattr(dialogs, "ask_pixel_size", lambda *_: answers.pop(0))
    panel.files.open_paths([path])
    analyse(panel)
    assert "does not give a usable pixel size" in panel.notice.text()
    analyse(panel)
    assert panel.headline.text().startswith("Provisional: Negative")
    viewer.layers.clear()
    wait_until(lambda: panel.workspace.active is None)
    panel.files.open_paths([path])
    assert [layer.scale.tolist() for layer in viewer.layers] == [[0.5, 0.5]] * 2
    assert panel.headline.text().startswith("Provisional: Negative")


def test_an_unexpected_failure_is_said_in_the_panel(panel, sample, monkeypatch, qtbot):
    monkeypatch.setattr(Runner, "__call__", lambda *_: 1 / 0)
    panel.files.open_paths([sample])
    with qtbot.capture_exceptions():
        analyse(panel)
    assert panel.notice.text().startswith("The analysis failed unexpectedly (ZeroDivisionError")


def test_problems_are_one_sentence_in_the_panel(panel, tmp_path, sample):
    (tmp_path / "<b>notes.svs").write_text(json.dumps("no slide"))
    panel.files.open_paths(
        [tmp_path / "<b>notes.svs", write_tiff(tmp_path / "a.tif", np.full((600, 600, 3), 240, np.uint8))]
    )
    assert panel.notice.text() == "<b>notes.svs is not a slide or an image in a format that can be read."
    analyse(panel)
    assert panel.headline.text() == "Not assessable: no tissue was found on it."
    choose_model("metastasis", tmp_path / "gone.safetensors")
    analyse(panel)
    assert panel.notice.text().startswith("There is no model file")
