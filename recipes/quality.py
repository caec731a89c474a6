"""Rebuild the quality step's two networks. docs/quality.md describes the data."""

import argparse
import multiprocessing
import os
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch
from quality_images import Picture, drawn_ish, drawn_node, pack, restained, unpack
from quality_samples import Groups, artefact_sample, stain_sample
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from napari_her2.networks.quality import ArtefactNetwork, StainNetwork

KEPT = 60
"""Samples take far longer to make than to learn from, so earlier batches are kept: this many for each repeat."""
real = cache(unpack)


def simulated(archive: Path, seed: int) -> tuple[str, Picture]:
    """Make one of the pictures that are not real, and name its group."""
    random, groups = np.random.default_rng(seed), real(archive)
    if seed % 100 == 0:
        return "nodes", drawn_node(random)
    if seed % 7 == 0:
        return "drawn ish", drawn_ish(random)
    sources = [groups["tiles"], groups["cores"][:3], groups["slides"], [None]][random.choice(4, p=(0.5, 0.1, 0.1, 0.3))]
    return "restained", restained(sources[random.integers(len(sources))], random)


class Samples(IterableDataset):
    """Random samples without end, different in each worker."""

    def __init__(self, make: Callable, groups: Groups) -> None:
        self.make, self.groups = make, groups

    def __iter__(self) -> Iterator[tuple[np.ndarray, ...]]:
        random = np.random.default_rng(get_worker_info().id)
        while True:
            yield self.make(self.groups, random)


def artefact_loss(network: ArtefactNetwork, *batch: torch.Tensor) -> torch.Tensor:
    """The conditions' cross-entropy, and the error in the blur of the squares that have no other artefact."""
    close_ups, thumbnails, tissue, conditions, blur = batch
    logits, found = network(network.describe(close_ups[tissue.flatten(1)], thumbnails[tissue.flatten(1)]), tissue)
    error = functional.smooth_l1_loss(found.log1p(), blur[tissue].log1p(), reduction="none", beta=0.25)
    return functional.cross_entropy(logits, conditions[tissue]) + 2.5 * (error * conditions[tissue][:, 0] ** 4).mean()


def stain_loss(network: StainNetwork, patches: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """The negative log of the probability of any right answer."""
    return -network(patches).log_softmax(1).masked_fill(~right, -1e4).logsumexp(1).mean()


TASKS = {
    "artefacts": (ArtefactNetwork, artefact_sample, artefact_loss, 4),
    "dark-tissue": (ArtefactNetwork, partial(artefact_sample, uneven=0.45), artefact_loss, 4),
    "stain": (StainNetwork, stain_sample, stain_loss, 48),
}
"""Each network with its samples, its loss, and the size of a batch on a CPU. A GPU takes five times as many."""


def train(task: str, groups: Groups, options: argparse.Namespace) -> None:
    """Train one network with a learning rate that falls to nothing. "dark-tissue" goes on from "artefacts"."""
    kind, make, loss_of, size = TASKS[task]
    size *= 1 if options.device == "cpu" else 5
    torch.manual_seed(0)
    network, kept, losses = kind().to(options.device), [], []
    rate = 4e-3
    if task == "dark-tissue":
        network.load_state_dict(safetensors.torch.load_file(options.out / kind.file))
        rate = 1.2e-3
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    batches = DataLoader(Samples(make, groups), size, num_workers=options.workers)
    for made, batch in enumerate(islice(batches, options.batches)):
        optimiser.param_groups[0]["lr"] = rate * min(1, (made + 1) / 20) * (1 - made / options.batches)
        kept = [*kept[-1 - KEPT * options.repeats :], [part.to(options.device) for part in batch]]
        for index in (-1, *np.random.randint(len(kept), size=options.repeats)):
            optimiser.zero_grad()
            (loss := loss_of(network, *kept[index])).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 2)
            optimiser.step()
            losses += [loss.item()] if index == -1 else []
        if made % 100 == 0:
            print(f"{task}: {made * size} samples, loss {np.mean(losses[-100:]):.3f}", flush=True)
            safetensors.torch.save_file(network.state_dict(), options.out / kind.file)
    safetensors.torch.save_file(network.state_dict(), options.out / kind.file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["pack", *TASKS])
    parser.add_argument("source", type=Path, help="the data folder to pack, or the packed file to train on")
    parser.add_argument("out", type=Path, help="the packed file, or the folder for the weights")
    parser.add_argument("--batches", type=int, default=2_000, help="how many to make")
    parser.add_argument("--pictures", type=int, default=2_000, help="how many to simulate")
    parser.add_argument("--repeats", type=int, default=0, help="steps on earlier batches after each new one")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    if options.task == "pack":
        return pack(options.source, options.out)
    cv2.setNumThreads(0)
    groups = real(options.source)
    with multiprocessing.Pool(options.workers) as pool:
        for group, picture in pool.starmap(simulated, [(options.source, seed) for seed in range(options.pictures)], 8):
            groups.setdefault(group, []).append(picture)
    return train(options.task, groups, options)


if __name__ == "__main__":
    main()
