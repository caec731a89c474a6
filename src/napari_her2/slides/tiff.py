"""TIFF and its dialects: which image of a file is the slide, and what is known of it."""

import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from defusedxml import ElementTree
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT, TiffFile, TiffPage, TiffPageSeries

from napari_her2.errors import SlideError
from napari_her2.slides import bif
from napari_her2.slides.arrays import slide_from_arrays
from napari_her2.slides.calibration import mpp_from_resolution, stated_mpp
from napari_her2.slides.colour import is_tint, white
from napari_her2.slides.limits import check_size
from napari_her2.slides.photos import open_photo
from napari_her2.slides.refusals import is_photograph, only_photographs
from napari_her2.slides.slide import Slide
from napari_her2.slides.tiff_pixels import TiffLevel
from napari_her2.slides.vendors import open_vendor_slide
from napari_her2.stains.dyes import dye_colour

_UNITS = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm", RESUNIT.MILLIMETER: "mm", RESUNIT.MICROMETER: "µm"}
_FORMATS = {
    "ome": "OME-TIFF",
    "svs": "Aperio",
    "qpi": "QPTIFF",
    "imagej": "ImageJ TIFF",
    "philips": "Philips",
    "ndpi": "Hamamatsu",
}
_PLAIN_VENDORS = (None, "generic-tiff", "aperio", "philips")
"""Their tiles lie on a plain grid. tifffile reads them faster than OpenSlide, and keeps channels and depth."""
_NDPI_OFFSETS, _NDPI_POWER, _PAGE_NAME = (65422, 65423), 65421, 285
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG2000)


def open_tiff(path: Path, files: ExitStack, vendor: str | None) -> Slide:
    """Open the largest scan in a TIFF file. `vendor` is OpenSlide's name for its dialect."""
    tiff = files.enter_context(TiffFile(path))
    tiff.filehandle.set_lock(True)  # the viewer and a run read from threads of their own
    if vendor in _PLAIN_VENDORS or (vendor == "ventana" and bif.is_from_dp_scanner(tiff)):
        return _read(path, tiff, files, vendor)
    if vendor == "leica":
        planes = len(set(re.findall(r"<dimension[^>]* z=.(\d+)", tiff.pages.first.description))) or 1
    else:
        planes = max(dict(zip(series.axes, series.shape, strict=True)).get("Z", 1) for series in tiff.series)
    if vendor == "hamamatsu" and (planes > 1 or tiff.pages.first.compression != COMPRESSION.JPEG):
        return _read(path, tiff, files, vendor)
    slide = open_vendor_slide(path, files)
    return replace(slide, unread_planes=max(slide.unread_planes, planes - 1))


def _read(path: Path, tiff: TiffFile, files: ExitStack, vendor: str | None) -> Slide:
    if not len(tiff.pages) or (not tiff.is_ndpi and _list_runs_past_end(tiff)):
        raise SlideError(f"{path.name} is cut short or damaged: its list of images is incomplete.")
    # Newer versions of tifffile divide this field, and fail on a decimal comma. We read it from the tag.
    tiff.pages.first.description = re.sub(r"(?<=\|)\s*AppMag", "Power", tiff.pages.first.description)
    if not (scans := [series for series in tiff.series if not _is_photograph(series)]):
        raise only_photographs(path)
    series = max(scans, key=_area)
    page = series.keyframe
    check_size(path.name, page.imagewidth, page.imagelength)
    _check_complete(path, series)
    if page.compression == COMPRESSION.APERIO_JP2000_YCBC and vendor == "aperio":
        return open_vendor_slide(path, files)  # only OpenSlide always converts these tiles to RGB
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise SlideError(f"{path.name} uses a compression that cannot be read (TIFF code {page.compression}).")
    mpp, names, objective = _describe(tiff, series)
    if _needs_conversion(tiff, page):
        return replace(open_photo(path), mpp=mpp)
    colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    fill = white(series.dtype) if colour else 0
    arrays = [TiffLevel(series, level, fill) for level in range(len(series.levels))]
    axes = series.axes
    if axes[1:] == "YX" and axes[0] != "C" and _are_dyes(labels := _plane_labels(tiff, series), series.shape[0]):
        axes, names = "CYX", labels
    slide = slide_from_arrays(path, _FORMATS.get(series.kind, "TIFF"), arrays, axes, mpp, names, colour=colour)
    others = sum(other is not series and not _is_reduced_copy(other, series) for other in scans)
    slide = replace(slide, objective=objective, icc_profile=page.iccprofile, other_scenes=slide.other_scenes + others)
    if tiff.is_ndpi:
        x, y = (page.tags.valueof(tag, 0) for tag in _NDPI_OFFSETS)
        return replace(slide, centre_nm=(x, y), objective=page.tags.valueof(_NDPI_POWER))
    return bif.stitched(slide, tiff, page) if vendor == "ventana" else slide


def _is_photograph(series: TiffPageSeries) -> bool:
    """Aperio, and those who copy it, say so in the second line of the description."""
    return any(map(is_photograph, [series.name, *series.keyframe.description.splitlines()[1:2]]))


