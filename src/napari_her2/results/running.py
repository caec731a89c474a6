"""Carrying out a request in a case, whatever its assay."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from napari_her2.assays.base import Request
from napari_her2.cases.predictions import remove_superseded_predictions
from napari_her2.cases.runs import list_runs
from napari_her2.progress import Work
from napari_her2.results.case import Case

if TYPE_CHECKING:
    from napari_her2.inference.model import Model


def check(case: Case | None, requests: Sequence[Request], model: Model) -> None:
    """Refuse what can be known to fail, before a case is made or changed."""
    for request in requests:
        request.assay.check(replace(request, slide=case.calibrated(request.slide)) if case else request, model)


def run(case: Case, request: Request, model: Model) -> Work[int]:
    """Analyse one slide into a case, and return the run's id."""
    request = replace(request, slide=case.calibrated(request.slide))
    request.assay.check(request, model)
    with case.database.activity.analysing(request.slide.identity):
        run_id = yield from request.assay.run(case.database, request, model)
    remove_superseded_predictions(case.database)
    return run_id


def result_of(case: Case, request: Request, run_id: int) -> Any:
    """The slide's result with its corrections. For a region it is that of this run alone, unless fields are pooled."""
    assay, record = request.assay, case.record(request.slide)
    if request.area is None or assay.pooled:
        return case.review_in(assay, record).result
    return assay.review(case.database, assay.name, record.id, run_id).result


def remark(case: Case, request: Request) -> str:
    """Why the result that the case shows for the slide is not that of the run just made, if it is not."""
    record = case.record(request.slide)
    history = list_runs(case.database, record, request.assay.name)
    runs = history.finished
    if runs and record.assay != request.assay.name:
        kept = f"That gave no result, so the slide stays with its assay ({record.assay})."
        return f"Not assessable. {runs[-1].outcome.reason or kept}"
    if runs and runs[-1].id != history.heeded[-1].id:
        return f"Refused again, so the result for which that was overruled stays. {runs[-1].outcome.reason}"
    whole = any(run.area is None and run.mpp == record.mpp for run in runs)
    if whole and request.area is not None and not request.assay.pooled:
        return "The whole slide has been analysed, and a region does not replace that result."
    return ""
