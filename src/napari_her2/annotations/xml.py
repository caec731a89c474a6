"""The XML of ASAP and of ImageScope."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.affinity import scale

from napari_her2.annotations.outline import Outline, drawn_area, without_exclusions

_ASAP_AREAS = ("polygon", "spline", "rectangle")
_FREEHAND, _RECTANGLE, _ELLIPSE = "0", "1", "2"
"""ImageScope's other types are arrows, rulers and plots."""


def parse_asap(root: Element) -> list[Outline]:
    """A spline is taken as the polygon through its control points, as ASAP's own masks take it."""
    outlines = []
    for annotation in root.iter("Annotation"):
        corners = sorted(annotation.iter("Coordinate"), key=lambda corner: int(corner.get("Order", 0)))
        if annotation.get("Type", "").lower() in _ASAP_AREAS and len(corners) > 2:
            group = annotation.get("PartOfGroup", "")
            outlines.append(Outline("" if group == "None" else group, drawn_area(shapely.Polygon(_points(corners)))))
    return outlines


def parse_imagescope(root: Element) -> list[Outline]:
    """Regions of the negative pen are holes in their own layer; one that cuts nothing there is an exclusion."""
    layers = [(layer, areas) for layer in root.iter("Annotation") if (areas := _areas(layer))]
    positive = [layer for layer, areas in layers if any(region.get("NegativeROA") != "1" for region, _ in areas)]
    outlines = []
    for layer, areas in layers:
        holes = [area for region, area in areas if region.get("NegativeROA") == "1"]
        drawn = [(region, area) for region, area in areas if region.get("NegativeROA") != "1"]
        # Several layers without names differ by colour, whose meaning has to be asked for.
        unnamed = f"layer {layer.get('Id')}" if len(positive) > 1 else ""
        for (region, _), area in zip(drawn, without_exclusions((area for _, area in drawn), holes), strict=True):
            outlines.append(Outline(layer.get("Name") or region.get("Text") or unnamed, area))
        outlines += [
            Outline("exclusion", hole) for hole in holes if not any(hole.intersects(area) for _, area in drawn)
        ]
    return outlines


def _areas(layer: Element) -> list[tuple[Element, shapely.Geometry]]:
    areas = []
    for region in layer.iter("Region"):
        points, kind = _points(region.iter("Vertex")), region.get("Type", _FREEHAND)
        if kind in (_RECTANGLE, _ELLIPSE) and len(points) == 2:
            area = drawn_area(shapely.box(*points[0], *points[1]))
            if kind == _ELLIPSE and area.area:
                centre, radii = np.mean(points, axis=0), np.ptp(points, axis=0) / 2
                area = scale(shapely.Point(centre).buffer(1, quad_segs=32), *radii)
            areas.append((region, area))
        elif kind in (_FREEHAND, _RECTANGLE, _ELLIPSE) and len(points) > 2:
            areas.append((region, drawn_area(shapely.Polygon(points))))
    return areas


def _points(corners: Iterable[Element]) -> list[list[float]]:
    # Both programs write decimal commas under some regional settings, and never group digits.
    return [[float(corner.attrib[axis].replace(",", ".")) for axis in "XY"] for corner in corners]
