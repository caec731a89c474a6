"""The panel's section that runs the three analyses."""

import importlib
import threading
from collections.abc import Callable
from enum import Enum
from functools import partial
from pathlib import Path

import shapely
from magicgui.widgets import ComboBox, Container, SpinBox
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QProgressBar, QWidget

from napari_her2.assays import ihc, ish, metastasis
from napari_her2.assays.ish.probes import find_probes
from napari_her2.errors import Her2Error
from napari_her2.geometry.frames import Box
from napari_her2.gui.assays.ish.kits import KitChoice
from napari_her2.gui.viewer.drawing import DrawingSurface
from napari_her2.gui.viewer.live import LiveResult
from napari_her2.gui.viewer.slide_view import SlideView
from napari_her2.gui.viewer.tools import Tool
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.controls import Notice, button, column, row, text_label
from napari_her2.gui.widgets.job import BackgroundJob, CancelledError
from napari_her2.progress import Progress, Work
from napari_her2.results.case import open_case
from napari_her2.results.library import chosen_model
from napari_her2.results.requests import TASKS, Request

_PRELOAD_MS = 500


class Scope(Enum):
    SLIDE = "Whole slide"
    VIEW = "Current view"
    REGION = "Drawn region"


class RunSection(QWidget):
    def __init__(
        self, workspace: Workspace, drawing: DrawingSurface, notice: Notice, calibrate: Callable[[], bool]
    ) -> None:
        super().__init__()
        self._workspace, self._drawing, self._notice, self._calibrate = workspace, drawing, notice, calibrate
        self.job: BackgroundJob | None = None
        self.scope = ComboBox(choices=[(scope.value, scope) for scope in Scope])
        self.scope.native.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.kit = KitChoice(workspace)
        self.device = ComboBox(label="Run on", choices=["auto", "cpu", "cuda", "mps"])
        self.nucleus_px = SpinBox(label="Nucleus width (0: measured)", max=400, tooltip="In pixels, for ISH")
        self.options = Container(widgets=[self.device, self.nucleus_px])
        titles = {metastasis.ASSAY: "Segment metastases", ihc.ASSAY: "Grade HER2", ish.ASSAY: "Count signals"}
        self.buttons = {assay: button(title, partial(self._start, assay)) for assay, title in titles.items()}
        starting = row(*self.buttons.values())
        for index, title in enumerate(titles.values()):
            starting.setStretch(index, len(title) + 2)
        self.cancel = button("Cancel", self._cancel)
        self.bar = QProgressBar(maximum=1000, textVisible=False)
        self.status = text_label()
        self._progress = QWidget()
        self._progress.setLayout(column(row(self.bar, self.cancel), self.status))
        self._progress.hide()
        choices = row(self.scope.native, self.kit)
        choices.setStretch(1, 1)
        self.setLayout(column(starting, choices, self._progress))
        self.scope.changed.connect(self._on_scope)
        drawing.region_changed.connect(self._on_region)
        workspace.changed.connect(self._reload)
        # torch takes seconds to import, which are better spent before the first click than after it.
        QTimer.singleShot(_PRELOAD_MS, lambda: threading.Thread(target=_import_analyses).start())

    def _start(self, assay: str) -> None:
        view = self._workspace.active
        if view is None or self.job is not None:
            return
        with self._notice.on_error():
            requests = self._requests(view, assay)
            work = self._work(view.require_case().folder, requests, chosen_model(TASKS[assay]))
            live = LiveResult(view.overlay)
            self.job, view.running = BackgroundJob(work, self, live.digest), True
            view.taken_as_node = assay == metastasis.ASSAY
            self.job.ticked.connect(lambda: self._show_progress(live))
            self.job.ended.connect(lambda: self._end(view, requests[0]))
            self._show_progress(live)
            self._workspace.changed.emit()

    def _requests(self, view: SlideView, assay: str) -> list[Request]:
        if assay != ish.ASSAY:
            if view.slide.mpp is None and view.slide.is_fluorescence:  # its pixel size would not help
                raise Her2Error(f"{view.slide.name} is a fluorescence image: if it is FISH, click 'Count signals'.")
            if view.slide.mpp is None:
                self._calibrate()
            view.slide.require_mpp()
            return [Request(assay, view.slide, self._area(), first=Box.around(self._workspace.viewport.bounds()))]
        kit, area, width = self.kit.require(view.slide), self._area(), self.nucleus_px.value or None
        find_probes(view.slide, kit)
        drawn = self.scope.value is Scope.REGION
        return [Request(assay, view.slide, area, kit, width, drawn)] + [
            Request(assay, other.slide, None, kit, width) for other in self._waiting_fields(view) if area is None
        ]

    def _waiting_fields(self, view: SlideView) -> list[SlideView]:
        """The case's other images that are plainly fields from the same camera, and have not been analysed."""

        def form(each: SlideView) -> object:
            return each.slide.grids[0], each.slide.channels, each.slide.is_fluorescence

        others = [other for other in self._workspace.views if other is not view and other.shares_case(view)]
        return [other for other in others if not other.has_assay and form(other) == form(view)]

    def _area(self) -> shapely.Geometry | None:
        if self.scope.value is Scope.VIEW:
            return shapely.box(*self._workspace.viewport.bounds())
        if self.scope.value is Scope.REGION and self._drawing.region is None:
            self._drawing.choose(Tool.REGION)
            raise Her2Error("Draw round the region on the slide first.")
        return self._drawing.region if self.scope.value is Scope.REGION else None

    def _work(self, folder: Path, requests: list[Request], name: str) -> Work[None]:
        device = self.device.value

        def work() -> Work[None]:
            yield Progress("Loading the model", 0, 0)
            _import_analyses()  # waits for the preloading, if need be
            from napari_her2.inference.model import load_model
            from napari_her2.results.running import run

            model, case = load_model(name, device), open_case(folder)
            for request in requests:
                yield from run(case, request, model)

        return work()

    def _show_progress(self, live: LiveResult) -> None:
        if self.job is None:
            return
        progress, seconds = self.job.progress, self.job.seconds_left
        self.bar.setValue(int(1000 * progress.done / (progress.total or 1)))
        status = progress.stage if seconds is None else f"{progress.stage}, about {_rounded(seconds)} left"
        self.status.setText("Stopping" if self.job.cancelled else status)
        live.show(progress)

    def _cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()

    def _end(self, view: SlideView, request: Request) -> None:
        job, self.job, view.running = self.job, None, False
        error = job.error if job else None
        view.overlay.end_progress()
        with self._notice.on_error():
            if isinstance(error, Her2Error):
                raise error
            if isinstance(error, CancelledError):
                self._notice.say("Cancelled. What was computed is kept, so another run carries on from there.")
            elif error is None:
                self._notice.say(request.remark(view.require_case()))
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
        if self.job is not None and not any(each.running for each in self._workspace.views):
            self.job.cancel()
        for widget in self.buttons.values():
            widget.setEnabled(view is not None and self.job is None)
        self._progress.setVisible(self.job is not None)


def _import_analyses() -> None:
    for module in ("zarr", "napari_her2.results.running", "scipy.sparse.csgraph"):
        importlib.import_module(module)


def _rounded(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
