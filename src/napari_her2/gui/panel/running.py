"""The panel's section that runs the assays."""

import importlib
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from enum import Enum
from functools import cache, partial
from pathlib import Path
from typing import Any

import shapely
from magicgui.widgets import ComboBox, Container
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QProgressBar, QWidget

from napari_her2.assays.base import Request
from napari_her2.cases.runs import Refusal, overrulable_refusal
from napari_her2.errors import Her2Error
from napari_her2.gui.assays.page import Page
from napari_her2.gui.assays.registry import ASSAY_OF_STAIN
from napari_her2.gui.importing import without_garbage_collection
from napari_her2.gui.panel.recognising import StainRecognition
from napari_her2.gui.viewer.drawing import DrawingSurface
from napari_her2.gui.viewer.slide_view import SlideView
from napari_her2.gui.viewer.tools import Tool
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.controls import Notice, button, column, row, text_label
from napari_her2.gui.widgets.job import BackgroundJob, CancelledError
from napari_her2.progress import Progress, Work
from napari_her2.results.case import open_case
from napari_her2.results.library import chosen_model
from napari_her2.results.running import remark, run

_PRELOAD_MS = 500
_OFFERED = "QPushButton:enabled { background: #0072b2; color: white; }"


class Scope(Enum):
    """What a run covers."""

    SLIDE = "Whole slide"
    VIEW = "Current view"
    REGION = "Drawn region"


