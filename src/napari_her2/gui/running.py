"""The panel's section that segments."""

from collections import deque
from collections.abc import Callable
from enum import Enum

import shapely
from magicgui.widgets import ComboBox, Container, FileEdit
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QProgressBar, QWidget

from napari_her2.cases.database import Database
from napari_her2.errors import Her2Error
from napari_her2.gui.controls import Notice, button, column, row, text_label
from napari_her2.gui.job import CancelledError, Job
from napari_her2.gui.overlay import Label
from napari_her2.gui.sheet import Sheet
from napari_her2.gui.sketch import Sketch, Tool
from napari_her2.gui.workspace import Workspace
from napari_her2.metastasis.preview import Preview
from napari_her2.progress import Progress, Work
from napari_her2.slides.slide import Slide


class Scope(Enum):
    SLIDE = "Whole slide"
    VIEW = "Current view"
    REGION = "Drawn region"


class RunSection(QWidget):
    def __init__(self, workspace: Workspace, sketch: Sketch, notice: Notice, calibrate: Callable[[], bool]) -> None:
        super().__init__()
        self._workspace, self._sketch, self._notice, self._calibrate = workspace, sketch, notice, calibrate
        self.job: Job | None = None
        self._found: deque[tuple[Label, shapely.Geometry]] = deque()
        self.scope = ComboBox(choices=[(scope.value, scope) for scope in Scope])
        self.scope.native.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.model = FileEdit(
            label="Model file", filter="*.safetensors", nullable=True, tooltip="Empty for the bundled one"
        )
        self.device = ComboBox(label="Run on", choices=["auto", "cpu", "cuda", "mps"])
        self.options = Container(widgets=[self.model, self.device])
        self.start = button("Segment metastases", self._start)
        self.start.setStyleSheet("QPushButton { font-weight: bold; padding: 6px; }")
        self.cancel = button("Cancel", self._cancel)
        self.bar = QProgressBar(maximum=1000, textVisible=False)
        self.status = text_label()
        self._progress = QWidget()
        self._progress.setLayout(column(row(self.bar, self.cancel), self.status))
        self._progress.hide()
        self.setLayout(column(row(self.start, self.scope.native), self._progress))
        self.scope.changed.connect(self._on_scope)
        sketch.region_changed.connect(self._on_region)
        workspace.changed.connect(self._reload)

    def _start(self) -> None:
        sheet = self._workspace.active
        if sheet is None or self.job is not None:
            return
        with self._notice.on_error():
            if sheet.slide.mpp is None:
                self._calibrate()
            sheet.slide.require_mpp()
            area = self._area()
            database = sheet.require_case().database
            self._found.clear()
            model = self.model.line_edit.value.strip() or "metastasis"
            self.job = Job(self._work(database, sheet.slide, model, self.device.value, area), self, self._digest)
            sheet.running = True
            self.job.ticked.connect(lambda: self._show_progress(sheet))
            self.job.ended.connect(lambda: self._end(sheet, area))
            self._show_progress(sheet)
            self._workspace.changed.emit()

    def _area(self) -> shapely.Geometry | None:
        if self.scope.value is Scope.VIEW:
            return shapely.box(*self._workspace.viewport.bounds())
        if self.scope.value is Scope.REGION and self._sketch.region is None:
            self._sketch.choose(Tool.REGION)
            raise Her2Error("Draw round the region on the slide first.")
        return self._sketch.region if self.scope.value is Scope.REGION else None

    @staticmethod
    def _work(database: Database, slide: Slide, model: str, device: str, area: shapely.Geometry | None) -> Work[int]:
        yield Progress("Loading the model", 0, 0)
        from napari_her2.inference.model import load_model  # torch takes seconds to import
        from napari_her2.metastasis.segmenting import segment

        return (yield from segment(database, slide, load_model(model, device), area))

    def _digest(self, progress: Progress) -> None:
        if isinstance(progress.preview, Preview):
            finds = progress.preview.finds()
            self._found.extend((Label.TUMOUR if counted else Label.CANDIDATE, outline) for outline, counted in finds)

    def _show_progress(self, sheet: Sheet) -> None:
        if self.job is None:
            return
        progress, seconds = self.job.progress, self.job.seconds_left
        self.bar.setValue(int(1000 * progress.done / (progress.total or 1)))
        self.status.setText(progress.stage if seconds is None else f"{progress.stage}, about {_rounded(seconds)} left")
        if isinstance(progress.preview, Preview):
            sheet.overlay.show_progress(progress.preview, [self._found.popleft() for _ in range(len(self._found))])

    def _cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()

    def _end(self, sheet: Sheet, area: shapely.Geometry | None) -> None:
        job, self.job, sheet.running = self.job, None, False
        error = job.error if job else None
        sheet.overlay.end_progress()
        with self._notice.on_error():
            review = sheet.require_review()
            review.refresh()
            if isinstance(error, Her2Error):
                raise error
            if isinstance(error, CancelledError):
                self._notice.say("Cancelled. What was computed is kept, so segmenting again carries on from there.")
            elif error is None and area is not None and review.result.coverage.reason is None:
                self._notice.say("The whole slide has been segmented, and a region does not replace that result.")
        self._workspace.update()
        if error is not None and not isinstance(error, Her2Error | CancelledError):
            raise error

    def _on_scope(self, scope: Scope) -> None:
        if scope is not Scope.REGION:
            self._sketch.set_region(None)
        elif self._sketch.region is None:
            self._sketch.choose(Tool.REGION)

    def _on_region(self) -> None:
        if self._sketch.region is not None:
            self.scope.value = Scope.REGION

    def _reload(self) -> None:
        if self.job is not None and not any(sheet.running for sheet in self._workspace.sheets):
            self.job.cancel()
        self.start.setEnabled(self._workspace.active is not None and self.job is None)
        self._progress.setVisible(self.job is not None)


def _rounded(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
