import numpy as np
import shapely
from making import blurred, empty_slide, reviewed_slide, square
from making_her2 import graded_slide, patches
from qtpy.QtCore import Qt
from using import CONTROL, analyse, click, press, wait_until

from napari_her2.assays.unassessed import ARTEFACT_COLOURS
from napari_her2.gui import samples
from napari_her2.guidelines.quality import Artefact

Key = Qt.Key


def drawn_out_of_focus(panel):
    """How many pixels over the slide have that artefact's colour."""
    image = panel.drawing.grab().toImage()
    pixels = np.frombuffer(image.constBits(), np.uint8).reshape(-1, 4)[:, 2::-1]
    return np.count_nonzero((pixels == ARTEFACT_COLOURS[Artefact.OUT_OF_FOCUS]).all(axis=1))


def test_one_key_clears_an_area_of_a_node_which_is_hatched_until_then(panel, tmp_path):
    case, *_ = reviewed_slide(tmp_path, [], unusable=blurred(square(1000, 1000, 1000)), width=3000, height=3000)
    panel.files.open_paths([case.folder])
    page, hatched = panel.pages["metastasis"], drawn_out_of_focus(panel)
    assert [artefact for artefact, name in page.quality.names.items() if name.isVisible()] == ["out of focus"]
    press(panel, Key.Key_N)
    press(panel, Key.Key_R)
    assert ("press K" in panel.notice.text(), "Not assessable" in panel.headline.text()) == (True, True)
    press(panel, Key.Key_K)
    panel.workspace.fit_slide()
    assert (panel.headline.text(), 0 < drawn_out_of_focus(panel) < hatched / 2) == ("Provisional: Negative.", True)
    press(panel, Key.Key_Z, CONTROL)
    assert "Not assessable" in panel.headline.text()


def test_an_area_of_an_ihc_slide_takes_a_class_or_the_models_reading(panel, tmp_path):
    labels = patches(("1+", np.s_[:, :]), ("0", np.s_[:40, :40]))
    panel.files.open_paths([graded_slide(tmp_path, labels, unusable=blurred(shapely.box(0, 0, 640, 640)))[0].folder])
    press(panel, Key.Key_N)
    assert panel.pages["ihc"].looked.text() == "The model is right: 0 (K)"
    press(panel, Key.Key_3)
    assert panel.headline.text() == "Provisional: 3+, positive."
    press(panel, Key.Key_Z, CONTROL)
    press(panel, Key.Key_N)
    click(panel.pages["ihc"].looked)
    assert panel.headline.text() == "Provisional: 1+, negative (HER2-low)."


def test_a_slide_that_was_never_analysed_takes_ones_own_score(panel, tmp_path):
    panel.files.open_paths([empty_slide(tmp_path / "a.tif", 2000, 2000)])
    click(panel.start.own_score)
    final = panel.pages["ihc"].section[1].final
    assert final.isVisible()
    final.setCurrentIndex(final.findData("3+"))
    final.activated.emit(final.currentIndex())
    click(panel.pages["ihc"].reviewed)
    assert panel.stage.text() == "HER2 positive, reviewed."


def test_the_panel_offers_the_button_that_fits_the_stain_and_a_refusal_can_be_overruled(panel):
    panel.files.open_paths([samples.NODE.path])
    running = panel.running
    wait_until(running.looks_like.isVisible)
    offered = [name for name, widget in running.buttons.items() if widget.styleSheet()]
    assert (running.looks_like.text(), offered) == ("It looks like H&E.", ["metastasis"])
    analyse(panel, "ihc")
    assert running.overrule.isVisible()
    click(running.overrule)
    wait_until(lambda: running.job is None)
    assert "tester overruled this refusal: It looks like H&E" in panel.notes.text()
    assert (panel.pages["ihc"].isVisible(), running.overrule.isVisible()) == (True, False)


def test_a_wrong_click_on_a_segmented_node_leaves_nothing_to_overrule(panel):
    panel.files.open_paths([samples.NODE.path])
    analyse(panel, "metastasis")
    analyse(panel, "ihc")
    assert (panel.pages["metastasis"].isVisible(), panel.running.overrule.isVisible()) == (True, False)
