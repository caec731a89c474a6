"""Print how a metastasis model does on data that its training never sees."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import shapely
import tifffile
from metastasis_images import HELD_OUT_NODE, PCAM_MPP, at_one_micron, side_by_side
from patch_augment import imitate
from patches import CENTRE, PATCH, read_class_folder
from synthetic.pyramid import write_pyramid

from napari_her2 import load_model, segment_metastases
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.assays.metastasis.tracing import join_scores, scored_outlines
from napari_her2.geometry.frames import Box
from napari_her2.inference.model import Model
from napari_her2.training.augment import compressed
from napari_her2.training.metrics import FROC_RATES, auc

Distortion = Callable[[np.ndarray], np.ndarray]
DISC_UM = 80
LYMPHOID = np.s_[600:2_400, 2_000:3_800]
"""Of the held-out piece."""
PLACES = [(x, y) for x in range(100, 1_800, 400) for y in range(100, 1_800, 400)]
"""Too far apart to share a score."""
STRAND = shapely.LineString([(1_700, 320), (1_500, 800), (1_470, 1_180)]).buffer(40)
"""The tumour in subtle-deposit.tif."""


def in_the_stain_of(path: Path) -> Distortion:
    """One linear map of optical densities for a whole image, from its own tissue's to that of another."""

    def densities(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = -np.log((image[::7, ::7].reshape(-1, 3) + 1.0) / 256)
        tissue = found[found.sum(1) > 0.6]
        return np.percentile(found, 2, axis=0), np.percentile(tissue, 60, axis=0)

    def change(image: np.ndarray) -> np.ndarray:
        (glass, tissue), (their_glass, their_tissue) = densities(image), densities(at_one_micron(path))
        levels = -np.log((np.arange(256)[:, None] + 1.0) / 256)
        mapped = (levels - glass) * (their_tissue - their_glass) / (tissue - glass) + their_glass
        return cv2.LUT(image, (256 * np.exp(-mapped) - 1).clip(0, 255).astype(np.uint8)[:, None])

    return change


def changes(data: Path) -> dict[str, Distortion]:
    """Return the distortions that the model is checked under, by name."""
    return {
        "as scanned": lambda image: image,
        "blurred by 1 µm": lambda image: cv2.GaussianBlur(image, (0, 0), 1),
        "JPEG at quality 50": lambda image: np.vstack(
            [compressed(part, 50) for part in np.split(image, range(9_600, len(image), 9_600))]
        ),
        **{f"stained as {path.stem}": in_the_stain_of(path) for path in sorted(data.glob("other-hospitals/region-*"))},
    }


def segmented(model: Model, image: np.ndarray, mpp: float = 1) -> NodeResult:
    """Segment an image as if it were a slide."""
    with tempfile.TemporaryDirectory() as folder:
        return segment_metastases(write_pyramid(Path(folder) / "slide.tif", image, mpp), model=model)


def planted(node: np.ndarray, patches: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Discs from `patches`, matched in colour and sharpness, at each of the places."""
    disc = cv2.circle(np.zeros((PATCH, PATCH), np.float32), (PATCH // 2,) * 2, DISC_UM // 2, 1, -1)
    disc, node = cv2.GaussianBlur(disc, (0, 0), 1)[..., None], node.copy()
    for (x, y), patch in zip(PLACES, random.permutation(patches), strict=False):
        host = node[y - PATCH // 2 : y + PATCH // 2, x - PATCH // 2 : x + PATCH // 2]
        host[:] = imitate(patch, host, random) * disc + host * (1 - disc)
    return node


def planted_scores(model: Model, node: np.ndarray, patches: np.ndarray, change: Distortion, slides: int) -> np.ndarray:
    """The score that each disc would have as a find. They are too many for one queue."""
    random, scores, discs = np.random.default_rng(0), [], shapely.buffer(shapely.points(PLACES), DISC_UM / 2)
    for _ in range(slides):
        found = model.predict(change(planted(node[LYMPHOID], patches, random)), 1.0)[1]
        box = Box(0, 0, *found.shape[::-1])
        finds = join_scores(scored_outlines(found, box, box, 1, model.card), 1, 1)
        scores += [max((score for outline, score in finds if outline.intersects(disc)), default=0) for disc in discs]
    return np.array(scores) * (np.array(scores) >= model.card.candidate_score)


def summary(result: NodeResult) -> str:
    """Describe a result in one line, with its five first scores."""
    scores = ", ".join(f"{find.score:.2f}" for find in result.finds[:5])
    return f"{result.category}, {len(result.deposits)} deposits, {len(result.candidates)} candidates ({scores})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="metastasis")
    options = parser.parse_args()
    data, model = options.data, load_model(options.model)
    tumour, normal = (read_class_folder(data / "pcam-valid.zip", name) for name in ("tumour", "normal"))
    alone = [
        np.array([model.predict(p, PCAM_MPP)[1, CENTRE, CENTRE].mean() for p in each]) for each in (tumour, normal)
    ]
    print(f"patches one by one: AUC {auc(*alone):.4f}")

    node = tifffile.imread(data / "benign-nodes.tif")[HELD_OUT_NODE]
    for name, change in changes(data).items():
        strip = change(np.concatenate([tumour, normal]).reshape(-1, PATCH, 3))
        together = side_by_side(model, strip.reshape(-1, PATCH, PATCH, 3))[:, CENTRE, CENTRE].mean((1, 2))
        benign, scores = segmented(model, change(node)), planted_scores(model, node, tumour, change, 8)
        false = [*(find.score for find in benign.finds), *[0] * 9]
        froc = np.mean([np.mean(scores > false[int(rate)]) for rate in FROC_RATES])
        print(
            f"{name}: AUC side by side {auc(*np.split(together, [len(tumour)])):.4f}; benign piece {summary(benign)}; "
            f"planted: FROC {froc:.2f}, {np.mean(scores > false[4]):.0%} in the first five, "
            f"{np.mean(scores >= model.card.confident_score):.0%} deposits",
            flush=True,
        )
    print(
        f"normal discs planted: {np.mean(planted_scores(model, node, normal, lambda image: image, 8) > 0):.0%} listed"
    )

    subtle = segment_metastases(data / "subtle-deposit.tif", model=model)
    print(
        f"subtle-deposit.tif: {summary(subtle)}; on the strand:",
        [f.score for f in subtle.finds if STRAND.intersects(f.outline)],
    )
    for path in sorted(data.glob("other-hospitals/region-*")):
        print(f"{path.stem}: {summary(segment_metastases(path, mpp=0.5, model=model))}")


if __name__ == "__main__":
    main()
