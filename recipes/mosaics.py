"""Batches as mosaics of patches.

In a mosaic every patch has tissue around it, as on a slide, and that tissue says nothing about its class.
So the network learns neither the edge of a patch nor to spread a call into its surroundings.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from patch_augment import blot, browned, imitate, reframe, turn
from patches import LabelledPatches

from napari_her2.training.augment import rescan, restain
from napari_her2.training.sampling import Sampler, TrainingImage

TILE = 80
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
    losses: NDArray[np.float32] | None = None
    """How hard each patch is taken to be until it has been drawn, from 0 to 1."""
    pigmented: bool = False


class MosaicSampler(Sampler):
    """Draws mosaics, and remembers each patch's last loss to find the hard ones."""

    def __init__(
        self, sources: list[PatchSource], seed: int, looks: Sequence[NDArray[np.uint8]] = (), side: int = 6
    ) -> None:
        """A mosaic is `side` tiles wide. `looks` are further patches, which only lend their colours and sharpness."""
        self._sources, self._side = sources, side
        self._looks = [*looks, *(source.patches.images for source in sources)]
        self._random = np.random.default_rng(seed)
        shares = np.array([source.share for source in sources])
        self._shares = shares / shares.sum()
        self._losses = [
            np.full(len(each.patches), _UNSEEN_LOSS) if each.losses is None else each.losses.astype(float)
            for each in sources
        ]
        self._picks: list[tuple[int, int]] = []
        """The source and the patch of each tile of the last mosaic, and then of each inset."""
        self._weights, self._owners = np.zeros(0, np.float32), np.zeros(0, np.float32)

    def draw(self) -> TrainingImage:
        self._picks = [self._pick() for _ in range(self._side**2)]
        tiles = [self._tile(number) for number in range(self._side**2)]
        # Seams must not always lie on the network's grid.
        shift = self._random.integers(TILE, size=2)
        layers = [np.roll(_join(np.stack(layer), self._side), shift, (0, 1)) for layer in zip(*tiles, strict=True)]
        if self._random.random() < _TURNED_SHARE:
            layers = turn(layers, self._random.uniform(10, 80))
        image, mask, self._weights, self._owners = layers
        return TrainingImage(image, _both_classes(mask), self._weights)

    def tile(self) -> TrainingImage:
        random = self._random
        patches = self._sources[random.choice(len(self._sources), p=self._shares)].patches
        index = random.integers(len(patches))
        image = (
            rescan(restain(patches.images[index], random), random) if random.random() < 0.5 else patches.images[index]
        )
        return TrainingImage(image, _both_classes(patches.masks[index]), patches.weights[index].astype(np.float32))

    def record_losses(self, losses: NDArray[np.float32]) -> None:
        owners = self._owners.astype(int).ravel()
        totals = (np.bincount(owners, layer.ravel(), len(self._picks)) for layer in (losses, self._weights))
        for (source, index), loss, weight in zip(self._picks, *totals, strict=True):
            if weight:
                self._losses[source][index] = min(loss / weight, 1.0)

    def _pick(self) -> tuple[int, int]:
        source = int(self._random.choice(len(self._sources), p=self._shares))
        losses = self._losses[source]
        if self._random.random() < self._sources[source].mining:
            priority = losses + _LOSS_FLOOR
            return source, int(self._random.choice(len(losses), p=priority / priority.sum()))
        return source, int(self._random.integers(len(losses)))

    def _framed(self, number: int) -> list[NDArray[Any]]:
        """A pick's image, mask and weights, and its number for each pixel."""
        source, index = self._sources[self._picks[number][0]], self._picks[number][1]
        patches, image = source.patches, source.patches.images[index]
        if source.pigmented and self._random.random() < 0.4:
            image = browned(image, self._random)
        layers = reframe([image, patches.masks[index], patches.weights[index]], TILE, self._random)
        return [*layers, np.full((TILE, TILE), number, np.float32)]

    def _tile(self, number: int) -> list[NDArray[Any]]:
        random = self._random
        image, *labels = self._framed(number)
        if random.random() < _INSET_SHARE:
            # Any class goes into any other, so that the seam itself tells nothing.
            self._picks.append(self._pick())
            (inset, *its_labels), shape = self._framed(len(self._picks) - 1), blot(TILE, random)
            change = imitate(inset, image, random).astype(np.float32) - image
            image = (image + change * shape[..., None]).astype(np.uint8)
            labels = [np.where(shape > 0.5, *pair) for pair in zip(its_labels, labels, strict=True)]
        if random.random() < 0.5:
            # Every source lends its look equally often, however small its share of the batch.
            lender = self._looks[random.integers(len(self._looks))]
            image = imitate(image, lender[random.integers(len(lender))], random)
        if random.random() < 0.7:
            image = rescan(restain(image, random), random)
        return [image, *labels]


def _both_classes(tumour: NDArray[Any]) -> NDArray[np.float32]:
    return np.stack([1 - tumour, tumour], axis=-1, dtype=np.float32)


def _join(tiles: NDArray[Any], side: int) -> NDArray[Any]:
    rows = tiles.reshape(side, side, *tiles.shape[1:]).swapaxes(1, 2)
    return rows.reshape(side * TILE, side * TILE, *tiles.shape[3:])
