"""Sharing out the signals when nuclei are drawn, split or merged. Each gives the nuclei that go and those that come."""

import shapely

from napari_her2.assays.cells.reshaping import draw_outline, merge_outlines, split_outline
from napari_her2.assays.ish.field import FieldNuclei
from napari_her2.assays.ish.nucleus import Nucleus

Reshaped = tuple[list[Nucleus], list[Nucleus]]


def drawn_nucleus(field: FieldNuclei, outline: shapely.Geometry) -> Reshaped:
    """The new nucleus keeps the signals of those that it covers, and takes any that had no nucleus."""
    covered, own = draw_outline(near := field.touching(outline), outline)
    old = shapely.union_all([nucleus.outline for nucleus in covered])
    signals = [s for n in covered for s in n.signals if own.distance(shapely.Point(s[:2])) <= field.reach]
    taken = {signal for nucleus in near for signal in nucleus.signals}
    signals += [s for s in field.signals_in(own - old) if s not in taken]
    return covered, [field.new_nucleus(own, signals)]


def cut_in_two(field: FieldNuclei, line: shapely.LineString) -> Reshaped:
    """Each signal goes to the nearest part."""
    nucleus, parts = split_outline(field.touching(line), line)
    owners = [(s, parts[shapely.distance(parts, shapely.Point(s[:2])).argmin()]) for s in nucleus.signals]
    return [nucleus], [field.new_nucleus(part, (s for s, owner in owners if owner is part)) for part in parts]


def merged(field: FieldNuclei, across: shapely.Geometry) -> Reshaped:
    """The new nucleus has the signals of all."""
    nuclei = field.touching(across)
    outline = merge_outlines(nuclei, field.reach + 1)
    return nuclei, [field.new_nucleus(outline, [signal for nucleus in nuclei for signal in nucleus.signals])]
