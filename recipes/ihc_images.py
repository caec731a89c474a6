"""Labelled HER2 IHC for the `ihc` recipe: measured on real cores, or painted onto real and drawn tissue."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from synthetic.ihc import cell_walls, counterstain, cytoplasm, membrane_strength, membranes
from synthetic.texture import clouds, fibres

from napari_her2.stains.density import mix, optical_density, unmix
from napari_her2.stains.light import find_light
from napari_her2.training.augment import blurred, spread
from napari_her2.training.sampling import TrainingImage

BACKGROUND, OTHER, ZERO = range(3)
STEPS = (0.055, 0.19, 0.235, 0.43, 0.52)
"""Membrane strengths at which 1+, 1.5, 2+, 2.5+ and 3+ begin. They lie between the scored cores' upper deciles."""
INKS = ((1, 1, 1), (1, 0.35, 0.7), (1, 0.6, 0.1), (0.1, 1, 0.9), (0.03, 0.2, 1), (0.08, 0.6, 1))
UNSTAINED = {
    # What the tissue without stained membranes is, in shares of a core's width and height. Model-labelled.
    "0_9b0f": [(OTHER, (0.12, 0.3, 0.5, 0.85)), (ZERO, (0.62, 0.14, 0.78, 0.33)), (ZERO, (0.72, 0.3, 0.86, 0.45))],
    "0_aa1d": [(ZERO, (0.3, 0.15, 0.85, 0.85))],
    "1_154a": [(ZERO, None)],
    "1_fb95": [(OTHER, (0.35, 0.1, 1, 0.8))],
    "2_0123": [(OTHER, (0.76, 0.38, 1, 0.56)), (OTHER, (0.18, 0.18, 0.33, 0.28)), (OTHER, (0.45, 0.32, 0.62, 0.4))],
    "2_da59": [(OTHER, (0.25, 0.05, 0.65, 0.3)), (OTHER, (0.15, 0.6, 0.58, 0.76)), (OTHER, (0.7, 0.33, 1, 0.55))],
    "3_a1f1": [(OTHER, (0, 0, 1, 1))],
    "blank": [],
}


def core_fields(path: Path, gains: tuple[float, ...]) -> list[TrainingImage]:
    """A real core at 1 µm a pixel with its DAB weakened or strengthened, and labelled by measuring it."""
    image = np.asarray(Image.open(path).resize((1367, 1367), Image.Resampling.BOX))
    density = optical_density(image, find_light(image).lamp).astype(np.float32)
    amounts = unmix(density)
    brownness = blurred(density[..., 2] - density[..., 0], 4)
    texture = blurred(np.abs(density[..., 1] - blurred(density[..., 1], 2)), 4)
    glass = (blurred(density.max(axis=2), 3) < 0.035) & (texture < 0.008) | (path.stem == "blank")
    # Refraction and sharpening leave grey lines everywhere, so only places that are brown can have membranes.
    stained = blurred(brownness > 0.012, 5) > 0.6 if path.stem[0] in "123" else np.zeros_like(glass)
    stained &= ~glass & (path.stem != "1_fb95")
    near = cv2.dilate(stained.view(np.uint8), np.ones((13, 13))) > 0
    mask, known = np.full(glass.shape, BACKGROUND, np.uint8), glass.copy()
    for label, box in UNSTAINED[path.stem]:
        where = np.zeros_like(glass)
        if box:
            left, top, right, bottom = (round(edge * len(image)) for edge in box)
            where[top:bottom, left:right] = True
        dense = blurred(cv2.medianBlur(amounts[..., 0], 5), 6)
        if label == ZERO:
            stroma = (blurred(dense, 10) < 0.065) & ~glass & ~near & (box is None)
            mask[stroma], known[stroma] = OTHER, True
            where = (where | (box is None)) & (dense > (0.14 if box is None else 0.6 * np.median(dense[where])))
        where &= ~glass & ~near
        mask[where], known[where] = label, True
    strength = blurred(cv2.dilate(membrane_strength(amounts[..., 1]), np.ones((5, 5))), 3)
    # The grey lines belong to the tissue, and stay as they are when the DAB is changed.
    dye = np.maximum(amounts[..., 1], 0) * np.clip(blurred(near, 3) * 1.2, 0, 1)
    fields = []
    for gain in gains if stained.any() else (1,):
        changed = amounts + np.dstack(
            [0.12 * dye * max(0, 1 - gain), dye * (gain - 1), -amounts[..., 2] * near * max(0, 1 - gain)]
        )
        grades = np.where(stained, ZERO + np.digitize(strength * gain, STEPS), mask).astype(np.uint8)
        fields.append(TrainingImage(mix(changed.astype(np.float32)), grades, (known | stained).astype(np.float32)))
    return fields


def from_h_and_e(image: np.ndarray, tumour: np.ndarray, random: np.random.Generator) -> TrainingImage:
    """Real tissue at 1 µm a pixel with its eosin taken away. `tumour` is a probability."""
    density = optical_density(cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC), np.full(3, 240.0))
    red, green = np.maximum(density[..., 0], 0).astype(np.float32), density[..., 1].astype(np.float32)
    haematoxylin = (red / max(np.quantile(red, 0.98), 0.8)) ** random.uniform(1, 1.9)
    tumour = cv2.resize(tumour.astype(np.float32), None, fx=2, fy=2)
    tissue = blurred(green > 0.16, 5) > 0.25
    soft = blurred(haematoxylin, 4.5) - blurred(haematoxylin, 12)
    centres = np.argwhere((soft == cv2.dilate(soft, np.ones((int(random.integers(13, 25)),) * 2))) & (soft > 0))[
        :, ::-1
    ]
    field = stained(haematoxylin, centres, (tumour > 0.5) & tissue, tissue, random)
    doubtful = np.abs(tumour[::2, ::2] - 0.5) < 0.2
    return TrainingImage(
        field.image, field.mask, np.where(doubtful & (field.mask <= ZERO), 0, field.weights).astype(np.float32)
    )


