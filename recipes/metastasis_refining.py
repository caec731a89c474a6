"""Train the second look of the bundled `metastasis` model, and refine its first pass on the same mosaics.

The first round leaves the whole slides out, so its model is the one to measure on them. It is kept beside the output.
Run again with the same output, the recipe carries on where it stopped.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.torch
import timm
import torch
from metastasis import CARD as FIRST_PASS
from metastasis import figures
from metastasis_images import other_hospitals, with_nests
from metastasis_labels import TUMOUR
from metastasis_sources import SHARES, relabelled, sources
from mosaics import MosaicSampler, PatchSource
from patches import read_class_folder

from napari_her2.inference.devices import choose_device
from napari_her2.inference.model import load_model
from napari_her2.networks.modelfile import read_model, read_second_look, write_model
from napari_her2.networks.second_look import SecondLook
from napari_her2.training.adapting import measure_moments
from napari_her2.training.loop import Schedule, Trainer
from napari_her2.training.replay import fill_replay_buffer
from napari_her2.training.sampling import Sampler, TrainingImage

CARD = FIRST_PASS.model_copy(
    update={
        "threshold": 0.5,
        "score_window_um": 32.0,
        "candidate_score": 0.5,
        "confident_score": 0.92,
        "training_data": (
            "PatchCamelyon (Veeling et al., CC0): 19,171 training patches, with model-labelled pixels",
            "BRCA-M2C (Abousamra et al. 2021, BSD-3-Clause): the marked cells of its training and validation tiles",
            "BCSS (Amgad et al., CC0): three masked regions of breast carcinoma",
            "Pathology Atlas (MIT): two node slides, five other tumours and four benign tissues, model-labelled",
            "CAMELYON17 (CC0): the colours of 25 unlabelled tiles",
            "One drawn node",
            "The second look began as torchvision's ResNet-18 (BSD-3-Clause), trained on ImageNet",
        ),
    }
)
LEFT_OUT = ("nodes/macro-node.tif", "nodes/benign-nodes.tif", "pairs/pancreas-he.tif")
_REFINED_SHARE = 0.45
"""The first pass ends this far from its old weights towards its refined ones, which keeps its AUC on PatchCamelyon."""
_RATES, _SAVED_EVERY = (1.5e-3, 4e-4), 200


class SharedMosaics(Sampler):
    """Gives each of several trainers the same mosaic, and mines by their mean loss."""

    def __init__(self, sampler: MosaicSampler, trainers: int) -> None:
        self._sampler, self._trainers, self._losses = sampler, trainers, list[np.ndarray]()

    def draw(self) -> TrainingImage:
        if not self._losses:
            self._mosaic = self._sampler.draw()
        return self._mosaic

    def tile(self) -> TrainingImage:
        return self._sampler.tile()

    def record_losses(self, losses: np.ndarray) -> None:
        self._losses.append(losses)
        if len(self._losses) == self._trainers:
            self._sampler.record_losses(np.mean(self._losses, axis=0))
            self._losses.clear()


def from_imagenet() -> SecondLook:
    """Begin a second look with the layers that it shares with ResNet-18."""
    network = SecondLook(len(CARD.classes))
    network.load_state_dict(timm.create_model("resnet18.tv_in1k", pretrained=True).state_dict(), strict=False)
    torch.nn.init.zeros_(network.edges.weight)
    torch.nn.init.normal_(network.scores.weight, std=0.01)
    return network


def train(
    start: Path, sampler: MosaicSampler, steps: int, device: torch.device, out: Path, anchor: Path | None = None
) -> None:
    """Train both networks of the model `start`, and write them to `out`. The first is averaged with `anchor`."""
    networks, state = (read_model(start)[0], read_second_look(start) or from_imagenet()), out.with_suffix(".state")
    shared = SharedMosaics(sampler, len(networks))
    trainers = [
        Trainer(each, shared, Schedule(steps, rate), device) for each, rate in zip(networks, _RATES, strict=True)
    ]
    if state.exists():
        saved = safetensors.torch.load(state.read_bytes())
        for number, trainer in enumerate(trainers):
            trainer.restore({key[1:]: value for key, value in saved.items() if key[0] == str(number)})
    recent = []
    for losses in zip(*(trainer.losses() for trainer in trainers), strict=True):
        recent.append(losses)
        if len(recent) == _SAVED_EVERY:
            print(f"{out.name}, step {trainers[0].step}: losses {np.mean(recent, axis=0).round(4)}", flush=True)
            tensors = {
                f"{n}{k}": v.cpu().contiguous() for n, each in enumerate(trainers) for k, v in each.state().items()
            }
            state.write_bytes(safetensors.torch.save(tensors))
            recent.clear()
    first, second = (trainer.network for trainer in trainers)
    for name, old in (read_model(anchor)[0].to(device).state_dict() if anchor else {}).items():
        if old.is_floating_point():
            first.state_dict()[name].lerp_(old, 1 - _REFINED_SHARE)
    first.replay_buffer = fill_replay_buffer(first, sampler)
    measure_moments(second, sampler)
    write_model(out, first, CARD, second)
    state.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("first_pass", type=Path, help="the output of recipes/metastasis.py")
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, nargs=2, default=(2_000, 4_300), help="of the two rounds")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    data, device, fold = options.data, choose_device(options.device), options.out.with_suffix(".left-out.safetensors")
    tumour, looks = read_class_folder(data / "nodes/pcam-train-tumour.zip", "tumour"), [other_hospitals(data / "nodes")]
    first, share = load_model(options.first_pass, options.device), SHARES["PatchCamelyon"][TUMOUR]
    if not fold.exists():
        patches = [PatchSource(with_nests(first, tumour), share), *sources(data, first, LEFT_OUT)]
        train(options.first_pass, MosaicSampler(patches, 1, looks, side=5), options.steps[0], device, fold)
    model = load_model(fold, options.device)
    nests = relabelled(tumour, [model, replace(model, runner=model.second_look)])
    patches = [PatchSource(nests, share), *sources(data, model)]
    train(fold, MosaicSampler(patches, 2, looks, side=5), options.steps[1], device, options.out, options.first_pass)
    measured = {"pcam_validation_auc_side_by_side": figures(load_model(options.out), data / "nodes")["AUC"]}
    card = CARD.model_copy(update={"figures": measured})
    write_model(options.out, read_model(options.out)[0], card, read_second_look(options.out))


if __name__ == "__main__":
    main()
