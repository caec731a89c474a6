"""What stands in place of a review page until a slide has an assay."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_her2.assays.base import Assay
from napari_her2.assays.registry import ASSAYS, assay_of_unassigned
from napari_her2.gui.assays.registry import ASSAY_OF_STAIN
from napari_her2.gui.panel.files import FilesSection
from napari_her2.gui.samples import SAMPLES
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.controls import button, column, row, text_label
from napari_her2.stains.recognition import Stain

_CHOICES = (
    "Click the button above that fits the stain.\n\n{}\n\n"
    "Slides are staged, and ISH fields pooled, only within one case. Add the patient's other slides under "
    "'Case and files'."
)


class StartPage(QWidget):
    """Offers the samples, or says which button fits which stain."""

    def __init__(self, workspace: Workspace, files: FilesSection, show_section: Callable[[], object]) -> None:
        """`show_section` brings up the tab in which an assay takes a person's own result."""
        super().__init__()
        self._workspace, self._show_section = workspace, show_section
        self.samples = [button(sample.title, partial(files.open_paths, [sample.path])) for sample in SAMPLES]
        self.case = button("A case with a node, IHC and FISH", files.menu.open_sample_case)
        nodes, ihc, tip = assay_of_unassigned(), ASSAYS[ASSAY_OF_STAIN[Stain.DAB]], "Without the model, in any stain"
        self.by_hand = button("Outline metastases by hand", partial(self._take_up, nodes), tip)
        self.own_category = button("Own node category", partial(self._give_result, nodes), tip)
        self.own_score = button("Own HER2 score", partial(self._give_result, ihc), tip)
        self._no_slide, self._slide = QWidget(), QWidget()
        self._no_slide.setLayout(column(text_label("Or try a synthetic sample:"), row(*self.samples), self.case))
        choices = "\n".join(f"{assay.action}: {assay.subject}." for assay in ASSAYS.values())
        self._slide.setLayout(
            column(text_label(_CHOICES.format(choices)), self.by_hand, row(self.own_category, self.own_score))
        )
        self.setLayout(layout := column(self._no_slide, self._slide))
        layout.addStretch()
        workspace.changed.connect(self._reload)

    def _give_result(self, assay: Assay[Any]) -> None:
        self._take_up(assay)
        self._show_section()

    def _take_up(self, assay: Assay[Any]) -> None:
        if (view := self._workspace.active) is not None:
            view.chosen_assay = assay
            self._workspace.update()

    def _reload(self) -> None:
        view = self._workspace.active
        self._no_slide.setVisible(view is None)
        self._slide.setVisible(view is not None and not view.running)
