"""QuPath's GeoJSON. Its coordinates start at the corner of the scanned part of a slide, ours at the canvas's."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely
from shapely.affinity import translate
from shapely.geometry import mapping, shape

from napari_her2.annotations.outline import Outline, drawn_area
from napari_her2.geometry.regions import valid_area
from napari_her2.writing import replacing

UNCLASSIFIED = "unclassified detection"
_DETECTION = re.compile(r"(Path)?(cell|detection|tile|tmaCore)(Object)?", re.IGNORECASE)
_PRECISION = 0.01  # pixels; exported coordinates are rounded to this


def parse_geojson(content: bytes, origin: tuple[int, int]) -> list[Outline]:
    """Read every object of a GeoJSON file, nested ones included, and move it by `origin` onto the canvas."""
    return [replace(each, region=translate(each.region, *origin)) for each in _outlines(json.loads(content))]


def _outlines(item: Any) -> Iterator[Outline]:
    if isinstance(item, list):
        for member in item:
            yield from _outlines(member)
        return
    if item["type"] == "FeatureCollection":
        yield from _outlines(item["features"])
        return
    properties = item.get("properties") or {}
    if (geometry := item.get("geometry") if item["type"] == "Feature" else item) is not None:
        name = properties.get("classification") or properties.get("name") or ""
        if isinstance(name, dict):
            name = name.get("name") or ": ".join(name.get("names", []))
        kind = properties.get("objectType") or properties.get("object_type") or item.get("id")
        detected = bool(_DETECTION.fullmatch(str(kind))) or "nucleusGeometry" in item
        region = drawn_area(shapely.force_2d(shape(geometry)))
        yield Outline(str(name) or UNCLASSIFIED * detected, region, detected)
    yield from _outlines(properties.get("childObjects") or item.get("childObjects") or [])


def feature(
    region: shapely.Geometry,
    origin: tuple[int, int],
    name: str,
    colour: tuple[int, int, int],
    measurements: dict[str, float],
    metadata: dict[str, str],
) -> dict[str, Any] | None:
    """Make an annotation that QuPath accepts, or None for a region too thin to have an area."""
    region = valid_area(shapely.set_precision(valid_area(translate(region, -origin[0], -origin[1])), _PRECISION))
    if region.is_empty:
        return None
    properties = {
        "objectType": "annotation",
        "classification": {"name": name, "color": list(colour)},
        "measurements": measurements,
        "metadata": metadata,
    }
    return {"type": "Feature", "geometry": mapping(region), "properties": properties}


def write_geojson(path: Path, features: Iterable[dict[str, Any] | None], metadata: dict[str, str]) -> None:
    """Write a feature collection. `metadata` stands at its top, so that even a file without features has it."""
    collection = {"type": "FeatureCollection", "metadata": metadata, "features": list(filter(None, features))}
    with replacing(path) as partial:
        partial.write_text(json.dumps(collection, allow_nan=False), "utf-8")
