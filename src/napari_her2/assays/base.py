"""What an assay and its result offer. The commands, cohorts, reports, retraining and the panel use only this."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import shapely

from napari_her2.assays.unassessed import Unassessed, UnassessedArea
from napari_her2.cases.database import Database
from napari_her2.cases.runs import Coverage, OverruledRefusal
from napari_her2.cases.slides import SlideRecord
from napari_her2.geometry.frames import Box
from napari_her2.guidelines.kits import Kit
from napari_her2.pictures.canvas import Canvas
from napari_her2.progress import Work
from napari_her2.slides.display import Display
from napari_her2.slides.slide import Slide

if TYPE_CHECKING:  # some of these bring in torch, which must wait until something is run
    from napari_her2.assays.review import Review
    from napari_her2.inference.model import Model
    from napari_her2.training.task import Task

Row = dict[str, Any]
"""A JSON object, or the cells of a table's row by their columns."""


@dataclass(frozen=True)
class Request:
    """One analysis of one slide, as the panel, the command line and a cohort all ask for it."""

    assay: Assay[Any]
    slide: Slide
    area: shapely.Geometry | None = None
    """In level-0 pixels; None for the whole slide."""
    kit: Kit | None = None
    nucleus_px: float | None = None
    outlines_tumour: bool = False
    """Whether a person drew `area` round the invasive tumour."""
    first: Box | None = None
    """The level-0 pixels to begin with: those on screen."""
    overrule: bool = False
    """Whether a person wants the run in spite of what the program makes of the stain, the focus or the tissue."""


def review_state(reviewed: bool) -> str:
    """The word that every view and export puts beside a result."""
    return "reviewed" if reviewed else "provisional"


@dataclass(frozen=True, kw_only=True)
class Result(ABC):
    """What runs and corrections add up to: the thing that a person signs."""

    reviewed: bool = False
    overrulable: bool = False
    """Whether the last run that stands on one of its slides was refused, and a person may overrule that."""
    overruled: tuple[OverruledRefusal, ...] = ()

    @property
    def review_state(self) -> str:
        return review_state(self.reviewed)

    @property
    @abstractmethod
    def name(self) -> str:
        """What it is called among the parts of a case."""

    @property
    @abstractmethod
    def models(self) -> Mapping[SlideRecord, str | None]:
        """The slides that it is of, each with the model that analysed it."""

    @property
    @abstractmethod
    def assessable(self) -> bool:
        """Whether there is a finding at all."""

    @property
    def unassessed_by_slide(self) -> Mapping[SlideRecord, Unassessed]:
        """What could not be judged on each of its slides."""
        return {}

    @property
    def to_look_at(self) -> Sequence[UnassessedArea]:
        """The tissue that could not be judged, and that a person must look at before signing."""
        return [entry for each in self.unassessed_by_slide.values() for entry in each.waiting]

    @property
    def notes(self) -> list[tuple[SlideRecord, str]]:
        """What a reader must know about its slides: their own notes, and who overruled which refusal."""
        own = [(slide, note) for slide in self.models for note in slide.notes]
        return own + [(refusal.slide, refusal.note) for refusal in self.overruled]

    @property
    def needs_attention(self) -> bool:
        """Whether something in it is undecided or has failed."""
        return not self.assessable

    @abstractmethod
    def headline(self) -> str:
        """The finding in a sentence or two."""

    def lines(self) -> list[str]:
        """What the commands print under the headline."""
        return []

    @abstractmethod
    def to_json(self) -> Row:
        """As the commands print it with `--json`."""

    def refusals_json(self) -> Row:
        """The keys that say whether a refusal can be overruled, and who has overruled which."""
        return {"overrulable": self.overrulable, "overruled": [refusal.to_json() for refusal in self.overruled]}


