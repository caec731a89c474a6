"""Print how a metastasis model does on data that its training never sees."""

import argparse
from pathlib import Path

import cv2
import numpy as np
import tifffile
from metastasis import HELD_OUT_NODE, PCAM_MPP, figures

from napari_her2 import load_model, segment_metastases
from napari_her2.inference.model import Model
from napari_her2.training.augment import imitate
from napari_her2.training.patches import CENTRE, PATCH, read_class_folder

PLANTED = 300


def shares(model: Model, patches: list[np.ndarray]) -> str:
    scores = np.array([model.predict(patch, PCAM_MPP)[1, CENTRE, CENTRE].mean() for patch in patches])
    listed, counted = (np.mean(scores >= score) for score in (model.card.candidate_score, model.card.confident_score))
    return f"{listed:.1%} reach a candidate's score, {counted:.1%} a deposit's"


def planted(patches: np.ndarray, node: np.ndarray) -> list[np.ndarray]:
    """Discs of 60 µm from `patches`, matched in colour and sharpness and set into the held-out node."""
    random = np.random.default_rng(0)
    disc = cv2.GaussianBlur(cv2.circle(np.zeros((PATCH, PATCH), np.float32), (48, 48), 30, 1, -1), (0, 0), 1)[..., None]
    corners = random.integers((500, 1_900), (2_300, 3_600), (PLANTED, 2))
    hosts = [node[y : y + PATCH, x : x + PATCH] for y, x in corners]
    insets = random.permutation(patches)[:PLANTED]
    return [
        (imitate(a, b, random) * disc + b * (1 - disc)).astype(np.uint8) for a, b in zip(insets, hosts, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="metastasis")
    options = parser.parse_args()
    data, model = options.data, load_model(options.model)
    print(figures(model, data))
    benign = tifffile.imread(data / "benign-nodes.tif")
    for name in ("tumour", "normal"):
        patches = read_class_folder(data / "pcam-valid.zip", name)
        print(f"{name} patches: {shares(model, list(patches))}")
        print(f"{name} planted: {shares(model, planted(patches, benign[HELD_OUT_NODE]))}")
    held_out = (HELD_OUT_NODE[1].start, HELD_OUT_NODE[0].start, benign.shape[1], benign.shape[0])
    runs = [("benign-nodes.tif", {"roi": held_out}), ("subtle-deposit.tif", {})]
    runs += [(str(path.relative_to(data)), {"mpp": 0.5}) for path in sorted(data.glob("other-hospitals/region-*"))]
    for name, settings in runs:
        result = segment_metastases(data / name, model=model, **settings)
        print(f"{name}, {result.tissue_mm2:.2f} mm²:", *(find.to_json() for find in result.finds), sep="\n  ")


if __name__ == "__main__":
    main()