def _plane_labels(tiff: TiffFile, series: TiffPageSeries) -> list[str]:
    if tiff.is_imagej:
        labels = np.atleast_1d((tiff.imagej_metadata or {}).get("Labels", [])).tolist()
        return [label.partition("\n")[0] for label in labels]
    return [plane.aspage().tags.valueof(_PAGE_NAME, "") for plane in series.pages[:8] if plane is not None]


def _are_dyes(labels: list[str], planes: int) -> bool:
    """ImageJ's "Images to Stack" makes slices of anything, so only their labels show them to be channels."""
    return len(labels) == planes == len({*map(dye_colour, labels)} - {None})


def _list_runs_past_end(tiff: TiffFile) -> bool:
    """Whether the list of images is cut short. tifffile would open such a file with the levels and planes left."""
    file = tiff.filehandle
    file.seek(tiff.pages.next_page_offset or 0)
    return int.from_bytes(file.read(tiff.tiff.offsetsize), "little" if tiff.byteorder == "<" else "big") >= file.size


def _area(series: TiffPageSeries) -> int:
    return series.keyframe.imagewidth * series.keyframe.imagelength


def _is_reduced_copy(other: TiffPageSeries, series: TiffPageSeries) -> bool:
    """A thumbnail without a name has the scan's shape. An OME image, or one with equal pixels, is a scan itself."""
    small, large = other.keyframe, series.keyframe
    same_shape = abs(small.imagelength - large.imagelength * small.imagewidth / large.imagewidth) <= 2
    same_pixels = _tagged_mpp(small) is not None and _tagged_mpp(small) == _tagged_mpp(large)
    return small.is_reduced or (same_shape and not same_pixels and other.kind != "ome" and _area(other) < _area(series))


def _tagged_mpp(page: TiffPage) -> float | None:
    return mpp_from_resolution(page.resolution, _UNITS.get(page.resolutionunit))  # type: ignore[call-overload]


def _check_complete(path: Path, series: TiffPageSeries) -> None:
    for page in (page for level in series.levels for page in level.pages):
        if page is None:
            raise SlideError(f"{path.name} lacks some of its planes: it is cut short, or a companion file is missing.")
        offsets, counts = page.dataoffsets, page.databytecounts
        last = offsets.index(max(offsets))
        # A Philips level may lack its last row of tiles, where nothing was scanned.
        too_few = len(offsets) < np.prod((page.keyframe or page).chunked) and series.kind != "philips"
        if too_few or offsets[last] + counts[last] > page.parent.filehandle.size:
            raise SlideError(f"{path.name} is cut short: part of its pixels is missing, so copy it again.")


def _needs_conversion(tiff: TiffFile, page: TiffPage) -> bool:
    """Whether the stored numbers are neither intensities nor RGB. In scientific files a palette only tints."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression not in _JPEG
    plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
    if page.colormap is not None and len(tiff.pages) == 1 and not (plain or is_tint(page.colormap)):
        return True
    return not (plain or tiff.is_ome or tiff.is_imagej)


def _describe(tiff: TiffFile, series: TiffPageSeries) -> tuple[float | None, list[str], float | None]:
    """The pixel size, the channels' names and the objective's power."""
    page = series.keyframe
    mpp = _tagged_mpp(page)
    if series.kind == "ome":
        images = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image/{*}Pixels")
        shape = (str(page.imagewidth), str(page.imagelength))
        pixels = next(p for p in images if (p.get("SizeX"), p.get("SizeY")) == shape)
        width, height = pixels.get("PhysicalSizeX"), pixels.get("PhysicalSizeY")
        names = [channel.get("Name") or channel.get("Fluor", "") for channel in pixels.findall("{*}Channel")]
        return (stated_mpp(width, height, pixels.get("PhysicalSizeXUnit", "µm")) if width else mpp), names, None
    # Other makers write Aperio's fields under their own name, and in their own encoding.
    description = page.tags.valueof(270, "")
    text = description.decode("latin-1") if isinstance(description, bytes) else description
    if fields := dict(re.findall(r"\|\s*(MPP|APPMAG)\s*=\s*(\d*[.,]?\d+(?:E[-+]?\d+)?)", text.upper())):
        objective = float(fields.get("APPMAG", "0").replace(",", ".")) or None
        return stated_mpp(fields.get("MPP"), None) or mpp, [], objective
    if series.kind == "philips":
        spacing = re.search(r"REPRESENTATION_SEQUENCE.*?PIXEL_SPACING[^>]*>([^<]*)", page.description, re.DOTALL)
        sides = re.findall(r"\d[\d.e-]*", spacing[1]) if spacing else []
        return (stated_mpp(sides[0], sides[-1], "mm") if sides else None), [], None
    if series.kind == "qpi":
        descriptions = [plane.aspage().description for plane in series.pages if plane is not None]
        return mpp, [ElementTree.fromstring(text).findtext("Name", "") for text in descriptions], None
    if tiff.is_imagej:
        metadata: dict[str, Any] = tiff.imagej_metadata or {}
        labels = np.atleast_1d(metadata.get("Labels", [])).tolist()[: metadata.get("channels", 1)]
        return (mpp_from_resolution(page.resolution, metadata["unit"]) if "unit" in metadata else mpp), labels, None
    return mpp, [], None
