"""The page for leading a person through the equivocal regions of an IHC slide."""

from functools import partial

import shapely
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QTransform
from qtpy.QtWidgets import QListView, QWidget

from napari_her2.assays.ihc.exchange import GRADE_COLOURS
from napari_her2.assays.ihc.pieces import Piece
from napari_her2.assays.ihc.regions import Region
from napari_her2.assays.ihc.review import IhcReview
from napari_her2.assays.unassessed import UnassessedArea
from napari_her2.errors import Her2Error
from napari_her2.gui.assays.ihc.heatmap import IhcLabelling
from napari_her2.gui.assays.ihc.legend import Legend
from napari_her2.gui.assays.ihc.score import ScoreSection
from napari_her2.gui.assays.page import Page
from napari_her2.gui.assays.quality import describe
from napari_her2.gui.viewer.painting import paint_area, paint_label, paint_outlines
from napari_her2.gui.viewer.tools import Tool
from napari_her2.gui.widgets.controls import button, choice, column, row, text_label
from napari_her2.gui.widgets.listing import Listing
from napari_her2.guidelines.her2 import Score
from napari_her2.guidelines.patches import CLASSES, EQUIVOCAL, OTHER, Grade

_Entry = Piece | UnassessedArea | Region


class IhcPage(Page[IhcReview]):
    """Lists the possible controls, the tissue to look at yourself and the regions in doubt, beside a legend."""

    labelling, model_title = IhcLabelling, "IHC"
    tools_offered = Tool.MOVE, Tool.INVASIVE, Tool.EXCLUDE, Tool.RELABEL

    def _build(self) -> None:
        workspace, drawing = self._workspace, self._drawing
        self.details = text_label()
        self.legend = Legend(workspace)
        self.keys["Q"] = self.legend.toggle_equivocal
        self.list = QListView(uniformItemSizes=True)
        self._model = Listing[_Entry](self.list, lambda entry: [_describe(entry)], self._go_to)
        self.assign = {
            label: self._decision(text, key, partial(_assign, label), f"Give the outlined patches this class ({key})")
            for label, text, key in (*((s.value, s.value, s[0]) for s in Score), (OTHER, "No tumour", "O"))
        }
        self.patient = self._decision("Patient's (A)", "A", partial(_judge, False), "Count this piece")
        self.control = self._decision("Control (R)", "R", partial(_judge, True), "Leave this piece out")
        for widget in self.assign.values():
            widget.setStyleSheet("QPushButton { min-width: 30px; }")
        self._for_regions, self._for_pieces = QWidget(), QWidget()
        self._for_regions.setLayout(row(*self.assign.values()))
        self._for_pieces.setLayout(row(self.patient, self.control))
        self.paint = choice({f"Brush: {label}": label for label in CLASSES[1:]} | {"Brush: other": OTHER})
        self.paint.activated.connect(lambda: drawing.choose(Tool.RELABEL))
        self.confirm = button(
            "Confirm area", partial(self.edit, IhcReview.confirm_area), "All the tumour that now counts is invasive"
        )
        deciding = row(self.next, self._for_regions, self._for_pieces)
        signing = row(self.paint, self.confirm, self.reviewed)
        self.setLayout(
            column(self.details, self.legend, self.quality, self.list, deciding, self.looked, self._grid, signing)
        )
        self.section = "Score", ScoreSection(workspace, self)
        drawing.drawings.append(self._paint)

    def _draw(self, review: IhcReview, tool: Tool, shape: shapely.Geometry) -> None:
        if tool is not Tool.RELABEL:
            review.outline_area(shape, invasive=tool is Tool.INVASIVE)
        elif patches := review.result.patches:
            # A brush finer than a patch would miss its middle.
            fine = shapely.maximum_inscribed_circle(shape).length < patches.step / 2
            review.relabel(shape.buffer(patches.step * 0.4 * fine, join_style="mitre"), self.paint.currentData())

    def _paint(self, painter: QPainter, to_screen: QTransform) -> None:
        if (review := self.review) is None:
            return
        paint_area(painter, to_screen, review.result.invasive, review.result.slide)
        if isinstance(region := self._model.current, Region):
            paint_outlines(painter, to_screen, [region.outline], colour=QColor("black"), width=5)
            paint_outlines(painter, to_screen, [region.outline], colour=QColor(*GRADE_COLOURS[region.grade]))
        unjudged = [entry.outline for entry in review.result.unassessed.holding_back]
        for piece in review.result.pieces[:30] if review.result.pieces[1:] else ():
            if piece.score:
                doubt = ", a control?" if piece.suspect else "" if piece.counted else ", left out"
                unsure = shapely.intersects(piece.outline, unjudged).any()
                text = f"Piece {piece.number}: {piece.score}{' (unreliable)' * bool(unsure)}{doubt}"
                paint_label(painter, to_screen.map(QPointF(*piece.bounds[:2])), text)
            if piece.suspect:
                paint_outlines(painter, to_screen, [piece.outline.envelope], Qt.PenStyle.DashLine, QColor("#d55e00"))

    def _reload(self, review: IhcReview | None) -> None:
        result, current = (review.result, review.queue.current) if review else (None, None)
        self._model.show(result.queue if result else [], current)
        uncovered = current.outline if isinstance(current, Region | UnassessedArea) else None
        view = self.view
        if view and isinstance(labels := view.overlay.labelling, IhcLabelling) and labels.uncovered != uncovered:
            labels.uncovered = uncovered
            view.overlay.refresh()
        lines = result.details() if result else []
        if result and isinstance(current, UnassessedArea):
            reading = result.reading_of(current)
            self.looked.setText(f"The model is right: {reading or 'no tumour'} (K)")
            lines = ["Give the outlined area its class, or confirm the model's. If it is a control, exclude it (X)."]
        elif result and not result.assessable:
            lines.append("You can give your own score under 'Score'.")
        self.details.setText(" ".join(lines))
        self.details.setVisible(bool(self.details.text()))
        self.legend.show_shares(result.fractions if result else None)
        self.next.setEnabled(bool(self._model.entries))
        self._for_pieces.setVisible(isinstance(current, Piece))
        self._for_regions.setVisible(not isinstance(current, Piece))
        self._for_regions.setEnabled(current is not None)
        self.confirm.setEnabled(bool(result and result.score and not result.area_confirmed))


def _describe(entry: _Entry) -> str:
    if isinstance(entry, UnassessedArea):
        return ": ".join(describe(entry))
    if isinstance(entry, Piece):
        return f"Piece {entry.number} scores {entry.score}: is it a control?"
    kind, count = entry.grade.label + " focus" * (entry.grade not in EQUIVOCAL), len(entry.places)
    kind = "Stray staining" if entry.grade is Grade.ONE else kind
    return f"{kind}, {count} patch{'es' * (count > 1)}" + ", can change the score" * entry.decisive


def _assign(label: str, review: IhcReview, entry: _Entry) -> None:
    if isinstance(entry, Piece):
        raise Her2Error("Press A if this piece is the patient's, or R if it is a control.")
    if isinstance(entry, UnassessedArea):
        review.clear(entry, label)
    else:
        review.relabel(entry.outline, label)


def _judge(control: bool, review: IhcReview, entry: _Entry) -> None:
    if not isinstance(entry, Piece):
        raise Her2Error("Press 0, 1, 2 or 3 to give this region its class, or O if it is not tumour.")
    review.decide_piece(entry, control)
