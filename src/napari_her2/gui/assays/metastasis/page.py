"""The page for stepping through the finds on a node slide and correcting them."""

from functools import lru_cache, partial

import shapely
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPen, QPixmap, QTransform
from qtpy.QtWidgets import QListView, QSlider

from napari_her2.assays.metastasis.deposits import Deposit
from napari_her2.assays.metastasis.exchange import CANDIDATE_COLOUR, TUMOUR_COLOUR
from napari_her2.assays.metastasis.review import NodeReview
from napari_her2.assays.metastasis.stored import SENSITIVITIES
from napari_her2.assays.unassessed import ARTEFACT_COLOURS, UnassessedArea
from napari_her2.errors import Her2Error
from napari_her2.geometry.frames import Box
from napari_her2.gui.assays.metastasis.labels import NodeLabelling
from napari_her2.gui.assays.metastasis.nodes import NODE_TOOLS, NodeList
from napari_her2.gui.assays.metastasis.staging import NodesSection
from napari_her2.gui.assays.page import Page
from napari_her2.gui.assays.quality import describe
from napari_her2.gui.viewer.painting import paint_extent, paint_outlines, pixmap, untinted
from napari_her2.gui.viewer.tools import Tool
from napari_her2.gui.widgets.controls import column, row, swatch, text_label
from napari_her2.gui.widgets.listing import Listing
from napari_her2.guidelines.nodes import Site
from napari_her2.slides.display import Display

_TOOLS = (Tool.MOVE, Tool.BRUSH, Tool.ERASER, Tool.LASSO_ADD, Tool.LASSO_REMOVE, Tool.DELETE, Tool.CHECKED)
THUMBNAIL = 48
_LEAST_FIELD_UM = 80
_SITES = {
    Site.NODE: ("In node", "I", "It is part of the nearest node"),
    Site.NODULE: ("Nodule", "F", "It is a nodule of tumour in fat, which counts as a node"),
    Site.VESSEL: ("In vessel", "V", "It lies in a vessel, and does not count"),
}


