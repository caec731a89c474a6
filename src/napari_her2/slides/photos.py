"""Camera images: JPEG, PNG, BMP, and TIFF in a colour model that needs converting."""

from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, ImageFile, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from napari_her2.slides.arrays import slide_from_arrays
from napari_her2.slides.calibration import mpp_from_resolution
from napari_her2.slides.limits import check_size
from napari_her2.slides.slide import Slide

# Pillow's own `open` applies a size limit for the web, which can only be lifted for the whole process.
READERS: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"\x89P": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"II": TiffImagePlugin.TiffImageFile,
    b"MM": TiffImagePlugin.TiffImageFile,
}


def open_photo(path: Path) -> Slide:
    """Decode a camera image whole, and return it as a slide of one level."""
    with path.open("rb") as file:
        reader = READERS[file.read(2)]
    with reader(path) as photo:
        check_size(path.name, *photo.size, piece_bytes=photo.width * photo.height * len(photo.getbands()))
        if photo.format == "PNG" and photo.mode in ("RGB", "RGBA"):
            pixels = imagecodecs.png_decode(path.read_bytes())  # Pillow would cut 16-bit colour to 8
        elif photo.mode in ("RGB", "L", "I", "I;16", "F"):
            pixels = np.asarray(photo)
        else:
            pixels = np.asarray(photo.convert("RGBA" if photo.has_transparency_data else "RGB"))
        mpp = mpp_from_resolution(photo.info.get("dpi", (0, 0)), "inch")
        slide = slide_from_arrays(path, str(photo.format), [np.atleast_3d(pixels)], "YXS", mpp, colour=True)
        return replace(slide, icc_profile=photo.info.get("icc_profile"))