def drawn(random: np.random.Generator, side: int = 320) -> TrainingImage:
    """Simulate a labelled image of tissue with tumour and stroma."""
    shape = (side, side)
    tissue = clouds(shape, spread(120, 400, random), random) > random.uniform(-2.5, 0)
    tumour = tissue & (clouds(shape, spread(45, 250, random), random) > random.uniform(-1.2, 1))
    return stained(*counterstain(tumour, tissue, random), tumour, tissue, random)


def stained(
    haematoxylin: np.ndarray, centres: np.ndarray, tumour: np.ndarray, tissue: np.ndarray, random: np.random.Generator
) -> TrainingImage:
    """Paint membranes of a known grade, and brown that must not count, at 0.5 µm a pixel; then halve."""
    shape = tumour.shape
    mask = np.where(tissue, OTHER, BACKGROUND).astype(np.uint8)
    dab, strength = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    if tumour.any() and len(centres) > 2:
        walls, cells = cell_walls(centres, tumour, random)
        level = (0, spread(0.06, 1.3, random), spread(1.3, 4.5, random))[random.choice(3, p=(0.27, 0.6, 0.13))]
        strength = level * np.exp(random.uniform(0, 0.3) * clouds(shape, 130, random))
        completeness = (
            random.uniform(0.3, 1) if random.random() < (0.7 if level < 0.25 else 0.2) else random.uniform(0.85, 1)
        )
        dab += membranes(walls, cells, strength, completeness, random)
        blush = spread(0.03, 0.7, random) if random.random() < (0.45 if level == 0 else 0.15) else 0
        dab += cytoplasm(walls, cells, haematoxylin, random) * (
            blush + np.minimum(strength, 3) * random.uniform(0.05, 0.55)
        )
        counted = np.minimum(strength * min(1, completeness / 0.7), np.inf if completeness > 0.6 else STEPS[3] - 0.01)
        mask[tumour] = ZERO + np.digitize(counted[tumour], STEPS)
        haematoxylin = haematoxylin * (1 - 0.4 * np.minimum(dab, 1))
    dab += misleading_brown(haematoxylin, tumour, tissue, random)
    amounts = cv2.merge([(haematoxylin * spread(0.3, 1.1, random)).astype(np.float32), dab, np.zeros_like(dab)])
    if random.random() < 0.07:  # a fold
        band = np.abs(clouds(shape, 500, random) - random.normal(0, 0.3)) < random.uniform(0.05, 0.15)
        doubled = amounts * random.uniform(1, 2) + np.rot90(amounts) + random.uniform(0, 0.4, 3) * (1, 1, 0)
        amounts = np.where((band & tissue)[..., None], doubled, amounts).astype(np.float32)
        mask[band & tissue] = OTHER
    image = mix(blurred(amounts, 0.5))
    if random.random() < 0.08:  # ink or dirt
        ink = np.clip(
            3 * (clouds(shape, 70, random) + 0.4 * clouds(shape, spread(4, 14, random), random) - 0.9), 0, 2.5
        )
        image = (image * np.exp(-ink[..., None] * INKS[random.integers(len(INKS))])).astype(np.uint8)
        mask[(blurred(ink, 6) > 0.5) & tissue] = OTHER
    small = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return TrainingImage(small, mask[::2, ::2].copy(), np.ones(small.shape[:2], np.float32))


def misleading_brown(
    haematoxylin: np.ndarray, tumour: np.ndarray, tissue: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Draw DAB that must not count: in nuclei, at cut edges, as pigment and in the stroma."""
    shape, stroma = tumour.shape, blurred(tissue & ~tumour, 2)
    dab = np.zeros(shape, np.float32)
    if random.random() < 0.08:  # nuclei
        low, high = np.quantile(haematoxylin, (0.6, 0.9))
        chosen = np.clip(2 * clouds(shape, 30, random) + random.uniform(0, 3), 0, 1)
        dab += (
            spread(0.2, 1.5, random) * blurred(np.clip((haematoxylin - low) / (high - low + 0.05), 0, 1), 1.3) * chosen
        )
    if random.random() < 0.2:  # a cut edge
        depth = cv2.distanceTransform(tissue.view(np.uint8), cv2.DIST_L2, 3)
        rough = np.maximum(1 + 0.35 * clouds(shape, spread(4, 30, random), random), 0)
        dab += spread(0.3, 1.8, random) * np.exp(-np.minimum(depth, 999) / spread(3, 22, random)) * tissue * rough
    if random.random() < 0.12:  # pigment
        grains = np.clip(clouds(shape, spread(2.5, 8, random), random) + 1.2 * clouds(shape, 25, random) - 1.6, 0, 1)
        dab += spread(0.5, 2.2, random) * grains * np.maximum(stroma, tissue * (random.random() < 0.3))
    if random.random() < 0.2:  # background in the stroma
        dab += spread(0.03, 0.4, random) * stroma * (0.3 + fibres(shape, random.uniform(3, 9), random))
    return dab
