"""Reading a file of outlines for a slide, as corrections or as a region to analyse."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import shapely
from defusedxml import ElementTree

from napari_her2.annotations.outline import Outline, without_exclusions
from napari_her2.annotations.qupath import parse_geojson
from napari_her2.annotations.xml import parse_asap, parse_imagescope
from napari_her2.errors import MALFORMED, AnnotationError, UnknownClassError, flaw, reason
from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import polygons, valid_area

MAX_BYTES = 256 * 2**20
UNNAMED = "unnamed"
_FORMATS = "QuPath GeoJSON, ASAP XML or ImageScope XML"


class Meaning(StrEnum):
    TUMOUR = "tumour"
    NOT_TUMOUR = "not tumour"
    SKIP = "skip"


_KNOWN = {
    Meaning.TUMOUR: r"_[01]|tumou?rs?|(micro|macro)?metastas[ie]s|malignant|carcinoma|cancer|itc",
    Meaning.NOT_TUMOUR: r"_2|negative|normal|benign|exclusions?|excluded?|no[tn]?[ _-]tumou?r",
    Meaning.SKIP: r"candidate|analysed region|not analysed",  # written by our own export
}


@dataclass(frozen=True)
class Corrections:
    area: shapely.Geometry
    """All that the file speaks for."""
    tumour: shapely.Geometry
    counts: dict[Meaning, int]

    def summary(self) -> str:
        tumour, other, skipped = (self.counts[meaning] for meaning in Meaning)
        return f"Outlines read: {tumour} as tumour, {other} as not tumour, {skipped} skipped."


def read_outlines(path: Path, origin: tuple[int, int] = (0, 0)) -> list[Outline]:
    """Every outline that has an area, in level-0 pixels. `origin` is the corner of the slide's scanned part."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise AnnotationError(f"{path.name} is larger than the limit of {MAX_BYTES // 2**20} MB for outlines.")
        outlines = [Outline(outline.name.strip(), valid_area(outline.region)) for outline in _parse(path, origin)]
    except OSError as error:
        raise AnnotationError(f"{path} cannot be read: {reason(error)}.") from error
    except (*MALFORMED, SyntaxError, shapely.errors.ShapelyError) as error:
        raise AnnotationError(f"{path.name} is damaged, or is not {_FORMATS} ({flaw(error)}).") from error
    if not (areas := [outline for outline in outlines if outline.region.area]):
        raise AnnotationError(f"{path.name} holds no outline of an area; points, lines and rulers are not used.")
    return areas


def read_region(path: Path, canvas: Box, origin: tuple[int, int]) -> shapely.Geometry:
    """All that is outlined, of whatever class, less the exclusions."""
    outlines = read_outlines(path, origin)
    exclusions = [outline.region for outline in outlines if _known(outline.name) is Meaning.NOT_TUMOUR]
    regions = [outline.region for outline in outlines if _known(outline.name) is not Meaning.NOT_TUMOUR]
    if not regions:
        raise AnnotationError(f"{path.name} holds only exclusions, and no region to analyse.")
    _check_fit(path, regions, canvas)
    return valid_area(shapely.union_all(without_exclusions(regions, exclusions)), shapely.box(*canvas))


def read_corrections(
    path: Path, canvas: Box, origin: tuple[int, int], meanings: Mapping[str, Meaning | None] | None = None
) -> Corrections:
    """Sort outlines by class; `meanings` explains further class names, and None there has one asked about.

    Outlines without a class are tumour if the file has nothing else but exclusions, and else are asked about.
    """
    outlines = read_outlines(path, origin)
    given = {name.casefold(): meaning and Meaning(meaning) for name, meaning in (meanings or {}).items()}
    if all(not outline.name or _known(outline.name) is Meaning.NOT_TUMOUR for outline in outlines):
        given.setdefault(UNNAMED, Meaning.TUMOUR)
    names = [outline.name or UNNAMED for outline in outlines]
    meant = [given.get(name.casefold()) or _known(name) for name in names]
    if unknown := sorted({name for name, meaning in zip(names, meant, strict=True) if meaning is None}):
        listed = ", ".join(f"'{name}'" for name in unknown[:10]) + " and more" * (len(unknown) > 10)
        raise UnknownClassError(
            f"{path.name} has outlines of unknown meaning ({listed}): name each with --tumour, --not-tumour or --skip.",
            unknown,
        )
    regions = {kind: [o.region for o, m in zip(outlines, meant, strict=True) if m is kind] for kind in Meaning}
    tumour, exclusions = regions[Meaning.TUMOUR], regions[Meaning.NOT_TUMOUR]
    if not tumour + exclusions:
        raise AnnotationError(f"Every outline in {path.name} is of a class that is skipped.")
    _check_fit(path, tumour + exclusions, canvas)
    # A hole in an outline of tumour says that there is no tumour in the hole.
    filled = shapely.polygons(shapely.get_exterior_ring(polygons(tumour))) if tumour else []
    return Corrections(
        shapely.union_all([*filled, *exclusions]),
        shapely.union_all(without_exclusions(tumour, exclusions)),
        {kind: len(members) for kind, members in regions.items()},
    )


def _parse(path: Path, origin: tuple[int, int]) -> list[Outline]:
    content = path.read_bytes()
    if not content:
        raise AnnotationError(f"{path.name} is empty.")
    if not re.match(rb"[^{\[]*?<", content):
        return parse_geojson(content, origin)
    root = ElementTree.fromstring(content)
    if any(root.find(f".//{tag}//{tag}") is not None for tag in ("Annotation", "Region")):
        raise ValueError("one annotation is written inside another")
    if root.tag == "ASAP_Annotations":
        return parse_asap(root)
    if root.tag == "Annotations" and root.find(".//V") is not None:
        raise AnnotationError(f"{path.name} holds HALO annotations, which are not read: export them as GeoJSON.")
    if root.tag == "Annotations":
        return parse_imagescope(root)
    raise AnnotationError(f"{path.name} is XML of another kind than ASAP's or ImageScope's.")


def _known(name: str) -> Meaning | None:
    return next((meaning for meaning, pattern in _KNOWN.items() if re.fullmatch(pattern, name, re.IGNORECASE)), None)


def _check_fit(path: Path, regions: list[shapely.Geometry], canvas: Box) -> None:
    """A hand may stray over the edge, but an outline that is mostly beyond it was drawn on another slide."""
    frame = shapely.box(*canvas)
    inside = shapely.area(shapely.intersection(regions, frame))
    astray = (inside < shapely.area(regions) / 2) & ~shapely.covers(regions, frame)
    if astray.any():
        raise AnnotationError(
            f"{path.name} has outlines outside this slide ({astray.sum()} of {len(regions)}), "
            "so it seems to belong to another."
        )
