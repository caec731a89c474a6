"""Scanners' own formats, through OpenSlide."""

import threading
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
import openslide
from numpy.typing import NDArray
from PIL.ImageCms import PyCMSError

from napari_her2.errors import SlideError
from napari_her2.geometry.frames import Box
from napari_her2.slides import mrxs
from napari_her2.slides.calibration import stated_mpp
from napari_her2.slides.colour import blended
from napari_her2.slides.identity import own_files
from napari_her2.slides.level import Level, level_grid
from napari_her2.slides.limits import check_size
from napari_her2.slides.slide import RGB, Slide

_TILE = 512
_NAMES = {"mirax": "3DHISTECH MRXS", "dicom": "DICOM"}


def detect_vendor(path: Path) -> str | None:
    """OpenSlide's name for a file's format, or None if it does not know the format."""
    return openslide.OpenSlide.detect_format(path)


class _Handle:
    """After one error an OpenSlide handle fails for good, so a failed read gets a new one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self.slide = openslide.OpenSlide(path)
        self._steps = self.slide.level_downsamples
        self.ground = 0 if mrxs.is_fluorescence(self.slide.properties) else 255

    def close(self) -> None:
        self.slide.close()

    def decode(self, level: int, plane: int, box: Box) -> NDArray[np.uint8]:
        # OpenSlide shifts a level by fractions of a pixel according to where a read starts.
        pixels = np.empty((*box.shape, 3), np.uint8)
        for tile in (tile.clipped(box) for tile in box.tiles(_TILE)):
            pixels[tile.within(box)] = blended(self._read(level, tile), self.ground)
        return pixels

    def _read(self, level: int, box: Box) -> NDArray[np.uint8]:
        corner = (round(box.left * self._steps[level]), round(box.top * self._steps[level]))
        try:
            return np.asarray(self.slide.read_region(corner, level, (box.width, box.height)))
        except openslide.OpenSlideError:
            # The error may be another thread's; a handle that nobody else holds settles that.
            with self._lock:
                fresh = openslide.OpenSlide(self._path)
                try:
                    return np.asarray(fresh.read_region(corner, level, (box.width, box.height)))
                finally:
                    self.slide = openslide.OpenSlide(self._path)


def open_vendor_slide(path: Path, files: ExitStack) -> Slide:
    """Open a slide through OpenSlide, as 8-bit RGB."""
    try:
        handle = _Handle(path)
    except openslide.OpenSlideError as error:
        raise SlideError(f"{path.name} is damaged or of an unsupported kind (OpenSlide says: {error}).") from error
    files.callback(handle.close)
    source, vendor = handle.slide, handle.slide.properties["openslide.vendor"]
    stated = {key.removeprefix("openslide."): value for key, value in source.properties.items()}
    check_size(path.name, *source.dimensions)
    background = np.full(3, handle.ground, np.uint8)
    levels = [
        Level(level_grid(source.dimensions, size), partial(handle.decode, index), background, (_TILE, _TILE))
        for index, size in enumerate(source.level_dimensions)
    ]
    data = tuple(path.with_suffix("").glob("*.[dD][aA][tT]")) if vendor == "mirax" else ()
    bounds = profile = None
    with suppress(PyCMSError):  # a damaged profile leaves the stored colours
        profile = source.color_profile
    if "bounds-width" in stated:
        x, y, width, height = (int(stated[f"bounds-{key}"]) for key in ("x", "y", "width", "height"))
        bounds = Box(x, y, x + width, y + height).clipped(levels[0].grid.box)
    centre = [stated.get(f"hamamatsu.{axis}OffsetFromSlideCentre") for axis in "XY"]
    slide = Slide(
        (path,),
        _NAMES.get(vendor, vendor.capitalize()),
        tuple(levels),
        RGB,
        stated_mpp(stated.get("mpp-x"), stated.get("mpp-y")),
        objective=float(stated.get("objective-power", 0)) or None,
        bounds=bounds,
        icc_profile=profile.tobytes() if profile else None,
        content=tuple(own_files(data)),
        centre_nm=(float(centre[0]), float(centre[1])) if centre[0] and centre[1] else None,
        unread_planes=max(int(stated.get(key) or 1) for key in ("hamamatsu.NoLayers", "ventana.Z-layers")) - 1,
    )
    return mrxs.described(slide, stated) if vendor == "mirax" else slide
