"""The patches that both networks of the `metastasis` model learn from, and each source's share of a batch."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from metastasis_images import HELD_OUT_NODE, carcinoma, side_by_side
from metastasis_labels import NORMAL, TUMOUR, UNKNOWN, Field, disc, empty_spaces, outlined, typed_cells
from mosaics import PatchSource
from patches import CENTRE, PATCH, LabelledPatches, centre_labelled, cut_patches, read_class_folder
from PIL import Image
from scipy.special import expit, logit
from synthetic.node import blob, draw_node

from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import rasterise
from napari_her2.inference.model import Model

SHARES = {
    "PatchCamelyon": (27, 22),
    "BRCA-M2C": (3, 7),
    "BCSS": (1, 2),
    "drawn": (0.4, 0.5),
    "nodes/macro-node.tif": (8, 4),
    "nodes/benign-nodes.tif": (9, 0),
    "nodes/carcinomas/stomach-glands.tif": (0.5, 1.5),
    "nodes/carcinomas/colon-glands.tif": (0.2, 1.2),
    "nodes/carcinomas/lung-squamous.tif": (0.3, 1.2),
    "nodes/carcinomas/breast-lobular.tif": (0.3, 1),
    "pairs/pancreas-he.tif": (1, 1.5),
    "nodes/benign/appendix.tif": (2.5, 0.6),
    "nodes/benign/capsule-and-fat.tif": (1.2, 0),
    "nodes/benign/fat-necrosis.tif": (1.2, 0),
    "nodes/benign/spleen.tif": (1.2, 0),
}
"""The shares of each source's normal and tumour patches."""
_BENIGN, _AT_HALF_A_MICRON = "nodes/benign-nodes.tif", "nodes/carcinomas/breast-lobular.tif"
_SURE = 2.5
"""The log odds that a fifth of the centre of a PatchCamelyon tumour patch is taken to reach."""


def sources(data: Path, miner: Model, left_out: tuple[str, ...] = ()) -> Iterator[PatchSource]:
    """All but PatchCamelyon's tumour patches. A normal one is drawn more often the more `miner` suspects it."""
    normal = centre_labelled(read_class_folder(data / "nodes/pcam-train-normal.zip", "normal"), NORMAL, rim_weight=0.2)
    yield PatchSource(normal, SHARES["PatchCamelyon"][NORMAL], 0.5, _suspicion(miner, normal, CENTRE))
    for name, fields in _fields(data, left_out):
        for label, share in enumerate(SHARES[name]):
            if share:
                patches = _patches(fields, label, is_small=fields[0].labels.size < 1e6)
                hardness = _suspicion(miner, patches, slice(16, 80)) if label == NORMAL else None
                yield PatchSource(patches, share, 0.8 * (label == NORMAL), hardness, pigmented=name == _BENIGN)


def relabelled(patches: np.ndarray, teachers: list[Model]) -> LabelledPatches:
    """PatchCamelyon's tumour patches, model-labelled by networks that have learnt tumour cells from their stroma.

    A centre is known to hold tumour. Where the teachers see none, it counts less, as does an unsure rim.
    """
    masks = 1.5 * np.mean([logit(side_by_side(each, patches).clip(1e-4, 1 - 1e-4)) for each in teachers], axis=0)
    weights, centre = np.empty(masks.shape, np.float16), np.zeros((PATCH, PATCH), bool)
    centre[CENTRE, CENTRE] = True
    for patch, odds, weight in zip(patches, masks, weights, strict=True):
        lacking = max(0, _SURE - np.percentile(odds[centre], 80))
        weight[:] = np.where(centre, 1 if lacking < _SURE else 0.4, 0.25 * ((lacking < 1) | (np.abs(odds) > 2)))
        odds[:] = expit(odds + lacking * centre) * ~empty_spaces(patch)
    return LabelledPatches(patches, masks.astype(np.float16), weights)


def _fields(data: Path, left_out: tuple[str, ...]) -> Iterator[tuple[str, list[Field]]]:
    yield "BRCA-M2C", list(typed_cells(data, ("train", "val")))
    yield "BCSS", [_masked(*carcinoma(data / "nodes", f"bcss-{number}")) for number in (1008, 1015, 1019)]
    # The sample slide is drawn, and has to show the program at work.
    nests = [blob(700, 700, 420, 300, 1), blob(1300, 1250, 200, 260, 2), blob(800, 1350, 110, 90, 3)]
    image = np.asarray(Image.fromarray(draw_node(2048, 2048, nests, seed=101)).reduce(2))
    yield "drawn", [Field(image, rasterise(nests, Box(0, 0, 1024, 1024), 2).astype(np.int8))]
    for name in SHARES:
        if name.endswith(".tif") and name not in left_out:
            field = outlined(data, name, 1 + (name == _AT_HALF_A_MICRON))
            if name == _BENIGN:
                field.labels[HELD_OUT_NODE] = UNKNOWN
            yield name, [field]


def _masked(image: np.ndarray, mask: np.ndarray) -> Field:
    edges = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, disc(5))
    return Field(image, np.where(edges, UNKNOWN, mask.astype(np.int8)))


def _patches(fields: list[Field], label: int, is_small: bool) -> LabelledPatches:
    step = {NORMAL: 20 if is_small else 64, TUMOUR: 12 if is_small else 20}[label]
    not_glass = [cv2.blur(image[..., 1], (48, 48)) < 236 for image, _ in fields]
    return cut_patches([(*f, (f.labels == label) & on) for f, on in zip(fields, not_glass, strict=True)], step, 0.5)


def _suspicion(model: Model, patches: LabelledPatches, middle: slice) -> np.ndarray:
    false = side_by_side(model, patches.images) * ((patches.masks == NORMAL) & (patches.weights > 0))
    return np.array([cv2.blur(each, (24, 24))[middle, middle].max() for each in false], np.float32)
