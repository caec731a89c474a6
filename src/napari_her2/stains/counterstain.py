"""The counterstain of an ISH image, brought to one look whatever the microscope: bright nuclei on black."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.stains.recognition import looks_brightfield

NUCLEUS_PIXELS = 28  # the width of a typical nucleus in the images that a nuclei model sees
_SHRINK = 4  # the background is smooth, so it is measured on an image this many times smaller
_WINDOW = np.ones((4 * NUCLEUS_PIXELS // _SHRINK + 1,) * 2, np.uint8)
_BLACK, _TYPICAL = 16, 170  # grey levels of the background and of a typical nucleus, with room to vary on both sides
_STRAY_LIGHT = 0.015  # of the brightest value, added before the logarithm so that black stays finite
_NUCLEI_PERCENTILES = 97, 99.8  # the brightness of nuclei where they are many, and twice it where they are few
_LEAST_CONTRAST = {True: 0.06, False: 0.0}
"""An optical density that limits the gain in bright-field (True). Fluorescence has no unit: only its noise does."""


def counterstain_of(image: NDArray[Any]) -> NDArray[Any]:
    """Pick what shows the nuclei: a bright-field picture whole; of fluorescence, the only channel or the blue one."""
    pixels = np.atleast_3d(np.maximum(np.nan_to_num(image.astype(np.float32)), 0))
    white = 255 if image.dtype == np.uint8 else max(float(pixels.max()), 1e-9)
    coloured = pixels.shape[2] == 3 and not np.array_equal(pixels[..., 0], pixels[..., 2])
    if coloured and looks_brightfield(pixels.reshape(-1, 3), white):
        return np.asarray(pixels * np.float32(255 / white))
    return np.ascontiguousarray(pixels[..., -1])


def counterstain_view(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """Even out one fluorescence channel (y, x) or a bright-field picture (y, x, 3), already at the model's scale.

    A picture becomes optical densities, which keeps the hue that tells a pale nucleus from cytoplasm.
    """
    brightfield = pixels.ndim == 3
    stain: NDArray[Any] = pixels.astype(np.float32)
    if brightfield:
        # Enlarging overshoots below zero beside a black signal.
        stain = -cv2.log(np.maximum(stain + np.float32(1 + _STRAY_LIGHT * stain.max()), 1))
    height, width = stain.shape[:2]
    small = cv2.resize(stain, (-(-width // _SHRINK), -(-height // _SHRINK)), interpolation=cv2.INTER_AREA)
    # Without the padding, shading that deepens towards an edge would be taken for tissue.
    reach = len(_WINDOW)
    padded = cv2.copyMakeBorder(cv2.medianBlur(small, 3), reach, reach, reach, reach, cv2.BORDER_REPLICATE)
    background = cv2.blur(cv2.morphologyEx(padded, cv2.MORPH_OPEN, _WINDOW), _WINDOW.shape)[reach:-reach, reach:-reach]
    # Haematoxylin absorbs red, and the median passes over the signals.
    nuclei = cv2.medianBlur(cv2.extractChannel(small - background, 0), 3)
    noise = np.median(np.abs(np.diff(cv2.extractChannel(stain, 0)[::_SHRINK], axis=1, prepend=0)))
    usual, sparse = np.percentile(nuclei, _NUCLEI_PERCENTILES)
    contrast = max(usual, 0.5 * sparse, 4 * noise, _LEAST_CONTRAST[brightfield], 1e-9)
    stain -= cv2.resize(background, (width, height))
    view = np.clip(stain * np.float32((_TYPICAL - _BLACK) / contrast) + _BLACK, 0, 255).astype(np.uint8)
    return view if brightfield else np.asarray(cv2.cvtColor(view, cv2.COLOR_GRAY2RGB), np.uint8)