class RunSection(QWidget):
    """A button for each assay, the choice of what to analyse, and the progress of the run."""

    def __init__(
        self,
        workspace: Workspace,
        drawing: DrawingSurface,
        notice: Notice,
        pages: list[Page[Any]],
        calibrate: Callable[[], bool],
    ) -> None:
        super().__init__()
        self._workspace, self._drawing, self._notice, self._calibrate = workspace, drawing, notice, calibrate
        self.job: BackgroundJob | None = None
        self.scope = ComboBox(choices=[(scope.value, scope) for scope in Scope])
        self.scope.native.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.device = ComboBox(label="Run on", choices=["auto", "cpu", "cuda", "mps"])
        self.options = Container(widgets=[self.device, *(widget for page in pages for widget in page.settings)])
        self.buttons = {page.assay.name: button(page.assay.action, partial(self._start, page)) for page in pages}
        starting = row(*self.buttons.values())
        for index, page in enumerate(pages):
            starting.setStretch(index, len(page.assay.action) + 2)
        self.recognition = StainRecognition(workspace, self, _import_analyses)
        self.recognition.recognised.connect(self._offer)
        self.looks_like = text_label()
        self.refusal: Refusal | None = None
        """That of the slide shown, if it can be overruled."""
        self._pages = {page.assay.name: page for page in pages}
        self.overrule = button("Overrule", self._overrule, "The case and its report will say that you overruled this")
        """The dock puts it beside the refusal."""
        self.cancel = button("Cancel", self._cancel)
        self.bar = QProgressBar(maximum=1000, textVisible=False)
        self.status = text_label()
        self._progress = QWidget()
        self._progress.setLayout(column(row(self.bar, self.cancel), self.status))
        self._progress.hide()
        choices = row(self.scope.native, *(widget for page in pages for widget in page.run_controls))
        choices.setStretch(1, 1)
        self.setLayout(column(starting, self.looks_like, choices, self._progress))
        self.scope.changed.connect(self._on_scope)
        drawing.region_changed.connect(self._on_region)
        workspace.changed.connect(self._reload)
        # torch takes seconds to import, which are better spent before the first click than after it.
        QTimer.singleShot(_PRELOAD_MS, lambda: threading.Thread(target=_import_analyses).start())

    def _overrule(self) -> None:
        if self.refusal:
            self._start(self._pages[self.refusal.assay], self.refusal)

    def _start(self, page: Page[Any], despite: Refusal | None = None) -> None:
        view, assay = self._workspace.active, page.assay
        if view is None or self.job is not None:
            return
        with self._notice.on_error():
            if view.slide.mpp is None and not assay.needs_kit:
                if view.slide.is_fluorescence:  # its pixel size would not help
                    raise Her2Error(f"{view.slide.name} is a fluorescence image: if it is FISH, click 'Count signals'.")
                self._calibrate()
                view.slide.require_mpp()
            area = (lambda: despite.area) if despite else self._area
            requests, case = page.requests(view, area, self.scope.value is Scope.REGION), view.require_case()
            requests = [replace(requests[0], overrule=True)] if despite else requests
            work = self._work(case.folder, requests, chosen_model(assay.task), self.device.value)
            view.chosen_assay = assay if assay.holds_unassigned else None
            busy = ExitStack()  # from the click, as the run itself begins only once the model is loaded
            busy.enter_context(case.database.activity.analysing(view.slide.identity))
            self.job = job = BackgroundJob(work, self, view.overlay.use(page.labelling, view.slide_id).digest)
            job.ticked.connect(lambda: self._show_progress(job, view))
            job.ended.connect(lambda: self._end(job.error, view, requests[0], busy))
            self._show_progress(job, view)
            self._workspace.changed.emit()

    def _area(self) -> shapely.Geometry | None:
        if self.scope.value is Scope.VIEW:
            return shapely.box(*self._workspace.viewport.bounds())
        if self.scope.value is Scope.REGION and self._drawing.region is None:
            self._drawing.choose(Tool.REGION)
            raise Her2Error("Draw round the region on the slide first.")
        return self._drawing.region if self.scope.value is Scope.REGION else None

    def _work(self, folder: Path, requests: list[Request], name: str, device: str) -> Work[None]:
        yield Progress("Loading the model", 0, 0)
        _import_analyses()  # waits for the preloading, if need be
        from napari_her2.inference.model import load_model

        model, case = load_model(name, device), open_case(folder)
        for request in requests:
            try:
                yield from run(case, request, model)
            finally:
                if not any(view.slide.identity == request.slide.identity for view in self._workspace.views):
                    request.slide.close()  # it was closed during the run, which opened it again

    def _show_progress(self, job: BackgroundJob, view: SlideView) -> None:
        progress, seconds = job.progress, job.seconds_left
        self.bar.setValue(int(1000 * progress.done / (progress.total or 1)))
        status = progress.stage if seconds is None else f"{progress.stage}, about {_rounded(seconds)} left"
        self.status.setText("Stopping" if job.cancelled else status)
        if view.overlay.labelling.take_progress(progress):
            view.overlay.refresh()

    def _cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()

    def _end(self, error: Exception | None, view: SlideView, request: Request, busy: ExitStack) -> None:
        busy.close()
        self.job = None
        view.overlay.use(type(view.overlay.labelling), view.slide_id, afresh=True)
        with self._notice.on_error():
            if isinstance(error, Her2Error):
                raise error
            if isinstance(error, CancelledError):
                self._notice.say("Cancelled. What was computed is kept, so another run carries on from there.")
            elif error is None:
                self._notice.say(remark(view.require_case(), request))
                if request.outlines_tumour:
                    self._drawing.set_region(None)
            else:
                self._notice.say(f"The analysis failed unexpectedly ({type(error).__name__}: {error}).")
        self._workspace.update()
        if error is not None and not isinstance(error, Her2Error | CancelledError):
            raise error

    def _on_scope(self, scope: Scope) -> None:
        if scope is not Scope.REGION:
            self._drawing.set_region(None)
        elif self._drawing.region is None:
            self._drawing.choose(Tool.REGION)

    def _on_region(self) -> None:
        if self._drawing.region is not None:
            self.scope.value = Scope.REGION

    def _reload(self) -> None:
        view = self._workspace.active
        if self.job is not None and not any(each.running for each in self._workspace.views):  # it has been closed
            self.job.cancel()
        for widget in self.buttons.values():
            widget.setEnabled(view is not None and self.job is None)
        self._progress.setVisible(self.job is not None)
        self.refusal = None
        if view and view.case and view.record and self.job is None:
            with suppress(Her2Error):  # the panel says already that the case cannot be read
                self.refusal = overrulable_refusal(view.case.database, view.record)
        self.overrule.setVisible(self.refusal is not None)
        if self.refusal:
            self.overrule.setText(f"Overrule: {self._pages[self.refusal.assay].assay.action} anyway")
        self._offer()

    def _offer(self) -> None:
        stain = self.recognition.stain
        offered = ASSAY_OF_STAIN.get(stain) if stain else None
        self.looks_like.setText(f"It looks like {stain}{'' if offered else ', which no assay here is for'}.")
        self.looks_like.setVisible(stain is not None)
        for name, widget in self.buttons.items():
            if widget.styleSheet() != (style := _OFFERED * (name == offered)):
                widget.setStyleSheet(style)


@cache
@without_garbage_collection()
def _import_analyses() -> None:
    for module in ("zarr", "napari_her2.inference.model", "scipy.sparse.csgraph", "scipy.spatial", "scipy.ndimage"):
        importlib.import_module(module)
    from skimage.measure import regionprops  # noqa: F401 - scikit-image loads each function on first use


def _rounded(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