class NodesPage(Page[NodeReview]):
    """Lists the deposits and candidates, to be accepted, rejected or redrawn, and the tissue to look at yourself."""

    labelling, tools_offered, model_title = NodeLabelling, _TOOLS, "Nodes"
    section_tools = NODE_TOOLS

    def _build(self) -> None:
        workspace, drawing = self._workspace, self._drawing
        self.measured: Deposit | None = None
        """The find whose extent is drawn."""
        self.list = QListView(uniformItemSizes=True)
        self.list.setIconSize(QSize(THUMBNAIL, THUMBNAIL))
        self._model = Listing[Deposit | UnassessedArea](self.list, self._texts, self._go_to, self._icon)
        self.more = text_label()
        self.accept = self._decision("Accept (A)", "A", partial(_judge, True), "Count it as tumour, with this outline")
        self.reject = self._decision("Reject (R)", "R", partial(_judge, False), "It is not tumour")
        self.sites = {
            site: self._decision(f"{text} ({key})", key, partial(_class, site), tip)
            for site, (text, key, tip) in _SITES.items()
        }

        self.sensitivity = QSlider(Qt.Orientation.Horizontal)
        self.sensitivity.setPageStep(1)
        self.sensitivity.setTracking(False)
        self.sensitivity.setRange(SENSITIVITIES[0], SENSITIVITIES[-1])
        self.sensitivity.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.sensitivity.setToolTip("To the right, less certain finds are listed and counted")
        self.sensitivity.valueChanged.connect(self._set_sensitivity)
        self._sensitivity = text_label(wrap=False)
        legend = row()
        for name, colour in NodeLabelling.classes.values():
            legend.addWidget(swatch(colour))
            legend.addWidget(text_label(name, wrap=False), 1)
        deciding = row(self.next, self.accept, self.reject, self.looked)
        signing = row(self._sensitivity, self.sensitivity, self.reviewed)
        classing = row(*self.sites.values())
        self.setLayout(column(legend, self.quality, self.list, self.more, classing, deciding, self._grid, signing))
        self.nodes = NodeList(workspace, drawing, self)
        self.section = "Nodes", NodesSection(workspace, self, self.nodes)
        drawing.inks |= dict.fromkeys((Tool.BRUSH, Tool.LASSO_ADD), QColor(*TUMOUR_COLOUR))
        drawing.drawings.append(self._paint)

    def _draw(self, review: NodeReview, tool: Tool, shape: shapely.Geometry) -> None:
        if tool in NODE_TOOLS:
            self.nodes.draw(review, tool, shape)
        elif tool is Tool.DELETE:
            if find := review.find_at(shape):
                review.reject(find)
        elif tool is Tool.CHECKED:
            review.mark_checked(shape)
        elif tool in (Tool.BRUSH, Tool.LASSO_ADD):
            review.add(shape)
            review.queue.go_to(review.find_at(shape))
        else:
            review.remove(shape)

    def _texts(self, find: Deposit | UnassessedArea) -> list[str]:
        """Two lines: what it is, and how sure that is."""
        if isinstance(find, UnassessedArea):
            return ["\n".join(describe(find))]
        result = self.review.result if self.review else None
        category = result.category_of(find) if result else None
        kind = category.label if category else "candidate, not counted"
        place = result.whereabouts(find) if result else ""
        if result and result.site_of(find) in (Site.UNCLASSED, Site.VESSEL):
            kind, place = place.split(", ")
        state = "✓ confirmed" if find.decided else f"score {find.score:.2f}"
        cells = f"about {find.cells} cells" if find.cells and find.counted else ""
        return [f"{find.size_mm:.3f} mm, {kind}\n{', '.join(filter(None, (state, place, cells)))}"]

    def _icon(self, find: Deposit | UnassessedArea) -> QIcon:
        if isinstance(find, UnassessedArea):
            colour = ARTEFACT_COLOURS[find.artefacts[0]]
        else:
            colour = TUMOUR_COLOUR if find.counted else CANDIDATE_COLOUR
        box = Box.square_around(find.bounds, _LEAST_FIELD_UM / (find.mpp or 1))
        return thumbnail(self.view.source.display, box, colour) if self.view else QIcon()

    def _set_sensitivity(self, steps: int) -> None:
        if self.review is not None and steps != self.review.sensitivity:
            self.edit(lambda review: review.set_sensitivity(steps))

    def _paint(self, painter: QPainter, to_screen: QTransform) -> None:
        if (review := self.review) is not None:
            paint_outlines(painter, to_screen, review.checked, Qt.PenStyle.DotLine)
            if self.measured:
                paint_extent(painter, to_screen, self.measured.extent, f"{self.measured.size_mm:.3f} mm")

    def _reload(self, review: NodeReview | None) -> None:
        current = review.queue.current if review else None
        self._model.show(review.result.queue if review else (), current)
        find = current if isinstance(current, Deposit) else None
        self.measured = find or max(review.result.deposits if review else (), key=lambda d: d.size_mm, default=None)
        more = review.result.more_candidates if review else 0
        hints = [f"{more} more candidate{'s come' if more > 1 else ' comes'} up as these are decided."] * bool(more)
        if isinstance(current, UnassessedArea):
            hints.append("Draw any tumour that you see there, then press K.")
        elif review and review.result.coverage.reason and not review.result.override:
            hints.append("You can give your own category under 'Nodes'.")
        self.more.setText(" ".join(hints))
        self.more.setVisible(bool(hints))
        self.next.setEnabled(bool(self._model.entries))
        for widget in (self.accept, self.reject):
            widget.setEnabled(find is not None)
            widget.setVisible(find is current)
        sites = {review.result.site_of(deposit) for deposit in review.result.deposits} if review else set()
        for widget in self.sites.values():
            widget.setVisible(bool(sites - {None, Site.NODE}))
            widget.setEnabled(find is not None)
        self.reviewed.setEnabled(bool(review and review.result.category and not review.result.reviewed))
        self.sensitivity.setEnabled(review is not None)
        self.sensitivity.setValue(review.sensitivity if review else 0)
        self._sensitivity.setText(f"Sensitivity {self.sensitivity.value():+d}".replace("+0", "0"))


def _judge(is_tumour: bool, review: NodeReview, entry: Deposit | UnassessedArea) -> None:
    if isinstance(entry, UnassessedArea):
        raise Her2Error("Draw any tumour that you see there, then press K to say that you have looked.")
    (review.accept if is_tumour else review.reject)(entry)


def _class(site: Site, review: NodeReview, entry: Deposit | UnassessedArea) -> None:
    if isinstance(entry, UnassessedArea):
        raise Her2Error("Draw any tumour that you see there first.")
    review.set_site(entry, site)


@lru_cache(100)
def thumbnail(display: Display, box: Box, colour: tuple[int, int, int]) -> QIcon:
    """The tissue in a box, framed in a colour."""
    box = box.clipped(display.slide.grids[0].box)
    picture = QPixmap(THUMBNAIL, THUMBNAIL)
    picture.fill(Qt.GlobalColor.white)
    painter = QPainter(picture)
    painter.drawPixmap(0, 0, pixmap(display.picture(box, THUMBNAIL)))
    painter.setPen(QPen(QColor(*colour), 4))
    painter.drawRect(picture.rect())
    painter.end()
    return untinted(picture)
