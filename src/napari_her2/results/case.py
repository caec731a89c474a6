"""A case: its slides, their reviews and the combined result."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, cast

from napari_her2.annotations.meanings import Meanings
from napari_her2.annotations.reading import Corrections, read_corrections
from napari_her2.assays.base import Assay
from napari_her2.assays.ihc.review import IhcReview
from napari_her2.assays.ish.review import IshReview
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.assays.metastasis.review import NodeReview
from napari_her2.assays.metastasis.staging import Stage
from napari_her2.assays.registry import ASSAYS, assay_of_unassigned, find_assay
from napari_her2.assays.review import Review
from napari_her2.cases.copying import copy_work
from napari_her2.cases.database import Database
from napari_her2.cases.slides import SlideRecord, add_slides, list_slides, remove_slide
from napari_her2.errors import AnnotationError, CaseError, SlideError
from napari_her2.results.importing import evident_assay
from napari_her2.results.summary import Summary
from napari_her2.slides.opening import open_slide
from napari_her2.slides.slide import Slide
from napari_her2.writing import require_absent, staged


def assay_of(record: SlideRecord) -> Assay[Any]:
    """The assay among whose results a slide is shown."""
    return assay_of_unassigned() if record.assay is None else find_assay(record.assay)


class Case:
    """One patient's slides, with their results and corrections. Every change is saved at once."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._reviews: dict[tuple[str, int | None], Review[Any]] = {}

    @property
    def folder(self) -> Path:
        return self.database.folder

    @property
    def slides(self) -> list[SlideRecord]:
        return list_slides(self.database)

    def find(self, slide: Slide | SlideRecord) -> SlideRecord | None:
        """The case's record of a slide with this content, if it has one."""
        return next((record for record in self.slides if record.identity == slide.identity), None)

    def record(self, slide: Slide | SlideRecord) -> SlideRecord:
        """The same for a slide that must be in the case."""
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
        records = add_slides(self.database, slides, assay and find_assay(assay).name, others)
        for (_, slide_id), review in self._reviews.items():
            if slide_id in [record.id for record in records]:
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

    def review(self, slide: Slide | SlideRecord) -> NodeReview:
        """A node slide's current result, and the means to correct it."""
        return cast(NodeReview, self.review_in(ASSAYS["metastasis"], self.record(slide)))

    def ihc_review(self, slide: Slide | SlideRecord) -> IhcReview:
        """The same for a HER2 IHC slide."""
        return cast(IhcReview, self.review_in(ASSAYS["ihc"], self.record(slide)))

    def ish_review(self) -> IshReview:
        """The same for all the case's ISH fields together."""
        return cast(IshReview, self.review_in(ASSAYS["ish"], None))

    def any_review(self, record: SlideRecord) -> Review[Any]:
        """The same for a slide of whichever assay."""
        return self.review_in(assay_of(record), record)

    def review_in(self, assay: Assay[Any], record: SlideRecord | None) -> Review[Any]:
        """A slide's review under a given assay, brought up to date. One that pools its slides needs none named."""
        key = assay.name, None if assay.pooled or record is None else record.id
        if key in self._reviews:
            self._reviews[key].refresh()
        else:
            self._reviews[key] = assay.review(self.database, *key, results_of=self.results)
        return self._reviews[key]

    def reviews(self, assay: str, slides: list[SlideRecord] | None = None) -> list[Review[Any]]:
        """One for each slide of an assay, or one for them all if it pools them. `slides` saves listing them again."""
        chosen = find_assay(assay)
        records = [record for record in slides or self.slides if assay_of(record) is chosen]
        return [self.review_in(chosen, record) for record in records[: 1 if chosen.pooled else None]]

    def results(self, assay: str) -> list[Any]:
        """The results of those reviews."""
        return [review.result for review in self.reviews(assay)]

    def annotate(
        self, slide: Slide, path: str | PathLike[str], meanings: Meanings | None = None, assay: str | None = None
    ) -> Corrections:
        """Bring in a file of outlines as one correction: deposits on a node slide, and else the invasive tumour.

        `assay` is needed only where neither the case nor the stain says what the slide is.
        """
        calibrated, known, path = self.calibrated(slide), self.find(slide), Path(path)
        chosen = find_assay(assay) if assay else evident_assay(calibrated, known)
        if known and known.claimed and known.assay != chosen.name:
            raise AnnotationError(f"{slide.name} belongs to another assay ({known.assay}) in this case.")
        as_tumour = chosen.review.outlines_are_tumour
        corrections = read_corrections(path, calibrated.frame, meanings, as_region=not as_tumour)
        if as_tumour and calibrated.require_mpp() and not corrections.area.area:
            raise AnnotationError(f"Every outline in {path.name} is of a class that is ignored.")
        record = self.add_slide(slide, chosen.name)  # only now, so that a refusal leaves the case unchanged
        self.review_in(chosen, record).import_outlines(record, corrections, path.name)
        return corrections

    def node_results(self) -> list[NodeResult]:
        """Slides that no assay has been tried on are among them, so a case is not pN0 while one is waiting."""
        return self.results("metastasis")

    def stage(self) -> Stage:
        """The pN stage from all the node slides."""
        return cast(Stage, ASSAYS["metastasis"].conclude(self.node_results(), self.slides))

    def summary(self) -> Summary:
        """All the case's results as they are now."""
        slides = self.slides
        reviews = {assay: self.reviews(assay, slides) for assay in ASSAYS}
        results = {assay: [review.result for review in each] for assay, each in reviews.items()}
        signatures = [(review.result.name, review.signature) for each in reviews.values() for review in each]
        return Summary(slides, results, signatures)

    def to_json(self) -> dict[str, Any]:
        """As `napari-her2 show --json` prints it."""
        return {"case": str(self.folder), **self.summary().to_json()}

    def export(
        self, folder: str | PathLike[str], geojson: bool = True, masks: bool = True, overwrite: bool = False
    ) -> list[Path]:
        """Write each slide's outlines, and each node slide's mask, into `folder`."""
        writers = self.exports(["geojson"] * geojson + ["masks"] * masks)
        paths = [Path(folder) / name for name in writers]
        require_absent([] if overwrite else paths)
        with staged(Path(folder)) as partial_folder:
            for name, write in writers.items():
                write(partial_folder / name)
        return paths

    def exports(self, forms: Collection[str]) -> dict[str, Callable[[Path], None]]:
        """The name of each file of outlines or mask in these forms, with what writes it."""
        stems = Counter(record.path.stem.casefold() for record in self.slides)

        def stem(slide: SlideRecord) -> str:
            return slide.path.stem + f"-{slide.identity[:8]}" * (stems[slide.path.stem.casefold()] > 1)

        files = (file for name, assay in ASSAYS.items() for each in self.results(name) for file in assay.exports(each))
        return {stem(file.slide) + file.suffix: file.write for file in files if file.form in forms}


def open_case(folder: str | PathLike[str], create: bool = False) -> Case:
    """Open the case in `folder`; with `create`, start one there if there is none."""
    return Case(Database(Path(folder), create))
