"""The engine against the bare network and the papers' ways, on pixels alone; and its growth with the tissue."""

import argparse
import sys
import tempfile
from collections import deque
from pathlib import Path

import numpy as np
import torch
from inputs import giant_slide, ihc_slide, node_slide
from measuring import process, seconds, show

from napari_her2 import grade_ihc, load_model, open_slide
from napari_her2.geometry.frames import ArrayPyramid, Box
from napari_her2.inference.devices import choose_device
from napari_her2.inference.engine import run_blocks, score_whole
from napari_her2.inference.resampling import Resampled
from napari_her2.inference.runner import Runner
from napari_her2.inference.tissue import find_tissue
from napari_her2.networks.architectures import ARCHITECTURES
from napari_her2.networks.building import build_network
from napari_her2.networks.cards import find_model
from napari_her2.networks.fcn import network_input
from napari_her2.networks.modelfile import read_model
from napari_her2.progress import finish


def against_the_bare_network(path: Path, device: str) -> None:
    """The bare network is given the very blocks that the engine cut, already in memory."""
    slide, model = open_slide(path), load_model("metastasis", device)
    view, runner, blocks = model.view(slide, slide.mpp), model.runner, []
    cells = finish(find_tissue(slide, slide.mpp)).cells(view.grid)
    hook = runner._network.register_forward_pre_hook(lambda _, inputs: blocks.append(inputs[0].shape))
    engine = seconds(lambda: deque(run_blocks(view, runner, cells), 0))
    hook.remove()
    bare = 0.0
    for shape in blocks:
        block = torch.randn(shape, device=runner.device, dtype=runner.precision).to(memory_format=torch.channels_last)
        bare += seconds(lambda block=block: runner._network(block).cpu())
    show("bundled model", {"engine_s": engine, "bare_network_s": bare, "ratio": engine / bare})

    box = Box(0, 0, 1024, 1024).moved(*(64 * np.argwhere(cells)[cells.sum() // 2][::-1]).tolist())
    pixels, plain = view.read(box.grown(runner.margin)).values, read_model(find_model("metastasis"))[0]
    exact = plain(network_input(pixels, torch.device("cpu")))[0].softmax(0)[1].numpy()
    fast = runner(pixels)[1]
    same = 100 * np.mean((fast > 0.5) == (exact > 0.5))
    show(f"{runner.precision} against plain float32", {"same_percent": same, "largest_change": abs(fast - exact).max()})


def against_the_first_paper(device: torch.device) -> None:
    """The paper's way is padded tiles of 512 pixels in float32, one at a time."""
    network = build_network(ARCHITECTURES["d-fcn2s"], 3).eval().to(device)
    pixels = np.random.default_rng(0).integers(256, size=(2048, 2048, 3), dtype=np.uint8)
    tile = network_input(pixels[:512, :512], device).contiguous()
    paper = 16 * seconds(lambda: network.score_tile(tile).softmax(1).cpu(), 3)
    runner = Runner(network, device)
    ours = seconds(lambda: score_whole(Resampled(ArrayPyramid(pixels), 1), runner), 3)
    show("d-fcn2s on 2048 x 2048", {"ours_s": ours, "paper_s": paper, "ratio": paper / ours})


def against_the_second_paper(path: Path, device: torch.device) -> None:
    """ResNet-101 is timed on a sample of patches, already in memory, and scaled to the slide's tissue."""
    network, model, results = (
        build_network(ARCHITECTURES["resnet101"], 7).eval().to(device),
        load_model("ihc", str(device)),
        [],
    )
    ours = seconds(lambda: results.append(grade_ihc(path, model=model)))
    patches, figures = results[0].coverage.tissue_mm2 / 0.016**2, {"ours_s": ours}
    for batch in (1, 64):
        sample = torch.randn(batch, 3, 64, 64, device=device)
        figures[f"resnet101_by_{batch}_s"] = seconds(lambda s=sample: network(s).cpu(), 5) * patches / batch
    show(f"grading {results[0].coverage.tissue_mm2:.0f} mm²", figures)


@torch.inference_mode()
def main(options: argparse.Namespace) -> None:
    against_the_bare_network(options.slide or node_slide(options.inputs, 5, 6), options.device)
    against_the_first_paper(choose_device(options.device))
    against_the_second_paper(ihc_slide(options.inputs, 10), choose_device(options.device))
    script = Path(__file__).with_name("peers.py")
    for slide in (node_slide(options.inputs, 4, 5), node_slide(options.inputs, 10, 20), giant_slide(options.inputs)):
        with tempfile.TemporaryDirectory() as folder:
            show(f"segment {slide.name}", process(sys.executable, script, slide, folder, options.device, "segment"))
