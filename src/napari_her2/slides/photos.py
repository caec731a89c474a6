"""Camera images, which are decoded whole, and TIFF in a colour model that needs converting."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, ImageFile, Jpeg2KImagePlugin, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from napari_her2.errors import SlideError
from napari_her2.slides.arrays import slide_from_arrays
from napari_her2.slides.calibration import mpp_from_resolution
from napari_her2.slides.limits import check_size
from napari_her2.slides.slide import Slide


def _heif(path: Path) -> ImageFile.ImageFile:
    try:
        from pi_heif import HeifImageFile
    except ImportError as error:
        raise SlideError(
            f"{path.name} is HEIC, which needs napari-her2's 'heic' extra: install that, or save it as JPEG."
        ) from error
    photo: ImageFile.ImageFile = HeifImageFile(path)
    return photo


# Pillow's own `open` applies a size limit for the web, which can only be lifted for the whole process.
_READERS: dict[bytes, Callable[[Path], ImageFile.ImageFile]] = {
    rb"\xff\xd8": JpegImagePlugin.JpegImageFile,
    rb"\x89PNG": PngImagePlugin.PngImageFile,
    rb"BM": BmpImagePlugin.BmpImageFile,
    rb"II|MM": TiffImagePlugin.TiffImageFile,
    rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51": Jpeg2KImagePlugin.Jpeg2KImageFile,
    rb"....ftyp(he[iv][cxms]|mif1)": _heif,
}


def _reader(start: bytes) -> Callable[[Path], ImageFile.ImageFile] | None:
    """The reader of a file that begins with these bytes, if it is a camera image."""
    return next((reader for magic, reader in _READERS.items() if re.match(magic, start, re.DOTALL)), None)


def open_photo(path: Path) -> Slide:
    """Decode a camera image whole, and return it as a slide of one level."""
    with path.open("rb") as file:
        if (reader := _reader(file.read(12))) is None:
            raise SlideError(f"{path.name} is not a slide or an image in a format that can be read.")
    with reader(path) as photo:
        check_size(path.name, *photo.size, piece_bytes=photo.width * photo.height * len(photo.getbands()))
        if photo.format == "PNG" and photo.mode in ("RGB", "RGBA"):
            pixels = imagecodecs.png_decode(path.read_bytes())  # Pillow would cut 16-bit colour to 8
        elif photo.format == "JPEG2000" and photo.mode in ("RGB", "RGBA"):
            pixels = imagecodecs.jpeg2k_decode(path.read_bytes())
        elif photo.mode in ("RGB", "L", "I", "I;16", "F"):
            pixels = np.asarray(photo)
        else:
            pixels = np.asarray(photo.convert("RGBA" if photo.has_transparency_data else "RGB"))
        mpp = mpp_from_resolution(photo.info.get("dpi", (0, 0)), "inch")
        slide = slide_from_arrays(path, str(photo.format), [np.atleast_3d(pixels)], "YXS", mpp, colour=True)
        return replace(slide, icc_profile=photo.info.get("icc_profile"))
