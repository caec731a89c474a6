"""The outlines that come of drawing, splitting and merging nuclei. What lies in them is the assay's business."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

import shapely

from napari_her2.errors import Her2Error
from napari_her2.geometry.regions import polygons

_MOST_REPLACED = 6
"""A gesture that takes in more nuclei than this was a slip."""
_LEAST_PART = 0.08
"""The share of a nucleus under which a part that is cut off is only a sliver."""


class Outlined(Protocol):
    """A nucleus of any assay."""

    @property
    def outline(self) -> shapely.Polygon: ...


Cell = TypeVar("Cell", bound=Outlined)


def draw_outline(near: Sequence[Cell], outline: shapely.Geometry) -> tuple[list[Cell], shapely.Polygon]:
    """The nuclei that a drawn outline mostly covers, and what it has room for between the others."""
    covered = [n for n in near if (n.outline & outline).area > 0.5 * min(n.outline.area, outline.area)]
    free = polygons(outline - shapely.union_all([n.outline for n in near if n not in covered]))
    if not free or len(covered) > _MOST_REPLACED:
        raise Her2Error("Draw round one nucleus.")
    return covered, max(free, key=lambda part: part.area)


def split_outline(near: Sequence[Cell], line: shapely.LineString) -> tuple[Cell, list[shapely.Polygon]]:
    """The nucleus that a line runs right across, and its parts."""
    for nucleus in sorted(near, key=lambda n: -(n.outline & line).length):
        parts = polygons(nucleus.outline - line.buffer(0.25))
        if len(parts := [part for part in parts if part.area > _LEAST_PART * nucleus.outline.area]) > 1:
            return nucleus, parts
    raise Her2Error("Draw the line right across the nucleus to split.")


def merge_outlines(nuclei: Sequence[Outlined], bridge: float) -> shapely.Polygon:
    """One outline round nuclei whose gaps are at most twice `bridge` pixels wide."""
    joined = polygons(shapely.union_all([nucleus.outline for nucleus in nuclei]).buffer(bridge).buffer(-bridge))
    if not 2 <= len(nuclei) <= _MOST_REPLACED or len(joined) != 1:
        raise Her2Error("Draw a line from one part of a nucleus into the other; they must lie against each other.")
    return joined[0]
