"""Masks as calibrated pyramidal OME-TIFF."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import shapely
import tifffile

from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import rasterise_exactly

_TILE = 512


def write_mask(
    path: Path, canvas: Box, mpp: float | None, labels: Mapping[int, list[shapely.Geometry]], description: str
) -> None:
    """Write an image of the slide's own size, in which later labels cover earlier ones. It has 8 bits if they fit."""
    dtype = np.min_scalar_type(max(labels, default=0))
    steps = [1]
    while max(canvas.shape) > _TILE * steps[-1]:
        steps.append(steps[-1] * 2)
    metadata = {"axes": "YX", "Description": description} | (
        {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
    )
    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as tiff:
        for step in steps:
            level = canvas.scaled(1 / step)
            tiff.write(
                _tiles(level, step, labels, dtype),
                shape=level.shape,
                dtype=dtype,
                tile=(_TILE, _TILE),
                compression="zlib",
                resolution=(1e4 / (mpp * step),) * 2 if mpp else None,
                resolutionunit="centimeter" if mpp else None,
                subifds=len(steps) - 1 if step == 1 else None,
                subfiletype=int(step > 1),
                metadata=metadata if step == 1 else None,
            )


def _tiles(
    level: Box, step: int, labels: Mapping[int, list[shapely.Geometry]], dtype: np.dtype[Any]
) -> Iterator[bytes]:
    tiles = list(level.tiles(_TILE))
    frames = shapely.box(*(np.array(tiles) * step).T)
    tree, ground = shapely.STRtree(frames), np.zeros(len(tiles), dtype)
    crossing: dict[int, list[tuple[int, shapely.Geometry]]] = {}
    for label, members in labels.items():
        regions = np.array(members, object)
        shapely.prepare(regions)
        which, where = tree.query(regions, "intersects")
        covering = shapely.covers(regions[which], frames[where])
        for region, index, covers in zip(regions[which], where, covering, strict=True):
            if covers:
                ground[index], crossing[index] = label, []
            else:
                crossing.setdefault(index, []).append((label, region))
    # Nearly all of a slide's tiles are of one value, and are compressed only once.
    plain = {value: _compressed(np.full(_TILE**2, value, dtype).tobytes()) for value in np.unique(ground).tolist()}
    for index, (tile, value) in enumerate(zip(tiles, ground.tolist(), strict=True)):
        if not crossing.get(index):
            yield plain[value]
            continue
        pixels = np.full(tile.shape, value, dtype)
        for label, region in crossing[index]:
            if (part := Box.around(region.bounds, step).clipped(tile)).area:
                pixels[part.within(tile)][rasterise_exactly(region, part, step)] = label
        yield _compressed(pixels.tobytes())


def _compressed(tile: bytes) -> bytes:
    return bytes(imagecodecs.zlibng_encode(tile, level=2))
