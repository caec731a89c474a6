"""Write a synthetic 113,000 x 228,000 slide at 0.25 µm a pixel, with about 400 mm² of tissue (2.1 GB)."""

import sys
from functools import cache
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile

from napari_her2.synthetic.node import blob, draw_node

WIDTH, HEIGHT, MPP = 113_000, 228_000, 0.25
PATCH, TILE = 4096, 256


def patches() -> list[np.ndarray]:
    """Glass, lymphoid tissue, and lymphoid tissue with a nest of carcinoma."""
    drawn = [draw_node(4096, 4096, nests)[1024:3072, 1024:3072] for nests in ([], [blob(2048, 2048, 900, 600)])]
    return [np.full((PATCH, PATCH, 3), 243, np.uint8), *(cv2.resize(patch, (PATCH, PATCH)) for patch in drawn)]


def main(path: Path) -> None:
    rows, columns = np.ogrid[: -(-HEIGHT // PATCH), : -(-WIDTH // PATCH)]
    layout = (np.hypot(rows % 14 - 7, columns % 14 - 7) < 4).astype(int)
    layout[(layout > 0) & ((rows * 5 + columns) % 9 == 0)] = 2
    images = patches()
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for level in range(9):
            height, width, side = HEIGHT >> level, WIDTH >> level, PATCH >> level
            scaled = np.stack([cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA) for image in images])

            @cache
            def encoded(kind: int, y: int, x: int, scaled: np.ndarray = scaled) -> bytes:
                return bytes(
                    imagecodecs.jpeg_encode(np.ascontiguousarray(scaled[kind, y : y + TILE, x : x + TILE]), 70)
                )

            if side >= TILE:
                corners = ((y, x) for y in range(0, height, TILE) for x in range(0, width, TILE))
                pixels = (encoded(layout[y // side, x // side], y % side, x % side) for y, x in corners)
            else:
                pixels = scaled[layout].swapaxes(1, 2).reshape(len(layout) * side, -1, 3)[:height, :width]
            tiff.write(
                pixels,
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                resolution=(1e4 / MPP / 2**level,) * 2,
                resolutionunit="centimeter",
                subfiletype=int(level > 0),
                metadata=None,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
