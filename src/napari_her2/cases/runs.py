"""Runs of a model on a slide: what they found, and how much of it they have seen."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import shapely
from pydantic import model_validator

from napari_her2 import __version__
from napari_her2.cases.claims import claim_by_run, claim_on, list_under, release
from napari_her2.cases.database import Database, now
from napari_her2.cases.slides import SlideRecord
from napari_her2.cases.stored import LARGEST, Number, Stored, Whole, geometry
from napari_her2.errors import CaseError
from napari_her2.geometry.regions import valid_area, within_reach
from napari_her2.geometry.units import area_mm2
from napari_her2.guidelines.quality import Artefact

Finding = tuple[shapely.Geometry, float]
"""An outline and its score."""


class RunSettings(Stored):
    """What every run records of how it was made. An assay adds its own settings."""

    model: str = ""
    model_checksum: str = ""
    device: str = ""
    precision: str = ""
    prediction: str | None = None
    """The name of its store of probabilities, if it has one."""
    cohort: str | None = None
    """Marks a run that was made for a cohort, and stands for all that was asked for."""
    overruled_by: str | None = None
    """Who asked for the run in spite of any refusal that can be overruled."""

    @property
    def model_label(self) -> str:
        """The model's name and the start of its checksum."""
        return f"{self.model} {self.model_checksum[:12]}"


class StoredOutline(Stored):
    """A region that a run's outcome holds."""

    wkt: str
    """In level-0 pixels."""

    @staticmethod
    def as_text(outline: shapely.Geometry) -> str:
        """Describe an outline for storing."""
        return str(shapely.to_wkt(outline, rounding_precision=1))

    @cached_property
    def outline(self) -> shapely.Geometry:
        return _outline(self.wkt)

    @model_validator(mode="after")
    def _has_an_outline(self) -> Self:
        _ = self.outline
        return self


class UnusableArea(StoredOutline):
    """One connected stretch of tissue that a run could not judge."""

    artefact: Artefact

    @classmethod
    def of(cls, artefact: Artefact, outline: shapely.Geometry) -> Self:
        """Describe an artefact for storing."""
        return cls(artefact=artefact, wkt=cls.as_text(outline))


@lru_cache(20_000)  # every edit reads the runs again
def _outline(wkt: str) -> shapely.Geometry:
    try:
        return valid_area(within_reach(shapely.from_wkt(wkt)))
    except shapely.errors.ShapelyError as error:
        raise ValueError("an outline cannot be read") from error


class RunOutcome(Stored):
    """How a run ended. An assay adds what it measures, and lists in `measured` what a success cannot lack."""

    measured: ClassVar[tuple[str, ...]] = ()
    reason: str | None = None
    """Why the slide is not assessable; None for a success."""
    wrong_assay: bool = False
    """It was refused as being of another stain."""
    inconclusive: bool = False
    """It found too little to take the slide from another assay."""
    tissue_mm2: Number | None = None
    other_scenes: Whole = 0
    unusable: tuple[UnusableArea, ...] = ()
    """All that the quality step found, however small. The areas do not overlap."""
    overrulable: bool = False
    """It was refused on the program's own judgement, such as of the stain, which a person may overrule."""
    overruled: tuple[str, ...] = ()
    """The refusals that it went on in spite of."""

    @property
    def sought_artefacts(self) -> bool:
        """False for a run that was stored before format 3. Its pen marks are among its gaps."""
        return "unusable" in self.model_fields_set

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.reason is None and (missing := [name for name in self.measured if getattr(self, name) is None]):
            raise ValueError(f"a run lacks its {missing[0]}")
        return self


Settings = TypeVar("Settings", bound=RunSettings)
Outcome = TypeVar("Outcome", bound=RunOutcome)


@dataclass(frozen=True)
class Run(Generic[Settings, Outcome]):
    """A finished run."""

    id: int
    area: shapely.Geometry | None
    """None for the whole slide."""
    mpp: float
    settings: Settings
    finished: str
    """When; this also tells the run from any other, in whichever case it is."""
    outcome: Outcome
    gaps: shapely.Geometry | None


class OverruledRefusal(NamedTuple):
    """A refusal by the program, and who had the slide analysed all the same."""

    slide: SlideRecord
    by: str
    reason: str

    @property
    def note(self) -> str:
        return f"{self.by} overruled this refusal: {self.reason}"

    def to_json(self) -> dict[str, str]:
        """As the commands print it with `--json`."""
        return {"slide": self.slide.name, "by": self.by, "refusal": self.reason}


