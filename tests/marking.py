"""Pen marks and eyepieces, drawn onto pictures."""

import cv2
import numpy as np

PENS = {
    "black": (25, 22, 28),
    "green": (30, 130, 80),
    "blue": (35, 65, 170),
    "red": (200, 35, 45),
    "brown": (110, 65, 35),
}


def with_stroke(image, points, width, colour, strength=1.0, opaque=False, grain=0.15, soft=3):
    """A grainy stroke through `points`, either a dye that filters the light or a paint that covers the picture."""
    line = cv2.polylines(np.zeros(image.shape[:2], np.float32), [np.array(points, np.int32)], False, 1, round(width))
    noise = cv2.GaussianBlur(np.random.default_rng(0).standard_normal(line.shape, np.float32), (0, 0), 5)
    amount = (strength * cv2.GaussianBlur(line, (0, 0), soft) * np.exp(grain * noise / noise.std()))[..., None]
    if opaque:
        return (image + np.minimum(amount, 1) * (np.float32(colour) - image)).astype(np.uint8)
    return (image * (np.float32(colour) / 255) ** amount).astype(np.uint8)


def through_eyepiece(image, radius, centre=None, dark=(14, 14, 14), soft=4, noise=2):
    """The picture within a circle, whose edge fades over about `soft` pixels to either side."""
    y, x = np.indices(image.shape[:2], np.float32)
    across, down = centre or (image.shape[1] / 2, image.shape[0] / 2)
    light = (0.5 + 0.5 * np.tanh((radius - np.hypot(x - across, y - down)) / soft))[..., None]
    surround = np.random.default_rng(0).normal(dark, noise, image.shape)
    return np.clip(light * image + (1 - light) * surround, 0, 255).astype(np.uint8)
