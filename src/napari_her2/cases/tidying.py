"""Removing the stored predictions that no result rests on any more."""

import shutil

from napari_her2.cases.database import Database
from napari_her2.cases.predictions import store_path
from napari_her2.cases.runs import RunSettings, list_runs
from napari_her2.cases.slides import SUPERSEDED, slide_record


def remove_superseded_predictions(database: Database) -> None:
    """Keep those of the runs that stand and of every later one, which may be resumed.

    Only a store that some run names is removed, so one that another program is still bringing in is safe.
    """
    with database.reading() as connection:
        stores = {RunSettings.read(row[0]).prediction for row in connection.execute("SELECT settings FROM runs")}
        query = "SELECT DISTINCT slide_id, runs.assay FROM runs JOIN slides ON slides.id = slide_id WHERE removed != ?"
        analysed = connection.execute(query, [SUPERSEDED]).fetchall()
    for slide_id, assay in analysed:
        slide = slide_record(database, slide_id)
        runs = list_runs(database, slide, assay)
        oldest = min((run.id for run in runs.standing(slide.mpp)), default=0)
        every = {run.id: run.settings for run in runs.finished} | runs.unfinished
        stores -= {settings.prediction for run_id, settings in every.items() if run_id >= oldest}
    for name in filter(None, stores):
        shutil.rmtree(store_path(database, name), ignore_errors=True)
