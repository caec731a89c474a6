"""Real tissue with a label for each pixel, at 1 µm a pixel.

metastasis_labels.csv is model-labelled: its outlines were drawn by looking at the images at that size, and no
pathologist has checked them. Any epithelium counts as tumour, since a node has none of its own.
"""

import csv
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import tifffile
from PIL import Image

UNKNOWN, NORMAL, TUMOUR = -1, 0, 1
_RIM_UM = 10
"""An outline may be this far off, so the tissue just outside it is left unlabelled."""
_CELL_UM, _BETWEEN_CELLS_UM = 7, 9
"""The radius of a tumour cell, and half the widest gap that still lies within a nest."""


class Field(NamedTuple):
    """An RGB image and its labels."""

    image: np.ndarray
    labels: np.ndarray


def disc(radius: int) -> np.ndarray:
    """Make a round structuring element."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def empty_spaces(image: np.ndarray) -> np.ndarray:
    """Find fat cells, wide lumens and glass, with their walls."""
    pale = (cv2.blur(image[..., 1], (3, 3)) > 205).astype(np.uint8)
    return cv2.dilate(cv2.morphologyEx(pale, cv2.MORPH_OPEN, disc(8)), disc(3)) > 0


def outlines(name: str) -> dict[str, list[np.ndarray]]:
    """Read the outlines of one image, in its own pixels, by their label."""
    found: dict[str, list[np.ndarray]] = {"normal": [], "unknown": [], "tumour": []}
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["image"] == name:
                found[row["label"]].append(np.array(row["outline"].split(), np.int32).reshape(-1, 2))
    return found


def outlined(data: Path, name: str, reduced: int = 1) -> Field:
    """Read an image of the data folder with its outlines painted. One of 0.5 µm a pixel is `reduced` by 2."""
    image = np.asarray(Image.fromarray(tifffile.imread(data / name)).reduce(reduced))
    labels, drawn = np.full(image.shape[:2], UNKNOWN, np.int8), outlines(name)
    for kind, label in (("normal", NORMAL), ("unknown", UNKNOWN)):
        for outline in drawn[kind]:
            cv2.fillPoly(labels, [outline // reduced], (label,))
    nests = [outline // reduced for outline in drawn["tumour"]]
    cv2.polylines(labels, nests, True, (UNKNOWN,), 2 * _RIM_UM)
    for nest in nests:
        cv2.fillPoly(labels, [nest], (TUMOUR,))
    if nests:
        labels[(labels == TUMOUR) & empty_spaces(image)] = UNKNOWN
    return Field(image, labels)


def typed_cells(data: Path, splits: tuple[str, ...]) -> Iterator[Field]:
    """Read BRCA-M2C's tiles, with the nests that the marked tumour cells make up."""
    with zipfile.ZipFile(data / "nodes/cells-brca.zip") as archive:
        cells: dict[str, list[tuple[int, int, bool]]] = {}
        for row in csv.DictReader(io.TextIOWrapper(archive.open("cells.csv"), "utf-8")):
            cells.setdefault(row["image"], []).append((int(row["x"]) // 2, int(row["y"]) // 2, row["cell"] == "tumour"))
        for name in sorted(name for name in cells if name.startswith(splits)):
            image = np.asarray(Image.open(archive.open(name)).reduce(2))
            others, nests = np.zeros((2, *image.shape[:2]), np.uint8)
            for x, y, is_tumour in cells[name]:
                cv2.circle(nests if is_tumour else others, (x, y), _CELL_UM if is_tumour else 4, (1,), -1)
            nests = cv2.morphologyEx(nests, cv2.MORPH_CLOSE, disc(_BETWEEN_CELLS_UM))
            labels = np.where(cv2.dilate(nests, disc(6)) > others, UNKNOWN, NORMAL).astype(np.int8)
            labels[nests > 0] = np.where(others, UNKNOWN, TUMOUR)[nests > 0]
            yield Field(image, labels)
