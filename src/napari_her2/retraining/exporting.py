"""A training set in the forms that can be read back."""

import uuid
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_her2.annotations.qupath import write_geojson
from napari_her2.assays.examples import WholeSlideTask
from napari_her2.errors import TrainingError
from napari_her2.progress import Progress, Work
from napari_her2.results.case import open_case
from napari_her2.results.library import cases_in, remember_files
from napari_her2.retraining.gathering import DESCRIPTION, Description, find_task, gather, slides_for
from napari_her2.training.examples import UNKNOWN, Labelled
from napari_her2.training.task import Task
from napari_her2.writing import remove_abandoned, staged


def export_training_set(task: str, paths: Sequence[Path], folder: Path, form: str, mpp: float | None) -> Work[int]:
    """Write the data at `paths` into a new folder in one of the task's forms. Return the number of images or slides."""
    chosen = find_task(task)
    if form not in chosen.forms:
        raise TrainingError(f"A training set for {task} is written as {' or '.join(chosen.forms)}.")
    remove_abandoned(folder)
    if folder.is_dir() and any(folder.iterdir()):
        raise TrainingError(f"{folder} is not empty: choose a new folder for the training set.")
    token = uuid.uuid4().hex[:8]  # keeps the cases of two sets apart, as the folder's name may be a patient's
    with staged(folder) as partial:
        if form == "annotations" and isinstance(chosen, WholeSlideTask):
            described = _write_annotations(chosen, paths, partial, token)
        else:
            described, examples = Description(mpp=chosen.usual_mpp), (yield from gather(task, paths, mpp)).examples
            numbers = {group: number for number, group in enumerate(dict.fromkeys(e.group for e in examples), 1)}
            for done, example in enumerate(examples):
                yield Progress("Exporting", done, len(examples))
                write = _write_pair if form == "masks" else _write_patches
                for stem in write(example.load(chosen.usual_mpp), chosen, partial, f"{done + 1:06}"):
                    described.groups[stem] = f"{token} {numbers[example.group]}"
        if not described.groups:
            raise TrainingError("There is nothing in this data to write in that form.")
        (partial / DESCRIPTION).write_text(described.model_dump_json(indent=1, exclude_defaults=True), "utf-8")
    return len(described.groups)


def _write_pair(labelled: Labelled, task: Task, folder: Path, stem: str) -> list[str]:
    image, labels = labelled
    if image.dtype not in (np.uint8, np.uint16):
        image = (image * (255 / max(image.max(), 1e-9) if image.ndim == 2 else 1)).clip(0, 255).astype(np.uint8)
    mask = np.where(labels == UNKNOWN, task.unlabelled, labels).astype(np.min_scalar_type(task.unlabelled))
    _save(image, folder / "images", stem)
    _save(mask, folder / "masks", stem)
    return [stem]


def _write_patches(labelled: Labelled, task: Task, folder: Path, stem: str) -> list[str]:
    (image, labels), written = labelled, []
    side, rim = task.patch_px, task.patch_rim_px
    for top, left in product(*(range(0, end - side + 1, side - 2 * rim) for end in labels.shape)):
        label = task.patch_label(labels[top + rim : top + side - rim, left + rim : left + side - rim])
        if label != UNKNOWN:
            written.append(f"{stem}-{top}-{left}")
            _save(image[top : top + side, left : left + side], folder / task.class_folders[label][0], written[-1])
    return written


def _save(pixels: NDArray[Any], folder: Path, stem: str) -> None:
    folder.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(folder / f"{stem}.png")


def _write_annotations(task: WholeSlideTask, paths: Sequence[Path], folder: Path, token: str) -> Description:
    """The names of cases, of slides and of their folders often hold a patient's, so none of them is written."""
    described = Description()
    cases = dict.fromkeys(found.resolve() for path in paths for found in cases_in(path) or [path])
    for number, case in enumerate(map(open_case, cases), 1):
        for record in slides_for(task, case):
            if features := task.annotations(record, case.any_review(record)):
                stem = f"case-{number}-slide-{record.id}"
                write_geojson(folder / f"{stem}.geojson", features, {})
                remember_files(record)
                described.identities[stem] = record.identity, record.mpp
                described.groups[stem] = f"{token} {number}"
    return described
