"""Drawing, splitting and merging nuclei, with their signals. Each gives the nuclei that go and those that come."""

import shapely

from napari_her2.assays.ish.field import FieldNuclei
from napari_her2.assays.ish.nucleus import Nucleus
from napari_her2.errors import Her2Error
from napari_her2.geometry.regions import polygons

_MOST_REPLACED = 6
"""A gesture that takes in more nuclei than this was a slip."""
_LEAST_PART = 0.08
"""The share of a nucleus under which a part that is cut off is only a sliver."""
Reshaped = tuple[list[Nucleus], list[Nucleus]]


def drawn_nucleus(field: FieldNuclei, outline: shapely.Geometry) -> Reshaped:
    """The new nucleus replaces those that it mostly covers, with their signals, and takes any that had no nucleus."""
    near = field.touching(outline)
    covered = [n for n in near if (n.outline & outline).area > 0.5 * min(n.outline.area, outline.area)]
    free = polygons(outline - shapely.union_all([n.outline for n in near if n not in covered]))
    if not free or len(covered) > _MOST_REPLACED:
        raise Her2Error("Draw round one nucleus.")
    own = max(free, key=lambda part: part.area)
    old = shapely.union_all([nucleus.outline for nucleus in covered])
    signals = [s for n in covered for s in n.signals if own.distance(shapely.Point(s[:2])) <= field.reach]
    taken = {signal for nucleus in near for signal in nucleus.signals}
    signals += [s for s in field.signals_in(own - old) if s not in taken]
    return covered, [field.new_nucleus(own, signals)]


def cut_in_two(field: FieldNuclei, line: shapely.LineString) -> Reshaped:
    """Split the nucleus that a line runs right across. Each signal goes to the nearest part."""
    for nucleus in sorted(field.touching(line), key=lambda n: -(n.outline & line).length):
        parts = polygons(nucleus.outline - line.buffer(0.25))
        if len(parts := [part for part in parts if part.area > _LEAST_PART * nucleus.outline.area]) > 1:
            owners = [(s, parts[shapely.distance(parts, shapely.Point(s[:2])).argmin()]) for s in nucleus.signals]
            return [nucleus], [field.new_nucleus(part, (s for s, owner in owners if owner is part)) for part in parts]
    raise Her2Error("Draw the line right across the nucleus to split.")


def merged(field: FieldNuclei, across: shapely.Geometry) -> Reshaped:
    """The new nucleus has the signals of all."""
    nuclei = field.touching(across)
    bridge = field.reach + 1  # in pixels; gaps of up to twice this are closed
    joined = polygons(shapely.union_all([nucleus.outline for nucleus in nuclei]).buffer(bridge).buffer(-bridge))
    if not 2 <= len(nuclei) <= _MOST_REPLACED or len(joined) != 1:
        raise Her2Error("Draw a line from one part of a nucleus into the other; they must lie against each other.")
    return nuclei, [field.new_nucleus(joined[0], [signal for nucleus in nuclei for signal in nucleus.signals])]
