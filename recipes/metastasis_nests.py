"""Real nests of carcinoma, from images that no bundled network has learnt from, set into a benign node."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from metastasis_images import at_one_micron
from metastasis_labels import TUMOUR, Field, typed_cells
from patches import PATCH, read_class_folder
from synthetic.node import blob

from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import rasterise
from napari_her2.training.augment import DENSITY_OF, to_pixels

WIDTHS_UM = (30, 50, 75, 100, 140, 200)
_APART_UM = 360
"""No nest is then near enough to another to be measured with it."""
_TUMOUR_TILES = ("0_8327", "1_12919", "2_14011", "3_31677", "4_17868")
"""The tiles of other hospitals that are carcinoma throughout (model-labelled)."""
_LEAST_TUMOUR = 0.7


class Nest(NamedTuple):
    """Where a nest was set, and its greatest width."""

    outline: shapely.Polygon
    width_um: int


def donors(data: Path) -> list[list[Field]]:
    """The carcinomas to cut nests from, by their source. A PatchCamelyon patch is taken as tumour throughout."""
    tiles = [at_one_micron(data / f"nodes/other-hospitals/domain_{name}.jpg") for name in _TUMOUR_TILES]
    patches = read_class_folder(data / "nodes/pcam-valid.zip", "tumour")
    solid = [[Field(image, np.full(image.shape[:2], TUMOUR)) for image in images] for images in (tiles, patches)]
    return [*solid, list(typed_cells(data, ("test",)))]


def controls(data: Path) -> list[list[Field]]:
    """Normal tissue to be set in the same way, which shows whether the seam alone is taken for tumour."""
    patches = read_class_folder(data / "nodes/pcam-valid.zip", "normal")
    return [[Field(image, np.full((PATCH, PATCH), TUMOUR)) for image in patches]]


def planted(
    node: np.ndarray, sources: list[list[Field]], widths: tuple[int, ...], seed: int
) -> tuple[np.ndarray, list[Nest]]:
    """Set nests into a copy of `node`, wherever it is solid tissue."""
    random, image, nests = np.random.default_rng(seed), node.copy(), []
    for x, y in _places(node, random):
        width = widths[(len(nests) + seed) % len(widths)]
        box, outline = Box(x, y, x + width, y + width), blob(x + width / 2, y + width / 2, width, 0.75 * width, x + y)
        inside = rasterise([outline], box, 1)
        nest = _in_the_stain_of(_cut(sources, inside, random), node[box.grown(60).slices])
        cover = cv2.GaussianBlur(inside.astype(np.float32), (0, 0), 1)[..., None]
        image[box.slices] = nest * cover + image[box.slices] * (1 - cover)
        nests.append(Nest(outline, width))
    return image, nests


def _places(node: np.ndarray, random: np.random.Generator) -> Iterator[tuple[int, int]]:
    left, top = random.integers(60, _APART_UM, 2)
    for y in range(top, len(node) - _APART_UM, _APART_UM):
        for x in range(left, node.shape[1] - _APART_UM, _APART_UM):
            if 50 < np.median(node[y : y + 200, x : x + 200, 0]) < 185:
                yield int(x), int(y)


def _cut(sources: list[list[Field]], shape: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A square of tumour that `shape` fits in, from any source that has one."""
    while True:
        source = sources[random.integers(len(sources))]
        image, labels = source[random.integers(len(source))]
        if (room := min(labels.shape) - len(shape)) >= 0:
            top, left = (room // 2,) * 2 if len(labels) == PATCH else random.integers(room + 1, size=2)
            square = np.s_[top : top + len(shape), left : left + len(shape)]
            if (labels[square][shape] == TUMOUR).mean() >= _LEAST_TUMOUR:
                return image[square]


def _in_the_stain_of(nest: np.ndarray, host: np.ndarray) -> np.ndarray:
    """Scale each colour's density, so that the nest's nuclei are a little paler than the host's lymphocytes."""
    ours, theirs = (np.percentile(DENSITY_OF[each].reshape(-1, 3), 92, axis=0) for each in (nest, host))
    return to_pixels(DENSITY_OF[nest] * (0.85 * theirs / ours))
