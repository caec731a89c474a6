"""QuPath's GeoJSON. Its coordinates start at the corner of the scanned part of a slide, ours at the canvas's."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import shapely
from shapely.affinity import translate
from shapely.geometry import mapping, shape

from napari_her2.annotations.outline import Outline, drawn_area
from napari_her2.geometry.regions import valid_area
from napari_her2.writing import replacing

_PRECISION = 0.01


def parse_geojson(content: bytes, origin: tuple[int, int]) -> list[Outline]:
    return [Outline(name, translate(region, *origin)) for name, region in _features(json.loads(content))]


def _features(item: Any) -> Iterator[tuple[str, shapely.Geometry]]:
    if isinstance(item, list):
        for member in item:
            yield from _features(member)
    elif item["type"] == "FeatureCollection":
        yield from _features(item["features"])
    elif (geometry := item["geometry"] if item["type"] == "Feature" else item) is not None:
        properties = item.get("properties") or {}
        name = properties.get("classification") or properties.get("name") or ""
        if isinstance(name, dict):
            name = name.get("name") or ": ".join(name.get("names", []))
        kind = properties.get("objectType") or properties.get("object_type") or item.get("id")
        if not name and re.fullmatch(r"(Path)?(cell|detection|tile|tmaCore)(Object)?", str(kind), re.IGNORECASE):
            name = "unclassified detection"  # a program put it there, and nobody has called it tumour
        yield str(name), drawn_area(shapely.force_2d(shape(geometry)))


def feature(
    region: shapely.Geometry,
    origin: tuple[int, int],
    name: str,
    colour: tuple[int, int, int],
    measurements: dict[str, float],
    metadata: dict[str, str],
) -> dict[str, Any] | None:
    """An annotation that QuPath accepts, or None for a region too thin to have an area."""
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
    """`metadata` stands at the top as well, where a file without features still has it."""
    collection = {"type": "FeatureCollection", "metadata": metadata, "features": list(filter(None, features))}
    with replacing(path) as partial:
        partial.write_text(json.dumps(collection, allow_nan=False), "utf-8")
