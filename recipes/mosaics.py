"""Batches as mosaics of patches.

In a mosaic every patch has tissue around it, as on a slide, and that tissue says nothing about its class.
So the network learns neither the edge of a patch nor to spread a call into its surroundings.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from patch_augment import blot, imitate, reframe, turn
from patches import LabelledPatches

from napari_her2.training.augment import rescan, restain
from napari_her2.training.sampling import Sampler, TrainingImage

TILE = 80
SIDE = 6
"""Tiles along each side of a mosaic."""
_INSET_SHARE = 0.3
"""Of tiles that get an oval of another patch set into them, which teaches small deposits and curved edges."""
_TURNED_SHARE = 0.7
"""Of mosaics. With upright seams only, the network would outline a round nest as a square, and overstate its size."""
_UNSEEN_LOSS = 0.3
_LOSS_FLOOR = 0.02


@dataclass(frozen=True)
class PatchSource:
    """Patches, their share of each batch, and how often the hard ones among them are preferred."""

    patches: LabelledPatches
    share: float
    mining: float = 0.0


class MosaicSampler(Sampler):
    """Draws mosaics, and remembers each patch's last loss to find the hard ones."""

    def __init__(self, sources: list[PatchSource], seed: int, looks: Sequence[NDArray[np.uint8]] = ()) -> None:
        """`looks` are further sets of patches, which need no labels: they only lend their colours and sharpness."""
        self._sources = sources
        self._looks = [*looks, *(source.patches.images for source in sources)]
        self._random = np.random.default_rng(seed)
        shares = np.array([source.share for source in sources])
        self._shares = shares / shares.sum()
        self._losses = [np.full(len(source.patches), _UNSEEN_LOSS) for source in sources]
        self._picks: list[tuple[int, int]] = []
        """Source and patch number of each tile of the last mosaic, row by row."""
        self._weights, self._shift = np.zeros(0, np.float32), np.zeros(2, np.int64)
        self._is_turned = False

    def draw(self) -> TrainingImage:
        self._picks = [self._pick() for _ in range(SIDE * SIDE)]
        image, mask, weights = (_join(np.stack(layer)) for layer in zip(*map(self._tile, self._picks), strict=True))
        # Seams must not always lie on the network's grid.
        self._weights, self._shift = weights, self._random.integers(TILE, size=2)
        image, mask, weights = (np.roll(layer, self._shift, (0, 1)) for layer in (image, mask, weights))
        self._is_turned = self._random.random() < _TURNED_SHARE
        if self._is_turned:
            image, mask, weights = turn([image, mask, weights], self._random.uniform(10, 80))
        return TrainingImage(image, _both_classes(mask), weights)

    def tile(self) -> TrainingImage:
        random = self._random
        patches = self._sources[random.choice(len(self._sources), p=self._shares)].patches
        index = random.integers(len(patches))
        image = (
            rescan(restain(patches.images[index], random), random) if random.random() < 0.5 else patches.images[index]
        )
        return TrainingImage(image, _both_classes(patches.masks[index]), patches.weights[index])

    def record_losses(self, losses: NDArray[np.float32]) -> None:
        if self._is_turned:
            return
        losses = np.roll(losses, -self._shift, (0, 1))
        loss, weight = (layer.reshape(SIDE, TILE, SIDE, TILE).sum((1, 3)) for layer in (losses, self._weights))
        for (source, index), value in zip(self._picks, (loss / (weight + 1)).ravel(), strict=True):
            self._losses[source][index] = min(value, 1.0)

    def _pick(self) -> tuple[int, int]:
        source = int(self._random.choice(len(self._sources), p=self._shares))
        losses = self._losses[source]
        if self._random.random() < self._sources[source].mining:
            priority = losses + _LOSS_FLOOR
            return source, int(self._random.choice(len(losses), p=priority / priority.sum()))
        return source, int(self._random.integers(len(losses)))

    def _framed(self, pick: tuple[int, int]) -> list[NDArray[Any]]:
        patches, index = self._sources[pick[0]].patches, pick[1]
        return reframe([patches.images[index], patches.masks[index], patches.weights[index]], TILE, self._random)

    def _tile(self, pick: tuple[int, int]) -> list[NDArray[Any]]:
        random = self._random
        image, mask, weights = self._framed(pick)
        if random.random() < _INSET_SHARE:
            # Any class goes into any other, so that the seam itself tells nothing.
            inset, inset_mask, inset_weights = self._framed(self._pick())
            shape = blot(TILE, random)
            image = (image + (imitate(inset, image, random).astype(np.float32) - image) * shape[..., None]).astype(
                np.uint8
            )
            mask = np.where(shape > 0.5, inset_mask, mask)
            weights = np.where(shape > 0.5, inset_weights, weights)
        if random.random() < 0.5:
            # Every source lends its look equally often, however small its share of the batch.
            lender = self._looks[random.integers(len(self._looks))]
            image = imitate(image, lender[random.integers(len(lender))], random)
        if random.random() < 0.7:
            image = rescan(restain(image, random), random)
        return [image, mask.astype(np.float32), weights.astype(np.float32)]


def _both_classes(tumour: NDArray[Any]) -> NDArray[np.float32]:
    return np.stack([1 - tumour, tumour], axis=-1, dtype=np.float32)


def _join(tiles: NDArray[Any]) -> NDArray[Any]:
    rows = tiles.reshape(SIDE, SIDE, *tiles.shape[1:]).swapaxes(1, 2)
    return rows.reshape(SIDE * TILE, SIDE * TILE, *tiles.shape[3:])
