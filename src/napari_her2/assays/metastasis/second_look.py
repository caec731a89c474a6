"""A larger network's second look at the places that the first pass suspects."""

from collections.abc import Iterator
from contextlib import closing

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import expit, logit

from napari_her2.assays.tiled import Tiling
from napari_her2.cases.predictions import decode, encode
from napari_her2.geometry.frames import Box
from napari_her2.inference.engine import run_blocks
from napari_her2.inference.resampling import CELL
from napari_her2.inference.runner import Runner
from napari_her2.progress import Progress, Work
from napari_her2.slides.level import Level

_WINDOW = (15, 15)
"""A cell is judged by its highest mean probability in a window of this many pixels, which is a tumour cell or two."""
_SUSPICIOUS, _POSSIBLE = 0.5, 0.25
"""From the first a cell gets a second look, and from the second if it lies beside a find."""
_FIRST_SHARE = 0.4
"""The weight of the first pass in the log odds of both."""
_SQUARE, _PLAIN = 4, 0.9
"""In a square of this many cells a side, one cell that proves to be tumour speaks for the plain ones.

Those reach this probability, or are suspicious on all sides. A large deposit is thus only sampled.
"""
_NEIGHBOURS = np.ones((3, 3), bool)


class Evidence:
    """The probabilities of tumour that outlines are drawn from. They are the first pass's until `look_again` runs."""

    def __init__(self, stored: Level, tiling: Tiling) -> None:
        self._stored, self._tiling, self._card = stored, tiling, tiling.model.card
        self._standing = np.ones_like(tiling.cells)
        """The cells in which the first pass stands."""
        self._checked: dict[Box, NDArray[np.uint8]] = {}
        self._peaks = np.full(tiling.cells.shape, np.nan, np.float32)
        """How suspicious each checked cell has proved to be."""
        self.unread: list[Box] = []
        """The parts that could not be decoded for the second look."""

    def read(self, box: Box) -> NDArray[np.float32]:
        """Give the probabilities in a box of the prediction's grid."""
        cells = box.scaled(1 / CELL)
        standing = self._standing[cells.slices].repeat(CELL, 0).repeat(CELL, 1)[box.within(cells.scaled(CELL))]
        values = self._stored.read(box).values[..., 0] * standing
        for cell in filter(self._checked.__contains__, box.tiles(CELL)):
            shared = cell.clipped(box)
            values[shared.within(box)] = self._checked[cell][shared.within(cell)]
        return decode(values)

    def may_hold_tumour(self, box: Box) -> bool:
        """Whether a box is worth reading for outlines."""
        cells = box.scaled(1 / CELL).slices
        is_checked = bool(np.isfinite(self._peaks[cells]).any())
        return is_checked or (bool(self._standing[cells].any()) and self._highest(box) > self._card.threshold)

    def look_again(self, runner: Runner) -> Work[None]:
        """Weigh each suspicious cell by both networks, follow the finds to their ends, and clear all other cells."""
        suspicion = self._suspicion()
        wanted = suspicion > _SUSPICIOUS
        plain = (suspicion >= _PLAIN) | ndimage.binary_erosion(wanted, _NEIGHBOURS)
        speakers, waiting = dict(_speakers(suspicion * plain)), np.zeros_like(wanted)
        for cell in speakers.values():
            waiting[cell] = True
        yield from self._check(runner, waiting)
        self._standing[:] = False
        for square, cell in speakers.items():
            self._standing[square.slices] = plain[square.slices] & (self._peaks[cell] >= self._card.confident_score)
        while True:
            beside = ndimage.binary_dilation(self._standing | (self._peaks >= self._card.candidate_score), _NEIGHBOURS)
            waiting = (wanted | (beside & (suspicion > _POSSIBLE))) & np.isnan(self._peaks) & ~self._standing
            if not waiting.any():
                return
            yield from self._check(runner, waiting)

    def _highest(self, box: Box) -> float:
        return float(decode(self._stored.read(box).values.max(keepdims=True)).item())

    def _suspicion(self) -> NDArray[np.float32]:
        found = np.zeros(self._tiling.cells.shape, np.float32)
        for chunk in self._tiling.chunks:
            if self._highest(chunk) > _POSSIBLE:
                means = cv2.blur(self._stored.read(chunk).values[..., 0], _WINDOW)
                for axis in (0, 1):
                    means = np.maximum.reduceat(means, np.arange(0, means.shape[axis], CELL), axis)
                found[chunk.scaled(1 / CELL).slices] = decode(np.asarray(means, np.uint8))
        return found

    def _check(self, runner: Runner, cells: NDArray[np.bool_]) -> Work[None]:
        tumour, total = self._tiling.model.classes.index("tumour"), len(self._checked) + int(cells.sum())
        with closing(run_blocks(self._tiling.view, runner, cells)) as blocks:
            for block in blocks:
                self.unread += block.gaps
                for cell in block.box.tiles(CELL):
                    if cells[place := (cell.top // CELL, cell.left // CELL)]:
                        part = cell.clipped(block.box)
                        first = decode(self._stored.read(part).values[..., 0])
                        both = _weighed(first, block.probabilities[tumour][part.within(block.box)])
                        self._checked[cell], self._peaks[place] = encode(both), cv2.blur(both, _WINDOW).max()
                yield Progress("Taking a second look", len(self._checked), total)


def _weighed(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float32]:
    odds = [logit(each.clip(0.002, 0.998)) for each in (first, second)]
    return np.asarray(expit(_FIRST_SHARE * odds[0] + (1 - _FIRST_SHARE) * odds[1]), np.float32)


def _speakers(suspicion: NDArray[np.float32]) -> Iterator[tuple[Box, tuple[int, int]]]:
    """Each square that has a suspicious cell, with the row and the column of its most suspicious one."""
    for top, left in np.unique(np.argwhere(suspicion) // _SQUARE * _SQUARE, axis=0).tolist():
        square = Box(left, top, left + _SQUARE, top + _SQUARE)
        row, column = divmod(int(suspicion[square.slices].argmax()), suspicion[square.slices].shape[1])
        yield square, (top + row, left + column)
