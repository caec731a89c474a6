"""Examples from a folder or a zip archive: images with masks, or one folder for each class."""

import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_her2.errors import TrainingError, reason
from napari_her2.retraining.examples import UNKNOWN, Example, Labelled, patient_of
from napari_her2.stains.counterstain import counterstain_of
from napari_her2.training.grades import LABELS
from napari_her2.training.nuclei import at_model_scale
from napari_her2.training.patches import CENTRE, PATCH

IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
UNLABELLED = {"metastasis": 2, "ihc": 255, "nuclei": 65_535}
"""The value that stands for it in a mask."""
_MASK_FOLDERS = ("masks", "labels")
_CLASS_NAMES = {
    "metastasis": {0: "0|normal|negative|benign", 1: "1|tumou?r|positive|metastas[ie]s"},
    "ihc": dict(enumerate((r"back(ground)?", "other|stroma", "0", r"1\+?", r"1\.5", r"2\+?", r"2\.5\+?", r"3\+?"))),
    "nuclei": {},
}
_HELD_OUT = re.compile(r"(^|[\W_])(val|valid|validation|test)($|[\W_])", re.IGNORECASE)


class Files:
    """The files under a folder or in an archive, by their paths from its top."""

    def __init__(self, root: Path) -> None:
        self.root = root
        try:
            self._archive = zipfile.ZipFile(root) if root.is_file() else None
        except zipfile.BadZipFile as error:
            raise TrainingError(f"{root.name} is neither a case, a folder nor a zip archive.") from error
        except OSError as error:
            raise TrainingError(f"{root} cannot be read: {reason(error)}.") from error
        names = self._archive.namelist() if self._archive else (p.relative_to(root).as_posix() for p in root.rglob("*"))
        self._names = {PurePosixPath(name.replace("\\", "/") if self._archive else name): name for name in names}
        paths = sorted(self._names)
        self.paths = [path for path in paths if not any(part.startswith((".", "__MACOSX")) for part in path.parts)]

    def image(self, path: PurePosixPath, mode: str | None = None) -> NDArray[Any]:
        try:
            with self._archive.open(self._names[path]) if self._archive else (self.root / path).open("rb") as file:
                image = Image.open(file)
                return np.asarray(image.convert(mode) if mode else image)
        except Exception as error:  # each codec of Pillow and of zipfile has errors of its own
            raise TrainingError(
                f"The image {path} in {self.root.name} is damaged or cannot be read ({error})."
            ) from error

    def is_held_out(self, path: PurePosixPath) -> bool:
        return any(_HELD_OUT.search(part) for part in (self.root.stem, *path.parts[:-1]))


def image_examples(files: Files, task: str, mpp: float, groups: dict[str, str]) -> Iterator[Example]:
    """Each image is read once here, so that a bad one stops the work before it starts."""
    images = [path for path in files.paths if path.suffix.lower() in IMAGES]
    masks = {_key(path): path for path in images if _is_mask(path)}
    for path in (path for path in images if not _is_mask(path)):
        label = None if masks else _class_of(path, task)
        if masks and _key(path) not in masks:
            raise TrainingError(f"The image {path} in {files.root.name} has no mask.")
        load = partial(_read, files, path, masks.get(_key(path)), label, task, mpp)
        labels = load(mpp).labels
        kind = 1 if task == "nuclei" else int(labels.max())
        if labels.max() > UNKNOWN:
            name = str(files.root / path.with_suffix(""))
            group = groups.get(path.stem) or (name if patient_of(path.stem) == path.stem else patient_of(path.stem))
            yield Example(name, group, kind, load, files.is_held_out(path), whole=label is not None)


def _is_mask(path: PurePosixPath) -> bool:
    return path.stem.lower().endswith("_mask") or path.parent.name.lower() in _MASK_FOLDERS


def _key(path: PurePosixPath) -> tuple[PurePosixPath, str]:
    inner = path.parent.name.lower() in (*_MASK_FOLDERS, "images")
    return path.parent.parent if inner else path.parent, path.stem.lower().removesuffix("_mask")


def _class_of(path: PurePosixPath, task: str) -> int:
    name = re.sub(r"^(class|score|her2)[\W_]*", "", path.parent.name.lower())
    for label, pattern in _CLASS_NAMES[task].items():
        if re.fullmatch(pattern, name):
            return label
    classes = {"metastasis": " or in a folder normal or tumour", "ihc": f" or in a folder {', '.join(LABELS)}"}
    raise TrainingError(f"The image {path} has no label: it must be beside a mask{classes.get(task, '')}.")


def _read(
    files: Files,
    path: PurePosixPath,
    mask: PurePosixPath | None,
    label: int | None,
    task: str,
    own_mpp: float,
    mpp: float,
) -> Labelled:
    image = files.image(path, None if task == "nuclei" else "RGB")
    if mask is not None:
        labels = _labels(files.image(mask), task, mask)
        if labels.shape != image.shape[:2]:
            sizes = ["{1} x {0}".format(*shape) for shape in (labels.shape, image.shape)]
            raise TrainingError(f"The mask {mask} is {sizes[0]} pixels, but its image is {sizes[1]}.")
    else:
        centred = task == "metastasis" and image.shape[:2] == (PATCH, PATCH)
        labels = np.full(image.shape[:2], UNKNOWN if centred else label, np.int32)
        labels[CENTRE, CENTRE] = label or 0
    if task == "nuclei":
        return Labelled(*at_model_scale(counterstain_of(image[..., :3] if image.ndim == 3 else image), labels))
    if abs(own_mpp / mpp - 1) > 0.05:
        size = [max(1, round(side * own_mpp / mpp)) for side in image.shape[1::-1]]
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA if own_mpp < mpp else cv2.INTER_CUBIC)
        labels = np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST), np.int32)
    return Labelled(image, labels)


def _labels(mask: NDArray[Any], task: str, path: PurePosixPath) -> NDArray[np.int32]:
    planes = np.atleast_3d(mask)
    values = planes[..., : 3 if planes.shape[2] > 2 else 1].max(axis=2).astype(np.int32)  # without any alpha
    unlabelled = values == UNLABELLED[task]
    if task == "metastasis" and values.max() > 127:
        return np.where(unlabelled & (len(np.unique(values)) <= 4), UNKNOWN, values > 127).astype(np.int32)
    if task == "nuclei" and len(np.unique(values[~unlabelled])) == 2:
        values = np.asarray(
            cv2.connectedComponents(((values > 0) & ~unlabelled).view(np.uint8), connectivity=4)[1], np.int32
        )
    if task != "nuclei" and values[~unlabelled].max(initial=0) >= (2 if task == "metastasis" else len(LABELS)):
        raise TrainingError(f"The mask {path} has the value {values[~unlabelled].max()}, which is no class of {task}.")
    return np.where(unlabelled, UNKNOWN, values).astype(np.int32)
