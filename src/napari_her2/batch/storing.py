"""A cohort's cases on disk. Only the process that runs the cohort comes here."""

import hashlib
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

import shapely

from napari_her2.annotations.meanings import Meanings
from napari_her2.assays.review import Review
from napari_her2.batch.entries import Entry
from napari_her2.batch.membership import Membership
from napari_her2.batch.worker import Job
from napari_her2.cases.claims import has_work
from napari_her2.cases.copying import copy_run
from napari_her2.cases.predictions import remove_superseded_predictions
from napari_her2.cases.runs import Run, RunSettings, list_runs, start_run
from napari_her2.cases.slides import SlideRecord, add_placeholder, was_taken_out
from napari_her2.errors import CaseError, Her2Error
from napari_her2.guidelines.her2 import IHC_SCORE
from napari_her2.results.analyses import region_of
from napari_her2.results.case import Case, assay_of, open_case
from napari_her2.slides.opening import open_slide
from napari_her2.slides.slide import Slide

SCRATCH = ".unfinished"


def enter(case: Case, entry: Entry, slide: Slide | None, membership: Membership) -> Slide | None:
    """Put a slide into its case, unless a person has taken it out.

    One that cannot be opened or let in gets a placeholder, so that its case does not look complete without it.
    """
    try:
        slide = slide or open_slide(entry.paths)
    except Her2Error:
        if was_taken_out(case.database, entry.paths[0]):
            return None
        if not any(record.lies_at(entry.paths) and not record.is_placeholder for record in case.slides):
            add_placeholder(case.database, entry.paths, entry.assay or None, "Its file could not be opened.")
        raise
    if was_taken_out(case.database, slide.identity):
        return None
    try:
        if not entry.assay:
            raise Her2Error("Its name does not say node, IHC or ISH: give --assay, or a manifest.")
        membership.require_free(entry, slide)
        stated = entry.mpp or (None if slide.file_mpp else entry.default_mpp)
        sized = slide.with_mpp(_pixel_size(case, slide, entry, stated))
        (record,) = case.add_slides([sized], entry.assay, membership.listed_in(entry.case))
    except Her2Error:
        if case.find(slide) is None:
            if was_taken_out(case.database, entry.paths[0]):
                return None
            why = "It was listed for this case, but refused; running the batch again says why."
            add_placeholder(case.database, entry.paths, entry.assay or None, why)
        raise
    case.database.set_listed(f"mpp {slide.identity}", stated)
    return record.calibrated(slide)


def plan(
    case: Case,
    entry: Entry,
    slide: Slide,
    out: Path,
    model: tuple[str, str],
    device: str,
    meanings: Meanings,
    again: bool,
) -> Job | None:
    """What is left to do for a slide that has been entered. `model` is a name and a checksum.

    With `again`, no earlier run will do: a slide that comes back into a case has lost its stored prediction. Nor
    will one that did not seek artefacts, unless a person has worked on the slide.
    """
    record = case.record(slide)
    runs = list_runs(case.database, record, entry.assay).finished
    earlier = [run for run in runs if run.settings.cohort]
    try:
        roi = entry.roi and hashlib.sha256(entry.roi.read_bytes()).hexdigest()
    except OSError as error:
        raise Her2Error(f"The region file {entry.roi} cannot be read.") from error
    try:
        area = region_of(slide, entry.roi, meanings)
    except Her2Error:
        _set_aside(case, record, entry, earlier)
        raise
    key = _digest((slide.identity, slide.channels, entry.assay, record.mpp, entry.kit, roi, model[1]))
    if area is not None and any(run.area is None and not run.settings.cohort for run in runs):
        raise Her2Error("The whole slide has been analysed in this case, and a region does not replace that result.")
    if earlier and not earlier[-1].outcome.sought_artefacts:
        with case.database.reading() as connection:
            again = again or not has_work(connection, record.id)
    if earlier and not again and (earlier[-1].settings.cohort, record.assay) == (key, entry.assay):
        before = earlier[-1].area
        if area is None or (before is not None and area.equals(before)):  # a file's classes can be read another way
            _name_node(case, record, entry)
            return None
    _set_aside(case, record, entry, earlier)
    scratch = out / SCRATCH / f"{entry.case}-{_digest((key, shapely.to_wkb(area)))}"
    return Job(entry, key, scratch, area, record.mpp, *model, device)


def file_result(job: Job, out: Path) -> str | None:
    """Move a worker's finished run into the slide's own case. Says why it is not assessable, if it is not."""
    scratch, case = open_case(job.scratch), open_case(out / job.entry.case)
    finished = [
        (theirs, run)
        for theirs in scratch.slides
        for run in list_runs(scratch.database, theirs, job.entry.assay).finished
    ]
    if not finished:
        raise CaseError("The worker's result is not in the output folder, which all workers must share.")
    theirs, run = finished[-1]
    copy_run(scratch.database, run, case.database, case.record(theirs), job.key)
    _name_node(case, case.record(theirs), job.entry)
    remove_superseded_predictions(case.database)
    shutil.rmtree(job.scratch, ignore_errors=True)
    return f"Not assessable. {run.outcome.reason}" if run.outcome.reason else None


def give_ihc_score(case: Case, score: str | None) -> str | None:
    """Enter the list's IHC score for the case's ISH. Says so if another score, or none, is used."""
    record = next((each for each in case.slides if assay_of(each).review.listed_column == IHC_SCORE), None)
    if score and record is None:
        return f"The IHC score {score} is not used: it is for ISH, and the case has none."
    if score and record and (held := _offer(case, IHC_SCORE, score, case.any_review(record))) != score:
        return f"The IHC score {score} is not used, as the case's own was set to {held or 'none'}."
    return None


def remove_stale_scratch(out: Path, cases: Collection[str], wanted: Collection[Path]) -> None:
    """Remove the unfinished work for these cases that no job will take up."""
    for folder in (out / SCRATCH).glob("*"):
        if folder.name.rpartition("-")[0] in cases and folder not in wanted:
            shutil.rmtree(folder, ignore_errors=True)


def _pixel_size(case: Case, slide: Slide, entry: Entry, stated: float | None) -> float | None:
    """What to set it to; None leaves the case's own, such as one that a person has corrected."""
    known, before = case.find(slide), case.database.listed(f"mpp {slide.identity}")
    if known is None or known.mpp is None or (entry.mpp and stated != before):
        return stated
    return (stated or slide.file_mpp) if known.mpp == before else None


def _set_aside(case: Case, record: SlideRecord, entry: Entry, earlier: list[Run[Any, Any]]) -> None:
    """The result of the old request must not stand if the new one fails."""
    if earlier or record.assay != entry.assay:
        for assay in dict.fromkeys([entry.assay, record.assay or entry.assay]):
            start_run(case.database, record, assay, None, RunSettings(cohort=""))


def _name_node(case: Case, record: SlideRecord, entry: Entry) -> None:
    if (
        entry.node
        and record.assay == entry.assay
        and record.claimed
        and assay_of(record).review.listed_column == "node"
    ):
        _offer(case, f"node {record.id}", entry.node, case.any_review(record))


def _offer(case: Case, name: str, value: str, review: Review[Any]) -> str | None:
    """Enter a listed value, unless a person has changed it in the case. Returns the value that the case then holds."""
    if value != (before := case.database.listed(name)):
        if review.listed == before:
            review.set_listed(value)
        case.database.set_listed(name, value)
    return review.listed


def _digest(inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]
