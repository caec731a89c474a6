"""Runs of a model on a slide, and what they found."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import shapely

from napari_her2 import __version__
from napari_her2.cases.claims import claim_by_run, list_under, release
from napari_her2.cases.columns import facts, geometry, number
from napari_her2.cases.database import Database, now
from napari_her2.cases.slides import SlideRecord

Finding = tuple[shapely.Geometry, float]
"""An outline and its score."""
COHORT = "cohort"
"""The setting that marks a run made for a cohort, and says what was asked for."""


@dataclass(frozen=True)
class Run:
    id: int
    area: shapely.Geometry | None
    """None for the whole slide."""
    mpp: float
    settings: dict[str, Any]
    finished: str | None
    """When; this also tells the run from any other, in whichever case it is."""
    outcome: dict[str, Any]
    gaps: shapely.Geometry | None


def model_of(run: Run) -> str:
    """The name of the run's model and the start of its checksum."""
    return f"{run.settings['model']} {run.settings['model_checksum'][:12]}"


def start_run(
    database: Database, slide: SlideRecord, assay: str, area: shapely.Geometry | None, settings: dict[str, Any]
) -> int:
    with database.writing() as connection:
        list_under(connection, slide.id, assay, slide.name)
        cursor = connection.execute(
            "INSERT INTO runs (slide_id, assay, area, mpp, settings, software, started) VALUES (?, ?, ?, ?, ?, ?, ?)",
            [slide.id, assay, shapely.to_wkb(area), slide.mpp or 0, json.dumps(settings), __version__, now()],
        )
        return int(cursor.lastrowid or 0)


def finish_run(
    database: Database,
    run_id: int,
    outcome: dict[str, Any],
    findings: Iterable[Finding] = (),
    gaps: shapely.Geometry | None = None,
) -> None:
    findings = list(findings)
    outlines = shapely.to_wkb([outline for outline, _ in findings])
    rows = [(run_id, outline, score) for outline, (_, score) in zip(outlines, findings, strict=True)]
    with database.writing() as connection:
        connection.executemany("INSERT INTO findings (run_id, outline, score) VALUES (?, ?, ?)", rows)
        connection.execute(
            "UPDATE runs SET finished = ?, outcome = ?, gaps = ? WHERE id = ?",
            [now(), json.dumps(outcome), shapely.to_wkb(gaps), run_id],
        )
        claim_by_run(connection, run_id, outcome)
        if outcome.get("wrong_assay"):
            release(connection, connection.execute("SELECT slide_id FROM runs WHERE id = ?", [run_id]).fetchone()[0])


def list_runs(database: Database, slide: SlideRecord, assay: str) -> list[Run]:
    """Oldest first, unfinished ones included. A cohort's run takes the place of its earlier ones."""
    with database.reading() as connection:
        rows = connection.execute("SELECT * FROM runs WHERE slide_id = ? AND assay = ? ORDER BY id", [slide.id, assay])
        runs = [
            Run(
                row["id"],
                geometry(row["area"]),
                row["mpp"],
                facts(row["settings"]),
                row["finished"],
                facts(row["outcome"] or "{}"),
                geometry(row["gaps"]),
            )
            for row in rows
        ]
    superseded = [run.id for run in runs if COHORT in run.settings][:-1]
    return [run for run in runs if run.id not in superseded]


def standing_runs(runs: list[Run], mpp: float | None) -> list[Run]:
    """The runs that make the result: the last one over the whole slide, or failing that all those on regions.

    A run at another pixel size saw the tissue at the wrong scale, and no longer counts.
    """
    usable = [run for run in runs if run.finished and run.mpp == mpp]
    return [run for run in usable if run.area is None][-1:] or usable


def read_findings(database: Database, run: Run) -> list[Finding]:
    with database.reading() as connection:
        rows = connection.execute("SELECT * FROM findings WHERE run_id = ? ORDER BY rowid", [run.id]).fetchall()
        outlines = geometry([row["outline"] for row in rows])
        return [(outline, number(row["score"])) for outline, row in zip(outlines, rows, strict=True)]
