"""The panel's section for the pathologist's own IHC score, and for what the computed one rests on."""

from qtpy.QtWidgets import QDoubleSpinBox, QFormLayout, QSpinBox, QWidget

from napari_her2.assays.ihc.result import IhcResult
from napari_her2.assays.ihc.review import IhcReview
from napari_her2.gui.assays.page import Page
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.controls import choice, select, text_label
from napari_her2.guidelines.her2 import GIVEN_SCORES, ULTRALOW


class ScoreSection(QWidget):
    """Takes the final score and the thresholds."""

    def __init__(self, workspace: Workspace, page: Page[IhcReview]) -> None:
        super().__init__()
        self._page = page
        self.final = choice({"as computed": None} | {score: score for score in GIVEN_SCORES})
        self.doubt = QDoubleSpinBox(minimum=0.5, maximum=0.99, singleStep=0.05)
        self.doubt.setToolTip("A patch between two scores is 1.5 or 2.5+ if the model is less sure than this")
        self.focus = QSpinBox(minimum=1, maximum=10_000, suffix=" touching patches")
        self.details = text_label()
        form = QFormLayout(self)
        form.addRow("Your final score", self.final)
        form.addRow("Equivocal if less sure than", self.doubt)
        form.addRow("A focus is", self.focus)
        form.addRow(self.details)
        self.final.activated.connect(lambda: page.edit(lambda review: review.set_final_score(self.final.currentData())))
        for box in (self.doubt, self.focus):
            box.editingFinished.connect(self._set_thresholds)
        workspace.changed.connect(self._reload)

    def _set_thresholds(self) -> None:
        values = round(self.doubt.value(), 2), self.focus.value()
        if self._page.review and values != self._page.review.thresholds:
            self._page.edit(lambda review: review.set_thresholds(*values))

    def _reload(self) -> None:
        if (review := self._page.review) is not None:
            select(self.final, ULTRALOW if review.result.final_ultralow else review.result.final_score)
            self.doubt.setValue(review.thresholds[0])
            self.focus.setValue(review.thresholds[1])
            self.details.setText("\n".join(_grounds(review.result)))


def _grounds(result: IhcResult) -> list[str]:
    if result.score is None:
        return []
    scored = [piece for piece in result.pieces if piece.score]
    return [
        f"Computed: {result.score}, from {result.mm2(result.shares.total):g} mm² of tumour.",
        f"By the model alone, without any correction: {result.automatic_label}.",
        f"Over all tissue, with 1.5 and 2.5+ counted up: {result.paper_score}.",
        *(f"Piece {p.number}: {p.score}{'' if p.counted else ', left out'}." for p in scored[:8] if scored[1:]),
        *[f"{len(scored) - 8} more pieces are labelled on the slide."] * (len(scored) > 8),
    ]
