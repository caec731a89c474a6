"""An open slide with all that belongs to it."""

from contextlib import suppress
from typing import Any

from napari_her2.assays import metastasis
from napari_her2.assays.queue import ReviewQueue
from napari_her2.assays.review import Review
from napari_her2.errors import CaseError, Her2Error
from napari_her2.gui.viewer.layers import SlideSource
from napari_her2.gui.viewer.overlay import Overlay
from napari_her2.results import library
from napari_her2.results.case import Case
from napari_her2.slides.slide import Slide


class SlideView:
    """Its case is only made once there is something to keep."""

    def __init__(self, source: SlideSource) -> None:
        self.source = source
        self.slide: Slide = source.display.slide
        self.overlay = Overlay(source)
        self.case: Case | None = None
        self.assay = metastasis.ASSAY
        self.slide_id = 0
        self.review: Review[Any] | None = None
        """That of the slide's assay."""
        self.running = False
        self.taken_as_node = False
        """Whether the person has chosen the node tools before there is anything in the case."""
        self._has_work = False
        self.camera: tuple[Any, float] | None = None

    def join(self, case: Case) -> None:
        """Work in `case`, which gets the slide, and the work done on it so far, if it lacks them."""
        if case.find(self.slide) is None and (earlier := self.case or library.last_case(self.slide)):
            case.adopt(earlier.calibrated(self.slide), earlier)
        record, slide = case.find(self.slide), case.calibrated(self.slide)
        if record is None or (record.paths, record.mpp) != (slide.paths, slide.mpp):
            case.add_slide(slide)
        elif record.file_mpp != slide.file_mpp:  # format 1 did not store it
            with suppress(CaseError):  # a read-only case can still be looked through
                case.add_slide(slide)
        self.slide, self.case = slide, case
        self.source.case = case
        library.remember_case(slide, case)
        self.follow_case()

    def follow_case(self) -> None:
        """Take up the assay that the case now has the slide under."""
        if self.case is not None and (record := self.case.find(self.slide)):
            self.assay, self.slide_id = record.assay or metastasis.ASSAY, record.id
            self.review = review = self.case.any_review(record)
            self._has_work = bool(record.assay or review.log.edits or review.log.can_redo)
        else:  # it has been taken out, or another image has taken its place
            self.case = self.source.case = self.review = None
            self.assay, self._has_work = metastasis.ASSAY, False

    @property
    def has_assay(self) -> bool:
        """Until then it is kept as a node slide, so that a case is not staged without it, but not shown as one."""
        return self._has_work or self.taken_as_node

    def shares_case(self, other: "SlideView") -> bool:
        return bool(self.case and other.case and self.case.folder == other.case.folder)

    @property
    def queue(self) -> ReviewQueue[Any] | None:
        return getattr(self.review, "queue", None)

    def require_idle(self) -> None:
        if self.running:
            raise Her2Error(f"Wait until {self.slide.name} is analysed, or cancel the run.")

    def require_case(self) -> Case:
        case = self.case or library.new_case(self.slide)
        if self.case is None:
            self.join(case)
        return case
