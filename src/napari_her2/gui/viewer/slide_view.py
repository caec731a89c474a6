"""A slide that is open in the viewer."""

from contextlib import suppress
from typing import Any

from napari_her2.assays.base import Assay
from napari_her2.assays.queue import ReviewQueue
from napari_her2.assays.registry import find_assay
from napari_her2.assays.review import Review
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import CaseError
from napari_her2.gui.viewer.layers import SlideSource
from napari_her2.gui.viewer.overlay import Overlay
from napari_her2.results import library
from napari_her2.results.case import Case
from napari_her2.slides.slide import Slide


class SlideView:
    """An open slide with its overlay, its camera and its case, which is only made once there is something to keep."""

    def __init__(self, source: SlideSource) -> None:
        self.source = source
        self.slide: Slide = source.display.slide
        self.overlay = Overlay(source)
        self.case: Case | None = None
        self.record: SlideRecord | None = None
        self.review: Review[Any] | None = None
        """These two are as of the last `follow_case`, so that painting never waits for the disk."""
        self.chosen_assay: Assay[Any] | None = None
        """The one whose tools the person has picked up while the case lists the slide under none."""
        self.camera: tuple[Any, float] | None = None

    @property
    def assay(self) -> Assay[Any] | None:
        return find_assay(self.record.assay) if self.record and self.record.assay else self.chosen_assay

    @property
    def slide_id(self) -> int:
        """Its id in its case, or 0."""
        return self.record.id if self.record else 0

    @property
    def queue(self) -> ReviewQueue[Any] | None:
        return getattr(self.review, "queue", None)

    @property
    def running(self) -> bool:
        return self.case is not None and self.case.database.activity.is_analysing(self.slide.identity)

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
        library.remember_case(slide, case)
        self.follow_case()

    def follow_case(self) -> None:
        """Catch up with the case. A slide that has been taken out of it, or replaced, is left without one."""
        self.record = self.case.find(self.slide) if self.case else None
        self.case = self.case if self.record else None
        self.review = self.case.review_in(self.assay, self.record) if self.case and self.assay else None

    def shares_case(self, other: "SlideView") -> bool:
        """Whether both slides are in one case."""
        return bool(self.case and other.case and self.case.folder == other.case.folder)

    def require_idle(self) -> None:
        """Refuse to go on while the slide is being analysed."""
        if self.case:
            self.case.database.activity.require_idle(self.slide.identity, self.slide.name)

    def require_case(self) -> Case:
        """Its case, which is made if it has none."""
        case = self.case or library.new_case(self.slide)
        if self.case is None:
            self.join(case)
        return case
