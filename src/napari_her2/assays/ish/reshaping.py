"""Drawing, splitting and merging nuclei. Each gives the nuclei that go and those that come."""

import shapely

from napari_her2.assays.ish.field import FieldNuclei
from napari_her2.assays.ish.nucleus import Nucleus, Signal
from napari_her2.errors import Her2Error
from napari_her2.geometry.regions import polygons

Reshaped = tuple[list[Nucleus], list[Nucleus]]
_MOST_REPLACED = 6


def drawn_nucleus(field: FieldNuclei, outline: shapely.Geometry) -> Reshaped:
    near = field.touching(outline)
    covered = [n for n in near if (n.outline & outline).area > 0.5 * min(n.outline.area, outline.area)]
    free = polygons(outline - shapely.union_all([n.outline for n in near if n not in covered]))
    if not free or len(covered) > _MOST_REPLACED:
        raise Her2Error("Draw round one nucleus.")
    own = max(free, key=lambda part: part.area)
    old = shapely.union_all([nucleus.outline for nucleus in covered])
    signals = [s for n in covered for s in n.signals if own.distance(_place(s)) <= field.reach]
    taken = {signal for nucleus in near for signal in nucleus.signals}
    signals += [s for s in field.signals_in(own - old) if s not in taken]
    return covered, [field.new_nucleus(own, signals)]


def cut_in_two(field: FieldNuclei, line: shapely.LineString) -> Reshaped:
    for nucleus in sorted(field.touching(line), key=lambda n: -(n.outline & line).length):
        parts = [
            part for part in polygons(nucleus.outline - line.buffer(0.25)) if part.area > 0.08 * nucleus.outline.area
        ]
        if len(parts) > 1:
            owners = [shapely.distance(parts, _place(signal)).argmin() for signal in nucleus.signals]
            shares = [
                [s for s, owner in zip(nucleus.signals, owners, strict=True) if owner == i] for i in range(len(parts))
            ]
            return [nucleus], [field.new_nucleus(part, signals) for part, signals in zip(parts, shares, strict=True)]
    raise Her2Error("Draw the line right across the nucleus to split.")


def merged(field: FieldNuclei, across: shapely.Geometry) -> Reshaped:
    nuclei, bridge = field.touching(across), field.reach + 1
    joined = polygons(shapely.union_all([nucleus.outline for nucleus in nuclei]).buffer(bridge).buffer(-bridge))
    if not 2 <= len(nuclei) <= _MOST_REPLACED or len(joined) != 1:
        raise Her2Error("Draw a line from one part of a nucleus into the other; they must lie against each other.")
    return nuclei, [field.new_nucleus(joined[0], [signal for nucleus in nuclei for signal in nucleus.signals])]


def _place(signal: Signal) -> shapely.Point:
    return shapely.Point(signal.x, signal.y)
