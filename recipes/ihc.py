"""Rebuild the bundled `ihc` model. docs/ihc-model.md describes the data folder."""

import argparse
from pathlib import Path

import numpy as np
from ihc_images import core_fields, drawn, from_h_and_e
from losses import mean_losses
from metastasis_images import PCAM_MPP, carcinoma
from patches import read_class_folder

from napari_her2.assays.ihc.learning import TASK
from napari_her2.inference.devices import choose_device
from napari_her2.inference.model import load_model
from napari_her2.networks.architectures import ARCHITECTURES
from napari_her2.networks.cards import ModelCard
from napari_her2.networks.modelfile import write_model
from napari_her2.training.grades import soft_targets
from napari_her2.training.loop import Schedule, Trainer, new_network
from napari_her2.training.replay import fill_replay_buffer
from napari_her2.training.sampling import CropSampler, TrainingImage

OUTPUTS = ("background", "other", "0", "1+", "2+", "3+")
"""The five classes, and tissue other than tumour."""
CARD = ModelCard(
    task="ihc",
    architecture="compact-grader",
    settings=ARCHITECTURES["compact-grader"],
    classes=OUTPUTS,
    mpp=1.0,
    training_data=(
        "No patch was labelled by a person: every patch label is model-labelled or simulated",
        "Pisula et al. 2023 (Apache-2.0): seven scored cores and a blank, labelled by measuring their membranes",
        "PatchCamelyon (Veeling et al., CC0) and BCSS (Amgad et al., CC0): H&E redrawn as IHC, with simulated DAB",
        "Simulated tissue",
    ),
)


def groups(data: Path, count: int = 1_000) -> list[tuple[list[TrainingImage], float]]:
    """Make the four groups of training images, each with its share of a batch."""
    random = np.random.default_rng(0)
    cores = [core_fields(path, (0, 0.3, 0.55, 1, 1, 1.5, 4)) for path in sorted((data / "ihc/cores").glob("*.jpg"))]
    cores = [field for fields in cores for field in fields * (3 if len(fields) == 1 else 1)]
    nodes, model = data / "nodes", load_model("metastasis")
    tumour, normal = (
        random.permutation(read_class_folder(nodes / f"pcam-train-{name}.zip", name)) for name in ("tumour", "normal")
    )
    scored = [(patch, model.predict(patch, PCAM_MPP)[1]) for patch in tumour[: 4 * count]]
    patches = [from_h_and_e(patch, found, random) for patch, found in scored if found.mean() > 0.5]
    patches += [from_h_and_e(patch, np.zeros(patch.shape[:2]), random) for patch in normal[: 2 * count]]
    regions, crops = [carcinoma(nodes, name) for name in ("bcss-1008", "bcss-1015", "bcss-1019")], []
    for index in range(count // 2):
        image, mask = regions[index % len(regions)]
        top, left = (random.integers(side - 128) for side in mask.shape)
        window = np.s_[top : top + 128, left : left + 128]
        crops.append(from_h_and_e(image[window], mask[window], random))
    return [(cores, 0.24), (patches, 0.34), (crops, 0.13), ([drawn(random) for _ in range(count)], 0.29)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=7_500)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    sampler = CropSampler(groups(options.data), TASK.augment, 0.15, seed=0, tile_side=96, targets=soft_targets(OUTPUTS))
    trainer = Trainer(new_network(CARD, seed=0), sampler, Schedule(options.steps), choose_device(options.device))
    for loss in mean_losses(trainer, 500):
        print(f"step {trainer.step}: loss {loss:.4f}", flush=True)
        write_model(options.out, trainer.network, CARD)
    trainer.network.replay_buffer = fill_replay_buffer(trainer.network, sampler)
    write_model(options.out, trainer.network, CARD)


if __name__ == "__main__":
    main()
