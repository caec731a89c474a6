"""The outlines of a slide's nodes, and what comes of a person's edits to them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import shapely

from napari_her2.assays.metastasis.stored import NodeFacts, Sectioning, Segmentation
from napari_her2.cases.edits import Edit
from napari_her2.errors import Her2Error
from napari_her2.geometry.regions import polygons, valid_area
from napari_her2.geometry.units import area_mm2
from napari_her2.guidelines.nodes import LEAST_NODE_MM2

_MOSTLY = 0.5
_SLIVER_UM = 400  # what a new outline leaves of an old one is no node if it is narrower
_CUT_PX = 0.5


@dataclass(frozen=True, eq=False)
class Section:
    """The cut surface of one node, in level-0 pixels. It has several parts where it is torn or was merged."""

    outline: shapely.Geometry
    facts: NodeFacts = field(default_factory=NodeFacts)


def sections_of(runs: Sequence[Segmentation], edits: Iterable[Edit[Any]], mpp: float) -> tuple[Section, ...]:
    """Those that the runs found with the edits applied, from left to right."""
    sections = [Section(node.outline) for run in runs for node in run.outcome.nodes or ()]
    for edit in edits:
        sections = [rest for section in sections if (rest := _beyond(section, edit.area, mpp))]
        sections += map(Section, shapely.get_parts(edit.outline), edit.details.nodes)
    return tuple(sorted(sections, key=lambda section: section.outline.centroid.coords[0]))


def replacing(kind: str, old: Iterable[Section], new: Sequence[Section], **details: Any) -> Edit[Sectioning]:
    """The edit that puts some sections in the place of others, whatever a later run finds there."""
    area = shapely.union_all([section.outline for section in (*old, *new)])
    outline = shapely.GeometryCollection([section.outline for section in new])
    return Edit(kind, Sectioning(nodes=tuple(section.facts for section in new), **details), area, outline)


def covered(sections: Iterable[Section], outline: shapely.Geometry) -> list[Section]:
    """The sections that a drawn outline is meant to replace."""
    return [section for section in sections if (section.outline & outline).area > _MOSTLY * section.outline.area]


def split(sections: Iterable[Section], line: shapely.Geometry) -> tuple[Section, list[Section]]:
    """The section that a line runs across or between the parts of, and what lies on either side of the line."""
    for section in sorted(sections, key=lambda each: -(each.outline.convex_hull & line).length):
        sides = polygons(section.outline.convex_hull - line.buffer(_CUT_PX))
        parts = sorted((valid_area(section.outline, side) for side in sides), key=lambda part: -part.area)
        if len(parts := [part for part in parts if part.area > section.outline.area / 100]) > 1:
            return section, [Section(parts[0], NodeFacts(name=section.facts.name)), *map(Section, parts[1:])]
    raise Her2Error("Draw the line right across the node to split.")


def merged(sections: Sequence[Section]) -> Section:
    """One section made of several, with the first name that they have and the furthest extension stated."""
    name = next((section.facts.name for section in sections if section.facts.name), None)
    stated = [section.facts for section in sections if section.facts.extension]
    facts = max(stated, key=lambda each: each.extension.rank if each.extension else 0, default=NodeFacts())
    changes = {"name": name, "merged": True, "nodule": False, "confirmed_with": None, "by_cells": None}
    return Section(shapely.union_all([section.outline for section in sections]), facts.model_copy(update=changes))


def _beyond(section: Section, area: shapely.Geometry, mpp: float) -> Section | None:
    """What an edit leaves of a section: nothing, unless that is most of it or could be a node itself."""
    if not section.outline.intersects(area):
        return section
    rest = valid_area(section.outline - area)
    if rest.area <= _MOSTLY * section.outline.area:
        radius = _SLIVER_UM / 2 / mpp
        rest = valid_area(rest.buffer(-radius).buffer(radius), rest)
        if area_mm2(rest.area, mpp) < LEAST_NODE_MM2:
            return None
    return Section(rest, section.facts)
