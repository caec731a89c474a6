"""What the slide that is shown looks like, and so which assay fits it."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from qtpy.QtCore import QObject, QTimer, Signal

from napari_her2.errors import Her2Error
from napari_her2.gui.viewer.slide_view import SlideView
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.job import BackgroundJob
from napari_her2.progress import Progress, Work
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import Stain

_WAIT_MS = 500  # the slide is drawn first


class StainRecognition(QObject):
    """Recognises, in the background, the stain of a slide that no assay has claimed."""

    recognised = Signal()

    def __init__(self, workspace: Workspace, parent: QObject, prepare: Callable[[], object]) -> None:
        """`prepare` imports what the analyses need."""
        super().__init__(parent)
        self._workspace, self._prepare = workspace, prepare
        self.job: BackgroundJob | None = None
        self._stains = WeakKeyDictionary[SlideView, tuple[float | None, Stain | None]]()
        self._soon = QTimer(self, singleShot=True, interval=_WAIT_MS)
        self._soon.timeout.connect(self._start)
        workspace.changed.connect(self._schedule)

    @property
    def stain(self) -> Stain | None:
        """That of the slide shown, once it is known and for as long as the slide waits for its assay."""
        view = self._waiting
        return self._stains[view][1] if view and view in self._stains else None

    @property
    def _waiting(self) -> SlideView | None:
        view = self._workspace.active
        return view if view and not view.running and not (view.record and view.record.claimed) else None

    def _schedule(self) -> None:
        if not self._soon.isActive():
            self._soon.start()

    def _start(self) -> None:
        view = self._waiting
        if view and self.job is None and self._stains.get(view, ())[:1] != (view.slide.mpp,):
            slide = view.slide
            self.job = job = BackgroundJob(self._work(slide), self)
            job.ended.connect(lambda: self._end(job, view, slide))

    def _work(self, slide: Slide) -> Work[Stain | None]:
        self._prepare()
        yield Progress("Recognising the stain", 0, 0)
        from napari_her2.assays.staining import stain_of

        return stain_of(slide)

    def _end(self, job: BackgroundJob, view: SlideView, slide: Slide) -> None:
        self.job, self._stains[view] = None, (slide.mpp, job.result)
        self._schedule()
        self.recognised.emit()
        if view not in self._workspace.views:
            slide.close()  # it was closed meanwhile, and reading it opened it again
        elif job.error and not job.cancelled and not isinstance(job.error, Her2Error):
            raise job.error