@dataclass(frozen=True)
class RunHistory:
    """The runs of one assay on one slide, oldest first."""

    finished: list[Run[Any, Any]]
    unfinished: dict[int, RunSettings]
    """By their ids. They give no result, but their predictions can be taken up."""

    @property
    def interrupted(self) -> bool:
        """Whether the last one has not finished."""
        return max(self.unfinished, default=0) > max((run.id for run in self.finished), default=0)

    def standing(self, mpp: float | None, only: int | None = None) -> list[Run[Any, Any]]:
        """The runs that make the result: the last one over the whole slide, or failing that all those on regions.

        A run at another pixel size saw the tissue at the wrong scale, and no longer counts. `only` picks one by its id.
        """
        runs = self.heeded if only is None else [run for run in self.finished if run.id == only]
        usable = [run for run in runs if run.mpp == mpp]
        return [run for run in usable if run.area is None][-1:] or usable

    @property
    def heeded(self) -> list[Run[Any, Any]]:
        """The finished runs, without the refusals that would take the place of a result that came of overruling one."""
        runs: list[Run[Any, Any]] = []
        for run in self.finished:
            if not (run.outcome.overrulable and _is_overruled_already(run, runs)):
                runs.append(run)
        return runs


def _is_overruled_already(refusal: Run[Any, Any], earlier: list[Run[Any, Any]]) -> bool:
    for run in (run for run in reversed(earlier) if run.mpp == refusal.mpp):
        replaces = run.area is None or refusal.area is None or run.area.covers(refusal.area)
        if replaces and run.outcome.overruled and run.outcome.reason is None:
            return True
        if run.area is None:
            break
    return False


def overruled_refusals(slide: SlideRecord, runs: Iterable[Run[Any, Any]]) -> list[OverruledRefusal]:
    """The refusals that some runs on a slide went on in spite of."""
    found = ((run.settings.overruled_by or "unknown", reason) for run in runs for reason in run.outcome.overruled)
    return [OverruledRefusal(slide, *pair) for pair in dict.fromkeys(found)]


def start_run(
    database: Database, slide: SlideRecord, assay: str, area: shapely.Geometry | None, settings: RunSettings
) -> int:
    """Enter an unfinished run, and return its id."""
    with database.writing() as connection:
        if settings.overruled_by is not None and (claim := claim_on(connection, slide.id)).excludes(assay):
            raise CaseError(
                f"{slide.name} has a result under another assay ({claim.assay}), which overruling a refusal would "
                "take away: analyse it in another case, and take it out of this one if it does not belong here."
            )
        list_under(connection, slide.id, assay, slide.name)
        cursor = connection.execute(
            "INSERT INTO runs (slide_id, assay, area, mpp, settings, software, started) VALUES (?, ?, ?, ?, ?, ?, ?)",
            [slide.id, assay, shapely.to_wkb(area), slide.mpp or 0, settings.text(), __version__, now()],
        )
        return int(cursor.lastrowid or 0)


def finish_run(
    database: Database,
    run_id: int,
    outcome: RunOutcome,
    findings: Iterable[Finding] = (),
    gaps: shapely.Geometry | None = None,
) -> int:
    """Store all that a run found in one step, and return its id. `gaps` is the tissue that it could not read."""
    findings = list(findings)
    outlines = shapely.to_wkb([outline for outline, _ in findings])
    rows = [(run_id, outline, score) for outline, (_, score) in zip(outlines, findings, strict=True)]
    with database.writing() as connection:
        connection.executemany("INSERT INTO findings (run_id, outline, score) VALUES (?, ?, ?)", rows)
        connection.execute(
            "UPDATE runs SET finished = ?, outcome = ?, gaps = ? WHERE id = ?",
            [now(), outcome.text(), shapely.to_wkb(gaps) if gaps and gaps.area else None, run_id],
        )
        if outcome.reason is None:
            claim_by_run(connection, run_id, outcome.inconclusive or bool(outcome.overruled))
        elif outcome.wrong_assay:
            release(connection, run_id)
    return run_id


