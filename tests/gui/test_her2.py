import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from making import write_tiff
from making_her2 import counted_field, graded_slide, middle, patches, shares
from PIL import Image
from qtpy.QtCore import Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QComboBox, QLabel
from using import CONTROL, analyse, canvas_pixels, click, drag, on_screen, press

from napari_her2.gui import samples
from napari_her2.gui.widgets import dialogs

Key = Qt.Key


def magenta(viewer):
    return (np.abs(canvas_pixels(viewer) - (255, 64, 255)).max(axis=2) < 30).nonzero()


def test_grading_points_out_the_control_and_one_key_each_settles_the_score(panel, sample):
    panel.files.open_paths([sample.with_name("synthetic-ihc.tif")])
    analyse(panel, "ihc")
    review = panel.pages["ihc"].review
    assert "possible control: piece 2 (3+)" in panel.pages["ihc"].details.text()
    press(panel, Key.Key_N)
    press(panel, Key.Key_R)
    for _ in range(20):
        if review.result.needs_review:
            press(panel, Key.Key_2)
    assert "Nothing that is left" in panel.pages["ihc"].details.text()
    click(panel.pages["ihc"].confirm)
    click(panel.pages["ihc"].reviewed)
    assert (panel.headline.text(), panel.stage.text()) == (
        "Reviewed: 2+, equivocal (ISH is next).",
        "HER2 needs ISH, reviewed. IHC 2+ is equivocal.",
    )


def test_one_equivocal_patch_lies_on_its_pixels_and_shows_at_any_zoom(panel, viewer, tmp_path):
    case, *_ = graded_slide(tmp_path, patches(("0", np.s_[:, :]), ("2.5+", np.s_[700, 301]), shape=(1024, 1024)))
    panel.files.open_paths([case.folder])
    assert len(magenta(viewer)[0]) >= 4
    panel.workspace.look_at((4816, 11_200, 4832, 11_216), power=100)
    rows, columns = magenta(viewer)
    corners = [on_screen(panel, point) for point in ((4816, 11_200), (4832, 11_216))]
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == pytest.approx(
        [v for p in corners for v in (p.x(), p.y())], abs=2
    )
    click(panel.pages["ihc"].legend.switches[25])
    assert not len(magenta(viewer)[0])


def test_the_region_under_review_is_not_covered(panel, viewer, tmp_path):
    case, *_ = graded_slide(tmp_path, patches(("0", np.s_[:, :]), ("2.5+", np.s_[10:16, 10:16])))
    panel.files.open_paths([case.folder])
    labels = panel.workspace.active.overlay.layer.data[0]
    assert labels[200, 200] == 25
    press(panel, Key.Key_N)
    assert (labels[200, 200], labels[100, 100] > 0) == (0, True)
    press(panel, Key.Key_3)
    assert labels[200, 200] == 26


def test_outlining_and_brushing_change_the_score(panel, tmp_path):
    panel.files.open_paths([graded_slide(tmp_path, shares(three=25))[0].folder])
    press(panel, Key.Key_X)
    drag(panel, (-5, -5), (500, -5), (500, 165), (-5, 165))
    assert panel.headline.text() == "Provisional: 0, negative."
    panel.pages["ihc"].paint.setCurrentIndex(panel.pages["ihc"].paint.findData("1+"))
    press(panel, Key.Key_B)
    drag(panel, (0, 300), (400, 300), (400, 400), (0, 400), (0, 500), (400, 500))
    assert panel.pages["ihc"].review.result.score == "1+"


def test_counting_asks_for_the_kit_in_a_real_dialog(panel, sample, tmp_path):
    def answer():
        dialog = QApplication.activeModalWidget()
        dialog.findChild(QComboBox).setCurrentIndex(1)
        dialog.accept()

    panel.files.open_paths([Path(shutil.copy(sample.with_name("synthetic-fish.jpg"), tmp_path))])
    QTimer.singleShot(200, answer)
    analyse(panel, "ish")
    assert panel.headline.text().startswith("Provisional: Positive, group 1")
    assert panel.minimumSizeHint().height() <= 640


