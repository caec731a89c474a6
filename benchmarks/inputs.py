"""Simulated inputs for the benchmarks, written once into a folder."""

from functools import cache
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from synthetic.ihc import draw_ihc
from synthetic.ish import around, draw_field
from synthetic.node import blob, draw_node
from synthetic.texture import clouds

from napari_her2.guidelines.kits import KITS

MPP, SQUARE, TILE = 0.25, 4096, 256
"""A slide is a layout of repeated squares, each 1.05 mm²."""


def node_slide(folder: Path, rows: int, columns: int) -> Path:
    """So many squares of lymphoid tissue in glass, a ninth of them with a deposit."""
    return _slide(
        folder / f"node-{rows}x{columns}.svs", _with_deposits(np.pad(np.ones((rows, columns), int), 1)), _nodes
    )


def giant_slide(folder: Path) -> Path:
    """114,688 x 229,376 pixels, with about 380 mm² of tissue (1.6 GB)."""
    rows, columns = np.ogrid[:56, :28]
    return _slide(folder / "giant.svs", _with_deposits(np.hypot(rows % 14 - 7, columns % 14 - 7) < 4), _nodes)


def ihc_slide(folder: Path, side: int) -> Path:
    return _slide(folder / f"ihc-{side}x{side}.svs", np.pad(np.ones((side, side), int), 1), _ihc)


def ish_field(folder: Path, kit: str, repeats: int = 1, nuclei: int = 120) -> Path:
    """A camera field of 1360 x 1024, or so many of them each way."""
    path = folder / f"{kit}-{nuclei * repeats**2}.jpg"
    if not path.exists():
        field = draw_field(KITS[kit], around(5, 2), 123, width=round(765 / nuclei**0.5), cells=nuclei).image
        Image.fromarray(np.tile(field, (repeats, repeats, 1))).save(path, quality=92)
    return path


def _with_deposits(tissue: np.ndarray) -> np.ndarray:
    rows, columns = np.indices(tissue.shape)
    return tissue * (1 + ((rows * 5 + columns) % 9 == 6))


@cache
def _nodes() -> list[np.ndarray]:
    return [draw_node(3072, 3072, nests, 7)[512:2560, 512:2560] for nests in ([], [blob(1536, 1536, 900, 600)])]


@cache
def _ihc() -> list[np.ndarray]:
    nests = clouds((2048, 2048), 300, np.random.default_rng(7))
    return [draw_ihc({0.12: nests < -0.6, 0.3: nests > 0.5}, np.ones(nests.shape, bool))]


def _slide(path: Path, layout: np.ndarray, draw) -> Path:
    """A plain JPEG pyramid with levels a factor of 4 apart. The extension makes peers read it through OpenSlide."""
    if path.exists():
        return path
    squares = [np.full((SQUARE, SQUARE, 3), 243, np.uint8), *(cv2.resize(each, (SQUARE, SQUARE)) for each in draw())]
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for step in (1, 4, 16, 64):
            side = SQUARE // step
            scaled = np.stack([cv2.resize(each, (side, side), interpolation=cv2.INTER_AREA) for each in squares])
            height, width = (side * count for count in layout.shape)

            @cache
            def encoded(kind: int, y: int, x: int, scaled: np.ndarray = scaled) -> bytes:
                return bytes(imagecodecs.jpeg_encode(scaled[kind, y : y + TILE, x : x + TILE].copy(), 75))

            if side >= TILE:
                corners = ((y, x) for y in range(0, height, TILE) for x in range(0, width, TILE))
                pixels = (encoded(layout[y // side, x // side], y % side, x % side) for y, x in corners)
            else:
                pixels = scaled[layout].swapaxes(1, 2).reshape(height, width, 3)
            tiff.write(
                pixels,
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                resolution=(1e4 / MPP / step,) * 2,
                resolutionunit="centimeter",
                subfiletype=int(step > 1),
                metadata=None,
            )
    return path