def list_runs(
    database: Database,
    slide: SlideRecord,
    assay: str,
    settings: type[RunSettings] = RunSettings,
    outcome: type[RunOutcome] = RunOutcome,
) -> RunHistory:
    """Read a slide's runs, the finished ones as the given types. A cohort's run takes the place of its earlier ones."""
    with database.reading() as connection:
        query = "SELECT * FROM runs WHERE slide_id = ? AND assay = ? ORDER BY id"
        rows = connection.execute(query, [slide.id, assay]).fetchall()
        read = {row["id"]: (settings if row["finished"] else RunSettings).read(row["settings"]) for row in rows}
        superseded = [run_id for run_id, each in read.items() if each.cohort is not None][:-1]
        history = RunHistory([], {})
        for row in (row for row in rows if row["id"] not in superseded):
            if row["finished"]:
                area, gaps, ended = geometry(row["area"]), geometry(row["gaps"]), outcome.read(row["outcome"])
                history.finished.append(Run(row["id"], area, row["mpp"], read[row["id"]], row["finished"], ended, gaps))
            else:
                history.unfinished[row["id"]] = read[row["id"]]
        return history


class Refusal(NamedTuple):
    """A run that was refused on the program's own judgement."""

    assay: str
    area: shapely.Geometry | None
    reason: str


def overrulable_refusal(database: Database, slide: SlideRecord) -> Refusal | None:
    """The slide's last run at its present pixel size, under whichever assay, if a person may overrule its refusal."""
    with database.reading() as connection:
        query = "SELECT * FROM runs WHERE slide_id = ? AND mpp = ? AND finished IS NOT NULL ORDER BY id DESC"
        if (row := connection.execute(query, [slide.id, slide.mpp or 0]).fetchone()) is None:
            return None
        outcome = RunOutcome.read(row["outcome"])
        refused = outcome.reason and outcome.overrulable and not claim_on(connection, slide.id).excludes(row["assay"])
        return Refusal(row["assay"], geometry(row["area"]), str(outcome.reason)) if refused else None


def read_findings(database: Database, run: Run[Any, Any]) -> list[Finding]:
    """What a run found, in the order in which it was stored."""
    with database.reading() as connection:
        rows = connection.execute("SELECT * FROM findings WHERE run_id = ? ORDER BY rowid", [run.id]).fetchall()
        if not all(abs(row["score"]) < LARGEST for row in rows):
            raise ValueError("a score is out of range")
        return list(zip(geometry([row["outline"] for row in rows]), (row["score"] for row in rows), strict=True))


@dataclass(frozen=True)
class Coverage:
    """How much of a slide a result speaks for."""

    reason: str | None
    """Why the runs do not speak for the whole slide; None when they do."""
    tissue_mm2: float | None = None
    region: shapely.Geometry | None = None
    """Where the runs covered only a part."""
    gaps: shapely.Geometry | None = None
    model: str | None = None
    """The name and the start of the checksum of the last run's model."""
    wrong_assay: bool = False
    """Whether the slide was refused as being of another stain."""


def coverage(slide: SlideRecord, standing: list[Run[Any, Any]], history: RunHistory, done: str) -> Coverage:
    """Judge the runs that stand. `done` is the assay's word for analysed."""
    assessed = [run for run in standing if run.outcome.reason is None]
    if not assessed:
        if slide.is_placeholder:
            return Coverage(slide.note or "Its file could not be opened.")
        if standing:
            return Coverage(standing[-1].outcome.reason, wrong_assay=standing[-1].outcome.wrong_assay)
        if history.finished and not history.interrupted:
            return Coverage(f"Its pixel size has changed since it was {done}, so it must be {done} again.")
        return Coverage("Its analysis has not finished." if history.interrupted else f"It has not been {done}.")
    last = assessed[-1]
    gaps = shapely.union_all([run.gaps for run in assessed])
    tissue = last.outcome.tissue_mm2 if len(assessed) == 1 else None
    region = None if last.area is None else shapely.union_all([run.area for run in assessed])
    reason = None
    if region is not None:
        reason = "Only a region of it was analysed."
    elif gaps.area:
        inked = "" if last.outcome.sought_artefacts else ", or lies under ink"
        reason = f"{area_mm2(gaps.area, last.mpp):.2g} mm² of its tissue could not be read{inked}."
    elif scenes := last.outcome.other_scenes:
        reason = f"{slide.name} holds {scenes + 1} scans, and only one was analysed."
    return Coverage(reason, tissue, region, gaps if gaps.area else None, last.settings.model_label)
