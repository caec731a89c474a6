"""Rebuild the bundled `nuclei` model. docs/nuclei-model.md describes the data folder."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from losses import mean_losses
from nuclei_images import SIDE, as_dish, as_fish, crowd, read_outlined, whole_nuclei

from napari_her2.assays.ish.learning import TASK, at_model_scale, nuclei_image
from napari_her2.inference.devices import choose_device
from napari_her2.inference.nuclei import CLASSES
from napari_her2.networks.architectures import ARCHITECTURES
from napari_her2.networks.cards import ModelCard
from napari_her2.networks.modelfile import write_model
from napari_her2.training.loop import Schedule, Trainer, new_network
from napari_her2.training.replay import fill_replay_buffer
from napari_her2.training.sampling import CropSampler, TrainingImage

CARD = ModelCard(
    task="nuclei",
    architecture="compact-dsl-fcn2s",
    settings=ARCHITECTURES["compact-dsl-fcn2s"],
    classes=CLASSES,
    mpp=0.32,
    training_data=(
        "Kromp et al., S-BSST265 (CC0): the 42 images of the training split",
        "Data Science Bowl 2018, BBBC038 (CC0): fluorescence and histology images",
        "Those outlines rearranged and rendered as simulated FISH and DISH",
    ),
)


def grey(image: np.ndarray) -> np.ndarray:
    """Reduce a colour image to each pixel's brightest channel."""
    return image if image.ndim == 2 else image[..., :3].max(axis=2)


def groups(data: Path, rendered: int = 900) -> list[tuple[list[TrainingImage], float]]:
    """Make the real and the simulated groups of training images, each with its share of a batch."""
    random = np.random.default_rng(0)
    kromp, bowl = (
        [at_model_scale(grey(image), labels) for image, labels in read_outlined(data / archive, folder).values()]
        for archive, folder in (("nuclei-kromp.zip", "train"), ("nuclei-dsb2018.zip", "fluorescence"))
    )
    histology = [at_model_scale(*pair) for pair in read_outlined(data / "nuclei-dsb2018.zip", "histology").values()]
    cut_outs = [whole_nuclei(kromp), whole_nuclei(bowl)]

    def crowded() -> tuple[np.ndarray, np.ndarray]:
        source = cut_outs[random.integers(2)]
        return crowd(source[random.integers(len(source))], random)

    def arranged() -> tuple[np.ndarray, np.ndarray]:
        """Nuclei as they lay in a real image, as a crowd, or none at all."""
        choice = random.random()
        if choice < 0.04:
            return np.zeros((SIDE, SIDE), np.float32), np.zeros((SIDE, SIDE), np.int32)
        if choice < 0.65:
            return crowded()
        source = (kromp, bowl, histology)[random.integers(3)]
        image, labels = source[random.integers(len(source))]
        top, left = (random.integers(max(1, side - SIDE)) for side in labels.shape)
        image, labels = (layer[top : top + SIDE, left : left + SIDE] for layer in (image, labels))
        stain = image if image.ndim == 2 else (255 - image[..., 0]) * cv2.blur((labels > 0) * 1.0, (3, 3))
        return (stain - np.percentile(stain, 5)).astype(np.float32), labels

    # Larger images are drawn more often, though not in proportion.
    by_size = [nuclei_image(*pair) for pair in kromp]
    return [
        ([field for field in by_size for _ in range(round(field.mask.size**0.5 / 150))], 0.3),
        ([nuclei_image(*pair) for pair in bowl], 0.15),
        ([nuclei_image(*pair) for pair in histology], 0.07),
        ([nuclei_image(*as_fish(*arranged(), random)) for _ in range(rendered)], 0.18),
        ([nuclei_image(*as_dish(*arranged(), random)) for _ in range(3 * rendered // 2)], 0.3),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    sampler = CropSampler(groups(options.data), TASK.augment, TASK.zoom_spread, seed=0)
    trainer = Trainer(new_network(CARD, seed=0), sampler, Schedule(options.steps), choose_device(options.device))
    for loss in mean_losses(trainer, 500):
        print(f"step {trainer.step}: loss {loss:.4f}", flush=True)
        write_model(options.out, trainer.network, CARD)
    trainer.network.replay_buffer = fill_replay_buffer(trainer.network, sampler)
    write_model(options.out, trainer.network, CARD)


if __name__ == "__main__":
    main()
