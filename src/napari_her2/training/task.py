"""What training, evaluating and exporting need to know about one kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.errors import ModelError, TrainingError
from napari_her2.inference.model import Model
from napari_her2.inference.resampling import SCALE_TOLERANCE
from napari_her2.networks.architectures import ARCHITECTURES
from napari_her2.networks.loss import soft_weights
from napari_her2.training.examples import UNKNOWN, Example, Labelled
from napari_her2.training.sampling import TrainingImage
from napari_her2.training.scoring import Scorer

if TYPE_CHECKING:
    from napari_her2.cases.database import Database
    from napari_her2.cases.slides import SlideRecord


class Task(ABC):
    """What an assay's model learns. The defaults suit RGB images with a class for each pixel."""

    name: str
    """The task on a model's card and on the command line, which also names the bundled model."""
    compact_architecture: str
    """The bundled model's architecture. Whether it is a grader decides which of the papers' recipes apply."""
    required_classes: tuple[str, ...] = ()
    scorer: type[Scorer]
    usual_mpp = 1.0
    """The pixel size of exported images, and of those that do not give their own."""
    needs_mpp = True
    image_mode: str | None = "RGB"
    """The Pillow mode that images are converted to, if any."""
    unlabelled: int
    """The value in a mask file that stands for `UNKNOWN`."""
    forms: tuple[str, ...] = ("masks",)
    """The forms in which a training set can be exported."""
    class_folders: tuple[tuple[str, str], ...] = ()
    """Each class's folder, in the order of the labels, with a pattern for the names that are read as that class."""
    patch_px, patch_rim_px = 64, 0
    """The side of a patch in a class folder, and the width of its rim that the label does not cover."""
    zoom_spread = 0.08
    """The standard deviation of the logarithm of the random zoom."""

    @abstractmethod
    def examples(self, database: "Database", record: "SlideRecord", review: Any) -> Iterable[Example]:
        """Make examples of what a person has corrected or confirmed in a slide's review, and of nothing else."""

    @abstractmethod
    def augment(self, image: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
        """Vary an image's colours and sharpness in ways that leave its labels true."""

    def require_fit(self, model: Model) -> None:
        """Refuse a model of another task, or one whose architecture or classes do not fit this task."""
        if model.card.task != self.name:
            raise ModelError(f"The model {model.name} is made for {model.card.task}, not for {self.name}.")
        same_kind = model.card.settings.is_grader == ARCHITECTURES[self.compact_architecture].is_grader
        if not (same_kind and set(self.required_classes) <= set(model.classes)):
            raise ModelError(f"The model {model.name} is damaged: its network or classes do not fit {self.name}.")

    def mask_labels(self, values: NDArray[np.int32], name: str) -> NDArray[Any]:
        """Turn the values of the mask file `name` into labels."""
        if (highest := values[values != self.unlabelled].max(initial=0)) >= len(self.class_folders):
            raise TrainingError(f"The mask {name} has the value {highest}, which is no class of {self.name}.")
        return np.where(values == self.unlabelled, UNKNOWN, values)

    def patch_label(self, labels: NDArray[np.int32]) -> int:
        """Return the class folder's label for a patch with these labels inside its rim, or `UNKNOWN` to skip it."""
        return UNKNOWN

    def rescaled(self, image: NDArray[Any], labels: NDArray[np.int32], own_mpp: float, mpp: float) -> Labelled:
        """Bring an image of `own_mpp` and its labels to the scale of a model that works at `mpp`."""
        if abs(own_mpp / mpp - 1) > SCALE_TOLERANCE:
            size = [max(1, round(side * own_mpp / mpp)) for side in image.shape[1::-1]]
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA if own_mpp < mpp else cv2.INTER_CUBIC)
            labels = np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST), np.int32)
        return Labelled(image, labels)

    def training_image(self, image: NDArray[Any], labels: NDArray[np.int32], soft: bool) -> TrainingImage:
        """Make the network's input, targets and weights, which are the paper's soft weights if `soft`."""
        weights = soft_weights(labels) if soft else np.ones(labels.shape, np.float32)
        return TrainingImage(image, labels.astype(np.uint8), weights)
