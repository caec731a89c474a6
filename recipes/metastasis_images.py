"""The images behind the bundled `metastasis` model. docs/metastasis-model.md describes the data folder."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import tifffile
from metastasis_labels import empty_spaces
from patches import CENTRE, PATCH, LabelledPatches, centre_labelled, cut_patches
from PIL import Image
from scipy.special import expit, logit

from napari_her2.inference.model import Model

PCAM_MPP = 0.972
HELD_OUT_NODE = np.s_[4_900:7_900, 7_400:]
"""The lower right node of benign-nodes.tif, and the fat beside it."""
_STROMA = 0.2
"""The label of what lies between the nests of a tumour patch: not outlined, but more suspect than normal tissue."""


def at_one_micron(path: Path) -> np.ndarray:
    """For images at 0.5 µm a pixel."""
    return np.asarray(Image.open(path).reduce(2))


def carcinoma(data: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Read a BCSS region and its tumour mask at 1 µm per pixel."""
    image, mask = (at_one_micron(data / "masked" / file) for file in (f"{name}.jpg", f"{name}_mask.png"))
    return image, (mask > 127).astype(np.uint8)


def masked_patches(data: Path, names: list[str], weight: float) -> LabelledPatches:
    """Cut the named BCSS regions into patches with their masks."""
    regions = [carcinoma(data, name) for name in names]
    return cut_patches([(image, mask, np.ones(mask.shape, bool)) for image, mask in regions], 16, weight)


def benign_patches(data: Path) -> LabelledPatches:
    """Cut the benign slide's tissue into normal patches, leaving out the held-out node."""
    benign = tifffile.imread(data / "benign-nodes.tif")
    tissue = cv2.blur(benign[..., 1], (64, 64)) < 239  # fat included
    tissue[HELD_OUT_NODE] = False
    return cut_patches([(benign, np.zeros(tissue.shape, np.uint8), tissue)], 72, 0.4)


def other_hospitals(data: Path) -> np.ndarray:
    """Unlabelled patches, for their colours."""
    tiles = [at_one_micron(path) for path in sorted(data.glob("other-hospitals/domain_*"))]
    return cut_patches([(tile, tile[..., 0], np.ones(tile.shape[:2], bool)) for tile in tiles], 32, 0).images


def side_by_side(model: Model, patches: np.ndarray) -> np.ndarray:
    """The probability of tumour in patches, from sheets of a hundred: many times faster than one by one."""
    maps = []
    for first in range(0, len(patches), 100):
        sheet = patches[np.arange(first, first + 100) % len(patches)].reshape(10, 10, PATCH, PATCH, 3)
        found = model.predict(sheet.swapaxes(1, 2).reshape(10 * PATCH, -1, 3), 1.0)[1]
        maps.append(found.reshape(10, PATCH, 10, PATCH).swapaxes(1, 2).reshape(100, PATCH, PATCH))
    return np.concatenate(maps)[: len(patches)]


def with_nests(teacher: Model, patches: np.ndarray) -> LabelledPatches:
    """Tumour patches, model-labelled pixel by pixel. Each is known to have tumour in its centre, so it gets some."""
    masks = side_by_side(teacher, patches)
    for patch, mask in zip(patches, masks, strict=True):
        odds = 1.5 * (cv2.GaussianBlur(logit(mask.clip(0.001, 0.999)), (0, 0), 3) + 1.2)
        odds += max(0, 3 - np.percentile(odds[CENTRE, CENTRE], 80))
        mask[:] = (_STROMA + (1 - _STROMA) * expit(odds)) * ~empty_spaces(patch)
    return replace(centre_labelled(patches, 1, rim_weight=0.25), masks=masks)
