"""Removing the stored predictions that no result rests on any more."""

import json
import shutil

from napari_her2.cases.database import Database
from napari_her2.cases.predictions import store_path
from napari_her2.cases.runs import list_runs, standing_runs
from napari_her2.cases.slides import SUPERSEDED, slide_record


def remove_superseded_predictions(database: Database) -> None:
    """Keep those of the runs that stand and of every later one, which may be resumed.

    Only a store that some run names is removed, so one that another program is still bringing in is safe.
    """
    with database.reading() as connection:
        stores = {json.loads(row[0]).get("prediction") for row in connection.execute("SELECT settings FROM runs")}
        query = "SELECT DISTINCT slide_id, runs.assay FROM runs JOIN slides ON slides.id = slide_id WHERE removed != ?"
        analysed = connection.execute(query, [SUPERSEDED]).fetchall()
    for slide_id, assay in analysed:
        slide = slide_record(database, slide_id)
        runs = list_runs(database, slide, assay)
        oldest = min((run.id for run in standing_runs(runs, slide.mpp)), default=0)
        stores -= {run.settings.get("prediction") for run in runs if run.id >= oldest}
    for name in filter(None, stores):
        shutil.rmtree(store_path(database, name), ignore_errors=True)
