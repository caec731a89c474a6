"""The page for checking and correcting the nuclei of an ISH image, and for the blinded second count."""

import math
from collections.abc import Callable
from functools import partial

import shapely
from magicgui.widgets import SpinBox
from qtpy.QtCore import QSignalBlocker
from qtpy.QtGui import QIcon, QPainter, QTransform
from qtpy.QtWidgets import QSpinBox, QWidget

from napari_her2.assays.base import Request
from napari_her2.assays.ish.nucleus import NOT_FOR_SECOND_COUNT, Nucleus, Probe, SkipReason
from napari_her2.assays.ish.probes import find_probes, stain_refusal
from napari_her2.assays.ish.result import FieldResult
from napari_her2.assays.ish.review import MOST_COPIES, IshReview
from napari_her2.assays.queue import ReviewQueue
from napari_her2.assays.unassessed import Unassessed, UnassessedArea
from napari_her2.errors import Her2Error, KitError
from napari_her2.geometry.regions import Point
from napari_her2.gui.assays.ish.kits import KitChoice
from napari_her2.gui.assays.ish.labels import NucleusLabelling
from napari_her2.gui.assays.ish.lists import Entry, NucleusLists
from napari_her2.gui.assays.ish.marks import SYMBOLS, Marks
from napari_her2.gui.assays.ish.totals import TotalsSection
from napari_her2.gui.assays.page import Page
from napari_her2.gui.assays.quality import describe
from napari_her2.gui.viewer.painting import paint_area
from napari_her2.gui.viewer.slide_view import SlideView
from napari_her2.gui.viewer.tools import Tool
from napari_her2.gui.widgets import dialogs
from napari_her2.gui.widgets.controls import button, column, row, text_label
from napari_her2.guidelines.her2 import LEAST_NUCLEI, Status
from napari_her2.slides.monochrome import is_lone_channel

_TOOLS = (Tool.MOVE, Tool.HER2, Tool.CEN17, Tool.INVASIVE, Tool.EXCLUDE, Tool.NUCLEUS, Tool.SPLIT, Tool.MERGE)
_AREA_FILL = 0.9  # of the view, so that the signals in an area that could not be judged are as large as can be
_NEXT_STEPS = {
    Status.NEEDS_IHC: "Give the block's score under 'Totals'.",
    Status.NEEDS_RECOUNT: "Start it under 'Totals'.",
}


