"""Blur, folds, pen marks and bubbles, laid over pictures of tissue at 1 µm a pixel."""

import cv2
import numpy as np

from napari_her2.training.augment import blurred, spread
from synthetic.texture import clouds

INKS = ((1, 1, 1), (1, 0.3, 0.6), (1, 0.65, 0.15), (0.1, 1, 0.9), (0.4, 0.7, 1), (0.55, 1, 0.25), (0.7, 0.25, 1))
"""The optical densities of black, green, blue, red, brown, purple and yellow-green ink."""
_SHRINK = 4


def patch(side: int, random: np.random.Generator) -> np.ndarray:
    """The signed distance in pixels into a random stroke, oval or half of a square picture."""
    small, shape = side // _SHRINK, random.random()
    inside, middle = np.zeros((small, small), np.uint8), random.uniform(0.1, 0.9, 2) * small
    if shape < 0.45:
        angles = random.uniform(0, 7) + random.normal(0, random.uniform(0, 0.2), 20).cumsum()
        steps = np.column_stack([np.cos(angles), np.sin(angles)]).cumsum(axis=0) * small / random.uniform(10, 40)
        points = (middle + steps - steps[10]).astype(np.int32)
        cv2.polylines(inside, [points], False, (1,), round(spread(50, 1300, random) / _SHRINK))
    elif shape < 0.9:
        width = spread(200, 1700, random) / _SHRINK
        axes = (width, width * random.uniform(0.6, 1.4))
        cv2.ellipse(inside, (tuple(middle), axes, random.uniform(0, 180)), (1,), -1)
    else:
        inside[:] = clouds(inside.shape, small, random) > 0.3
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3) - cv2.distanceTransform(1 - inside, cv2.DIST_L2, 3)
    return cv2.resize(np.clip(depth, -small, small) * _SHRINK, (side, side))


def defocused(image: np.ndarray, sigma: float, random: np.random.Generator) -> np.ndarray:
    """Blur by a Gaussian of `sigma` pixels, or by the disc that a lens gives with the same spread."""
    if sigma < 1 or random.random() < 0.6:
        return cv2.GaussianBlur(image, (0, 0), max(sigma, 0.1))
    y, x = np.ogrid[-(reach := int(2 * sigma) + 1) : reach + 1, -reach : reach + 1]
    disc = np.clip(2 * sigma + 0.5 - np.hypot(x, y), 0, 1).astype(np.float32)
    return cv2.filter2D(image, -1, disc / disc.sum())


def blend(image: np.ndarray, other: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Take `share` of each pixel from another picture."""
    share = share.astype(np.float32)
    return cv2.blendLinear(image, other, 1 - share, share)


def cover(depth: np.ndarray, softness: float) -> np.ndarray:
    """From 0 outside a patch to 1 inside, over an edge this many pixels wide."""
    return np.clip(0.5 + depth / np.float32(softness), 0, 1)


def folded(image: np.ndarray, depth: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Two to four layers of the section. The upper ones may be out of focus."""
    layers = image
    for _ in range(random.choice([1, 2, 3], p=(0.45, 0.45, 0.1))):
        shift = random.integers(-(reach := random.choice([0, 12, 60, 300])), reach + 1, 2)
        upper = np.roll(image, shift, (0, 1)) if random.random() < 0.85 else cv2.flip(image, int(random.integers(2)))
        upper = defocused(upper, spread(0.7, 4, random), random) if random.random() < 0.5 else upper
        layers = cv2.multiply(layers, upper, scale=1 / random.uniform(235, 270))
    layers = defocused(layers, spread(0.5, 2.5, random), random) if random.random() < 0.4 else layers
    return blend(image, layers, cover(depth, spread(3, 50, random)))


def inked(image: np.ndarray, depth: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A pen mark, as a dye that filters the light or a paint that covers it."""
    ink = np.clip(INKS[random.integers(len(INKS))] + random.normal(0, 0.1, 3), 0.03, 1.1) * spread(0.6, 3, random)
    colour = np.empty_like(image)
    colour[:] = 245 * np.exp(-ink)
    share = cover(depth, spread(3, 60, random))
    share *= np.clip(1 + random.uniform(0, 0.2) * clouds(depth.shape, spread(4, 120, random), random), 0.3, 1)
    if random.random() < 0.4:
        return blend(image, colour, share * random.uniform(0.5, 1))
    under = defocused(image, spread(0.5, 3, random), random) if random.random() < 0.3 else image
    return blend(image, cv2.multiply(under, colour, scale=1 / 250), share)


def bubbled(image: np.ndarray, depth: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Air under the coverslip: a dark rim round tissue that is hazy, or dry, grey and harshly outlined."""
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    within = cv2.addWeighted(image, 1 - (dull := random.uniform(0, 0.6)), grey, dull, 0)
    if random.random() < 0.3:
        edges = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3)))
        within = cv2.addWeighted(within, random.uniform(0.7, 1), edges, -random.uniform(0.4, 1.5), 0)
    else:
        haze = random.uniform(0.1, 0.65)
        within = defocused(within, spread(0.7, 7, random), random)
        within = cv2.convertScaleAbs(within, alpha=1 - haze, beta=haze * random.uniform(150, 255))
    rim = blurred(np.abs(depth) < spread(4, 45, random), spread(1, 8, random)) * random.uniform(0.4, 0.95)
    return blend(blend(image, within, cover(depth, 6)), np.full_like(image, random.integers(10, 60)), rim)
