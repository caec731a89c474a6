"""What stands in place of a review page until a slide has an assay."""

from functools import partial

from qtpy.QtWidgets import QWidget

from napari_her2.assays.registry import ASSAYS, assay_of_unassigned
from napari_her2.gui.panel.files import FilesSection
from napari_her2.gui.samples import SAMPLES
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.controls import button, column, row, text_label

_CHOICES = (
    "Click the button above that fits the stain.\n\n{}\n\n"
    "Slides are staged, and ISH fields pooled, only within one case. Add the patient's other slides under "
    "'Case and files'."
)


class StartPage(QWidget):
    """Offers the samples, or says which button fits which stain."""

    def __init__(self, workspace: Workspace, files: FilesSection) -> None:
        super().__init__()
        self._workspace = workspace
        self.samples = [button(sample.title, partial(files.open_paths, [sample.path])) for sample in SAMPLES]
        self.case = button("A case with a node, IHC and FISH", files.menu.open_sample_case)
        self.by_hand = button("Outline metastases by hand", self._take_as_node, "Without the model, in any stain")
        self._no_slide, self._slide = QWidget(), QWidget()
        self._no_slide.setLayout(column(text_label("Or try a synthetic sample:"), row(*self.samples), self.case))
        choices = "\n".join(f"{assay.action}: {assay.subject}." for assay in ASSAYS.values())
        self._slide.setLayout(column(text_label(_CHOICES.format(choices)), self.by_hand))
        self.setLayout(layout := column(self._no_slide, self._slide))
        layout.addStretch()
        workspace.changed.connect(self._reload)

    def _take_as_node(self) -> None:
        if (view := self._workspace.active) is not None:
            view.chosen_assay = assay_of_unassigned()
            self._workspace.update()

    def _reload(self) -> None:
        view = self._workspace.active
        self._no_slide.setVisible(view is None)
        self._slide.setVisible(view is not None and not view.running)
