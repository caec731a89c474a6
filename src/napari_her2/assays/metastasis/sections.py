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


def replacing(kind: str, old: Iterable[Section], new: Sequence[Section]) -> Edit[Sectioning]:
    """The edit that puts some sections in the place of others, whatever a later run finds there."""
    area = shapely.union_all([section.outline for section in (*old, *new)])
    outline = shapely.GeometryCollection([section.outline for section in new])
    return Edit(kind, Sectioning(nodes=tuple(section.facts for section in new)), area, outline)


def covered(sections: Iterable[Section], outline: shapely.Geometry) -> list[Section]:
    """The sections that a drawn outline is meant to replace."""
    return [section for section in sections if (section.outline & outline).area > _MOSTLY * section.outline.area]


def split(
    sections: Iterable[Section], line: shapely.Geometry, tumour: Sequence[shapely.Geometry]
) -> tuple[Section, list[Section]]:
    """The section that a line runs across or between the parts of, and what lies on either side of the line.

    The largest part keeps the name, and the one with most `tumour` what was said of that.
    """
    for section in sorted(sections, key=lambda each: -(each.outline.convex_hull & line).length):
        sides = polygons(section.outline.convex_hull - line.buffer(_CUT_PX))
        parts = sorted((valid_area(section.outline, side) for side in sides), key=lambda part: -part.area)
        if len(parts := [part for part in parts if part.area > section.outline.area / 100]) > 1:
            heir = max(parts, key=lambda part: shapely.area(shapely.intersection(part, tumour)).sum())
            facts = [section.facts if part is heir else NodeFacts(nodule=section.facts.nodule) for part in parts]
            names = [section.facts.name, *[None] * len(parts[1:])]
            return section, [
                Section(part, each.model_copy(update={"name": name, "merged": False, "confirmed_with": None}))
                for part, each, name in zip(parts, facts, names, strict=True)
            ]
    raise Her2Error("Draw the line right across the node to split.")


def merged(sections: Sequence[Section]) -> Section:
    """One section made of several, with their name, and the furthest extension and the highest count stated."""
    said = [NodeFacts(), *(section.facts for section in sections)]
    names = [each.name for each in said if each.name]
    if len({name.casefold() for name in names}) > 1:  # on another slide the lost name would stay a node of its own
        raise Her2Error(f"Those nodes are named {' and '.join(names)}: give them one name first, on every slide.")
    furthest = max(said, key=lambda each: each.extension.rank if each.extension else -1)
    highest = max(said, key=lambda each: each.by_cells.rank if each.by_cells else -1)
    facts = NodeFacts(
        name=next(iter(names), None),
        merged=True,
        extension=furthest.extension,
        suggested=furthest.suggested,
        by_cells=highest.by_cells,
        counted_mm2=highest.counted_mm2,
    )
    return Section(shapely.union_all([section.outline for section in sections]), facts)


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
