"""Train the first pass of the `metastasis` model from scratch. Run again, it carries on where it stopped."""

import argparse
from pathlib import Path

import numpy as np
import safetensors.torch
from losses import mean_losses
from metastasis_images import benign_patches, carcinoma, masked_patches, other_hospitals, side_by_side, with_nests
from mosaics import MosaicSampler, PatchSource
from overlap import dice
from patches import CENTRE, centre_labelled, read_class_folder

from napari_her2.inference.devices import choose_device
from napari_her2.inference.model import Model, load_model
from napari_her2.networks.architectures import ARCHITECTURES
from napari_her2.networks.building import Network
from napari_her2.networks.cards import ModelCard
from napari_her2.networks.modelfile import read_model, write_model
from napari_her2.training.loop import Schedule, Trainer, new_network
from napari_her2.training.metrics import auc
from napari_her2.training.replay import fill_replay_buffer

CARD = ModelCard(
    task="metastasis",
    architecture="compact-d-fcn2s",
    settings=ARCHITECTURES["compact-d-fcn2s"],
    classes=("normal", "tumour"),
    mpp=1.0,
    threshold=0.4,
    score_window_um=48,
    candidate_score=0.45,
    confident_score=0.92,
    training_data=(
        "PatchCamelyon (Veeling et al., CC0): 19,171 training patches, with model-labelled pixels",
        "BCSS (Amgad et al., CC0): three masked regions of breast carcinoma",
        "Pathology Atlas (MIT): one node and the soft tissue of a slide taken as tumour-free",
        "CAMELYON17 (CC0): the colours of 25 unlabelled tiles",
    ),
)
EARLY, LATE = ["bcss-1008", "bcss-1019"], "bcss-1015"
HELD_OUT_UNTIL = 0.75
"""The late region measures Dice until this share of the training is done, and is then learnt from too."""


def figures(model: Model, data: Path) -> dict[str, float]:
    """Measure the AUC on PatchCamelyon's validation set, and the Dice on the late region."""
    tumour, normal = (
        side_by_side(model, read_class_folder(data / "pcam-valid.zip", folder))[:, CENTRE, CENTRE].mean((1, 2))
        for folder in ("tumour", "normal")
    )
    image, mask = carcinoma(data, LATE)
    found = model.predict(image, 1.0)[1] >= model.card.threshold
    return {"AUC": round(auc(tumour, normal), 4), "Dice": round(dice(found, mask > 0), 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, nargs=2, default=(6_000, 48_000), help="of the first and the last stage")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--without-benign", action="store_true", help="for recipes/retraining_check.py")
    options = parser.parse_args()
    data, device, looks = options.data, choose_device(options.device), [other_hospitals(options.data)]
    coarse, teacher, state = (options.out.with_suffix(suffix) for suffix in (".coarse", ".teacher", ".state"))
    normal, tumour = (read_class_folder(data / f"pcam-train-{name}.zip", name) for name in ("normal", "tumour"))
    benign = [PatchSource(centre_labelled(normal, 0, rim_weight=0.3), share=0.38, mining=0.35)]
    benign += [] if options.without_benign else [PatchSource(benign_patches(data), share=0.1, mining=0.8)]

    def train(network: Network, sources: list[PatchSource], schedule: Schedule, out: Path) -> None:
        trainer = Trainer(network, MosaicSampler(sources, 0, looks), schedule, device)
        print(f"{out.name}: loss {np.mean(list(trainer.losses())):.4f}", flush=True)
        write_model(out, trainer.network, CARD)

    if not coarse.exists():
        sources = [
            PatchSource(centre_labelled(tumour, 1, 0.12), 0.44),
            PatchSource(masked_patches(data, EARLY, 0.6), 0.04),
        ]
        train(new_network(CARD, seed=0), [*benign, *sources], Schedule(options.steps[0]), coarse)
    if not teacher.exists():  # mostly from the masks, it learns a nest of carcinoma from the stroma round it
        sources = [PatchSource(centre_labelled(normal, 0, 0.5), 0.4), PatchSource(centre_labelled(tumour, 1, 0), 0.3)]
        train(
            read_model(coarse)[0],
            [PatchSource(masked_patches(data, EARLY, 1), 1), *sources],
            Schedule(200, 3e-3),
            teacher,
        )

    nests = PatchSource(with_nests(load_model(teacher, options.device), tumour), share=0.42)
    schedule, held_out = Schedule(options.steps[1], 3e-3), {}
    for seed, (regions, until) in enumerate([(EARLY, HELD_OUT_UNTIL), ([*EARLY, LATE], 1)], 1):
        sampler = MosaicSampler([*benign, nests, PatchSource(masked_patches(data, regions, 0.5), 0.12)], seed, looks)
        trainer = Trainer(read_model(teacher)[0], sampler, schedule, device)
        if state.exists():
            trainer.restore(safetensors.torch.load(state.read_bytes()))
        reports = mean_losses(trainer, schedule.steps // 8)
        while trainer.progress < until:
            loss = next(reports)
            state.write_bytes(safetensors.torch.save({k: v.cpu().contiguous() for k, v in trainer.state().items()}))
            write_model(options.out, trainer.network, CARD)
            measured = figures(load_model(options.out, options.device), data)
            print(f"step {trainer.step} with {len(regions)} regions: loss {loss:.4f}, {measured}", flush=True)
            held_out |= {"held_out_dice_before_the_last_region": measured["Dice"]} if until < 1 else {}
    network = trainer.network
    network.replay_buffer = fill_replay_buffer(network, sampler)
    held_out["pcam_validation_auc_side_by_side"] = figures(load_model(options.out, options.device), data)["AUC"]
    write_model(options.out, network, CARD.model_copy(update={"figures": held_out}))
    for path in (coarse, teacher, state):
        path.unlink()


if __name__ == "__main__":
    main()
