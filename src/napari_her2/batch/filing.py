"""A cohort's cases on disk. Only the process that runs the cohort comes here."""

import hashlib
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from napari_her2.batch.entries import Entry
from napari_her2.batch.worker import Job
from napari_her2.cases.copying import copy_run
from napari_her2.cases.runs import COHORT, list_runs, start_run
from napari_her2.cases.slides import SlideRecord, add_placeholder, remove_slide, was_taken_out
from napari_her2.errors import CaseError, Her2Error
from napari_her2.results.case import Case, open_case
from napari_her2.results.library import cases_in
from napari_her2.slides.opening import open_slide

SCRATCH = ".unfinished"


def enter(entry: Entry, out: Path, model: tuple[str, str], device: str) -> Job | None:
    """Put a slide into its case, and say what is left to do for it. `model` is a name and a checksum.

    A slide that cannot be opened is entered too, so that its case does not look complete without it.
    """
    case = open_case(out / entry.case, create=True)
    try:
        slide = open_slide(entry.paths, entry.mpp)
        roi = entry.roi and hashlib.sha256(entry.roi.read_bytes()).hexdigest()
    except (Her2Error, OSError) as error:
        if not any(record.paths == entry.paths for record in case.slides):
            add_placeholder(case.database, entry.paths, entry.assay)
        raise (
            error if isinstance(error, Her2Error) else Her2Error(f"The region file {entry.roi} cannot be read.")
        ) from error
    if was_taken_out(case.database, slide):
        return None
    for replaced in (r for r in case.slides if set(r.paths) & set(entry.paths) and r.identity != slide.identity):
        remove_slide(case.database, replaced, by_hand=False)
    known = case.find(slide)
    stated = case.database.bookmark(f"manifest mpp {slide.identity}")
    if known and stated == entry.mpp and known.mpp:  # a pixel size that a person has corrected since stands
        slide = slide.with_mpp(known.mpp)
    record = case.add_slide(slide, entry.assay)
    case.database.set_bookmark(f"manifest mpp {slide.identity}", entry.mpp)
    key = hashlib.sha256(
        repr((slide.identity, slide.channels, entry.assay, record.mpp, entry.kit, roi, model[1])).encode()
    ).hexdigest()[:20]
    if (last := _last_key(case, record, entry)) == key and record.assay == entry.assay:
        _state_facts(case, record, entry)
        return None
    if last or record.assay != entry.assay:  # the result of the old request must not stand if the new one fails
        for assay in dict.fromkeys([entry.assay, record.assay or entry.assay]):  # the new first: it may be refused
            start_run(case.database, record, assay, None, {COHORT: ""})
    return Job(entry, key, out / SCRATCH / f"{entry.case}-{key}", record.mpp, *model, device)


def file_result(job: Job, out: Path) -> None:
    """Move a worker's finished run into the slide's own case."""
    scratch, case = open_case(job.scratch), open_case(out / job.entry.case)
    (theirs,) = scratch.slides
    finished = [run for run in list_runs(scratch.database, theirs, job.entry.assay) if run.finished]
    if not finished:
        raise CaseError("The worker's result is not in the output folder, which all workers must share.")
    copy_run(scratch.database, finished[-1], case.database, case.record(theirs), job.key)
    _state_facts(case, case.record(theirs), job.entry)
    shutil.rmtree(job.scratch, ignore_errors=True)


def _state_facts(case: Case, record: SlideRecord, entry: Entry) -> None:
    """Enter the manifest's node and IHC score, unless a person has changed them in the case."""

    def offer(
        name: str, value: str | None, current: Callable[[], str | None], change: Callable[[str | None], None]
    ) -> None:
        if value != (before := case.database.bookmark(name)):
            if current() == before:
                change(value)
            case.database.set_bookmark(name, value)

    if record.assay == "metastasis":
        offer(
            f"manifest node {record.id}",
            entry.node,
            lambda: case.review(record).result.node,
            lambda node: case.review(record).set_node(node),
        )
    if record.assay == "ish":
        offer(
            "manifest ihc",
            entry.ihc,
            lambda: case.ish_review().given_ihc,
            lambda score: case.ish_review().set_ihc(score),
        )


def drop_strays(entries: list[Entry], out: Path) -> list[Entry]:
    """Take out of a case what is now listed under another, or is unlisted and could never be opened.

    Returns the other slides that the listed cases hold besides, which go on counting.
    """
    owners, names = {path: entry.case for entry in entries for path in entry.paths}, {entry.case for entry in entries}
    unlisted = []
    for folder in cases_in(out):
        with suppress(CaseError):  # it is reported when its slides are entered
            case = open_case(folder)
            for record in case.slides:
                owner, listed = owners.get(record.path), folder.name in names
                if owner not in (None, folder.name) or (owner is None and listed and record.is_placeholder):
                    remove_slide(case.database, record, by_hand=False)
                elif owner is None and listed:
                    unlisted.append(Entry(folder.name, record.paths, record.assay or "", "the case"))
    return unlisted


def _last_key(case: Case, record: SlideRecord, entry: Entry) -> str | None:
    keys = [run.settings[COHORT] for run in list_runs(case.database, record, entry.assay) if COHORT in run.settings]
    return keys[-1] if keys else None
