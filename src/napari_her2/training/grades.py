"""HER2 IHC patches as something to train on."""

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.stains.deconvolution import STAINS, mix, unmix
from napari_her2.stains.density import optical_density
from napari_her2.training.texture import blurred, compressed, spread

OUTPUTS = ("background", "other", "0", "1+", "2+", "3+")
"""A five-class grader that also sets tissue other than tumour apart."""
LABELS = ("background", "other", "0", "1+", "1.5", "2+", "2.5+", "3+")
"""What the values of a training mask stand for."""
_HALFWAY = {"1.5": ("1+", "2+"), "2.5+": ("2+", "3+"), "other": ("0",)}


def soft_targets(outputs: tuple[str, ...]) -> NDArray[np.float32]:
    """For each label, the probabilities that a network with these outputs should give."""
    meant = [(label,) if label in outputs else _HALFWAY[label] for label in LABELS]
    return np.array([[names.count(output) / len(names) for output in outputs] for names in meant], np.float32)


def restain_ihc(image: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    """Vary the counterstain, both stains' hues, the glass, the focus and JPEG loss, but not the amount of DAB."""
    amounts = unmix(optical_density(image.astype(np.float32), np.full(3, 242, np.float32)))
    stains = STAINS.copy()
    stains[:, 0] += np.array([0, random.uniform(-0.3, 0.1), random.uniform(-0.2, 0.2)])
    stains[:, 1] += np.array([random.uniform(-0.12, 0.14), random.uniform(-0.12, 0.12), 0])
    stains *= (spread(0.7, 1.6, random), 1, random.uniform(0.3, 1))
    glass = random.uniform(225, 255) * np.exp(random.normal(0, 0.012, 3))
    if random.random() < 0.3:
        glass *= random.uniform(0.68, 1) * np.exp(-np.abs(random.normal(0, (0.06, 0.06, 0.14))))
    if random.random() < 0.6:
        amounts += (blurred(amounts, random.uniform(0.5, 1.1)) - amounts) * random.uniform(-0.5, 1)
    pixels = mix(amounts, stains, glass.astype(np.float32))
    if random.random() < 0.3:
        grain = random.standard_normal(pixels.shape, np.float32) * random.uniform(0, 3)
        pixels = np.asarray(cv2.add(pixels, grain, dtype=cv2.CV_8U), np.uint8)
    return compressed(pixels, int(random.integers(60, 96))) if random.random() < 0.4 else pixels
