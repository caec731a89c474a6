"""An open slide with all that belongs to it."""

from typing import Any

from napari_her2 import metastasis
from napari_her2.gui.layers import Source
from napari_her2.gui.overlay import Overlay
from napari_her2.metastasis.review import SlideReview
from napari_her2.results import library
from napari_her2.results.case import Case
from napari_her2.review.base import Review
from napari_her2.review.queue import ReviewQueue
from napari_her2.slides.slide import Slide


class Sheet:
    """Its case is only made once there is something to keep."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.slide: Slide = source.display.slide
        self.overlay = Overlay(source)
        self.case: Case | None = None
        self.review: SlideReview | None = None
        self.assay = metastasis.ASSAY
        self.slide_id = 0
        self.current_review: Review[Any] | None = None
        """That of the slide's assay."""
        self.running = False
        self.camera: tuple[Any, float] | None = None

    def join(self, case: Case) -> SlideReview:
        """Work in `case`, which gets the slide, and the work done on it so far, if it lacks them."""
        if case.find(self.slide) is None and (earlier := self.case or library.last_case(self.slide)):
            case.adopt(earlier.calibrated(self.slide), earlier)
        record, slide = case.find(self.slide), case.calibrated(self.slide)
        if record is None or (record.paths, record.mpp) != (slide.paths, slide.mpp):
            record = case.add_slide(slide)
        self.slide, self.case, self.review = slide, case, case.review(record)
        self.source.case = case
        library.remember_case(slide, case)
        self.follow_case()
        return self.review

    def follow_case(self) -> None:
        """Take up the assay that the case now has the slide under."""
        if self.case is not None and (record := self.case.find(self.slide)):
            self.assay, self.slide_id = record.assay or metastasis.ASSAY, record.id
            self.current_review = self.case.any_review(record)

    @property
    def queue(self) -> ReviewQueue[Any] | None:
        return getattr(self.current_review, "queue", None)

    def require_case(self) -> Case:
        case = self.case or library.new_case(self.slide)
        if self.case is None:
            self.join(case)
        return case
