"""The XML of ASAP, of ImageScope and of NDP.view."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.affinity import scale

from napari_her2.annotations.outline import Outline, drawn_area, without_exclusions
from napari_her2.annotations.strokes import Stroke, is_open, join_strokes
from napari_her2.errors import AnnotationError
from napari_her2.geometry.frames import Frame
from napari_her2.geometry.regions import within_reach

_ASAP_AREAS = ("polygon", "spline", "rectangle")
_FREEHAND, _RECTANGLE, _ELLIPSE = "0", "1", "2"
"""ImageScope's other types are arrows, rulers and plots."""
_NO_LABEL = re.compile(r"(annotation|region)?[\W\d_]*([uµμm]m[2²]?)?", re.IGNORECASE)
"""A running number or a measurement, which says nothing of what is outlined."""


class _Region(NamedTuple):
    label: str
    negative: bool
    area: shapely.Geometry


def parse_asap(root: Element) -> list[Outline]:
    """Read ASAP's outlines. A spline is the polygon through its control points, as in ASAP's own masks."""
    outlines = []
    for annotation in root.iter("Annotation"):
        corners = sorted(annotation.iter("Coordinate"), key=lambda corner: int(corner.get("Order", 0)))
        if annotation.get("Type", "").lower() in _ASAP_AREAS and len(corners) > 2:
            group = annotation.get("PartOfGroup", "")
            name = _label(annotation.get("Name", "")) if group in ("", "None") else group
            outlines.append(Outline(name, drawn_area(shapely.Polygon(_points(corners)))))
    return outlines


def parse_imagescope(root: Element) -> list[Outline]:
    """Read ImageScope's outlines. Each is named by its own label, or else by its layer.

    Regions of the negative pen are holes in their own layer; one that cuts nothing there is an exclusion.
    """
    layers = [(layer, regions) for layer in root.iter("Annotation") if (regions := _regions(layer))]
    positive = [layer for layer, regions in layers if not all(region.negative for region in regions)]
    outlines = []
    for layer, regions in layers:
        holes = [region.area for region in regions if region.negative]
        drawn = [region for region in regions if not region.negative]
        # Several layers without names differ by colour, whose meaning has to be asked for.
        unnamed = f"layer {layer.get('Id')}" if len(positive) > 1 else ""
        for region, area in zip(drawn, without_exclusions((region.area for region in drawn), holes), strict=True):
            outlines.append(Outline(region.label or layer.get("Name") or unnamed, area))
        outlines += [
            Outline("exclusion", hole) for hole in holes if not any(hole.intersects(region.area) for region in drawn)
        ]
    return outlines


def parse_ndpa(root: Element, frame: Frame) -> list[Outline]:
    """Read NDP.view's outlines, which are in nanometres from the middle of the glass. Each is named by its title."""
    if frame.centre_nm is None or frame.mpp is None:
        raise AnnotationError(
            "its outlines are placed on the glass, so they fit only the NDPI file that they were drawn on"
        )
    marks = [(state, mark) for state in root.iter("ndpviewstate") for mark in state.iter("annotation")]
    areas = [(state, mark, _ndpa_area(mark)) for state, mark in marks]
    colours = {mark.get("color") for _, mark, area in areas if area.area}
    outlines, scale_nm, middle = [], 1000 * frame.mpp, np.divide(frame.canvas[2:], 2)
    for state, mark, area in areas:
        area = shapely.transform(area, lambda nm: (nm - frame.centre_nm) / scale_nm + middle)
        unnamed = f"colour {mark.get('color')}" if len(colours) > 1 else ""  # whose meaning has to be asked for
        outlines.append(Outline(_label(state.findtext("title", "")) or unnamed, drawn_area(area)))
    return outlines


def _ndpa_area(mark: Element) -> shapely.Geometry:
    """Empty for a pin, an arrow, a ruler or an open line."""

    def numbers(holder: Element, *names: str) -> list[float]:
        return [float(holder.findtext(name, "").replace(",", ".")) for name in names]

    if mark.get("type") == "circle":
        x, y, radius = numbers(mark, "x", "y", "radius")
        return within_reach(shapely.Point(x, y)).buffer(radius, quad_segs=32)
    points = [numbers(point, "x", "y") for point in mark.iter("point")]
    closed = len(points) > 2 and (mark.findtext("closed") != "0" or not is_open(np.array(points)))
    return shapely.Polygon(points if closed else None)


def _regions(layer: Element) -> list[_Region]:
    regions = []
    strokes: dict[bool, list[tuple[str, Stroke]]] = {}
    for element in layer.iter("Region"):
        points, kind = _points(element.iter("Vertex")), element.get("Type", _FREEHAND)
        texts = [element.get("Text", ""), *(attribute.get("Value", "") for attribute in element.iter("Attribute"))]
        label, negative = next(filter(None, map(_label, texts)), ""), element.get("NegativeROA") == "1"
        if kind not in (_FREEHAND, _RECTANGLE, _ELLIPSE) or len(points) < 2:
            continue
        if kind == _FREEHAND and is_open(stroke := np.array(within_reach(shapely.LineString(points)).coords)):
            strokes.setdefault(negative, []).append((label, stroke))
        elif len(points) > 2:
            regions.append(_Region(label, negative, drawn_area(shapely.Polygon(points))))
        else:
            area = drawn_area(shapely.box(*points[0], *points[1]))
            if kind == _ELLIPSE and area.area:
                centre, radii = np.mean(points, axis=0), np.ptp(points, axis=0) / 2
                area = scale(shapely.Point(centre).buffer(1, quad_segs=32), *radii)
            regions.append(_Region(label, negative, area))
    for negative, labelled in strokes.items():
        for members, outline in join_strokes([stroke for _, stroke in labelled]):
            if len(labels := {labelled[index][0] for index in members} - {""}) > 1:
                raise AnnotationError(f"open strokes with different labels meet ({', '.join(sorted(labels))})")
            regions.append(_Region("".join(labels), negative, drawn_area(outline)))
    return regions


def _label(text: str) -> str:
    return "" if _NO_LABEL.fullmatch(text.strip()) else text


def _points(corners: Iterable[Element]) -> list[list[float]]:
    # Both programs write decimal commas under some regional settings, and never group digits.
    return [[float(corner.attrib[axis].replace(",", ".")) for axis in "XY"] for corner in corners]
