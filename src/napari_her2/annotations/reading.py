"""Reading a file of outlines for a slide, as corrections or as a region to analyse."""

import gzip
import re
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import shapely
from defusedxml import ElementTree

from napari_her2.annotations.meanings import Meaning, Meanings, meanings_of
from napari_her2.annotations.outline import Outline, without_exclusions
from napari_her2.annotations.qupath import parse_geojson
from napari_her2.annotations.xml import parse_asap, parse_imagescope, parse_ndpa
from napari_her2.errors import MALFORMED, AnnotationError, fault, reason
from napari_her2.geometry.frames import Box, Frame
from napari_her2.geometry.regions import polygons, valid_area

MAX_BYTES = 256 * 2**20
_FORMATS = "QuPath GeoJSON, ASAP XML, ImageScope XML or NDPA"
_DAMAGE = (*MALFORMED, SyntaxError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, shapely.errors.ShapelyError)


@dataclass(frozen=True)
class Corrections:
    """What a file of outlines says about a slide, in level-0 pixels."""

    area: shapely.Geometry  # everything that the file says something about
    tumour: shapely.Geometry
    ignored: shapely.Geometry  # what is to be left out, tumour or not
    counts: Counter[Meaning]
    lines: int  # how many points, lines and rulers it holds, which are not used

    def summary(self) -> str:
        """Tell the user how many outlines were read with each meaning."""
        tumour, other, ignored, skipped = (self.counts[meaning] for meaning in Meaning)
        text = f"Outlines read: {tumour} as tumour, {other} as not tumour, {skipped} skipped"
        text += f", {ignored} cut out" * bool(ignored)
        return f"{text}." + f" Points and lines, which are not used: {self.lines}." * bool(self.lines)


def read_outlines(path: Path, frame: Frame) -> list[Outline]:
    """Every shape in a file, in level-0 pixels. A point, a line or a ruler has an empty region."""
    try:
        shapes = _parse(_content(path), frame)
        return [replace(shape, name=shape.name.strip(), region=valid_area(shape.region)) for shape in shapes]
    except AnnotationError as error:
        raise AnnotationError(f"{path.name} cannot be used: {error}.") from error
    except OSError as error:
        raise AnnotationError(f"{path} cannot be read: {reason(error)}.") from error
    except _DAMAGE as error:
        raise AnnotationError(f"{path.name} is damaged, or is not {_FORMATS} ({fault(error)}).") from error


def read_region(path: Path, frame: Frame, meanings: Meanings | None = None) -> shapely.Geometry:
    """The tumour that a file outlines, as an area to analyse."""
    region = valid_area(read_corrections(path, frame, meanings, as_region=True).tumour, shapely.box(*frame.canvas))
    if not region.area:
        raise AnnotationError(f"{path.name} holds only exclusions, and no region to analyse.")
    return region


def read_corrections(
    path: Path, frame: Frame, meanings: Meanings | None = None, as_region: bool = False
) -> Corrections:
    """Sort outlines by class; `meanings` explains further class names.

    With `as_region` the outlines choose what to analyse, and do not themselves become deposits.
    """
    shapes = read_outlines(path, frame)
    if not (outlines := [shape for shape in shapes if shape.region.area]):
        raise AnnotationError(f"{path.name} holds no outline of an area; points, lines and rulers are not used.")
    meant = meanings_of(outlines, meanings or {}, as_region, path.name)
    tumour, exclusions, ignored, _ = (
        [outline.region for outline, meaning in zip(outlines, meant, strict=True) if meaning is kind]
        for kind in Meaning
    )
    if not tumour + exclusions + ignored:
        raise AnnotationError(f"Every outline in {path.name} is of a class that is skipped.")
    _check_fit(path, tumour if as_region else tumour + exclusions + ignored, frame.canvas)
    # A hole in an outline of tumour says that there is no tumour in the hole.
    filled = shapely.polygons(shapely.get_exterior_ring(polygons(tumour))) if tumour else []
    drawn = shapely.union_all(without_exclusions(tumour, exclusions + ignored))
    return Corrections(
        shapely.union_all(without_exclusions([*filled, *exclusions], ignored)),
        drawn - shapely.union_all(ignored) if as_region else drawn,  # a deposit is kept even in an ignored part
        shapely.union_all(ignored),
        Counter(meant),
        len(shapes) - len(outlines),
    )


def _content(path: Path) -> bytes:
    """Read the file, unpacking it if need be: QuPath offers to export with gzip or zip."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open(_only_file(archive)) as member:
            content = member.read(MAX_BYTES + 1)
    else:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise AnnotationError(f"it is larger than the limit of {MAX_BYTES // 2**20} MB for outlines")
    if not content:
        raise AnnotationError("it is empty")
    return content


def _only_file(archive: zipfile.ZipFile) -> str:
    names = [info.filename for info in archive.infolist() if not info.is_dir()]
    names = [name for name in names if not PurePosixPath(name).name.startswith(".")]  # macOS adds these
    if any(name.lower().endswith(".roi") for name in names):
        raise AnnotationError("it holds ImageJ regions, which are not read: bring them into QuPath, and export GeoJSON")
    if len(names) != 1:
        raise AnnotationError(f"it holds {len(names)} files, and must hold one: unpack it")
    return names[0]


def _parse(content: bytes, frame: Frame) -> list[Outline]:
    if not re.match(rb"[^{\[]*?<", content):
        return parse_geojson(content, frame.origin)
    root = ElementTree.fromstring(content)
    if any(root.find(f".//{tag}//{tag}") is not None for tag in ("Annotation", "Region")):
        raise ValueError("one annotation is written inside another")
    if root.tag == "ASAP_Annotations":
        return parse_asap(root)
    if root.tag == "Annotations" and root.find(".//V") is not None:
        raise AnnotationError("it holds HALO annotations, which are not read: export them as GeoJSON")
    if root.tag == "Annotations":
        return parse_imagescope(root)
    if root.tag == "annotations":
        return parse_ndpa(root, frame)
    raise AnnotationError("it is XML of another kind than ASAP's, ImageScope's or NDP.view's")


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
