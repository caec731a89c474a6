"""Saving an image as a scanner would."""

from pathlib import Path

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray

_TILE = 256


def write_pyramid(path: Path, image: NDArray[np.uint8], mpp: float | None, description: str = "Synthetic") -> Path:
    """Write RGB as a tiled JPEG pyramid."""
    with tifffile.TiffWriter(path) as tiff:
        for level in range(max(1, (max(image.shape) // _TILE).bit_length())):
            step = 2**level
            whole = image[: image.shape[0] // step * step, : image.shape[1] // step * step]
            tiff.write(
                cv2.resize(whole, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA),
                tile=(_TILE, _TILE),
                compression="jpeg",
                compressionargs={"level": 80},
                resolution=(1e4 / (mpp * step),) * 2 if mpp else None,
                resolutionunit="centimeter" if mpp else None,
                subfiletype=int(level > 0),
                description=description,
                metadata=None,
            )
    return path
