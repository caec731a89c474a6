"""One slide on a worker. It writes to a scratch case of its own, never to the cohort's."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import shapely
import torch
from dask.system import CPU_COUNT
from distributed import get_client, get_worker

from napari_her2.assays.base import Request
from napari_her2.assays.registry import find_assay
from napari_her2.batch.entries import Entry
from napari_her2.cases.runs import list_runs
from napari_her2.errors import ManifestError
from napari_her2.inference.model import Model, load_model
from napari_her2.progress import finish
from napari_her2.results.case import open_case
from napari_her2.results.running import run
from napari_her2.slides.monochrome import is_lone_channel
from napari_her2.slides.opening import open_slide


@dataclass(frozen=True)
class Job:
    """All that a worker needs to analyse one slide."""

    entry: Entry
    key: str
    """Stands for all that the result depends on."""
    scratch: Path
    area: shapely.Geometry | None
    mpp: float | None
    model: str
    checksum: str
    device: str


def analyse(job: Job) -> None:
    """Analyse a slide into its scratch case, taking up what an earlier attempt left there."""
    entry, device = job.entry, _take_share(job.device)
    slide, case = open_slide(entry.paths, job.mpp), open_case(job.scratch, create=True)
    if (record := case.find(slide)) and list_runs(case.database, record, entry.assay).finished:
        return
    if entry.kit and is_lone_channel(slide):
        raise ManifestError(
            f"{slide.name} holds one dye alone. Name a field's files like a_DAPI, a_FITC and a_Orange, or give them "
            "one name in a manifest's column 'field'."
        )
    request = Request(find_assay(entry.assay), slide, job.area, entry.kit)
    finish(run(case, request, _model(job.model, job.checksum, device)))


@cache
def _model(name: str, checksum: str, device: str) -> Model:
    """The checksum keeps a long-lived worker from using a file that has since been replaced."""
    return load_model(name, device)


def _take_share(device: str) -> str:
    """Limit this worker to its share of the machine's cores, and return its own GPU."""
    workers, own = get_client().scheduler_info(n_workers=-1)["workers"], get_worker().address
    here = {address: facts["nthreads"] for address, facts in workers.items() if facts["host"] == workers[own]["host"]}
    embedded = os.environ.get("NAPARI_HER2_EMBEDDED")
    threads = max(1, min(CPU_COUNT, (CPU_COUNT if embedded else os.cpu_count() or 1) // sum(here.values())))
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    if device in ("auto", "cuda") and torch.cuda.device_count() > 1:
        rank = sorted(here, key=lambda address: str(workers[address]["name"])).index(own)
        return f"cuda:{rank % torch.cuda.device_count()}"
    return device
