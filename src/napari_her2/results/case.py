"""A case: its slides, their reviews and the combined result."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from napari_her2.annotations.meanings import Meanings
from napari_her2.annotations.reading import Corrections
from napari_her2.assays import ihc, ish, metastasis
from napari_her2.assays.ihc.exchange import export_grades
from napari_her2.assays.ihc.review import IhcReview
from napari_her2.assays.ish.exchange import export_nuclei
from napari_her2.assays.ish.review import IshReview
from napari_her2.assays.metastasis.exchange import export_geojson, export_mask
from napari_her2.assays.metastasis.result import SlideResult
from napari_her2.assays.metastasis.review import SlideReview
from napari_her2.assays.metastasis.staging import Stage, stage
from napari_her2.assays.review import Review
from napari_her2.cases.copying import copy_work
from napari_her2.cases.database import Database
from napari_her2.cases.slides import SlideRecord, add_slides, list_slides, remove_slide
from napari_her2.errors import CaseError, SlideError
from napari_her2.guidelines.her2 import Score
from napari_her2.results.importing import import_outlines
from napari_her2.results.summary import Summary
from napari_her2.slides.opening import open_slide
from napari_her2.slides.slide import Slide
from napari_her2.writing import require_absent, staged


class Case:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._reviews: dict[int, SlideReview] = {}
        self._ihc_reviews: dict[int, IhcReview] = {}
        self._ish_review: IshReview | None = None

    @property
    def folder(self) -> Path:
        return self.database.folder

    @property
    def slides(self) -> list[SlideRecord]:
        return list_slides(self.database)

    def find(self, slide: Slide | SlideRecord) -> SlideRecord | None:
        return next((record for record in self.slides if record.identity == slide.identity), None)

    def record(self, slide: Slide | SlideRecord) -> SlideRecord:
        if (record := self.find(slide)) is None:
            raise CaseError(f"{slide.name} is not part of the case {self.folder.name}.")
        return record

    def calibrated(self, slide: Slide) -> Slide:
        """The slide with the pixel size that this case remembers, unless a person has just given another."""
        record = self.find(slide)
        return record.calibrated(slide) if record and not slide.mpp_is_manual else slide

    def lookup(self, path: str | PathLike[str]) -> SlideRecord:
        """The slide with this file's content; failing that, the one last seen there, or the only one of that name."""
        records, path = self.slides, Path(path)
        there, current = [record for record in records if record.lies_at([path])], None
        with suppress(SlideError):
            current = self.find(open_slide(path))
        if current and current not in there:
            return current
        if there:  # of two images at one path, the overwritten one is meant
            return min(there, key=lambda record: (record.is_placeholder, record == current))
        named = [record for record in records if str(path) in (file.name for file in record.paths)]
        if len(named) > 1:
            raise CaseError(f"Several slides are called {path}: give one of {', '.join(str(r.path) for r in named)}.")
        if not named:
            raise CaseError(f"{path} is not part of the case {self.folder.name}.")
        return named[0]

    def add_slide(self, slide: Slide, assay: str | None = None) -> SlideRecord:
        """Enter a slide. One that the case knows by its content keeps its results, wherever it now lies.

        A new slide takes the place of one whose file it has overwritten, unless a person has worked on that.
        """
        return self.add_slides([slide], assay)[0]

    def add_slides(
        self, slides: Sequence[Slide], assay: str | None = None, others: Collection[str | None] = ()
    ) -> list[SlideRecord]:
        """The same for several, of which all are entered or none."""
        records = add_slides(self.database, slides, assay, others)
        for record in records:
            if review := self._reviews.get(record.id) or self._ihc_reviews.get(record.id):
                review.refresh()
        return records

    def remove_slide(self, slide: Slide | SlideRecord | str | PathLike[str]) -> None:
        """Take a slide out, which withdraws the case's review. A path is understood as by `lookup`."""
        remove_slide(
            self.database, self.record(slide) if isinstance(slide, Slide | SlideRecord) else self.lookup(slide)
        )

    def adopt(self, slide: Slide, other: "Case") -> None:
        """Enter a slide with a copy of the work done on it in another case."""
        copy_work(other.database, other.record(slide), self.database, self.add_slide(slide))

    def review(self, slide: Slide | SlideRecord) -> SlideReview:
        """A node slide's current result, and the means to correct it."""
        return self._review(self.record(slide).id)

    def ihc_review(self, slide: Slide | SlideRecord) -> IhcReview:
        """The same for a HER2 IHC slide."""
        return self._ihc_review(self.record(slide).id)

    def ish_review(self) -> IshReview:
        """The same for all the case's ISH fields together."""
        if self._ish_review is None:
            self._ish_review = IshReview(self.database, self._confirmed_ihc)
        else:
            self._ish_review.refresh()
        return self._ish_review

    def any_review(self, record: SlideRecord) -> Review[Any]:
        """That of the slide's own assay."""
        if record.assay == ish.ASSAY:
            return self.ish_review()
        return self._ihc_review(record.id) if record.assay == ihc.ASSAY else self._review(record.id)

    def annotate(
        self, slide: Slide, path: str | PathLike[str], meanings: Meanings | None = None, assay: str | None = None
    ) -> Corrections:
        """Bring in a file of outlines as one correction: deposits on a node slide, and else the invasive tumour."""
        return import_outlines(self, slide, Path(path), meanings, assay)

    def node_results(self) -> list[SlideResult]:
        """Slides that no assay has claimed yet are among them, so a case is not pN0 while one is waiting."""
        return [self._review(record.id).result for record in self.slides if record.assay in (None, metastasis.ASSAY)]

    def stage(self) -> Stage:
        """The pN stage from all the node slides."""
        return stage(self.node_results(), self._unknown())

    def summary(self) -> Summary:
        slides = self.slides
        nodes = [self._review(record.id) for record in slides if record.assay in (None, metastasis.ASSAY)]
        graded = [self._ihc_review(record.id) for record in slides if record.assay == ihc.ASSAY]
        counted = self.ish_review() if any(record.assay == ish.ASSAY for record in slides) else None
        marks = [(review.result.slide.name, review.signature) for review in nodes]
        marks += [(review.result.slide.name, review.signature) for review in graded]
        marks += [("ISH", counted.signature)] if counted else []
        results = [r.result for r in nodes], [r.result for r in graded], counted.result if counted else None
        return Summary(*results, marks, self._unknown())

    def to_json(self) -> dict[str, Any]:
        return {"case": str(self.folder), **self.summary().to_json()}

    def export(
        self, folder: str | PathLike[str], geojson: bool = True, masks: bool = True, overwrite: bool = False
    ) -> list[Path]:
        """Write each slide's outlines, and each node slide's mask, into `folder`."""
        writers = self.exports(geojson, masks)
        paths = [Path(folder) / name for name in writers]
        require_absent([] if overwrite else paths)
        with staged(Path(folder)) as partial_folder:
            for name, write in writers.items():
                write(partial_folder / name)
        return paths

    def exports(self, geojson: bool, masks: bool) -> dict[str, Callable[[Path], None]]:
        """The name of each file of outlines or mask, with what writes it."""
        summary, stems = self.summary(), Counter(record.path.stem.casefold() for record in self.slides)

        def name(slide: SlideRecord, suffix: str) -> str:
            # Not plain SLIDE.geojson, which is what people call their own outlines.
            return slide.path.stem + f"-{slide.identity[:8]}" * (stems[slide.path.stem.casefold()] > 1) + suffix

        writers: dict[str, Callable[[Path], None]] = {}
        for result in summary.nodes:
            if geojson:
                writers[name(result.slide, ".metastases.geojson")] = partial(export_geojson, result)
            if masks and result.slide.mpp:
                writers[name(result.slide, ".metastases.ome.tif")] = partial(export_mask, result)
        if geojson:
            writers |= {name(graded.slide, ".her2.geojson"): partial(export_grades, graded) for graded in summary.ihc}
        if geojson and (counted := summary.ish):
            writers |= {name(f.slide, ".nuclei.geojson"): partial(export_nuclei, counted, f) for f in counted.fields}
        return writers

    def _unknown(self) -> list[str]:
        """The slides that were tried as IHC or ISH without success, and so may be of nodes after all."""
        unclaimed = (record for record in self.slides if not record.claimed and not record.is_placeholder)
        return [record.name for record in unclaimed if record.assay not in (None, metastasis.ASSAY)]

    def _confirmed_ihc(self) -> Score | None:
        """Where slides of several blocks differ, only a person knows which block the ISH is of."""
        scores = {
            self._ihc_review(record.id).result.confirmed_score for record in self.slides if record.assay == ihc.ASSAY
        }
        return scores.pop() if len(scores) == 1 else None

    def _ihc_review(self, slide_id: int) -> IhcReview:
        if slide_id in self._ihc_reviews:
            self._ihc_reviews[slide_id].refresh()
        else:
            self._ihc_reviews[slide_id] = IhcReview(self.database, slide_id)
        return self._ihc_reviews[slide_id]

    def _review(self, slide_id: int) -> SlideReview:
        if slide_id in self._reviews:
            self._reviews[slide_id].refresh()
        else:
            self._reviews[slide_id] = SlideReview(self.database, slide_id)
        return self._reviews[slide_id]


def open_case(folder: str | PathLike[str], create: bool = False) -> Case:
    """Open the case in `folder`; with `create`, start one there if there is none."""
    return Case(Database(Path(folder), create))
