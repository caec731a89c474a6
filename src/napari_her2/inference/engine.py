"""The tiled engine: runs a network over chosen cells of an image, block by block."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box, Pixels
from napari_her2.inference.devices import limit_threads
from napari_her2.inference.resampling import CELL, Resampled
from napari_her2.inference.runner import Runner

_READERS = 3  # threads that read ahead of the network
_CALL_COST = 8_000  # the fixed cost of running a network once, in pixels' worth of time
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Block:
    """A network's output for one square of an image. A grader gives one value per patch, not per pixel."""

    box: Box
    probabilities: NDArray[np.float32]  # classes, y, x; meaningful only where `analysed`
    analysed: NDArray[np.bool_]
    gaps: tuple[Box, ...]  # parts of the image that could not be decoded


def every_cell(image: Resampled) -> NDArray[np.bool_]:
    """Make a mask of cells that selects the whole image."""
    return np.ones(image.grid.box.scaled(1 / CELL).shape, bool)


def run_blocks(
    image: Resampled,
    runner: Runner,
    cells: NDArray[np.bool_],
    block_size: int | None = None,
    first: Box | None = None,
    show: Callable[[Box, NDArray[np.uint8]], None] | None = None,
    spared: NDArray[np.bool_] | None = None,
) -> Generator[Block, None, None]:
    """Yield every block that holds one of `cells`, starting with those in `first`, a box of level 0.

    The next few are read while the network runs, or are read and scored in parallel if the runner has several workers.
    `show` is given each rectangle that is scored, with its pixels, on any of those threads. Cells that are `spared`
    count as analysed without being read, and have a probability of 0 for every class.
    """
    needed = cells if spared is None else cells & ~spared
    side = (block_size or runner.block_size) // CELL
    squares = [box for box in Box(0, 0, *cells.shape[::-1]).tiles(side) if cells[box.slices].any()]
    if first:
        squares.sort(key=lambda square: not square.clipped(first.scaled(1 / CELL / image.grid.step)).area)

    def read(square: Box) -> list[tuple[Box, Pixels]]:
        if not needed[square.slices].any():
            return []
        parts = [part.scaled(CELL) for part in _cover(needed, square, runner.margin)]
        parts = [part.clipped(image.grid.box.scaled(1 / runner.stride).scaled(runner.stride)) for part in parts]
        return [(part, image.read(part.grown(runner.margin))) for part in parts]

    def compute(square: Box, parts: list[tuple[Box, Pixels]]) -> Block:
        box = square.scaled(CELL).clipped(image.grid.box)
        scored, side = box.scaled(1 / runner.patch), CELL // runner.patch
        probabilities = np.zeros((runner.classes, *scored.shape), np.float32)
        for part, pixels in parts:
            own = part.scaled(1 / runner.patch)
            kept = own.clipped(scored)
            probabilities[:, *kept.within(scored)] = runner(pixels.values)[:, *kept.within(own)]
            if show:
                show(part, pixels.values[part.within(part.grown(runner.margin))])

        def pixels_of(chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
            return chosen[square.slices].repeat(side, 0).repeat(side, 1)[: scored.height, : scored.width]

        if spared is not None:
            probabilities *= pixels_of(needed)
        return Block(box, probabilities, pixels_of(cells), tuple(gap for _, pixels in parts for gap in pixels.gaps))

    workers = min(runner.workers, len(squares))
    if workers > 1:
        share = partial(limit_threads, max(1, torch.get_num_threads() // workers))
        yield from _ahead(lambda square: compute(square, read(square)), squares, workers, share)
    else:
        with closing(_ahead(read, squares, _READERS)) as pixels:
            yield from map(compute, squares, pixels)


def _ahead(
    work: Callable[[Box], _Result], squares: list[Box], threads: int, start: Callable[[], None] | None = None
) -> Generator[_Result, None, None]:
    """`map` in threads that keep only a little ahead of the caller."""
    pool = ThreadPoolExecutor(threads, "napari-her2-blocks", start)
    pending: deque[Future[_Result]] = deque()
    try:
        for index in range(len(squares)):
            pending.extend(pool.submit(work, box) for box in squares[index + len(pending) : index + 2 * threads])
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def score_whole(image: Resampled, runner: Runner) -> NDArray[np.float32]:
    """Run a network over a whole image, and return its probabilities (classes, y, x)."""
    box, scored = image.grid.box, image.grid.box.scaled(1 / runner.patch)
    if max(box.shape) <= runner.block_size:  # not worth a thread to read ahead
        whole = box.scaled(1 / runner.stride).scaled(runner.stride).grown(runner.margin)
        return runner(image.read(whole).values)[:, : scored.height, : scored.width]
    probabilities = np.empty((runner.classes, *scored.shape), np.float32)
    for block in run_blocks(image, runner, every_cell(image)):
        probabilities[:, *block.box.scaled(1 / runner.patch).slices] = block.probabilities
    return probabilities


def _cover(cells: NDArray[np.bool_], box: Box, margin: int) -> list[Box]:
    """Rectangles over the wanted cells in `box`, cut apart wherever that saves more than the new margins cost."""

    def cost(parts: list[Box]) -> int:
        return sum(part.scaled(CELL).grown(margin // 2 + margin // 4).area + _CALL_COST for part in parts)

    box = _trimmed(cells, box)
    if cells[box.slices].all():
        return [box]
    cuts = [(box._replace(right=x), box._replace(left=x)) for x in range(box.left + 1, box.right)]
    cuts += [(box._replace(bottom=y), box._replace(top=y)) for y in range(box.top + 1, box.bottom)]
    halves = min(([_trimmed(cells, half) for half in cut] for cut in cuts), key=cost)
    parts = [part for half in halves for part in _cover(cells, half, margin)]
    return min([box], parts, key=cost)


def _trimmed(cells: NDArray[np.bool_], box: Box) -> Box:
    rows, columns = cells[box.slices].nonzero()
    return Box(int(columns.min()), int(rows[0]), int(columns.max()) + 1, int(rows[-1]) + 1).moved(box.left, box.top)
