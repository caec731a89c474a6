"""Finding, loading and applying models."""

import hashlib
from dataclasses import dataclass
from os import PathLike
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_her2.errors import Her2Error, PixelSizeError
from napari_her2.geometry.frames import ArrayPyramid, Pyramid
from napari_her2.geometry.units import require_plausible
from napari_her2.guidelines.patches import seven_classes
from napari_her2.inference.devices import choose_device
from napari_her2.inference.engine import score_whole
from napari_her2.inference.nuclei import probabilities_at, typical_width
from napari_her2.inference.resampling import Resampled
from napari_her2.inference.runner import Runner
from napari_her2.networks.cards import ModelCard, find_model
from napari_her2.networks.modelfile import read_model, read_second_look
from napari_her2.stains.counterstain import NUCLEUS_PIXELS, counterstain_of

MAX_ENLARGEMENT = 1.35
"""An image that needs more enlarging than this lacks the detail that the model was trained on."""


@dataclass(frozen=True)
class Model:
    """A trained network that is ready to predict, with its card and the SHA-256 checksum of its file."""

    name: str
    checksum: str
    card: ModelCard
    runner: Runner
    second_look: Runner | None = None
    """A larger network that checks what the first suspects on a slide. `predict` does without it."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the planes that `predict` returns."""
        return self.card.reported_classes

    def view(self, pyramid: Pyramid, mpp: float) -> Resampled:
        """Resample an image of `mpp` microns per pixel to this model's pixel size, unless it is too coarse."""
        coarsest = self.card.mpp * MAX_ENLARGEMENT
        if require_plausible(mpp) > coarsest:
            raise PixelSizeError(
                f"Pixels of {mpp:.3g} µm are too coarse for this model, which needs {coarsest:.3g} µm or finer."
            )
        return Resampled(pyramid, self.card.mpp / mpp)

    def provenance(self) -> dict[str, Any]:
        """Return what a run records about its model: the name, checksum, device and precision."""
        return {
            "model": self.name,
            "model_checksum": self.checksum,
            "device": str(self.runner.device),
            "precision": str(self.runner.precision).removeprefix("torch."),
        }

    def predict(self, image: ArrayLike, mpp: float | None = None) -> NDArray[np.float32]:
        """Probabilities (classes, height, width) for an 8-bit RGB image of `mpp` microns a pixel.

        A grader gives (classes, rows, columns) of patches.
        A nuclei model takes its scale from the nuclei, and also takes a single channel of any depth.
        """
        pixels = np.asarray(image)
        if self.card.outlines_nuclei:
            planes = self._predict_nuclei(pixels)
            return np.stack([cv2.resize(plane, pixels.shape[1::-1]) for plane in planes], dtype=np.float32)
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise Her2Error(
                f"The image must be 8-bit RGB of shape (height, width, 3), not {pixels.dtype} {pixels.shape}."
            )
        if mpp is None:
            raise PixelSizeError("This model needs the size of the image's pixels: give mpp.")
        view = self.view(ArrayPyramid(pixels), mpp)
        probabilities = score_whole(view, self.runner)
        if self.card.settings.is_grader:
            return seven_classes(probabilities, self.card.classes)[0]
        if view.ratio == 1:
            return probabilities
        height, width = pixels.shape[:2]
        enlarged = [cv2.resize(plane, None, fx=view.ratio, fy=view.ratio) for plane in probabilities]
        return np.stack([plane[:height, :width] for plane in enlarged], dtype=np.float32)

    def _predict_nuclei(self, pixels: NDArray[Any]) -> NDArray[np.float32]:
        if pixels.shape[2:] not in ((), (1,), (3,)) or pixels.ndim < 2 or not pixels.size:
            raise Her2Error(f"The image must have one channel or be RGB, channels last, not of shape {pixels.shape}.")
        stain = counterstain_of(pixels)
        return probabilities_at(self.runner, stain, typical_width(self.runner, stain) or NUCLEUS_PIXELS)


def load_model(name_or_path: str | PathLike[str], device: str = "auto") -> Model:
    """Load a bundled model by its name, or any model by the path of its file."""
    path = find_model(name_or_path)
    network, card = read_model(path)
    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    networks, chosen = (network, read_second_look(path)), choose_device(device)
    return Model(path.stem, checksum, card, *(Runner(each, chosen) for each in networks if each))
