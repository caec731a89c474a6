import shutil

from making import write_tiff
from making_her2 import counted_field
from qtpy.QtCore import Qt
from synthetic.node import blob, draw_node
from using import analyse, click, press, wait_until

from napari_her2 import segment_metastases
from napari_her2.gui.widgets import dialogs
from napari_her2.results.library import chosen_model


def test_a_correction_is_learnt_adopted_and_can_be_gone_back_from(panel, tmp_path):
    slide = write_tiff(tmp_path / "a.tif", draw_node(1280, 1024, [blob(640, 512, 420, 320)]), mpp=0.5)
    panel.files.open_paths([slide])
    analyse(panel)
    before = panel.pages["metastasis"].review.result.tumour_mm2
    press(panel, Qt.Key.Key_N)
    press(panel, Qt.Key.Key_R)
    panel.tabs.setCurrentWidget(panel.models)
    panel.models.minutes.setValue(1)
    click(panel.models.retrain)
    wait_until(lambda: panel.models.training is None, 240)
    assert "earlier training data" in panel.models.status.text()
    assert (chosen_model("metastasis"), "polyline" in panel.models.curves[0].svg(200, 100)) == ("metastasis", True)
    click(panel.models.adopt)
    assert segment_metastases(slide, model=chosen_model("metastasis")).tumour_mm2 < 0.5 * before
    analyse(panel)
    assert panel.pages["metastasis"].review.result.coverage.model.startswith("metastasis-1")
    panel.models.picker.setCurrentIndex(0)
    panel.models.picker.activated.emit(0)
    assert (chosen_model("metastasis"), "PatchCamelyon" in panel.models.card.toPlainText()) == ("metastasis", True)


def test_the_worklist_leads_to_the_next_case_that_is_not_done_and_exports(panel, tmp_path, monkeypatch):
    for name, counts in (("a", [(2, 2)] * 20), ("b", [(2, 2)] * 20), ("c", [(2, 2)] * 5)):
        case, _, review = counted_field(tmp_path, counts, f"{name}.tif")
        if name == "b":
            review.mark_reviewed()
        shutil.move(case.folder, tmp_path / name)
    panel.files.open_paths([tmp_path / "a"])
    panel.tabs.setCurrentWidget(panel.worklist)
    wait_until(lambda: "1 needs review, 1 provisional, 1 done" in panel.worklist.counts.text(), 20)
    click(panel.worklist.next)
    assert [view.slide.name for view in panel.workspace.views] == ["c.tif"]
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: tmp_path)
    monkeypatch.setattr(dialogs, "confirm", lambda *_: False)
    for message in ("7 files written", "Nothing was exported"):
        click(panel.exports.csv)
        wait_until(lambda: panel.exports.job is None)
        assert message in panel.notice.text()
