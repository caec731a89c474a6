"""What a model file says about itself. Reading that needs no torch."""

import os.path
from os import PathLike
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from safetensors import SafetensorError, safe_open

from napari_her2.errors import ModelError
from napari_her2.geometry.units import COARSEST_MPP, FINEST_MPP
from napari_her2.guidelines.patches import CLASSES, OTHER
from napari_her2.networks.architectures import Architecture

FORMAT_VERSION = 4
_CARD_KEY = "napari-her2"
_BUNDLED = Path(__file__).parents[1] / "models"


class ModelCard(BaseModel):
    """What a model is for, how to run it and how it was made."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    task: str
    architecture: str
    settings: Architecture
    classes: tuple[str, ...] = Field(min_length=2)
    mpp: float = Field(ge=FINEST_MPP, le=COARSEST_MPP)
    threshold: float = Field(default=0.5, gt=0, lt=1)
    """The probability at which outlines are drawn."""
    score_window_um: float = Field(default=32, ge=1, le=500)
    """A find's score is the highest mean probability in a window this wide, so one odd cell cannot be confident."""
    confident_score: float = Field(default=0.9, gt=0, le=1)
    """The score from which a find counts without a person's help."""
    candidate_score: float = Field(default=0.7, gt=0, le=1)
    """The least score at which a find is worth a look."""
    training_data: tuple[str, ...] = ()
    figures: dict[str, float] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        classes = set(self.classes)
        if self.settings.is_grader != (classes <= {*CLASSES, OTHER}):
            raise ValueError("graders, and only graders, have the classes of patches")
        if len(classes) < len(self.classes) or (self.settings.is_grader and self.outlines_nuclei):
            raise ValueError("a class is named twice, or a grader claims to outline nuclei")
        return self

    @property
    def outlines_nuclei(self) -> bool:
        """Whether this is a nuclei model, which takes its scale from the nuclei and not from the pixel size."""
        return self.task == "nuclei"

    @property
    def reported_classes(self) -> tuple[str, ...]:
        """The classes of a prediction. A grader's seven are derived from its outputs, which `classes` names."""
        return CLASSES if self.settings.is_grader else self.classes

    def describe(self) -> list[str]:
        """Return the card as lines of text."""
        scale = "the scale of the nuclei" if self.outlines_nuclei else f"{self.mpp:g} µm a pixel"
        return [
            f"{self.architecture} at {scale}, classes {', '.join(self.reported_classes)}",
            *self.training_data,
            *(f"{figure}: {value:g}" for figure, value in self.figures.items()),
        ]


def metadata_of(card: ModelCard) -> dict[str, str]:
    """Return the safetensors metadata that stores a card."""
    return {"format_version": str(FORMAT_VERSION), _CARD_KEY: card.model_dump_json()}


def read_card(path: Path) -> ModelCard:
    """Read a model file's card without loading its weights."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        if int(metadata["format_version"]) > FORMAT_VERSION:
            raise ModelError(f"{path.name} was made by a newer napari-her2: upgrade to use it.")
        return ModelCard.model_validate_json(metadata[_CARD_KEY])
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise damaged(path) from error


def damaged(path: Path) -> ModelError:
    """Return the error for a file that is no sound model."""
    return ModelError(f"{path.name} is damaged or is not a napari-her2 model.")


def bundled_models() -> dict[str, Path]:
    """Return the files of the models that ship with the package, by name."""
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.safetensors"))}


def find_model(name_or_path: str | PathLike[str]) -> Path:
    """Return the file of a bundled model's name or of a path, which must exist."""
    bundled = bundled_models()
    path = bundled.get(str(name_or_path), Path(name_or_path))
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path.is_file, it never raises
        names = ", ".join(bundled) or "none"
        raise ModelError(f"There is no model file or bundled model called '{name_or_path}' (bundled: {names}).")
    return path
