"""A model on disk: one safetensors file, with its card in the metadata."""

from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from napari_her2.errors import ModelError
from napari_her2.networks.building import Network, build_network
from napari_her2.networks.cards import ModelCard, damaged, metadata_of, read_card
from napari_her2.networks.fcn import FCN, ReplayBuffer
from napari_her2.writing import replacing

_REPLAY = "memory."
"""The prefix of the replay buffer's tensors, which the file format fixes."""
_WIDEST_MARGIN = 1_024


def write_model(path: Path, network: Network, card: ModelCard) -> None:
    """Write a network and its card. `path` is replaced in one step, so a crash leaves the earlier model whole."""
    buffer = network.replay_buffer._asdict() if isinstance(network, FCN) and network.replay_buffer else {}
    tensors = network.state_dict() | {_REPLAY + name: tensor for name, tensor in buffer.items()}
    weights = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(weights, metadata_of(card)))


def read_model(path: Path) -> tuple[Network, ModelCard]:
    """Read a network and its card, and refuse a file whose parts do not fit each other."""
    card = read_card(path)
    try:
        with torch.device("meta"):
            network = build_network(card.settings, len(card.classes))
        # Copied, or they would stay mapped from the file, which Windows could then not replace.
        tensors = {name: _own_copy(tensor) for name, tensor in safetensors.torch.load_file(path).items()}
        buffer = {name.removeprefix(_REPLAY): tensor for name, tensor in tensors.items() if name.startswith(_REPLAY)}
        weights = {name: tensor for name, tensor in tensors.items() if not name.startswith(_REPLAY)}
        if any(weights[name].dtype != meant.dtype for name, meant in network.state_dict().items()):
            raise TypeError("a weight is of another type")
        network.load_state_dict(weights, assign=True)
        if buffer and isinstance(network, FCN):
            network.replay_buffer = _fitting(ReplayBuffer(**buffer), network)
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path) from error
    if network.margin > _WIDEST_MARGIN:
        raise ModelError(f"{path.name} looks {network.margin:,} pixels around it, and the limit is {_WIDEST_MARGIN:,}.")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ModelError(f"{path.name} is damaged: some of its weights are not numbers.")
    return network.eval(), card


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.float32 if tensor.is_floating_point() else tensor.dtype, copy=True)


def _fitting(buffer: ReplayBuffer, network: FCN) -> ReplayBuffer:
    places, cell = len(buffer.labels), network.get_parameter("conv6.0.weight").shape[1:]
    found = [(tensor.shape, tensor.dtype) for tensor in (buffer.features, buffer.scale, buffer.labels)]
    meant = [((places, *cell), torch.uint8), ((1, cell[0], 1, 1), torch.float32), ((places,), torch.uint8)]
    if found != meant or buffer.labels.max() >= network.classes:
        raise ValueError("the replay buffer is not this network's")
    return buffer
