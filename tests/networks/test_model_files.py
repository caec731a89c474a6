import json

import pytest
import safetensors.torch
import torch

from napari_her2 import load_model
from napari_her2.errors import ModelError
from napari_her2.networks.architectures import Architecture
from napari_her2.networks.building import build_network
from napari_her2.networks.modelfile import read_model
from napari_her2.retraining.gathering import find_task

SETTINGS = {"stem": 4, "stages": [[4]], "head": 4, "batch_norm": True}
CARD = {"task": "metastasis", "architecture": "tiny", "classes": ["normal", "tumour"], "mpp": 1}
REPLAY_BUFFER = {
    "memory.features": torch.ones(5, 4, 3, 3, dtype=torch.uint8),
    "memory.scale": torch.ones(1, 4, 1, 1),
    "memory.labels": torch.ones(5, dtype=torch.uint8),
}


@pytest.fixture
def written(tmp_path):
    def written(settings=(), card=(), tensors=()):
        weights = build_network(Architecture(**SETTINGS), 2).state_dict() | REPLAY_BUFFER | dict(tensors)
        text = json.dumps(CARD | {"settings": SETTINGS | dict(settings)} | dict(card))
        safetensors.torch.save_file(weights, tmp_path / "model", {"format_version": "3", "napari-her2": text})
        return tmp_path / "model"

    return written


@pytest.mark.parametrize(
    "change",
    [
        {"settings": {"unknown": 3}},
        {"settings": {"stages": [[4] * 20_000]}},
        {"settings": {"head": 10**30}},
        {"settings": {"conv6_dilation": 1000}},
        {"card": {"mpp": 1e17}},
        {"card": {"task": "ihc", "classes": ["0", "3+"]}},
        {"settings": {"decoder": "none"}},
        {"card": {"task": "nuclei", "classes": ["0", "3+"]}, "settings": {"decoder": "none"}},
        {"card": {"classes": ["tumour", "tumour"]}},
        {"tensors": {"conv6.1.running_mean": torch.ones(4, dtype=torch.bool)}},
        {"tensors": {"conv8.bias": torch.ones(2, dtype=torch.complex64)}},
        {"tensors": {"conv8.bias": torch.full((2,), 1e300, dtype=torch.float64)}},
        {"tensors": {"memory.features": torch.ones(5, 9, 3, 3, dtype=torch.uint8)}},
        {"tensors": {"memory.labels": torch.full((5,), 2, dtype=torch.uint8)}},
        {"tensors": {"memory.scale": torch.full((1, 4, 1, 1), torch.nan)}},
    ],
)
def test_a_model_that_contradicts_itself_is_refused(written, change):
    with pytest.raises(ModelError, match="damaged"):
        read_model(written(**change))


@pytest.mark.parametrize("card", [{"task": "ihc"}, {"classes": ["normal", "fat"]}])
def test_a_model_that_does_not_fit_its_own_task_is_refused(written, card):
    model = load_model(written(card=card), "cpu")
    with pytest.raises(ModelError, match="do not fit"):
        find_task(model.card.task).require_fit(model)


def test_weights_of_any_precision_are_read_and_outlast_their_file(written):
    path = written(tensors={"conv8.bias": torch.ones(2).to(torch.float8_e4m3fn)})
    network, _ = read_model(path)
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert (network.conv8.bias.tolist(), network.replay_buffer.labels.tolist()) == ([1, 1], [1] * 5)
