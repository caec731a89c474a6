"""Training batches: mosaics of random crops from labelled images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

Augmentation = Callable[[NDArray[np.uint8], np.random.Generator], NDArray[np.uint8]]
_STRETCH_SPREAD = 0.06
"""The standard deviation of the logarithm of a crop's stretch."""


class TrainingImage(NamedTuple):
    """An image as the model sees it, with a class and a weight for every pixel; weight 0 means unlabelled."""

    image: NDArray[np.uint8]
    mask: NDArray[Any]
    weights: NDArray[np.float32]


class Sampler(Protocol):
    """A source of training batches."""

    def draw(self) -> TrainingImage:
        """Return one batch: a mosaic whose sides are multiples of the network's stride."""

    def tile(self) -> TrainingImage:
        """Return one piece of tissue, without seams."""

    def record_losses(self, losses: NDArray[np.float32]) -> None:
        """Note the loss that each pixel of the last mosaic had."""


@dataclass
class CropSampler(Sampler):
    """Draws mosaics of `side` pixels from random crops of `tile_side` pixels.

    `groups` pairs images with their share of each batch. With `load`, they are whatever that turns into an image.
    With `targets`, which has a row of probabilities for each value of a mask, the mosaic's mask holds those rows.
    """

    groups: Sequence[tuple[Sequence[Any], float]]
    augment: Augmentation
    zoom_spread: float
    seed: int
    tile_side: int = 128
    targets: NDArray[np.float32] | None = None
    side: int = 384
    turns: Literal["any", "quarter", "none"] = "any"
    load: Callable[[Any], TrainingImage] = lambda image: image

    def __post_init__(self) -> None:
        shares = np.array([share for _, share in self.groups])
        self._shares = shares / shares.sum()
        self._random = np.random.default_rng(self.seed)

    def draw(self) -> TrainingImage:
        side = range(self.side // self.tile_side)
        rows = [[self.tile() for _ in side] for _ in side]
        return TrainingImage(*(np.vstack([np.hstack([tile[n] for tile in row]) for row in rows]) for n in range(3)))

    def record_losses(self, losses: NDArray[np.float32]) -> None:
        """Ignore the losses: every place is as likely as any other, however hard it proved."""

    def tile(self) -> TrainingImage:
        random = self._random
        images, _ = self.groups[random.choice(len(self.groups), p=self._shares)]
        zoom = np.exp(random.normal(0, self.zoom_spread))
        whole = self.load(images[int(random.integers(len(images)))])
        image, mask, weights = self._warp(whole, zoom) if self.turns == "any" else self._crop(whole)
        mask = mask if self.targets is None else self.targets[mask]
        return TrainingImage(self.augment(image, random), mask, weights)

    def _crop(self, whole: TrainingImage) -> list[NDArray[Any]]:
        """Cut out a square of whole pixels, at most turned by quarters and mirrored."""
        size, random = self.tile_side, self._random
        rows, columns = ((random.integers(max(1, end - size + 1)) + np.arange(size)) % end for end in whole.mask.shape)
        turns, mirror = (int(random.integers(4)), random.choice([1, -1])) if self.turns == "quarter" else (0, 1)
        layers: list[NDArray[Any]] = [whole.image, whole.mask, whole.weights]
        return [np.ascontiguousarray(np.rot90(layer[np.ix_(rows, columns)], turns)[::mirror]) for layer in layers]

    def _warp(self, whole: TrainingImage, zoom: float) -> list[NDArray[Any]]:
        """Cut out a square that is enlarged, stretched, turned by any angle and perhaps mirrored."""
        size, random = self.tile_side, self._random
        angle, stretch = random.uniform(0, 2 * np.pi), np.exp(random.normal(0, _STRETCH_SPREAD))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = turn @ np.diag([stretch * random.choice([1, -1]), 1 / stretch]) / zoom
        extent = np.array(whole.mask.shape[::-1])
        inset = np.minimum(0.4 * size / zoom, extent / 2)
        matrix = np.column_stack([linear, random.uniform(inset, extent - inset) - linear @ (size / 2, size / 2)])

        def warp(layer: NDArray[Any], method: int = cv2.INTER_NEAREST) -> NDArray[Any]:
            flags = method | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(layer, matrix, (size, size), flags=flags, borderMode=cv2.BORDER_REFLECT)

        return [warp(whole.image, cv2.INTER_LINEAR), warp(whole.mask), warp(whole.weights)]
