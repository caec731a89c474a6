"""Outlined nuclei as something to train on."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_her2.networks.loss import soft_weights
from napari_her2.stains.counterstain import NUCLEUS_PIXELS, counterstain_view
from napari_her2.training.fields import Field

ZOOM_SPREAD = 0.25
_BORDER = 0.33
"""Of the way from a nucleus's outline to its middle."""
_CONTACT_WEIGHT = 2.0


def typical_width(labels: NDArray[np.integer]) -> float:
    areas = np.bincount(labels.ravel())[1:]
    return float(2 * np.sqrt(np.median(areas[areas > 0]) / np.pi)) if areas.any() else NUCLEUS_PIXELS


def at_model_scale(
    pixels: NDArray[Any], labels: NDArray[np.integer], width: float | None = None
) -> tuple[NDArray[Any], NDArray[np.int32]]:
    zoom = NUCLEUS_PIXELS / (width or typical_width(np.maximum(labels, 0)))
    pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    resized = cv2.resize(labels.astype(np.float32), pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return pixels, resized.astype(np.int32)


def nuclei_field(pixels: NDArray[Any], labels: NDArray[np.integer]) -> Field:
    """From a counterstain or a bright-field picture at the model's scale, and each nucleus under its own number.

    The weights are the paper's soft weights, raised where two nuclei meet.
    """
    mask = np.zeros(labels.shape, np.uint8)
    for number, found in enumerate(ndimage.find_objects(labels), 1):
        if found:
            window = tuple(slice(max(0, side.start - 1), side.stop + 1) for side in found)
            own = labels[window] == number
            depth = cv2.distanceTransform(own.view(np.uint8), cv2.DIST_L2, 5) - 0.5
            mask[window][own] = np.where(depth > _BORDER * depth.max(), 1, 2)[own]
    numbers, reach = labels.astype(np.float32), np.ones((7, 7), np.uint8)
    contact = cv2.dilate(numbers, reach) > cv2.erode(np.where(labels > 0, numbers, np.float32(1e9)), reach)
    return Field(counterstain_view(pixels), mask, (soft_weights(labels) + _CONTACT_WEIGHT * contact).astype(np.float32))


def relight(view: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    """Vary a counterstain view's brightness, evenness, hue, focus and noise."""
    size = view.shape[1::-1]
    pixels: NDArray[Any] = view.astype(np.float32) / 170
    if not np.array_equal(view[..., 0], view[..., 2]):
        pixels = cv2.transform(pixels, np.eye(3) + random.normal(0, 0.07, (3, 3)))
    if random.random() < 0.5:
        pixels = np.maximum(pixels, 0) ** np.float32(np.exp(random.normal(0, 0.25)))
    if random.random() < 0.5:
        soft = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.5, 1.6))
        pixels += (soft - pixels) * random.uniform(-0.8, 1)
    if random.random() < 0.25:  # a thick section glows around whatever is bright
        glow = cv2.GaussianBlur(pixels, (0, 0), random.uniform(2.5, 5))
        pixels += (glow - 0.09) * random.uniform(0.2, 1)
    light = random.normal(-0.08, 0.3) + random.normal(0, 0.15, (3, 3))
    gain, haze = (
        cv2.resize(plane.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
        for plane in (np.exp(light), random.normal(0.02, 0.03, (4, 4)))
    )
    if random.random() < 0.4:
        grain = np.asarray(random.standard_normal(gain.shape, np.float32) * random.uniform(0, 0.12))
        haze = haze + cv2.GaussianBlur(grain, (0, 0), random.uniform(0.3, 1))
    pixels = (pixels - 0.09) * gain[..., None] + 0.09 + haze[..., None]
    return np.asarray(np.clip(pixels * 170, 0, 255), np.uint8)
