"""Batches cut from whole labelled images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_her2.networks.fcn import normalise

Change = Callable[[NDArray[np.uint8], np.random.Generator], NDArray[np.uint8]]


@dataclass(frozen=True)
class Field:
    """An image as the model sees it, with a class and a weight for every pixel; weight 0 means unlabelled."""

    image: NDArray[np.uint8]
    mask: NDArray[Any]
    weights: NDArray[np.float32]


class Sampler(Protocol):
    def draw(self) -> Field:
        """A mosaic whose sides are multiples of the network's stride."""

    def tile(self) -> Field:
        """One piece of tissue, without seams."""

    def remember(self, losses: NDArray[np.float32]) -> None:
        """Note the loss that each pixel of the last mosaic had."""


def network_input(pixels: NDArray[np.uint8], device: torch.device) -> Tensor:
    return normalise(torch.from_numpy(np.ascontiguousarray(pixels))[None].to(device))


def crop(field: Field, size: int, turning: bool, random: np.random.Generator) -> list[NDArray[Any]]:
    """A square of whole pixels, at most turned by quarters and mirrored."""
    rows, columns = ((random.integers(max(1, side - size + 1)) + np.arange(size)) % side for side in field.mask.shape)
    turns, mirror = (int(random.integers(4)), random.choice([1, -1])) if turning else (0, 1)
    layers = (field.image, field.mask, field.weights)
    return [np.ascontiguousarray(np.rot90(layer[np.ix_(rows, columns)], turns)[::mirror]) for layer in layers]


def cut(field: Field, size: int, zoom: float, random: np.random.Generator) -> list[NDArray[Any]]:
    """A square of `size` pixels from anywhere in a field, enlarged, stretched, turned and perhaps mirrored."""
    angle, stretch = random.uniform(0, 2 * np.pi), np.exp(random.normal(0, 0.06))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn @ np.diag([stretch * random.choice([1, -1]), 1 / stretch]) / zoom
    extent = np.array(field.mask.shape[::-1])
    inset = np.minimum(0.4 * size / zoom, extent / 2)
    matrix = np.column_stack([linear, random.uniform(inset, extent - inset) - linear @ (size / 2, size / 2)])
    return [
        cv2.warpAffine(layer, matrix, (size, size), flags=method | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REFLECT)
        for layer, method in (
            (field.image, cv2.INTER_LINEAR),
            (field.mask, cv2.INTER_NEAREST),
            (field.weights, cv2.INTER_NEAREST),
        )
    ]


class FieldSampler:
    """Draws mosaics of cuts, each `tile` pixels square. `groups` pairs fields with their share of each batch.

    With `targets`, which has a row of probabilities for each value of a mask, the mosaic's mask holds those rows.
    """

    def __init__(
        self,
        groups: Sequence[tuple[Sequence[Field], float]],
        change: Change,
        zoom_spread: float,
        seed: int,
        tile: int = 128,
        targets: NDArray[np.float32] | None = None,
        side: int = 384,
        turns: Literal["any", "quarter", "none"] = "any",
    ) -> None:
        self._groups = [fields for fields, _ in groups]
        shares = np.array([share for _, share in groups])
        self._shares = shares / shares.sum()
        self._change, self._zoom_spread, self._size, self._targets = change, zoom_spread, tile, targets
        self._side, self._turns = side, turns
        self._random = np.random.default_rng(seed)

    def draw(self) -> Field:
        side = range(self._side // self._size)
        rows = [[self._tile() for _ in side] for _ in side]
        image, mask, weights = (np.vstack([np.hstack([tile[n] for tile in row]) for row in rows]) for n in range(3))
        return Field(image, mask if self._targets is None else self._targets[mask], weights)

    def remember(self, losses: NDArray[np.float32]) -> None:
        """Every place is as likely as any other, however hard it proved."""

    def tile(self) -> Field:
        image, mask, weights = self._tile()
        return Field(image, mask if self._targets is None else self._targets[mask], weights)

    def _tile(self) -> list[NDArray[Any]]:
        random = self._random
        fields = self._groups[random.choice(len(self._groups), p=self._shares)]
        zoom = np.exp(random.normal(0, self._zoom_spread))
        field, size = fields[int(random.integers(len(fields)))], self._size
        if self._turns == "any":
            image, mask, weights = cut(field, size, zoom, random)
        else:
            image, mask, weights = crop(field, size, self._turns == "quarter", random)
        return [self._change(image, random), mask, weights]