@dataclass(frozen=True)
class SlideResult(Result):
    """The result for a single slide."""

    slide: SlideRecord
    coverage: Coverage
    unassessed: Unassessed = field(default_factory=Unassessed, kw_only=True)

    @property
    def name(self) -> str:
        return self.slide.name

    @property
    def models(self) -> Mapping[SlideRecord, str | None]:
        return {self.slide: self.coverage.model}

    @property
    def unassessed_by_slide(self) -> Mapping[SlideRecord, Unassessed]:
        return {self.slide: self.unassessed}

    def lines(self) -> list[str]:
        return self.unassessed.lines()

    def to_json(self) -> Row:
        return {
            "path": str(self.slide.path),
            "mpp": self.slide.mpp,
            "notes": self.slide.notes,
            "model": self.coverage.model,
            **self.refusals_json(),
            **self.unassessed.to_json(),
        }


class Conclusion(Protocol):
    """What all of an assay's slides say together, such as a stage."""

    def headline(self) -> str: ...

    def to_json(self) -> Row: ...


class Export(NamedTuple):
    """A file that a result can be written to. Its name is the slide's, with `suffix` for its extension.

    That is never plain `.geojson`, which is what people call their own outlines.
    """

    slide: SlideRecord
    form: str
    """"geojson" or "masks", which `export` writes, or "labels", which only napari's Save does."""
    suffix: str
    write: Callable[[Path], None]


SomeResult = TypeVar("SomeResult", bound=Result)


class Assay(ABC, Generic[SomeResult]):
    """One way of reading slides, from the run to the report."""

    name: ClassVar[str]
    """As cases store it, and as manifests and JSON give it."""
    title: ClassVar[str]
    """Of its part of the report."""
    action: ClassVar[str]
    """On the button that runs it."""
    subject: ClassVar[str]
    """What it is for, in a few words."""
    task: ClassVar[str]
    """That of its model, which is also the name of the bundled one."""
    review: ClassVar[type[Review[Any]]]
    tables: ClassVar[Mapping[str, str]] = {}
    """Its CSV files, each with its columns."""
    section: ClassVar[str] = "assays/section.html"
    """The template of its part of the report."""
    spellings: ClassVar[str] = ""
    """A pattern of its other names in a manifest, in small letters and without spaces or punctuation."""
    name_words: ClassVar[str] = ""
    """A pattern of the words in a file's name that give it away."""
    pooled: ClassVar[bool] = False
    """All of a case's slides make one result, and share one review."""
    needs_kit: ClassVar[bool] = False
    """It counts probes, whose channels may lie in separate files, and needs no pixel size."""
    holds_unassigned: ClassVar[bool] = False
    """Slides that no assay has been tried on wait in this one, and can be outlined by hand there."""

    @abstractmethod
    def check(self, request: Request, model: Model) -> None:
        """Refuse what can be known to fail before any work starts."""

    @abstractmethod
    def run(self, database: Database, request: Request, model: Model) -> Work[int]:
        """Analyse a slide into a case, and return the run's id."""

    def conclude(self, results: Sequence[SomeResult], slides: Sequence[SlideRecord]) -> Conclusion | None:
        """Combine all its results in a case that holds `slides`."""
        return None

    def to_json(self, results: Sequence[SomeResult], conclusion: Conclusion | None) -> Row:
        """Some of its results, with the conclusion from all of them."""
        if self.pooled:
            return results[0].to_json()
        whole = conclusion.to_json() if conclusion else {"reviewed": all(result.reviewed for result in results)}
        return {"slides": [result.to_json() for result in results], **whole}

    def rows(self, result: SomeResult) -> Iterable[tuple[str, Row]]:
        """A result's rows, each with the name of its table. Cells for other columns are passed over."""
        return [(table, result.to_json() | {"slide": result.name}) for table in self.tables]

    def case_columns(self, results: Sequence[SomeResult], slides: Sequence[SlideRecord]) -> Row:
        """Its cells in the table of cases."""
        return {}

    def exports(self, result: SomeResult) -> Iterable[Export]:
        """The files of outlines and masks that a result gives."""
        return ()

    def picture(self, display: Display, result: Any, /) -> Canvas:
        """A slide with its result drawn on it, for the report."""
        return Canvas(display, display.slide.scanned)

    def learning(self) -> Task | None:
        """How its model is retrained, if it can be."""
        return None