class IshPage(Page[IshReview]):
    """Lists an image's nuclei, to be counted, skipped or corrected."""

    labelling, tools_offered, model_title = NucleusLabelling, _TOOLS, "ISH nuclei"
    power = math.inf
    fill = 0.3

    def _build(self) -> None:
        workspace, drawing = self._workspace, self._drawing
        self.kit = KitChoice(workspace)
        self.nucleus_px = SpinBox(label="Nucleus width (0: measured)", max=400, tooltip="In pixels, for ISH")
        self.run_controls, self.settings = [self.kit], [self.nucleus_px]
        self.section = "Totals", TotalsSection(workspace, self, self.blind)
        self._field: FieldResult | None = None
        self._marks: Marks | None = None
        self._refused: SlideView | None = None
        self._queue: tuple[object, ReviewQueue[Entry]] | None = None
        self.details = text_label()
        self.questions = {
            "colours": (
                button("The colours are right", partial(self.edit, lambda review: review.settle_colours(swap=False))),
                button("Swap them", partial(self.edit, lambda review: review.settle_colours(swap=True))),
            ),
            "population": (
                button("Count the amplified", partial(self.edit, lambda review: review.choose_population("amplified"))),
                button("Count all", partial(self.edit, lambda review: review.choose_population("all"))),
            ),
        }
        self.lists = NucleusLists(self._texts, self._go_to, self._icon)
        self.lists.switch.activated.connect(lambda: workspace.changed.emit())
        self.end = button("End the count", partial(self.blind, None), "Show the first count again")
        self.include = self._decision("Count (A)", "A", partial(self._choose, True), "Count this nucleus")
        self.exclude = self._decision("Skip (R)", "R", partial(self._choose, False), "Leave this nucleus out")
        self.counts = [QSpinBox(maximum=MOST_COPIES, prefix=f"{probe.name} ({SYMBOLS[probe]}) ") for probe in Probe]
        for probe, box in zip(Probe, self.counts, strict=True):
            box.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
            box.setToolTip("Type a count and press Enter")
            box.setMinimumWidth(70)
            box.editingFinished.connect(partial(self._on_typed, probe))
        self._tool_box = QWidget()
        self._tool_box.setLayout(self._grid)
        self._grid.setContentsMargins(0, 0, 0, 0)
        asking = row(*(widget for pair in self.questions.values() for widget in pair))
        deciding = row(self.next, self.include, self.exclude, self.lists.switch)
        typing = row(*self.counts, self.reviewed, self.end)
        listing = column(self.quality, self.lists, deciding, self.looked)
        self.setLayout(column(self.details, asking, listing, self._tool_box, typing))
        drawing.drawings.append(self._paint)
        drawing.clicked.connect(self._on_clicked)

    @property
    def queue(self) -> ReviewQueue[Entry] | None:
        """It steps through what is listed."""
        if (view := self.view) is None or view.case is None:
            return None
        if self._queue is None or self._queue[0] != (view, view.case):
            name = f"{self.assay.name} {view.slide_id}"
            self._queue = (view, view.case), ReviewQueue(view.case.database, name, self._entries)
        return self._queue[1]

    @property
    def observer(self) -> str | None:
        """While there is a second observer, the first count is hidden."""
        return self.review.second_observer if self.review else None

    def headline(self) -> str:
        if self.review and self.observer:
            return f"Second count, blinded: {len(self.review.result.second)} of at least {LEAST_NUCLEI} nuclei."
        return super().headline()

    def requests(self, view: SlideView, area: Callable[[], shapely.Geometry | None], drawn: bool) -> list[Request]:
        """One click also counts the case's other images that are plainly from the same camera, and are waiting."""
        overrule = self._overrules_stain(view)
        kit, region, width = self.kit.require(view.slide), area(), self.nucleus_px.value or None
        find_probes(view.slide, kit)

        def camera(each: SlideView) -> object:
            return each.slide.grids[0], each.slide.channels, each.slide.is_fluorescence

        others = [each for each in self._workspace.views if each is not view and each.shares_case(view)]
        waiting = [each for each in others if region is None and not each.assay and camera(each) == camera(view)]
        whole = [each for each in waiting if not is_lone_channel(each.slide)]
        own = Request(self.assay, view.slide, region, kit, width, drawn, overrule=overrule)
        return [own, *(Request(self.assay, each.slide, region, kit, width, drawn) for each in whole)]

    def blind(self, observer: str | None) -> None:
        """Begin a second observer's count, or with None end it."""
        self._drawing.choose(Tool.MOVE)
        if self.queue:
            self.queue.go_to(None)
        self.edit(lambda review: review.blind(observer))

    def _overrules_stain(self, view: SlideView) -> bool:
        """A click on H&E or IHC is most often a slip, so only a second one asks whether to overrule the refusal."""
        if (refusal := stain_refusal(view.slide)) is None:
            return False
        again, self._refused = self._refused is view, view
        if again and dialogs.confirm(self, "Overrule", f"{refusal} Count it all the same? That goes on the record."):
            return True
        raise KitError(f"{refusal} If it is DISH, click '{self.assay.action}' again to overrule that.")

    def _move(self, action: Callable[[ReviewQueue[Entry]], object]) -> None:
        super()._move(action)
        if self.queue and isinstance(area := self.queue.current, UnassessedArea):
            self._workspace.look_at(area.bounds, self.power, _AREA_FILL)

    def _entries(self) -> list[Entry]:
        review, view = self.review, self.view
        field = review.field(view.slide_id) if review and view else None
        if field is None or self.queue is None:
            return []
        if self.observer:  # none of these reasons tells anything of the first count
            return [n for n, skip in field.nuclei.items() if skip not in (SkipReason.EDGE, *NOT_FOR_SECOND_COUNT)]
        if self.lists.shows_skipped:
            return [*field.unassessed.entries, *field.nuclei]
        place = self.queue.place or (-1, -1)
        return [*field.unassessed.entries, *(n for n, skip in field.nuclei.items() if skip is None or n.holds(place))]

    def _unassessed(self, review: IshReview) -> Unassessed | None:
        return self._field.unassessed if self._field else None

    def _texts(self, nucleus: Entry) -> list[str]:
        if isinstance(nucleus, UnassessedArea):
            return ["", "", "", ": ".join(describe(nucleus))]
        if self.observer and self.review:
            return [str(nucleus.number), *map(str, self.review.result.second_counts(nucleus) or ("", "")), ""]
        skip = self._field.nuclei.get(nucleus) if self._field else None
        return [str(nucleus.number), *nucleus.shown_counts, skip or "counted" + " ✓" * nucleus.decided]

    def _icon(self, nucleus: Nucleus) -> QIcon:
        return self._marks.icon(self.view.source.display, nucleus) if self._marks and self.view else QIcon()

    def _choose(self, included: bool, review: IshReview, nucleus: Entry) -> None:
        if isinstance(nucleus, UnassessedArea):
            raise Her2Error("Click a nucleus in this area to count it, or press K once you have looked at them all.")
        if self.observer:
            counts = self.counts[0].value(), self.counts[1].value()
            review.count_again(nucleus, counts if included else None, self.observer)
        else:
            review.set_included(nucleus, included)

    def _on_typed(self, probe: Probe) -> None:
        box, nucleus = self.counts[probe], self.lists.picked
        if self.observer and box.hasFocus():
            if probe is Probe.CEN17:
                self.include.click()
            following = self.counts[1 - probe]
            following.setFocus()
            following.selectAll()
        elif not self.observer:
            with QSignalBlocker(box):  # leaving the box would report the count a second time
                if box.hasFocus():
                    self._workspace.viewport.canvas.setFocus()
            if nucleus is not None and box.value() != nucleus.counts[probe]:
                self.edit(lambda review: review.set_count(nucleus, probe, box.value()))

    def _on_clicked(self, point: Point) -> None:
        review, view, queue = self.review, self.view, self.queue
        if review and view and queue and (nucleus := review.nucleus_at(view.slide_id, point)):
            queue.go_to(nucleus)
            self._workspace.changed.emit()

    def _draw(self, review: IshReview, tool: Tool, shape: shapely.Geometry) -> None:
        slide_id = self.view.slide_id if self.view else 0
        point = shape.centroid.coords[0]
        if tool in (Tool.INVASIVE, Tool.EXCLUDE):
            return review.outline_area(slide_id, shape, invasive=tool is Tool.INVASIVE)
        if tool in (Tool.HER2, Tool.CEN17):
            review.toggle_signal(slide_id, Probe[tool.name], point, 2 * math.sqrt(shape.area / math.pi))
        else:
            {Tool.NUCLEUS: review.draw, Tool.SPLIT: review.split, Tool.MERGE: review.merge}[tool](slide_id, shape)
        return self.queue.go_to(review.nucleus_at(slide_id, point)) if self.queue else None

    def _paint(self, painter: QPainter, to_screen: QTransform) -> None:
        if self._marks and self._field:
            paint_area(painter, to_screen, self._field.invasive, self._field.slide)
            self._marks.paint(painter, to_screen, self.lists.picked)

    def _reload(self, review: IshReview | None) -> None:
        result, blind = review and review.result, self.observer is not None
        self._field = review.field(self.view.slide_id) if review and self.view else None
        self._marks = Marks(self._field, blind) if self._field else None
        listed = self._entries()
        self.lists.show_entries(listed, self.queue.current if self.queue else None)
        picked = self.lists.picked
        lines = [result.verdict.comment or "", *result.prompts] if result else []
        lines += [_NEXT_STEPS.get(result.status, "")] if result else []
        hint = "Choose a nucleus, then type its two counts, each followed by Enter."
        self.details.setText(hint if blind else " ".join(lines).strip())
        self.details.setVisible(bool(self.details.text()))
        asked = result.question if result and not blind else None
        for question, buttons in self.questions.items():
            for widget in buttons:
                widget.setVisible(question == asked)
        counts = picked and result and (result.second_counts(picked) if blind else picked.counts)
        for box, count in zip(self.counts, counts or (0, 0), strict=True):
            box.setValue(count)
        for control in (*self.counts, self.include, self.exclude):
            control.setEnabled(picked is not None)
        self.next.setEnabled(bool(listed))
        self._tool_box.setVisible(not blind)
        self.reviewed.setVisible(not blind)
        self.end.setVisible(blind)
