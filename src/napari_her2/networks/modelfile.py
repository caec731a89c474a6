"""A model on disk: one safetensors file, with its card in the metadata."""

from pathlib import Path
from typing import Literal

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError, safe_open

from napari_her2.errors import ModelError
from napari_her2.guidelines.patches import CLASSES
from napari_her2.networks.architectures import Architecture
from napari_her2.networks.building import Network, build_network
from napari_her2.writing import replacing

FORMAT_VERSION = 1
_CARD_KEY = "napari-her2"


class ModelCard(BaseModel):
    """What a model is for, how to run it and how it was made."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    task: Literal["metastasis", "ihc", "nuclei"]
    architecture: str
    settings: Architecture
    classes: tuple[str, ...] = Field(min_length=2)
    mpp: float = Field(gt=0, allow_inf_nan=False)
    threshold: float = Field(default=0.5, gt=0, lt=1)
    """The probability at which outlines are drawn."""
    confident_score: float = Field(default=0.9, gt=0, le=1)
    """The score from which a find counts without a person's help."""
    candidate_score: float = Field(default=0.7, gt=0, le=1)
    """The least score at which a find is worth a look."""
    training_data: tuple[str, ...] = ()
    figures: dict[str, float] = {}

    @property
    def reported_classes(self) -> tuple[str, ...]:
        return CLASSES if self.task == "ihc" else self.classes

    def describe(self) -> list[str]:
        scale = "the scale of the nuclei" if self.task == "nuclei" else f"{self.mpp:g} µm a pixel"
        return [
            f"{self.architecture} at {scale}, classes {', '.join(self.reported_classes)}",
            *self.training_data,
            *(f"{figure}: {value:g}" for figure, value in self.figures.items()),
        ]


def write_model(path: Path, network: Network, card: ModelCard) -> None:
    """Replace `path` in one step, so that a crash leaves the earlier model whole."""
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    metadata = {"format_version": str(FORMAT_VERSION), _CARD_KEY: card.model_dump_json()}
    with replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(weights, metadata))


def read_model(path: Path) -> tuple[Network, ModelCard]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        if int(metadata["format_version"]) > FORMAT_VERSION:
            raise ModelError(f"{path.name} was made by a newer napari-her2: upgrade to use it.")
        card = ModelCard.model_validate_json(metadata[_CARD_KEY])
        with torch.device("meta"):
            network = build_network(card.settings, len(card.classes))
        weights = safetensors.torch.load_file(path)
        network.load_state_dict(weights, assign=True)
    except (OSError, SafetensorError, KeyError, ValueError, ValidationError, RuntimeError) as error:
        raise ModelError(f"{path.name} is damaged or is not a napari-her2 model.") from error
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ModelError(f"{path.name} is damaged: some of its weights are not numbers.")
    return network.float().eval(), card
