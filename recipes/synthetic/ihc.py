"""Drawn HER2 IHC with known truth, as amounts of haematoxylin and DAB at 0.5 µm a pixel."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.stains.density import mix
from napari_her2.training.augment import blurred, spread
from synthetic.texture import Plane, clouds, fibres

MPP = 0.5
STRENGTHS = {"0": 0.0, "1+": 0.12, "2+": 0.31, "3+": 0.85}
"""A clear example of each score, in the units of `membrane_strength`."""
Mask = NDArray[np.bool_]


def lattice(region: Mask, spacing: float, random: np.random.Generator, jitter: float = 0.2) -> NDArray[np.int64]:
    """Evenly scattered x, y in a region."""
    y, x = np.mgrid[: region.shape[0] : spacing * 0.87, : region.shape[1] : spacing]
    x[::2] += spacing / 2
    points = (np.column_stack([x.ravel(), y.ravel()]) + random.normal(0, jitter * spacing, (x.size, 2))).astype(int)
    points = points[((points >= 0) & (points < region.shape[::-1])).all(axis=1)]
    return np.asarray(points[region[points[:, 1], points[:, 0]]])


def nuclei(
    shape: tuple[int, ...], centres: NDArray[np.int64], radius: float, elongation: float, random: np.random.Generator
) -> Plane:
    """Draw an oval nucleus of random size and darkness at each centre."""
    plane, angle = np.zeros(shape, np.float32), random.uniform(0, 180)
    for x, y in centres.tolist():
        size, stretch = radius * random.uniform(0.75, 1.2), elongation ** random.uniform(0.5, 1.3)
        oval = (
            (x, y),
            (2 * size * stretch**0.5, 2 * size / stretch**0.5),
            angle + random.normal(0, 90 / elongation**2),
        )
        cv2.ellipse(plane, oval, (random.uniform(0.6, 1.2),), -1)
    return plane


def counterstain(tumour: Mask, tissue: Mask, random: np.random.Generator) -> tuple[Plane, NDArray[np.int64]]:
    """Nests of carcinoma in stroma with fibroblasts and lymphocytes. Also gives the tumour cells' centres."""
    shape, stroma = tumour.shape, tissue & ~tumour
    spacing = spread(21, 46, random)
    centres = lattice(tumour, spacing, random)
    large = nuclei(shape, centres, max(7.5, spacing * random.uniform(0.24, 0.36)), random.uniform(1.1, 1.5), random)
    rim = large - blurred(large, 2)
    large = large * (0.7 + 0.2 * clouds(shape, 3, random)) + random.uniform(0, 1) * np.maximum(rim, 0)
    inflamed = stroma & (clouds(shape, 160, random) > random.uniform(0, 1.8))
    small = nuclei(shape, lattice(inflamed, random.uniform(13, 24), random, 0.3), 5.3, 1.1, random)
    spindles = nuclei(shape, lattice(stroma, random.uniform(40, 90), random, 0.5), 5, 3.5, random)
    ground = tumour * random.uniform(0.08, 0.3) * (1 + 0.25 * clouds(shape, 4, random))
    ground += stroma * random.uniform(0.12, 0.45) * (0.1 + fibres(shape, random.uniform(3, 7), random))
    return np.asarray(
        np.maximum(ground, np.maximum(large, np.maximum(1.4 * small, 1.1 * spindles))), np.float32
    ), centres


def cell_walls(
    centres: NDArray[np.int64], tumour: Mask, random: np.random.Generator
) -> tuple[Plane, NDArray[np.int32]]:
    """Each pixel's distance from the nearest cell boundary, and the number of its cell."""
    seeds = np.ones(tumour.shape, np.uint8)
    seeds[centres[:, 1], centres[:, 0]] = 0
    _, numbers = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    rows, columns = np.indices(tumour.shape).astype(np.float32)
    wobble = random.uniform(0.8, 2.8)
    x, y = (np.asarray(axis + wobble * clouds(tumour.shape, 14, random), np.float32) for axis in (columns, rows))
    cells = cv2.remap(numbers.astype(np.float32), x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE) * tumour
    walls = cv2.dilate(cells, np.ones((2, 2), np.uint8)) != cv2.erode(cells, np.ones((2, 2), np.uint8))
    return np.asarray(cv2.distanceTransform((~walls).view(np.uint8), cv2.DIST_L2, 5), np.float32), cells.astype(
        np.int32
    )


