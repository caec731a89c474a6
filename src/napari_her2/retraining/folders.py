"""Examples from a folder or a zip archive: images with masks, or one folder for each class."""

import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_her2.errors import TrainingError, reason
from napari_her2.training.examples import UNKNOWN, Example, Labelled, patient_of
from napari_her2.training.task import Task

IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
_MASK_FOLDERS = ("masks", "labels")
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

    def open(self, path: PurePosixPath) -> IO[bytes]:
        """Open one of `paths` for reading."""
        return self._archive.open(self._names[path]) if self._archive else (self.root / path).open("rb")

    def image(self, path: PurePosixPath, mode: str | None = None) -> NDArray[Any]:
        """Read an image, converted to the Pillow `mode` if one is given."""
        try:
            with self.open(path) as file:
                image = Image.open(file)
                return np.asarray(image.convert(mode) if mode else image)
        except Exception as error:  # each codec of Pillow and of zipfile has errors of its own
            raise TrainingError(
                f"The image {path} in {self.root.name} is damaged or cannot be read ({error})."
            ) from error

    def is_held_out(self, path: PurePosixPath) -> bool:
        """Whether a file lies in a folder that is named for validation or testing."""
        return any(_HELD_OUT.search(part) for part in (self.root.stem, *path.parts[:-1]))


def image_examples(files: Files, task: Task, mpp: float, groups: dict[str, str]) -> Iterator[Example]:
    """Make an example of each labelled image. Each is read once here, so that a bad one stops the work early."""
    images = [path for path in files.paths if path.suffix.lower() in IMAGES]
    masks = {_key(path): path for path in images if _is_mask(path)}
    for path in (path for path in images if not _is_mask(path)):
        if masks and _key(path) not in masks:
            raise TrainingError(f"The image {path} in {files.root.name} has no mask.")
        load = partial(_read, files, path, masks[_key(path)] if masks else _class_of(path, task), task, mpp)
        labels = load(mpp).labels
        kind = int(labels.max()) if task.class_folders else 1
        if labels.max() > UNKNOWN:
            name = str(files.root / path.with_suffix(""))
            group = groups.get(path.stem) or (name if patient_of(path.stem) == path.stem else patient_of(path.stem))
            yield Example(name, group, kind, load, files.is_held_out(path), whole=not masks)


def _is_mask(path: PurePosixPath) -> bool:
    return path.stem.lower().endswith("_mask") or path.parent.name.lower() in _MASK_FOLDERS


def _key(path: PurePosixPath) -> tuple[PurePosixPath, str]:
    inner = path.parent.name.lower() in (*_MASK_FOLDERS, "images")
    return path.parent.parent if inner else path.parent, path.stem.lower().removesuffix("_mask")


def _class_of(path: PurePosixPath, task: Task) -> int:
    name = re.sub(r"^(class|score|her2)[\W_]*", "", path.parent.name.lower())
    for label, (_, pattern) in enumerate(task.class_folders):
        if re.fullmatch(pattern, name):
            return label
    names = [folder for folder, _ in task.class_folders]
    folders = f" or in a folder {(' or ' if len(names) == 2 else ', ').join(names)}" if names else ""
    raise TrainingError(f"The image {path} has no label: it must be beside a mask{folders}.")


def _read(
    files: Files, path: PurePosixPath, mask_or_label: PurePosixPath | int, task: Task, own_mpp: float, mpp: float
) -> Labelled:
    image = files.image(path, task.image_mode)
    if isinstance(mask_or_label, int):
        rim = task.patch_rim_px if image.shape[:2] == (task.patch_px, task.patch_px) else 0
        labels = np.pad(np.full(np.subtract(image.shape[:2], 2 * rim), mask_or_label), rim, constant_values=UNKNOWN)
    else:
        planes = np.atleast_3d(files.image(mask_or_label))
        values = planes[..., : 3 if planes.shape[2] > 2 else 1].max(axis=2).astype(np.int32)  # without any alpha
        labels = task.mask_labels(values, str(mask_or_label))
        if labels.shape != image.shape[:2]:
            sizes = ["{1} x {0}".format(*shape) for shape in (labels.shape, image.shape)]
            raise TrainingError(f"The mask {mask_or_label} is {sizes[0]} pixels, but its image is {sizes[1]}.")
    return task.rescaled(image, labels.astype(np.int32), own_mpp, mpp)
