"""Choosing the reader that loses nothing, by a file's content."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from napari_her2.errors import Her2Error, SlideError
from napari_her2.slides.channels import stack_channels
from napari_her2.slides.identity import stamps_of
from napari_her2.slides.omezarr import is_zarr, open_ome_zarr
from napari_her2.slides.photos import READERS, open_photo
from napari_her2.slides.slide import Slide
from napari_her2.slides.tiff import open_tiff
from napari_her2.slides.vendors import detect_vendor, open_vendor_slide

# Without a handler, tifffile's notes on odd files would be printed beside the one sentence that matters.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

SlidePath = str | PathLike[str]

_EXTENSIONS = """.svs .tif .tiff .btf .tf8 .qptiff .ndpi .vms .vmu .mrxs .scn .bif .svslide .czi .dcm
.jpg .jpeg .png .bmp"""
SLIDE_EXTENSIONS = _EXTENSIONS.split()
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PLAIN_TIFF_VENDORS = (None, "generic-tiff", "aperio", "philips")
"""Their tiles lie on a plain grid. tifffile reads them faster than OpenSlide, and keeps channels and depth."""


def open_slide(path: SlidePath | Sequence[SlidePath], mpp: float | None = None) -> Slide:
    """Open a slide lazily. Several paths are the channels of one image; `mpp` overrides the file's pixel size."""
    paths = [path] if isinstance(path, str | PathLike) else path
    slides = [_open(Path(each).absolute()) for each in paths]
    if not slides:
        raise SlideError("No file was given to open.")
    slide = slides[0] if len(slides) == 1 else stack_channels(slides)
    return replace(slide, file_mpp=slide.mpp, stamps=stamps_of(slide.content or slide.paths)).with_mpp(mpp)


def is_slide_folder(folder: Path) -> bool:
    """Whether a folder is itself one slide (OME-Zarr, MRXS data or DICOM), by a quick look that opens no slide."""
    files = itertools.islice((path for path in folder.iterdir() if path.is_file()), 20)
    return is_zarr(folder) or (folder / "Slidedat.ini").is_file() or "dicom" in map(detect_vendor, files)


def _open(path: Path) -> Slide:
    try:
        return _open_folder(path) if path.is_dir() else _open_file(path)
    except Her2Error:
        raise
    except FileNotFoundError as error:
        raise SlideError(f"There is no file or folder at {error.filename or path}.") from error
    except PermissionError as error:
        raise SlideError(f"You do not have permission to read {path.name}.") from error
    except Exception as error:  # parsers of damaged files fail in every way there is
        cause = str(error).rstrip(".") or type(error).__name__
        raise SlideError(f"{path.name} is cut short or damaged ({cause}).") from error


def _open_folder(folder: Path) -> Slide:
    if is_zarr(folder):
        return open_ome_zarr(folder)
    index = folder.with_name(folder.name + ".mrxs")
    if index.is_file():
        return _open_file(index)
    slides = (open_vendor_slide(path) for path in sorted(folder.iterdir()) if detect_vendor(path) == "dicom")
    if (first := next(slides, None)) is None:
        raise SlideError(f"The folder {folder.name} holds neither a DICOM slide nor an OME-Zarr image.")
    if any(slide.series != first.series for slide in slides):
        raise SlideError(f"The folder {folder.name} holds several DICOM slides: open a file of the one you want.")
    return replace(first, paths=(folder,), content=first.paths)


def _open_file(path: Path) -> Slide:
    with path.open("rb") as file:
        start = file.read(132)
    if not start:
        raise SlideError(f"{path.name} is empty.")
    vendor = detect_vendor(path)
    if path.suffix.lower() == ".mrxs" and vendor is None:
        # An MRXS file is itself a JPEG preview, which must not pass for the slide.
        if (path.with_suffix("") / "Slidedat.ini").is_file():
            raise SlideError(f"{path.name} can only be read when its extension is .mrxs in small letters.")
        raise SlideError(f"{path.name} needs its data folder '{path.stem}', with Slidedat.ini in it, beside it.")
    if vendor not in _PLAIN_TIFF_VENDORS:
        return open_vendor_slide(path)
    if start[128:] == b"DICM":
        raise SlideError(f"{path.name} is a DICOM file but not a whole-slide image, or it is damaged.")
    if start.startswith(_TIFF):
        return open_tiff(path)
    if start[:2] in READERS:
        return open_photo(path)
    raise SlideError(f"{path.name} is not a slide or an image in a format that can be read.")
