"""Random changes to the patches of the bundled `metastasis` model."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.training.augment import DENSITY_OF, spread, to_pixels


def reframe(layers: list[NDArray[Any]], size: int, random: np.random.Generator) -> list[NDArray[Any]]:
    """Crop, rescale, turn and mirror an image and then its masks alike, to `size` pixels square."""
    side = round(size * spread(0.68, 1.42, random)) if random.random() < 0.7 else size
    rim = max(0, side - len(layers[0]) + 1) // 2
    top, left = random.integers(0, len(layers[0]) + 2 * rim - side + 1, 2)
    turns, mirror = int(random.integers(4)), random.choice([1, -1])
    framed = []
    for index, layer in enumerate(layers):
        whole = cv2.copyMakeBorder(layer.astype(np.float32) if index else layer, *[rim] * 4, cv2.BORDER_REFLECT)
        crop = np.ascontiguousarray(np.rot90(whole[top : top + side, left : left + side], turns)[::mirror])
        method = cv2.INTER_NEAREST_EXACT if index else cv2.INTER_CUBIC
        framed.append(cv2.resize(crop, (size, size), interpolation=method))
    return framed


def turn(layers: list[NDArray[Any]], degrees: float) -> list[NDArray[Any]]:
    """Turn a square image and then its masks alike. The corners are filled from the opposite sides."""
    side = len(layers[0])
    matrix = cv2.getRotationMatrix2D((side / 2, side / 2), degrees, 1)
    methods = [cv2.INTER_LANCZOS4, *[cv2.INTER_NEAREST] * len(layers[1:])]
    return [
        cv2.warpAffine(layer, matrix, (side, side), flags=method, borderMode=cv2.BORDER_WRAP)
        for layer, method in zip(layers, methods, strict=True)
    ]


def imitate(image: NDArray[np.uint8], other: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    """Give a patch the colours and the sharpness of `other`, a patch of any class.

    This keeps a model from learning which laboratory supplied which class. Nearly empty patches say too
    little about their stain, and are left out.
    """
    density = cv2.LUT(image, DENSITY_OF)
    ours, theirs = (each[::2, ::2].reshape(-1, 3).T for each in (density, cv2.LUT(other, DENSITY_OF)))
    spreads = np.cov(ours), np.cov(theirs)
    if min(spread.diagonal().min() for spread in spreads) < 0.08**2:
        return image
    # The linear map between the two colour distributions, with the mean allowed only part of the way: how dark a
    # patch is overall depends on its tissue as much as on its laboratory.
    mixing = _root(spreads[1]) @ np.linalg.inv(_root(spreads[0]))
    mean = theirs.mean(1) * np.clip(ours.mean() / theirs.mean(), 0.2, 5) ** random.uniform(0.1, 0.6)
    whole, none = np.column_stack([mixing, mean - mixing @ ours.mean(1)]), np.eye(3, 4)
    density = cv2.transform(density, none + (whole - none) * random.uniform(0.6, 1))
    blurred = cv2.GaussianBlur(density, (0, 0), 0.8)
    gain = float(np.clip((_sharpness(other) / _sharpness(image)) ** 2, 0.1, 2.5))
    return to_pixels(cv2.addWeighted(density, gain, blurred, 1 - gain, 0))


def browned(image: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    """Turn black pigment into the brown of haemosiderin or melanin, of which there is no real example."""
    density = cv2.LUT(image, DENSITY_OF)
    # Carbon absorbs blue as much as green, and no stain does.
    carbon = np.clip(density[..., 2] - 0.75 * density[..., 1] - 0.05, 0, None)[..., None] * 4
    carbon = np.minimum(carbon, density.min(2, keepdims=True))
    brown = np.array([random.uniform(0.3, 0.6), random.uniform(0.6, 0.8), 1]) * random.uniform(0.4, 1)
    return to_pixels(density + carbon * (brown - 1))


def blot(size: int, random: np.random.Generator) -> NDArray[np.float32]:
    """A soft-edged oval of any shape near the middle of a square, from 1 inside to 0 outside."""
    shape = np.zeros((size, size), np.float32)
    centre, axes = size / 2 + random.uniform(-6, 6, 2), (random.uniform(30, 70), random.uniform(18, 50))
    cv2.ellipse(shape, (tuple(centre), axes, random.uniform(0, 180)), (1,), -1)
    return np.asarray(cv2.GaussianBlur(shape, (0, 0), 1), np.float32)


def _root(covariance: NDArray[Any]) -> NDArray[Any]:
    values, vectors = np.linalg.eigh(covariance)
    root: NDArray[Any] = vectors * np.sqrt(values + 2e-4) @ vectors.T
    return root


def _sharpness(image: NDArray[np.uint8]) -> float:
    """The finest detail against the next finest."""
    green = cv2.LUT(cv2.extractChannel(image, 1), DENSITY_OF)
    fine, coarse = (cv2.GaussianBlur(green, (0, 0), sigma) for sigma in (0.8, 1.6))
    return float((green - fine).std() + 1e-4) / float((fine - coarse).std() + 1e-4)
