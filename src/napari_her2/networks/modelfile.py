"""A model on disk: one safetensors file, with its card in the metadata."""

from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from napari_her2.errors import ModelError
from napari_her2.networks.building import Network, build_network
from napari_her2.networks.cards import ModelCard, damaged, metadata_of, read_card
from napari_her2.networks.fcn import FCN
from napari_her2.networks.memory import Memory
from napari_her2.writing import replacing

_MEMORY = "memory."


def write_model(path: Path, network: Network, card: ModelCard) -> None:
    """Replace `path` in one step, so that a crash leaves the earlier model whole."""
    memory = vars(network.memory) if isinstance(network, FCN) and network.memory else {}
    tensors = network.state_dict() | {_MEMORY + name: tensor for name, tensor in memory.items()}
    weights = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(weights, metadata_of(card)))


def read_model(path: Path) -> tuple[Network, ModelCard]:
    card = read_card(path)
    try:
        with torch.device("meta"):
            network = build_network(card.settings, len(card.classes))
        weights = safetensors.torch.load_file(path)
        memory = {name.removeprefix(_MEMORY): weights.pop(name) for name in list(weights) if name.startswith(_MEMORY)}
        network.load_state_dict(weights, assign=True)
        if memory and isinstance(network, FCN):
            network.memory = Memory(**memory)
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path) from error
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ModelError(f"{path.name} is damaged: some of its weights are not numbers.")
    return network.float().eval(), card
