"""Choosing the reader that loses nothing, by a file's content."""

import itertools
import logging
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path, PureWindowsPath

from napari_her2.errors import Her2Error, SlideError
from napari_her2.slides.agreement import Reading, reconcile
from napari_her2.slides.channels import stack_channels
from napari_her2.slides.colour import from_ycc
from napari_her2.slides.czi import CZI_MAGIC, open_czi
from napari_her2.slides.dicom import is_dicom, open_dicom
from napari_her2.slides.identity import stamps_of
from napari_her2.slides.level import Level
from napari_her2.slides.omezarr import is_zarr, open_ome_zarr
from napari_her2.slides.photos import open_photo
from napari_her2.slides.planes import by_plane, stack_planes
from napari_her2.slides.refusals import refuse_if_known
from napari_her2.slides.slide import Slide
from napari_her2.slides.source import Source
from napari_her2.slides.tiff import open_tiff
from napari_her2.slides.vendors import detect_vendor, open_vendor_slide

# Without a handler, tifffile's notes on odd files would be printed beside the one sentence that matters.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

SlidePath = str | PathLike[str]

_EXTENSIONS = """.svs .tif .tiff .btf .tf8 .qptiff .ndpi .ndpis .vms .vmu .mrxs .scn .bif .svslide .czi .dcm
.jpg .jpeg .png .bmp .jp2 .j2k .heic .heif .vsi .isyntax .kfb"""
SLIDE_EXTENSIONS = _EXTENSIONS.split()
"""The last three are refused, but a person who chooses such a file must be told how to convert it."""

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_slide(path: SlidePath | Sequence[SlidePath], mpp: float | None = None) -> Slide:
    """Open a slide lazily. Several paths are one image's channels or planes; `mpp` overrides the pixel size."""
    paths = [path] if isinstance(path, str | PathLike) else path
    if not paths:
        raise SlideError("No file was given to open.")
    slide = _joined([Path(each).absolute() for each in paths])
    return replace(slide, file_mpp=slide.mpp, stamps=stamps_of(slide.content or slide.paths)).with_mpp(mpp)


def is_slide_folder(folder: Path) -> bool:
    """Whether a folder is itself one slide (OME-Zarr, MRXS data or DICOM), by a quick look that opens no slide."""
    files = itertools.islice((path for path in folder.iterdir() if path.is_file()), 20)
    return is_zarr(folder) or (folder / "Slidedat.ini").is_file() or "dicom" in map(detect_vendor, files)


def _joined(paths: list[Path]) -> Slide:
    if len(paths) == 1:
        return _open(paths[0])
    if (planes := by_plane(paths))[1:]:
        slide = stack_planes(slides := list(map(_joined, planes)))
    else:
        slide = stack_channels(slides := list(map(_open, paths)))
    return replace(
        slide,
        paths=tuple(path for each in slides for path in each.paths),
        content=tuple(file for each in slides for file in each.content or each.paths),
        series=None if planes[1:] else slide.series,
        closers=tuple(close for each in slides for close in each.closers),
        unread_planes=max(each.unread_planes for each in slides),
    )


def _open(path: Path) -> Slide:
    try:
        return _open_set(path) if path.suffix.lower() == ".ndpis" else _checked(Source(partial(_read, path)))
    except Her2Error:
        raise
    except FileNotFoundError as error:
        raise SlideError(f"There is no file or folder at {error.filename or path}.") from error
    except PermissionError as error:
        raise SlideError(f"You do not have permission to read {path.name}.") from error
    except Exception as error:  # parsers of damaged files fail in every way there is
        cause = str(error).rstrip(".") or type(error).__name__
        raise SlideError(f"{path.name} is cut short or damaged ({cause}).") from error


def _checked(source: Source) -> Slide:
    """The slide as its levels agree on it, read through a source that can be closed."""
    try:
        readings = reconcile(slide := source.slide)
    except SlideError:
        source.close()
        raise

    def level(index: int, stored: Level, reading: Reading) -> Level:
        decode = partial(source.decode, index)
        converted = (lambda plane, box: from_ycc(decode(plane, box))) if reading.is_ycc else decode
        return Level(reading.grid, converted, stored.background, stored.tile)

    return replace(slide, stored=tuple(map(level, itertools.count(), slide.stored, readings)), closers=(source.close,))


def _open_set(path: Path) -> Slide:
    """A Hamamatsu NDPIS file lists one NDPI file for each dye."""
    names = re.findall(rb"(?mi)^Image\d+ *= *(.*?\.ndpi)\s*$", path.read_bytes())
    if not names:
        raise SlideError(f"{path.name} lists no NDPI file.")
    slide = _joined([path.with_name(PureWindowsPath(name.decode(errors="replace")).name) for name in names])
    return replace(slide, paths=(path,), content=slide.content or slide.paths)


def _read(path: Path, files: ExitStack) -> Slide:
    if not path.is_dir():
        return _read_file(path, files)
    if is_zarr(path):
        return open_ome_zarr(path)
    if (index := path.with_name(path.name + ".mrxs")).is_file():
        return _read_file(index, files)
    if not any(map(is_dicom, path.iterdir())):
        raise SlideError(f"The folder {path.name} holds neither a DICOM slide nor an OME-Zarr image.")
    return open_dicom(path, files)


def _read_file(path: Path, files: ExitStack) -> Slide:
    with path.open("rb") as file:
        start = file.read(16)
    if not start:
        raise SlideError(f"{path.name} is empty.")
    refuse_if_known(path)
    if start.startswith(CZI_MAGIC):
        return open_czi(path, files)
    vendor = detect_vendor(path)
    if vendor == "dicom" or (is_dicom(path) and not start.startswith(_TIFF)):
        return open_dicom(path, files)
    if path.suffix.lower() == ".mrxs" and vendor is None:
        # An MRXS file is itself a JPEG preview, which must not pass for the slide.
        if (path.with_suffix("") / "Slidedat.ini").is_file():
            raise SlideError(f"{path.name} can only be read when its extension is .mrxs in small letters.")
        raise SlideError(f"{path.name} needs its data folder '{path.stem}', with Slidedat.ini in it, beside it.")
    if start.startswith(_TIFF):
        return open_tiff(path, files, vendor)
    return open_vendor_slide(path, files) if vendor else open_photo(path)
