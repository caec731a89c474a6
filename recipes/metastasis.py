"""Rebuild the bundled `metastasis` model. docs/metastasis-model.md describes the data folder."""

import argparse
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image

from napari_her2.inference.devices import choose_device
from napari_her2.inference.model import Model, load_model
from napari_her2.networks.architectures import ARCHITECTURES
from napari_her2.networks.cards import ModelCard
from napari_her2.networks.modelfile import read_model, write_model
from napari_her2.training.loop import Schedule, Trainer, new_network
from napari_her2.training.metrics import auc, dice
from napari_her2.training.mosaics import MosaicSampler, Source
from napari_her2.training.patches import CENTRE, centre_labelled, cut_patches, read_class_folder
from napari_her2.training.rehearsal import memorise

PCAM_MPP = 0.972
CARD = ModelCard(
    task="metastasis",
    architecture="compact-d-fcn2s",
    settings=ARCHITECTURES["compact-d-fcn2s"],
    classes=("normal", "tumour"),
    mpp=1.0,
    candidate_score=0.6,
    confident_score=0.95,
    training_data=(
        "PatchCamelyon (Veeling et al., CC0): 19,171 training patches",
        "BCSS (Amgad et al., CC0): two masked regions of breast carcinoma",
        "Pathology Atlas (MIT): one node and the soft tissue of a slide taken as tumour-free",
    ),
)
HELD_OUT_NODE = np.s_[4_900:, 7_400:]
"""The lower right piece of benign-nodes.tif."""


def carcinoma(data: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A masked region, brought from 0.5 to 1 µm a pixel."""
    image = Image.open(data / "masked" / f"{name}.jpg").reduce(2)
    mask = Image.open(data / "masked" / f"{name}_mask.png").reduce(2)
    return np.asarray(image), (np.asarray(mask) > 127).astype(np.uint8)


def sources(data: Path, with_benign: bool) -> list[Source]:
    normal = read_class_folder(data / "pcam-train-normal.zip", "normal")
    tumour = read_class_folder(data / "pcam-train-tumour.zip", "tumour")
    benign = tifffile.imread(data / "benign-nodes.tif")
    tissue = cv2.blur(benign[..., 1], (64, 64)) < 232
    tissue[HELD_OUT_NODE] = False
    regions = [carcinoma(data, name) for name in ("bcss-1008", "bcss-1019")]
    masked = [(image, mask, np.ones(mask.shape, bool)) for image, mask in regions]
    slide = Source(cut_patches([(benign, np.zeros(tissue.shape, np.uint8), tissue)], 72, 0.4), share=0.08, mining=0.8)
    return [
        Source(centre_labelled(normal, 0, rim_weight=0.3), share=0.44, mining=0.35),
        Source(centre_labelled(tumour, 1, rim_weight=0.12), share=0.44),
        *[slide] * with_benign,
        Source(cut_patches(masked, 32, 0.6), share=0.04),
    ]


def figures(model: Model, data: Path) -> dict[str, float]:
    """Scores on data that training never sees."""
    tumour, normal = (
        [
            model.predict(patch, PCAM_MPP)[1, CENTRE, CENTRE].mean()
            for patch in read_class_folder(data / "pcam-valid.zip", folder)
        ]
        for folder in ("tumour", "normal")
    )
    image, mask = carcinoma(data, "bcss-1015")
    found = model.predict(image, 1.0)[1] >= model.card.threshold
    return {
        "pcam_validation_auc": round(auc(tumour, normal), 4),
        "held_out_carcinoma_dice": round(dice(found, mask > 0), 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=10_500)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--without-benign", action="store_true", help="for recipes/retraining_check.py")
    options = parser.parse_args()
    sampler = MosaicSampler(sources(options.data, not options.without_benign), seed=0)
    trainer = Trainer(new_network(CARD, seed=0), sampler, Schedule(options.steps), choose_device(options.device))
    latest, best = options.out.with_suffix(".latest"), -1.0
    for loss in trainer.reports(1_500):
        write_model(latest, trainer.network, CARD)
        measured = figures(load_model(latest, options.device), options.data)
        print(f"step {trainer.step}: loss {loss:.4f}, {measured}", flush=True)
        if measured["held_out_carcinoma_dice"] > best:  # the paper's rule for choosing a checkpoint
            best = measured["held_out_carcinoma_dice"]
            write_model(options.out, trainer.network, CARD.model_copy(update={"figures": measured}))
    latest.unlink()
    network, card = read_model(options.out)
    network.memory = memorise(network, MosaicSampler(sources(options.data, not options.without_benign), seed=1))
    write_model(options.out, network, card)


if __name__ == "__main__":
    main()