def membranes(
    walls: Plane, cells: NDArray[np.int32], strength: Any, completeness: float, random: np.random.Generator
) -> Plane:
    """DAB along `completeness` of the cells' boundaries. Stronger membranes are also wider."""
    width = random.uniform(1.1, 2.0) + random.uniform(0, 1.6) * np.minimum(strength, 2)
    pattern = clouds(walls.shape, random.uniform(10, 24), random)
    present = np.clip((np.quantile(pattern[::4, ::4], completeness) - pattern) * 2.5 + 0.6, 0, 1)
    each = blurred(np.exp(random.normal(0, random.uniform(0.08, 0.3), cells.max() + 1))[cells], 2)
    grain = 1 + random.uniform(0.05, 0.3) * clouds(walls.shape, random.uniform(2, 6), random)
    # What a narrow line loses to the optics and to the measure's smoothing.
    peak = strength * np.hypot(width, 1.9) / width * 1.12
    return np.asarray(peak * np.exp(-0.5 * (walls / width) ** 2) * present * each * np.maximum(grain, 0), np.float32)


def cytoplasm(walls: Plane, cells: NDArray[np.int32], haematoxylin: Plane, random: np.random.Generator) -> Plane:
    """Brown of about 1 that fills the cells around their nuclei, smooth or granular."""
    inside = cells > 0
    stain = blurred(haematoxylin, 1.2)
    low, high = np.quantile(stain[inside], (0.45, 0.8)) if inside.any() else (0, 1)
    nuclear = np.clip((stain - low) / (high - low + 1e-6), 0, 1)
    each = np.exp(random.normal(0, 0.2, cells.max() + 1))[cells] * inside
    grain = 1 + random.uniform(0.03, 0.25) * clouds(walls.shape, random.uniform(2, 5), random)
    spared = (1 - random.uniform(0.2, 0.9) * nuclear) * (1 - random.uniform(0, 0.5) * np.exp(-walls / 2))
    return np.asarray(blurred(each, 1.5) * np.maximum(grain, 0) * spared, np.float32)


def draw_ihc(nests: dict[float, Mask], tissue: Mask, seed: int = 0, cytoplasmic: float = 0) -> NDArray[np.uint8]:
    """RGB at `MPP` of tissue with tumour of given membrane strengths, and with brown in its cytoplasm if wanted."""
    random = np.random.default_rng(seed)
    tumour = np.logical_or.reduce([np.zeros_like(tissue), *nests.values()])
    haematoxylin, centres = counterstain(tumour, tissue | tumour, random)
    walls, cells = cell_walls(centres, tumour, random)
    brown = cytoplasm(walls, cells, haematoxylin, random)
    dab = cytoplasmic * brown
    for strength, region in nests.items():
        completeness = 0.6 if strength <= STRENGTHS["1+"] else 0.97
        stain = membranes(walls, cells, strength, completeness, random) + 0.25 * strength * brown
        dab += stain * (blurred(region, 2) > 0.05)
    noise = 0.006 * random.standard_normal(tissue.shape, np.float32)
    planes = [blurred(haematoxylin * spread(0.45, 0.8, random), 0.8) + noise, blurred(dab, 0.6), noise]
    return mix(np.asarray(cv2.merge(planes), np.float32))


def membrane_strength(dab: NDArray[np.float32]) -> NDArray[np.float32]:
    """Measure how strong the thin lines of DAB are around each place, in an image at 1 µm per pixel.

    It is an upper quantile over a few cells, so it falls both as membranes grow faint and as they break up.
    Even brown in cytoplasm or nuclei adds nothing.
    """
    smooth = cv2.GaussianBlur(dab, (0, 0), 0.6)
    lines = cv2.morphologyEx(smooth, cv2.MORPH_TOPHAT, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
    crests = cv2.dilate(np.clip(lines * 150, 0, 255).astype(np.uint8), np.ones((4, 4), np.uint8))
    return np.asarray(cv2.medianBlur(crests, 21) / 150, np.float32)
