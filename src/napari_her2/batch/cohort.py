"""A cohort from start to finish, on dask.distributed."""

import logging
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import dask.config
import torch
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, as_completed
from distributed.system import MEMORY_LIMIT

from napari_her2.annotations.meanings import Meanings
from napari_her2.assays.registry import ASSAYS
from napari_her2.batch.entries import Entry, Outcome
from napari_her2.batch.membership import Membership
from napari_her2.batch.storing import SCRATCH, enter, file_result, give_ihc_score, plan, remove_stale_scratch
from napari_her2.batch.worker import Job, analyse
from napari_her2.errors import Her2Error, ModelError
from napari_her2.inference.model import load_model
from napari_her2.networks.cards import find_model
from napari_her2.progress import Progress, Work
from napari_her2.results.case import open_case
from napari_her2.slides.opening import open_slide
from napari_her2.slides.slide import Slide

_MEMORY_A_WORKER = 2_500_000_000
"""In bytes: a run on a giant slide takes 1.5 GB."""
_MOST_WORKERS = 8


def run_cohort(
    entries: list[Entry],
    out: Path,
    workers: int | None = None,
    scheduler: str | None = None,
    model_files: tuple[str, ...] = (),
    device: str = "auto",
    meanings: Meanings | None = None,
) -> Work[list[Outcome]]:
    """Analyse the entries into cases under `out`, and say what became of each.

    Each of `model_files` takes the place of the bundled model for its task. `meanings` is for the regions' files.
    """
    if workers is not None and (workers < 1 or scheduler):
        raise Her2Error("Give either a number of workers, from 1, or a scheduler.")
    out, models = out.resolve(), _models(model_files, "cpu" if scheduler else device)
    slides = yield from _identify(entries)
    membership = Membership({entry: slides[entry].identity if entry in slides else None for entry in entries}, out)
    states = dict.fromkeys(entries, "unchanged")
    remarks: dict[Entry, list[str | None]] = {entry: [] for entry in entries}
    jobs, unlisted = [], []

    for done, entry in enumerate(entries):
        yield Progress("Entering slides", done, len(entries))
        try:
            case = open_case(out / entry.case, create=True)
            if twin := membership.listed_before(entry):
                remarks[entry].append(f"It is the same slide as {twin.paths[0].name}, and counts once.")
            elif (slide := enter(case, entry, slides.get(entry), membership)) is None:
                remarks[entry].append("It was taken out of the case by hand, and stays out until it is added by hand.")
            else:
                remarks[entry] += [*case.record(slide).notes, membership.take_over(entry, slide)]
                model, again = models[ASSAYS[entry.assay].task], membership.is_new(entry)
                jobs.append(plan(case, entry, slide, out, model, device, meanings or {}, again))
        except Her2Error as error:
            states[entry] = "failed"
            remarks[entry].insert(0, str(error))
    for name, (first, *_) in membership.by_case.items():
        try:
            unlisted += membership.unlisted(name)
            remarks[first].append(give_ihc_score(open_case(out / name), first.ihc))
        except Her2Error as error:
            states[first] = "failed"
            remarks[first].append(str(error))
    waiting = list(filter(None, jobs))
    remove_stale_scratch(out, membership.by_case, {job.scratch for job in waiting})
    if waiting:
        with _client(workers or _usual_workers(len(waiting), device), scheduler) as client:
            for done, (entry, state, reason) in enumerate(_results(client, waiting, out), 1):
                states[entry] = state
                remarks[entry].insert(0, reason)
                yield Progress("Analysing", done, len(waiting))
    with suppress(OSError):
        (out / SCRATCH).rmdir()
    listed = [Outcome(e, states[e], " ".join(dict.fromkeys(filter(None, remarks[e]))) or None) for e in entries]
    return [*listed, *membership.removed, *unlisted]


def _identify(entries: list[Entry]) -> Work[dict[Entry, Slide]]:
    """The slides, closed again. A file that cannot be opened is left out, and is reported when it is entered."""
    slides = {}
    for done, entry in enumerate(entries):
        yield Progress("Opening slides", done, len(entries))
        with suppress(Her2Error), open_slide(entry.paths) as slide:
            if slide.identity:
                slides[entry] = slide
    return slides


def _models(files: tuple[str, ...], device: str) -> Mapping[str, tuple[str, str]]:
    chosen: dict[str, tuple[str, str]] = {}
    tasks = dict.fromkeys(assay.task for assay in ASSAYS.values())
    for name in (*tasks, *files):
        model = load_model(name, device)
        if model.card.task not in tasks:
            raise ModelError(f"The model {model.name} is made for {model.card.task}, which no assay uses.")
        if name in files and chosen.get(model.card.task, (model.card.task,))[0] != model.card.task:
            raise ModelError(f"Two of the models given are for {model.card.task}.")
        chosen[model.card.task] = (str(find_model(name).resolve()) if name in files else name, model.checksum)
    return chosen


def _usual_workers(jobs: int, device: str) -> int:
    gpus = torch.cuda.device_count() if device in ("auto", "cuda") else 0
    return max(1, min(jobs, gpus or min(CPU_COUNT, _MOST_WORKERS, MEMORY_LIMIT // _MEMORY_A_WORKER)))


@contextmanager
def _client(workers: int, scheduler: str | None) -> Iterator[Client]:
    with ExitStack() as stack:
        # By default dask would give each worker a single thread of every library, whatever its share of the cores.
        stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": {"NAPARI_HER2_EMBEDDED": 1}}))
        address = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=None,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = stack.enter_context(Client(address, timeout=15))
        except (OSError, ValueError) as error:
            raise Her2Error(f"No scheduler answers at {scheduler}.") from error
        yield client


def _results(client: Client, jobs: list[Job], out: Path) -> Iterator[Outcome]:
    futures = {client.submit(analyse, job, key=f"{uuid.uuid4().hex[:8]}:{job.scratch.name}"): job for job in jobs}
    for future in as_completed(futures):
        job = futures.pop(future)
        try:
            future.result()
            yield Outcome(job.entry, "done", file_result(job, out))
        except KilledWorker:
            yield Outcome(job.entry, "failed", "Every worker that took it died, perhaps for want of memory.")
        except Exception as error:  # whatever one slide does, the others go on
            yield Outcome(job.entry, "failed", str(error) if isinstance(error, Her2Error) else repr(error))
