"""An outline as it stands in a file."""

from collections.abc import Iterable
from dataclasses import dataclass

import shapely

from napari_her2.geometry.regions import valid_area, within_reach


@dataclass(frozen=True)
class Outline:
    """One shape from an annotation file, with its class."""

    name: str  # its class; empty if it has none
    region: shapely.Geometry
    detected: bool = False  # whether a program put it there, as a cell or a tile


def drawn_area(shape: shapely.Geometry) -> shapely.Geometry:
    """Repair a shape from a file into a valid area. Impossible coordinates raise a `ValueError`."""
    return valid_area(within_reach(shape))


def without_exclusions(
    regions: Iterable[shapely.Geometry], exclusions: list[shapely.Geometry]
) -> list[shapely.Geometry]:
    """Subtract the exclusions from each region, but spare a region that lies wholly inside one, as an island."""
    tree = shapely.STRtree(exclusions)
    return [
        region - shapely.union_all([e for e in tree.geometries[tree.query(region)] if not e.contains_properly(region)])
        for region in regions
    ]
