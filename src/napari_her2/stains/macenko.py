"""Macenko's transfer of one image's two stains to another."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_her2.stains.density import optical_density

_GLASS = np.full(3, 250.0)
_LEAST_DENSITY, _LEAST_PIXELS = 0.15, 50  # paler pixels have no reliable hue, and fewer give no reliable extremes
_LEAST_ANGLE = 0.1  # radians; hues closer than this are one stain


class Stains(NamedTuple):
    """The hues and the strengths of an image's two stains."""

    vectors: NDArray[np.float64]  # RGB by stain, haematoxylin first
    strengths: NDArray[np.float64]


def estimate_stains(image: NDArray[np.uint8]) -> Stains | None:
    """Estimate two stains as the extreme hues in the densities' main plane. None where there are not two."""
    density = optical_density(image.reshape(-1, 3), _GLASS)
    stained = density[density.mean(axis=1) > _LEAST_DENSITY]
    if len(stained) < _LEAST_PIXELS:
        return None
    plane = np.linalg.eigh(stained.T @ stained)[1][:, :0:-1]
    plane[:, 0] *= np.sign(plane[:, 0].sum())
    angles = np.percentile(np.arctan2(*(stained @ plane).T[::-1]), (1, 99))
    if np.ptp(angles) < _LEAST_ANGLE:
        return None
    vectors = plane @ np.array([np.cos(angles), np.sin(angles)])
    vectors = vectors[:, np.argsort(vectors[2] - vectors[0])]
    return Stains(vectors, np.percentile(density @ np.linalg.pinv(vectors).T, 99, axis=0))


def transfer(image: NDArray[np.uint8], reference: Stains) -> NDArray[np.uint8]:
    """The image in the reference's hues, and with its strength of haematoxylin.

    Macenko scales the second stain too. Here that is DAB, whose strength is the very thing being graded.
    """
    if (own := estimate_stains(image)) is None:
        return image
    amounts = optical_density(image, _GLASS) @ np.linalg.pinv(own.vectors).T
    amounts[..., 0] *= np.clip(reference.strengths[0] / max(own.strengths[0], 0.05), 0.5, 2)
    return np.asarray(np.clip((_GLASS + 1) * np.exp(-amounts @ reference.vectors.T) - 0.5, 0, 255), np.uint8)
