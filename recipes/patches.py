"""Labelled patches to train on."""

import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

PATCH = 96
CENTRE = slice(32, 64)
"""The part of a PatchCamelyon patch that its label speaks for."""


@dataclass(frozen=True)
class LabelledPatches:
    """Square patches with a probability of tumour and a weight for every pixel; weight 0 means unlabelled."""

    images: NDArray[np.uint8]
    masks: NDArray[Any]
    weights: NDArray[Any]

    def __len__(self) -> int:
        return len(self.images)


def read_class_folder(archive: Path, folder: str) -> NDArray[np.uint8]:
    """The RGB images in every folder called `folder` of a zip archive."""
    with zipfile.ZipFile(archive) as files:
        members = [item for item in files.infolist() if not item.is_dir()]
        chosen = [item for item in members if PurePosixPath(item.filename).parent.name == folder]
        return np.stack([np.asarray(Image.open(files.open(item)).convert("RGB")) for item in chosen])


def centre_labelled(images: NDArray[np.uint8], label: int, rim_weight: float) -> LabelledPatches:
    """Patches whose label holds for the centre. The rim is usually of the same class, so it counts a little."""
    weights = np.full((PATCH, PATCH), rim_weight, np.float32)
    weights[CENTRE, CENTRE] = 1
    shape = images.shape[:3]
    return LabelledPatches(images, np.broadcast_to(np.uint8(label), shape), np.broadcast_to(weights, shape))


def cut_patches(
    fields: list[tuple[NDArray[np.uint8], NDArray[Any], NDArray[np.bool_]]], step: int, weight: float
) -> LabelledPatches:
    """Cut (image, mask, usable pixels) into patches, keeping those whose middle pixel is usable.

    Where a mask is negative, the pixel has no label.
    """
    images, masks = [], []
    for image, mask, usable in fields:
        windows = sliding_window_view(image, (PATCH, PATCH, 3))[::step, ::step, 0]
        keep = usable[PATCH // 2 :: step, PATCH // 2 :: step][: windows.shape[0], : windows.shape[1]]
        images.append(windows[keep])
        masks.append(sliding_window_view(mask, (PATCH, PATCH))[::step, ::step][keep])
    labels = np.concatenate(masks)
    return LabelledPatches(np.concatenate(images), labels.clip(0), (labels >= 0) * np.float16(weight))
