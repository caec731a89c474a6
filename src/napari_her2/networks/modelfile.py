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
_WIDEST_MARGIN = 1_024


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
        # Copied, or they would stay mapped from the file, which Windows could then not replace.
        tensors = {name: _own_copy(tensor) for name, tensor in safetensors.torch.load_file(path).items()}
        memory = {name.removeprefix(_MEMORY): tensor for name, tensor in tensors.items() if name.startswith(_MEMORY)}
        weights = {name: tensor for name, tensor in tensors.items() if not name.startswith(_MEMORY)}
        if any(weights[name].dtype != meant.dtype for name, meant in network.state_dict().items()):
            raise TypeError("a weight is of another type")
        network.load_state_dict(weights, assign=True)
        if memory and isinstance(network, FCN):
            network.memory = _fitting(Memory(**memory), network)
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path) from error
    if network.margin > _WIDEST_MARGIN:
        raise ModelError(f"{path.name} looks {network.margin:,} pixels around it, and the limit is {_WIDEST_MARGIN:,}.")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ModelError(f"{path.name} is damaged: some of its weights are not numbers.")
    return network.eval(), card


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.float32 if tensor.is_floating_point() else tensor.dtype, copy=True)


def _fitting(memory: Memory, network: FCN) -> Memory:
    places, cell = len(memory.labels), network.get_parameter("conv6.0.weight").shape[1:]
    found = [(tensor.shape, tensor.dtype) for tensor in (memory.features, memory.scale, memory.labels)]
    meant = [((places, *cell), torch.uint8), ((1, cell[0], 1, 1), torch.float32), ((places,), torch.uint8)]
    if found != meant or memory.labels.max() >= network.classes:
        raise ValueError("the memory is not this network's")
    return memory
