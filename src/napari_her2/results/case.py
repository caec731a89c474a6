"""A case: its slides, their reviews and the combined result."""

from collections import Counter
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from napari_her2 import metastasis
from napari_her2.annotations.reading import Corrections, Meaning, read_corrections
from napari_her2.cases.copying import copy_work
from napari_her2.cases.database import Database
from napari_her2.cases.slides import SlideRecord, add_slide, list_slides, remove_slide
from napari_her2.errors import CaseError
from napari_her2.metastasis.exchange import export_geojson, export_mask
from napari_her2.metastasis.result import SlideResult
from napari_her2.metastasis.review import SlideReview
from napari_her2.metastasis.staging import Stage, stage
from napari_her2.slides.slide import Slide


class Case:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._reviews: dict[int, SlideReview] = {}

    @property
    def folder(self) -> Path:
        return self.database.folder

    @property
    def slides(self) -> list[SlideRecord]:
        return list_slides(self.database)

    def find(self, slide: Slide | SlideRecord) -> SlideRecord | None:
        return next((record for record in self.slides if record.identity == slide.identity), None)

    def calibrated(self, slide: Slide) -> Slide:
        """The slide with the pixel size that this case remembers, unless a person has just given another."""
        record = self.find(slide)
        return record.calibrated(slide) if record and not slide.mpp_is_manual else slide

    def add_slide(self, slide: Slide, assay: str | None = None) -> SlideRecord:
        """Enter a slide. One that the case knows by its content keeps its results, wherever it now lies."""
        record = add_slide(self.database, slide, assay)
        if record.id in self._reviews:
            self._reviews[record.id].refresh()
        return record

    def remove_slide(self, slide: Slide | SlideRecord) -> None:
        remove_slide(self.database, self._record(slide))

    def adopt(self, slide: Slide, other: "Case") -> None:
        """Enter a slide with a copy of the work done on it in another case."""
        copy_work(other.database, other._record(slide), self.database, self.add_slide(slide))

    def review(self, slide: Slide | SlideRecord) -> SlideReview:
        """A node slide's current result, and the means to correct it."""
        return self._review(self._record(slide).id)

    def annotate(
        self, slide: Slide, path: str | PathLike[str], meanings: Mapping[str, Meaning | None] | None = None
    ) -> Corrections:
        """Bring in a file of outlines as one correction."""
        self.calibrated(slide).require_mpp()
        corrections = read_corrections(Path(path), slide.grids[0].box, slide.scanned[:2], meanings)
        review = self.review(self.add_slide(slide, metastasis.ASSAY))
        review.import_outlines(corrections.area, corrections.tumour, Path(path).name)
        return corrections

    def node_results(self) -> list[SlideResult]:
        """Slides that no assay has claimed yet are among them, so a case is not pN0 while one is waiting."""
        return [self._review(record.id).result for record in self.slides if record.assay in (None, metastasis.ASSAY)]

    def stage(self) -> Stage:
        return stage(self.node_results())

    def to_json(self) -> dict[str, Any]:
        results = self.node_results()
        staged = stage(results)
        nodes = {"slides": [result.to_json() for result in results], **staged.to_json()}
        return {
            "case": str(self.folder),
            "metastasis": nodes if results else None,
            "ihc": None,
            "ish": None,
            "her2_status": None,
            "reason": "The case holds no HER2 assay.",
            "reviewed": staged.reviewed,
        }

    def export(self, folder: str | PathLike[str], geojson: bool = True, masks: bool = True) -> list[Path]:
        """Write each node slide's outlines and mask into `folder`."""
        results = self.node_results()
        stems = Counter(result.slide.path.stem.casefold() for result in results)
        # Not plain SLIDE.geojson, which is what people call their own outlines.
        writers = [(".metastases.geojson", export_geojson)] * geojson + [(".metastases.ome.tif", export_mask)] * masks
        written = []
        for result in results:
            stem = result.slide.path.stem
            stem += f"-{result.slide.identity[:8]}" if stems[stem.casefold()] > 1 else ""
            for suffix, write in writers:
                if write is export_geojson or result.slide.mpp:
                    written.append(Path(folder) / (stem + suffix))
                    write(result, written[-1])
        return written

    def _review(self, slide_id: int) -> SlideReview:
        if slide_id in self._reviews:
            self._reviews[slide_id].refresh()
        else:
            self._reviews[slide_id] = SlideReview(self.database, slide_id)
        return self._reviews[slide_id]

    def _record(self, slide: Slide | SlideRecord) -> SlideRecord:
        if (record := self.find(slide)) is None:
            raise CaseError(f"{slide.name} is not part of the case {self.folder.name}.")
        return record


def open_case(folder: str | PathLike[str], create: bool = False) -> Case:
    """Open the case in `folder`; with `create`, start one there if there is none."""
    return Case(Database(Path(folder), create))
