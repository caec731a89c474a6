"""Finding, loading and applying models."""

import hashlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_her2.errors import Her2Error, ModelError, PixelSizeError
from napari_her2.geometry.pyramid import ArrayPyramid, Pyramid
from napari_her2.geometry.units import require_plausible
from napari_her2.inference.devices import choose_device
from napari_her2.inference.engine import every_cell, run_blocks
from napari_her2.inference.resampling import Resampled
from napari_her2.inference.runner import Runner
from napari_her2.networks.modelfile import ModelCard, read_model

_BUNDLED = Path(__file__).parents[1] / "models"
MAX_ENLARGEMENT = 1.35
"""An image that needs more enlarging than this lacks the detail that the model was trained on."""


@dataclass(frozen=True)
class Model:
    name: str
    checksum: str
    card: ModelCard
    runner: Runner

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    def view(self, pyramid: Pyramid, mpp: float) -> Resampled:
        """An image of `mpp` microns a pixel as this model must see it."""
        coarsest = self.card.mpp * MAX_ENLARGEMENT
        if require_plausible(mpp) > coarsest:
            raise PixelSizeError(
                f"Pixels of {mpp:.3g} µm are too coarse for this model, which needs {coarsest:.3g} µm or finer."
            )
        return Resampled(pyramid, self.card.mpp / mpp)

    def predict(self, image: ArrayLike, mpp: float) -> NDArray[np.float32]:
        """Probabilities (classes, height, width) for an 8-bit RGB image of `mpp` microns a pixel."""
        pixels = np.asarray(image)
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise Her2Error(
                f"The image must be 8-bit RGB of shape (height, width, 3), not {pixels.dtype} {pixels.shape}."
            )
        view = self.view(ArrayPyramid(pixels), mpp)
        probabilities = np.empty((len(self.classes), *view.grid.box.shape), np.float32)
        for block in run_blocks(view, self.runner, every_cell(view)):
            probabilities[:, *block.box.slices] = block.probabilities
        if view.ratio == 1:
            return probabilities
        height, width = pixels.shape[:2]
        planes = [cv2.resize(plane, None, fx=view.ratio, fy=view.ratio) for plane in probabilities]
        return np.stack([plane[:height, :width] for plane in planes], dtype=np.float32)


def bundled_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.safetensors"))}


def load_model(name_or_path: str | PathLike[str], device: str = "auto") -> Model:
    """Load a bundled model by its name, or any model by the path of its file."""
    bundled = bundled_models()
    path = bundled.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        names = ", ".join(bundled) or "none"
        raise ModelError(f"There is no model file or bundled model called '{name_or_path}' (bundled: {names}).")
    network, card = read_model(path)
    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    return Model(path.stem, checksum, card, Runner(network, choose_device(device)))
