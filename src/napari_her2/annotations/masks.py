"""Masks as calibrated pyramidal OME-TIFF."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import imagecodecs
import numpy as np
import shapely
import tifffile

from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import rasterise_exactly

_TILE = 512


def write_mask(
    path: Path, canvas: Box, mpp: float, labels: Mapping[int, list[shapely.Geometry]], description: str
) -> None:
    """Write an 8-bit image of the slide's own size, in which later labels cover earlier ones."""
    trees = {value: shapely.STRtree(regions) for value, regions in labels.items()}
    steps = [1]
    while max(canvas.shape) > _TILE * steps[-1]:
        steps.append(steps[-1] * 2)
    metadata = {"axes": "YX", "PhysicalSizeX": mpp, "PhysicalSizeY": mpp, "Description": description}
    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as tiff:
        for step in steps:
            level = canvas.scaled(1 / step)
            tiff.write(
                _tiles(level, step, trees),
                shape=level.shape,
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                compression="zlib",
                resolution=(1e4 / (mpp * step),) * 2,
                resolutionunit="centimeter",
                subifds=len(steps) - 1 if step == 1 else None,
                subfiletype=int(step > 1),
                metadata=metadata if step == 1 else None,
            )


def _tiles(level: Box, step: int, trees: Mapping[int, shapely.STRtree]) -> Iterator[bytes]:
    # Nearly all of a slide's tiles are of one value, and are compressed only once.
    plain = {value: bytes(imagecodecs.deflate_encode(bytes([value]) * _TILE**2)) for value in (0, *trees)}
    for tile in level.tiles(_TILE):
        frame = shapely.box(*(edge * step for edge in tile))
        value, pixels = 0, None
        for label, tree in trees.items():
            for region in tree.geometries[tree.query(frame)]:
                shapely.prepare(region)
                if region.covers(frame):
                    value, pixels = label, None
                elif region.intersects(frame):
                    pixels = np.full(tile.shape, value, np.uint8) if pixels is None else pixels
                    part = Box.around(region.bounds, step).clipped(tile)
                    if part.area:
                        pixels[part.within(tile)][rasterise_exactly(region, part, step)] = label
        yield plain[value] if pixels is None else bytes(imagecodecs.deflate_encode(pixels.tobytes(), level=3))
