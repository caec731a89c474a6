"""The panel's section for a case's ISH totals, and for what the status needs from a person."""

from collections.abc import Callable
from functools import partial

from qtpy.QtWidgets import QWidget

from napari_her2.assays.ish.exchange import counts_plot
from napari_her2.assays.ish.review import IshReview
from napari_her2.gui.assays.page import Page
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets import dialogs
from napari_her2.gui.widgets.controls import Plot, button, choice, column, row, select, text_label
from napari_her2.guidelines.her2 import GIVEN_SCORES


class TotalsSection(QWidget):
    """Plots the counts, takes the IHC score, and starts the second count."""

    def __init__(self, workspace: Workspace, page: Page[IshReview], blind: Callable[[str | None], None]) -> None:
        super().__init__()
        self._page, self._blind = page, blind
        self.plot, self.details = Plot(), text_label()
        self.ihc = choice({"IHC: from this case": None} | {f"IHC of the block: {s}": s for s in GIVEN_SCORES})
        self.ihc.activated.connect(lambda: page.edit(lambda review: review.set_ihc(self.ihc.currentData())))
        self.swap = button("Swap colours", lambda: page.edit(lambda review: review.settle_colours(swap=True)))
        self.second = button("", self._toggle_second_count, "The first count is hidden while a second observer counts")
        layout = column(self.plot, self.details, row(self.ihc, self.swap), self.second)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        workspace.changed.connect(self._reload)

    def _toggle_second_count(self) -> None:
        if self._page.review and self._page.review.blinded:
            self._blind(None)
        elif name := dialogs.ask_text(self, "Second count", "Who counts? The first count will be hidden.", "Name"):
            self._blind(name)

    def _reload(self) -> None:
        if (review := self._page.review) is None:
            return
        blind = review.blinded
        for widget in (self.plot, self.details, self.ihc, self.swap):
            widget.setVisible(not blind)
        self.second.setText("End the second count" if blind else "Blinded second count…")
        self.plot.show_svg(partial(counts_plot, review.result.tally))
        self.details.setText(" ".join(review.result.details()))
        select(self.ihc, review.given_ihc)
