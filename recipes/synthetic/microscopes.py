"""How nuclei and their signals look under a fluorescence or a bright-field microscope."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.training.augment import blurred, spread
from synthetic.texture import Plane, clouds, fibres

HAEMATOXYLIN = np.array([1.0, 0.72, 0.3], np.float32)
SILVER = np.array([1.0, 0.95, 0.92], np.float32)
FAST_RED = np.array([0.1, 1.0, 0.42], np.float32)
"""Optical densities in red, green and blue."""


def fluorescence(chromatin: Plane, red: Plane, green: Plane, width: float, random: np.random.Generator) -> Plane:
    """Red, green and blue light from 0 to about 1, for nuclei `width` pixels wide.

    It has haze, autofluorescent fibres and nuclei, bleed-through, uneven light and noise.
    """
    shape = chromatin.shape
    glow = np.clip(clouds(shape, 3 * width, random) + random.uniform(-0.5, 1), 0, None)
    glow *= 0.5 + fibres(shape, width / 5, random) * random.uniform(0, 1)
    dapi = spread(0.1, 0.7, random)
    haze = cv2.resize(blurred(chromatin[::4, ::4], width / 8), shape[::-1])
    nuclei = dapi * (chromatin + random.uniform(0, 0.5) * haze)
    probes = [plane * spread(0.25, 0.7, random) for plane in (red, green)]
    planes = [
        own + random.uniform(0, 0.18) * other + random.uniform(0, 0.5) * nuclei + random.uniform(0, 0.05) * glow
        for own, other in (probes, probes[::-1])
    ]
    planes.append(nuclei + random.uniform(0, 0.2) * probes[1] + random.uniform(0, 0.13) * dapi * glow)
    light = np.exp(random.uniform(0, 0.25) * clouds(shape, 8 * width, random))
    image = cv2.merge([(plane + random.uniform(0.01, 0.15)) * light for plane in planes])
    return np.asarray(image + random.uniform(0.002, 0.01) * random.standard_normal(image.shape, np.float32), np.float32)


def brightfield(
    chromatin: Plane,
    inside: NDArray[np.bool_],
    black: Plane,
    red: Plane,
    width: float,
    random: np.random.Generator,
    strengths: tuple[float, float] = (0.15, 1.1),
) -> Plane:
    """The same for a chromogenic slide: haematoxylin, silver and red dye over tinted cytoplasm and stroma.

    `strengths` is the range of the counterstain's optical density.
    """
    shape = chromatin.shape

    def stain(amount: NDArray[Any], colour: NDArray[Any], variation: float) -> Plane:
        hue = colour + random.normal(0, variation, 3)
        return np.asarray(cv2.merge([amount * np.float32(part) for part in hue]), np.float32)

    strength = spread(*strengths, random)
    near = cv2.resize(blurred(inside[::4, ::4], width / 12), shape[::-1])
    outside = 1 - blurred(inside, width / 40)
    cytoplasm = np.clip(6 * near + clouds(shape, width, random) * 0.5 - 0.5, 0, 1) * outside
    cytoplasm *= 1 + 0.25 * clouds(shape, width / 6, random)
    stroma = np.clip(2 * clouds(shape, 2.5 * width, random) + random.uniform(-1, 2), 0, 1) * outside
    strands = random.uniform(0, 1)
    smudges = np.clip(0.5 + 0.25 * clouds(shape, width / 2, random) + 0.15 * clouds(shape, width / 6, random), 0, 1)
    stroma *= strands * fibres(shape, width / random.uniform(4, 10), random) + (1 - strands) * smudges
    tint = np.array([random.uniform(0, 0.8), random.uniform(0.5, 1), random.uniform(0.3, 1)], np.float32)
    density = stain(chromatin * strength, HAEMATOXYLIN + random.uniform(-0.3, 0.3) * np.array([0, 1, 1]), 0.07)
    density += stain(cytoplasm * strength * random.uniform(0, 0.4), tint, 0.05)
    density += stain(stroma * strength * random.uniform(0, 0.65), HAEMATOXYLIN if random.random() < 0.6 else tint, 0.08)
    density += stain(black * random.uniform(1.1, 2), SILVER, 0.04)
    density += stain(red * random.uniform(1.1, 2), FAST_RED + random.uniform(0, 0.3) * np.array([1, 0, 0.6]), 0.04)
    uneven = random.uniform(0, 0.07)
    shading = [uneven * clouds(shape, 8 * width, random) + random.uniform(0.06, 0.25) for _ in range(3)]
    image = np.exp(-density - cv2.merge(shading))
    return np.asarray(
        image + min(0.02, 0.12 * strength) * random.uniform(0.15, 1) * random.standard_normal(image.shape, np.float32),
        np.float32,
    )


def photograph(light: Plane) -> NDArray[np.uint8]:
    """Turn light from 0 to 1 into 8-bit pixels."""
    return np.asarray(np.clip(light * 255 + 0.5, 0, 255), np.uint8)
