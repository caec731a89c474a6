"""A training set in the forms that can be read back."""

import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from napari_her2.annotations.qupath import feature, write_geojson
from napari_her2.assays import metastasis
from napari_her2.assays.metastasis.exchange import NOT_ANALYSED_COLOUR, TUMOUR_COLOUR
from napari_her2.errors import TrainingError
from napari_her2.progress import Progress, Work
from napari_her2.results.case import open_case
from napari_her2.results.library import cases_in, remember_files
from napari_her2.retraining.annotated import NOT_ANALYSED
from napari_her2.retraining.corrections import slide_truth
from napari_her2.retraining.examples import UNKNOWN, Labelled
from napari_her2.retraining.folders import UNLABELLED
from napari_her2.retraining.gathering import DESCRIPTION, USUAL_MPP, Description, gather, require_task
from napari_her2.training.grades import LABELS
from napari_her2.training.patches import PATCH
from napari_her2.writing import remove_abandoned, staged

FORMS = {"masks": tuple(USUAL_MPP), "classes": ("metastasis", "ihc"), "annotations": ("metastasis",)}
"""With the tasks that each is for."""


def export_training_set(task: str, paths: Sequence[Path], folder: Path, form: str, mpp: float | None) -> Work[int]:
    """Returns the number of images or slides written."""
    if require_task(task) not in FORMS.get(form, ()):
        raise TrainingError(
            f"A training set for {task} is written as {' or '.join(f for f in FORMS if task in FORMS[f])}."
        )
    remove_abandoned(folder)
    if folder.is_dir() and any(folder.iterdir()):
        raise TrainingError(f"{folder} is not empty: choose a new folder for the training set.")
    token = uuid.uuid4().hex[:8]  # keeps the cases of two sets apart, as the folder's name may be a patient's
    with staged(folder) as partial:
        if form == "annotations":
            described = _write_annotations(paths, partial, token)
        else:
            described, examples = Description(mpp=USUAL_MPP[task]), (yield from gather(task, paths, mpp)).examples
            numbers = {group: number for number, group in enumerate(dict.fromkeys(e.group for e in examples), 1)}
            for done, example in enumerate(examples):
                yield Progress("Exporting", done, len(examples))
                write = _write_pair if form == "masks" else _write_patches
                for stem in write(example.load(USUAL_MPP[task]), task, partial, f"{done + 1:06}"):
                    described.groups[stem] = f"{token} {numbers[example.group]}"
        if not described.groups:
            raise TrainingError("There is nothing in this data to write in that form.")
        (partial / DESCRIPTION).write_text(described.model_dump_json(indent=1, exclude_defaults=True), "utf-8")
    return len(described.groups)


def _write_pair(labelled: Labelled, task: str, folder: Path, stem: str) -> list[str]:
    image, labels = labelled
    if image.dtype not in (np.uint8, np.uint16):
        image = (image * (255 / max(image.max(), 1e-9) if image.ndim == 2 else 1)).clip(0, 255).astype(np.uint8)
    mask = np.where(labels == UNKNOWN, UNLABELLED[task], labels).astype(np.uint16 if task == "nuclei" else np.uint8)
    for name, pixels in (("images", image), ("masks", mask)):
        (folder / name).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / name / f"{stem}.png")
    return [stem]


def _write_patches(labelled: Labelled, task: str, folder: Path, stem: str) -> list[str]:
    """As in PatchCamelyon and in the second paper. A patch is written only if all that its label is for is known."""
    (image, labels), written = labelled, []
    side, middle, names = (PATCH, 32, ("normal", "tumour")) if task == "metastasis" else (64, 64, LABELS)
    rim = (side - middle) // 2
    for top in range(0, len(image) - side + 1, middle):
        for left in range(0, image.shape[1] - side + 1, middle):
            own = labels[top + rim : top + rim + middle, left + rim : left + rim + middle]
            label = int(own.max() if task == "metastasis" else np.median(own))
            if label != UNKNOWN and (own == label).mean() > (
                0 if task == "metastasis" and label else 0.6 if task == "ihc" else 0.999
            ):
                written.append(f"{stem}-{top}-{left}")
                (folder / names[label]).mkdir(exist_ok=True)
                Image.fromarray(image[top : top + side, left : left + side]).save(
                    folder / names[label] / f"{written[-1]}.png"
                )
    return written


def _write_annotations(paths: Sequence[Path], folder: Path, token: str) -> Description:
    """The names of cases, of slides and of their folders often hold a patient's, so none of them is written."""
    described = Description()
    cases = dict.fromkeys(found.resolve() for path in paths for found in cases_in(path) or [path])
    for number, case in enumerate(map(open_case, cases), 1):
        for record in (record for record in case.slides if record.assay == metastasis.ASSAY):
            if truth := slide_truth(case, record):
                stem = f"case-{number}-slide-{record.id}"
                unknown = record.canvas - shapely.union_all(list(truth.values()))
                parts = [(truth.get(1), "Tumor", TUMOUR_COLOUR), (truth.get(0), "Normal", (255, 255, 255))]
                parts.append((unknown, NOT_ANALYSED, NOT_ANALYSED_COLOUR))
                features = [feature(part, record.origin, name, colour, {}, {}) for part, name, colour in parts if part]
                write_geojson(folder / f"{stem}.geojson", features, {})
                remember_files(record)
                described.identities[stem] = record.identity, record.mpp
                described.groups[stem] = f"{token} {number}"
    return described
