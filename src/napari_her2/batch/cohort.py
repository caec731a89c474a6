"""A cohort from start to finish, on dask.distributed."""

import logging
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import dask.config
import torch
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, as_completed
from distributed.system import MEMORY_LIMIT

from napari_her2.batch.entries import Entry
from napari_her2.batch.filing import SCRATCH, drop_strays, enter, file_result
from napari_her2.batch.worker import Job, analyse
from napari_her2.errors import Her2Error, ModelError
from napari_her2.inference.model import load_model
from napari_her2.networks.cards import find_model
from napari_her2.progress import Progress, Work
from napari_her2.results.requests import TASKS

_MEMORY_A_WORKER = 2_500_000_000
_MOST_WORKERS = 8


@dataclass(frozen=True)
class Outcome:
    entry: Entry
    state: str
    """"done", "unchanged", "failed" or "unlisted"."""
    reason: str | None = None


def run_cohort(
    entries: list[Entry],
    out: Path,
    workers: int | None = None,
    scheduler: str | None = None,
    model_files: tuple[str, ...] = (),
    device: str = "auto",
) -> Work[list[Outcome]]:
    """Each of `model_files` takes the place of the bundled model for its task."""
    if workers is not None and (workers < 1 or scheduler):
        raise Her2Error("Give either a number of workers, from 1, or a scheduler.")
    out, outcomes = out.resolve(), {}
    jobs: dict[Path, Job] = {}
    models = _models(model_files, "cpu" if scheduler else device)
    unlisted = drop_strays(entries, out)
    for done, entry in enumerate(entries):
        yield Progress("Opening slides", done, len(entries))
        try:
            if job := enter(entry, out, models[TASKS[entry.assay]], device):
                jobs.setdefault(job.scratch, job)
            outcomes[entry] = Outcome(entry, "unchanged")
        except Her2Error as error:
            outcomes[entry] = Outcome(entry, "failed", str(error))
    if jobs:
        with _client(workers or _usual_workers(len(jobs), device), scheduler) as client:
            for done, outcome in enumerate(_results(client, [*jobs.values()], out), 1):
                outcomes[outcome.entry] = outcome
                yield Progress("Analysing", done, len(jobs))
    with suppress(OSError):
        (out / SCRATCH).rmdir()
    moved = {(entry.case, entry.paths[0].name) for entry in entries}
    note = "It is not in this list, but is in the case and still counts."
    return [
        *outcomes.values(),
        *(Outcome(e, "unlisted", note) for e in unlisted if (e.case, e.paths[0].name) not in moved),
    ]


def _models(files: tuple[str, ...], device: str) -> Mapping[str, tuple[str, str]]:
    chosen: dict[str, tuple[str, str]] = {}
    for name in (*TASKS.values(), *files):
        model = load_model(name, device)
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
            client = Client(address, timeout=15)
        except (OSError, ValueError) as error:
            raise Her2Error(f"No scheduler answers at {scheduler}.") from error
        with client:
            yield client


def _results(client: Client, jobs: list[Job], out: Path) -> Iterator[Outcome]:
    futures = {client.submit(analyse, job, key=f"{uuid.uuid4().hex[:8]}:{job.scratch.name}"): job for job in jobs}
    for future in as_completed(futures):
        job = futures.pop(future)
        try:
            future.result()
            file_result(job, out)
            yield Outcome(job.entry, "done")
        except KilledWorker:
            yield Outcome(job.entry, "failed", "Every worker that took it died, perhaps for want of memory.")
        except Exception as error:  # whatever one slide does, the others go on
            yield Outcome(job.entry, "failed", str(error) if isinstance(error, Her2Error) else repr(error))
