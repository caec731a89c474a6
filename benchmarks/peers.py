"""A node slide from start to finish, beside WSInfer and TIAToolbox; and the same patch network in all three engines."""

import argparse
import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from inputs import node_slide
from measuring import compare, process

from napari_her2 import open_slide


def segment(slide: str, folder: str, device: str) -> dict[str, float]:
    from napari_her2 import segment_metastases

    began = time.perf_counter()
    result = segment_metastases(slide, folder, device=device)
    return {"seconds": time.perf_counter() - began, "tissue_mm2": result.tissue_mm2}


def classify(path: str, folder: str, device: str) -> dict[str, float]:
    """ResNet-18 on patches of 64 pixels at 1 µm, the only size of patch that our engine takes."""
    import numpy as np

    from napari_her2.inference.devices import choose_device
    from napari_her2.inference.engine import run_blocks
    from napari_her2.inference.resampling import CELL, Resampled
    from napari_her2.inference.runner import Runner
    from napari_her2.inference.tissue import find_tissue
    from napari_her2.networks.architectures import Architecture
    from napari_her2.networks.classifier import PatchClassifier
    from napari_her2.progress import finish

    network = PatchClassifier(Architecture.model_construct(library="resnet18"), 2)
    began = time.perf_counter()
    slide = open_slide(path)
    view = Resampled(slide, 1 / slide.mpp)
    cells = finish(find_tissue(slide, slide.mpp)).cells(view.grid)
    blocks = run_blocks(view, Runner(network, choose_device(device)), cells)
    np.save(Path(folder) / "scores", np.concatenate([block.probabilities[1][block.analysed] for block in blocks]))
    return {"seconds": time.perf_counter() - began, "tissue_mm2": cells.sum() * (CELL / 1000) ** 2}


def main(options: argparse.Namespace) -> None:
    slide = (options.slide or node_slide(options.inputs, 5, 6)).resolve()

    def measure(python: str, script: str, *arguments: object) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as folder:
            return process(python, Path(__file__).with_name(script), slide, folder, *arguments)

    peers = {"WSInfer": options.wsinfer, "TIAToolbox": options.tiatoolbox}
    for work, patch in (("segment", 96), ("classify", 64)):
        commands = {f"napari-her2, {work}": partial(measure, sys.executable, "peers.py", options.device, work)}
        for name, python in peers.items():
            if python:
                script = f"{name.lower()}_peer.py"
                commands[f"{name}, {patch} px"] = partial(measure, python, script, patch, open_slide(slide).mpp)
        compare(commands, options.repeats)


if __name__ == "__main__":
    print(json.dumps({"segment": segment, "classify": classify}[sys.argv[-1]](*sys.argv[1:-1])))