def test_a_sample_knows_its_kit_which_does_not_carry_over_to_another_image(panel, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(dialogs, "ask_choice", lambda *arguments: asked.append(arguments[-1]) or 0)
    panel.files.open_paths([samples.DISH.path])
    analyse(panel, "ish")
    assert (panel.headline.text().startswith("Provisional: Positive, group 1"), asked) == (True, [])
    Image.open(samples.DISH.path).rotate(180).save(tmp_path / "own.png")
    panel.files.open_paths([tmp_path / "own.png"])
    analyse(panel, "ish")
    assert asked == [["ventana (HER2 black, CEN17 red)", "Other colours or channels"]]
    assert panel.headline.text() == "Not analysed yet."


def test_the_wrong_stain_is_refused_without_a_question(panel):
    for sample, assay, words in ((samples.NODE, "ish", "looks like H&E"), (samples.FISH, "ihc", "fluorescence")):
        panel.files.open_paths([sample.path])
        analyse(panel, assay)
        assert words in panel.notice.text()


@pytest.fixture
def review(panel, tmp_path):
    panel.files.open_paths([counted_field(tmp_path, [(7, 4)] * 21)[0].folder])
    return panel.pages["ish"].review


def test_clicks_and_keys_correct_a_count(panel, review):
    x, y = middle(12)
    drag(panel, (x, y))
    assert panel.pages["ish"].lists.gallery.currentIndex().row() == 12
    press(panel, Key.Key_1)
    drag(panel, (x, y + 28))
    press(panel, Key.Key_2)
    drag(panel, (x - 22, y + 10))
    assert panel.pages["ish"].lists.gallery.currentIndex().data() == "8 / 3"
    panel.pages["ish"].counts[0].setValue(20)
    QTest.keyClick(panel.pages["ish"].counts[0], Key.Key_Return)
    assert review.result.tally.her2 == 20 * 7 + 20
    press(panel, Key.Key_R)
    assert "20 nuclei" in panel.headline.text()
    for _ in range(4):
        press(panel, Key.Key_Z, CONTROL)
    assert (review.result.tally.her2, review.result.tally.cen17) == (147, 84)


def test_the_second_observer_is_offered_only_nuclei_in_the_invasive_tumour(panel, review):
    panel.pages["ish"].edit(lambda review: review.outline_area(1, shapely.Point(middle(3)).buffer(10)))
    panel.pages["ish"].blind("B")
    assert panel.pages["ish"].lists.gallery.model().rowCount() == 1


def test_the_second_observer_sees_nothing_of_the_first_count(panel, review, monkeypatch):
    panel.pages["ish"].edit(lambda review: review.set_ihc("2+"))
    monkeypatch.setattr(dialogs, "ask_text", lambda *_: "B")
    panel.tabs.setCurrentIndex(1)
    click(panel.pages["ish"].section[1].second)
    assert panel.pages["ish"].isVisible()
    press(panel, Key.Key_Z, CONTROL)
    press(panel, Key.Key_N)
    for _ in range(20):
        shown = " ".join(label.text() for label in panel.findChildren(QLabel) if label.isVisible())
        assert (
            "group" in shown or "ratio" in shown,
            panel.pages["ish"].lists.gallery.currentIndex().data(),
            panel.pages["ish"].counts[0].value(),
        ) == (False, "", 0)
        for box, count in zip(panel.pages["ish"].counts, (8, 5), strict=True):
            box.setValue(count)
        press(panel, Key.Key_A)
    click(panel.pages["ish"].end)
    assert (review.result.status, review.result.second_tally.her2, review.result.tally.her2) == ("positive", 160, 147)


def test_the_labels_layer_holds_each_nucleus_with_its_counts_and_can_be_saved(panel, viewer, tmp_path):
    panel.files.open_paths([counted_field(tmp_path, [(7, 4)] * 299 + [(3, 1)])[0].folder])
    page, layer = panel.pages["ish"], panel.workspace.active.overlay.layer
    x, y = middle(299)
    assert (layer.data[0][y, x], layer.data[0][y + 50, x + 50]) == (300, 0)
    page.edit(lambda review: review.set_count(review.result.counted[-1], 0, 9))
    assert layer.features.iloc[-1].tolist() == [300, 9, 1, True, ""]
    panel.workspace.look_at((x - 60, y - 60, x + 60, y + 60))
    canvas_pixels(viewer)
    assert "her2: 9" in layer._get_tooltip_text(layer.data_to_world((y, x)), world=True)
    for name in ("a.tif", "a.geojson"):
        layer.save(str(tmp_path / name), plugin="napari-her2")
    assert tifffile.imread(tmp_path / "a.tif")[y, x] == 300
    assert len(json.loads((tmp_path / "a.geojson").read_text())["features"]) == 300
    page.edit(lambda review: review.draw(1, shapely.Point(x + 50, y + 50).buffer(20)))
    assert layer.data[0][y + 50, x + 50] == 301
    page.blind("B")
    assert list(layer.features) == ["index"]


def test_a_count_begun_at_high_power_is_drawn(panel, viewer, sample, tmp_path):
    scan = np.pad(Image.open(sample.with_name("synthetic-fish.jpg")), ((1536, 0), (1536, 0), (0, 0)))
    panel.files.open_paths([write_tiff(tmp_path / "scan.tif", scan, scan[::4, ::4], mpp=0.16)])
    panel.workspace.look_at((1700, 1700, 2200, 2100), power=100, fill=1)
    canvas_pixels(viewer)
    layer = panel.workspace.active.overlay.layer
    assert layer.corner_pixels.min() > 0
    panel.pages["ish"].kit.follow("pathvysion")
    analyse(panel, "ish")
    canvas_pixels(viewer)
    assert layer._slice.image.raw.any()
