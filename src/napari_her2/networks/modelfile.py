"""A model on disk: one safetensors file, with its card in the metadata."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from napari_her2.errors import ModelError
from napari_her2.networks.building import Network, build_network
from napari_her2.networks.cards import ModelCard, damaged, metadata_of, read_card
from napari_her2.networks.fcn import FCN, ReplayBuffer
from napari_her2.networks.second_look import SecondLook
from napari_her2.writing import replacing

_REPLAY, _SECOND_LOOK = "memory.", "second_look."
"""The prefixes of the tensors of the replay buffer and of the second look, which the file format fixes."""
_WIDEST_MARGIN = 1_024


def write_model(path: Path, network: Network, card: ModelCard, second_look: SecondLook | None = None) -> None:
    """Write a network and its card. `path` is replaced in one step, so a crash leaves the earlier model whole."""
    buffer = network.replay_buffer._asdict() if isinstance(network, FCN) and network.replay_buffer else {}
    tensors = network.state_dict() | {_REPLAY + name: tensor for name, tensor in buffer.items()}
    for name, tensor in (second_look.state_dict() if second_look else {}).items():
        tensors[_SECOND_LOOK + name] = tensor.half() if tensor.is_floating_point() else tensor
    weights = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(weights, metadata_of(card)))


def read_model(path: Path) -> tuple[Network, ModelCard]:
    """Read a network and its card, and refuse a file whose parts do not fit each other."""
    card = read_card(path)
    tensors = _tensors(path, lambda name: not name.startswith(_SECOND_LOOK))
    buffer = {name.removeprefix(_REPLAY): tensor for name, tensor in tensors.items() if name.startswith(_REPLAY)}
    with _checked(path):
        with torch.device("meta"):
            network = build_network(card.settings, len(card.classes))
        _fill(network, {name: tensor for name, tensor in tensors.items() if not name.startswith(_REPLAY)})
        if buffer and isinstance(network, FCN):
            network.replay_buffer = _fitting(ReplayBuffer(**buffer), network)
    if network.margin > _WIDEST_MARGIN:
        raise ModelError(f"{path.name} looks {network.margin:,} pixels around it, and the limit is {_WIDEST_MARGIN:,}.")
    return network.eval(), card


def read_second_look(path: Path) -> SecondLook | None:
    """Read the network that checks the first one's finds, if the file has one."""
    if not (tensors := _tensors(path, lambda name: name.startswith(_SECOND_LOOK))):
        return None
    with _checked(path), torch.device("meta"):
        network = SecondLook(len(read_card(path).classes))
        _fill(network, {name.removeprefix(_SECOND_LOOK): tensor for name, tensor in tensors.items()})
    return network.eval()


@contextmanager
def _checked(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path) from error


def _tensors(path: Path, wanted: Callable[[str], bool]) -> dict[str, torch.Tensor]:
    with _checked(path):
        # Copied, or they would stay mapped from the file, which Windows could then not replace.
        tensors = {name: _own_copy(each) for name, each in safetensors.torch.load_file(path).items() if wanted(name)}
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ModelError(f"{path.name} is damaged: some of its weights are not numbers.")
    return tensors


def _fill(network: Network, weights: dict[str, torch.Tensor]) -> None:
    if any(weights[name].dtype != meant.dtype for name, meant in network.state_dict().items()):
        raise TypeError("a weight is of another type")
    network.load_state_dict(weights, assign=True)


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.float32 if tensor.is_floating_point() else tensor.dtype, copy=True)


def _fitting(buffer: ReplayBuffer, network: FCN) -> ReplayBuffer:
    places, cell = len(buffer.labels), network.get_parameter("conv6.0.weight").shape[1:]
    found = [(tensor.shape, tensor.dtype) for tensor in (buffer.features, buffer.scale, buffer.labels)]
    meant = [((places, *cell), torch.uint8), ((1, cell[0], 1, 1), torch.float32), ((places,), torch.uint8)]
    if found != meant or buffer.labels.max() >= network.classes:
        raise ValueError("the replay buffer is not this network's")
    return buffer
