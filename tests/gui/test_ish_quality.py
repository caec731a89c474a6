import shapely
from making_her2 import counted_field
from qtpy.QtCore import Qt
from using import analyse, press

from napari_her2.assays.ish import probes
from napari_her2.cases.runs import UnusableArea
from napari_her2.gui import samples
from napari_her2.gui.widgets import dialogs
from napari_her2.guidelines.quality import Artefact
from napari_her2.stains.recognition import Stain


def test_a_blurred_area_leads_the_gallery_and_one_key_clears_it(panel, tmp_path):
    area = UnusableArea.of(Artefact.OUT_OF_FOCUS, shapely.box(50, 50, 1050, 150))
    case, *_ = counted_field(tmp_path, [(2, 2)] * 40, flaws={"OUT_OF_FOCUS": list(range(10))}, unusable=[area])
    panel.files.open_paths([case.folder])
    page = panel.pages["ish"]
    press(panel, Qt.Key.Key_N)
    assert (page.lists.gallery.currentIndex().data(), page.quality.isVisible()) == ("Look", True)
    assert (panel.headline.text(), page.include.isEnabled()) == ("Not assessable.", False)
    press(panel, Qt.Key.Key_K)
    assert panel.headline.text().startswith("Provisional: Negative, group 5")


def test_a_second_click_overrules_the_refusal_of_a_stain(panel, monkeypatch):
    monkeypatch.setattr(probes, "stain_of", lambda _: Stain.NUCLEAR_DAB)
    monkeypatch.setattr(probes, "_recognised", {})
    monkeypatch.setattr(dialogs, "confirm", lambda *_: True)
    panel.files.open_paths([samples.DISH.path])
    analyse(panel, "ish")
    assert "again to overrule" in panel.notice.text()
    analyse(panel, "ish")
    assert ["looks like IHC" in refusal.reason for refusal in panel.pages["ish"].review.result.overruled] == [True]
