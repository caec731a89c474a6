"""Bringing the work on a slide from one case into another."""

import shutil
import sqlite3
from typing import Any

from napari_her2.cases.claims import OF_WHOLE_CASE, claim_by_run, withdraw_reviews
from napari_her2.cases.database import Database
from napari_her2.cases.predictions import store_path
from napari_her2.cases.runs import Run, RunSettings
from napari_her2.cases.slides import SlideRecord


def copy_work(source: Database, theirs: SlideRecord, target: Database, ours: SlideRecord) -> None:
    """Copy runs and edits, unless the target already has some for this slide. The source is left as it is."""
    with source.reading() as old, target.writing() as new:
        if any(_rows(new, table, "slide_id", ours.id) for table in ("runs", "edits")):
            return
        new.execute("UPDATE slides SET mpp = ?, assay = ? WHERE id = ?", [theirs.mpp, theirs.assay, ours.id])
        signed = new.execute("SELECT 1 FROM edits WHERE kind = 'reviewed' AND state = 'live'").fetchone()
        shared = None if _rows(new, "edits", "assay", theirs.assay or "") else theirs.assay
        query = f"SELECT * FROM edits WHERE slide_id = ? OR (assay = ? AND {OF_WHOLE_CASE}) ORDER BY id"
        for edit in map(dict, old.execute(query, [theirs.id, shared]).fetchall()):
            _insert(new, "edits", edit | {"id": None, "slide_id": ours.id})
        if signed:  # or the case's result would change and still read as reviewed
            withdraw_reviews(new, ours.id)
        for run in _rows(old, "runs", "slide_id", theirs.id):
            _copy_store(source, target, RunSettings.read(run["settings"]), replace=False)
            _copy_rows(old, new, run | {"slide_id": ours.id})


def copy_run(source: Database, run: Run[Any, Any], target: Database, ours: SlideRecord, key: str) -> None:
    """Add a finished run to a case as a cohort's run for the request `key`."""
    with target.explained():
        _copy_store(source, target, run.settings, replace=True)
    with source.reading() as old, target.writing() as new:
        (row,) = _rows(old, "runs", "id", run.id)
        (settings,) = new.execute("SELECT json_set(?, '$.cohort', ?)", [row["settings"], key]).fetchone()
        run_id = _copy_rows(old, new, row | {"slide_id": ours.id, "settings": settings})
        if run.outcome.reason is None:
            claim_by_run(new, run_id, run.outcome.inconclusive)


def _copy_store(source: Database, target: Database, settings: RunSettings, replace: bool) -> None:
    """Stores of one name hold the same prediction, though perhaps different parts of it."""
    old, new = (store_path(database, str(settings.prediction)) for database in (source, target))
    if replace or not new.exists():
        # `copytree` also copies permissions, which many shares refuse and which would keep a copy read-only.
        for file in (path for path in old.rglob("*") if path.is_file()):
            (copy := new / file.relative_to(old)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _copy_rows(old: sqlite3.Connection, new: sqlite3.Connection, run: dict[str, Any]) -> int:
    run_id = _insert(new, "runs", run | {"id": None}) or 0
    for finding in _rows(old, "findings", "run_id", run["id"]):
        _insert(new, "findings", finding | {"run_id": run_id})
    return run_id


def _rows(connection: sqlite3.Connection, table: str, key: str, value: int | str) -> list[dict[str, Any]]:
    return [dict(row) for row in connection.execute(f"SELECT * FROM {table} WHERE {key} = ? ORDER BY rowid", [value])]


def _insert(connection: sqlite3.Connection, table: str, row: dict[str, Any]) -> int | None:
    return connection.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", list(row.values())).lastrowid
