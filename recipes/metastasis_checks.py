"""The whole-slide yardstick of a metastasis model. Every figure comes from segmenting a slide as a user would."""

import argparse
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import shapely
import tifffile
from metastasis_images import PCAM_MPP, at_one_micron, side_by_side
from metastasis_labels import NORMAL, outlined, outlines
from metastasis_nests import WIDTHS_UM, Nest, controls, donors, planted
from patches import CENTRE, read_class_folder
from synthetic.pyramid import write_pyramid

from napari_her2 import load_model, segment_metastases
from napari_her2.assays.metastasis import review
from napari_her2.assays.metastasis.deposits import Deposit
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.geometry.regions import greatest_extent
from napari_her2.inference.model import Model
from napari_her2.training.augment import compressed
from napari_her2.training.metrics import FROC_RATES, auc

Change = tuple[Callable[[np.ndarray], np.ndarray], float]
"""What is done to a slide's pixels, and the pixel size that is then given for a true one of 1 µm."""
MACRO, BENIGN = "nodes/macro-node.tif", "nodes/benign-nodes.tif"
HOST = np.s_[5_200:7_700, 8_900:11_750]
"""The lymphoid tissue of the benign slide's held-out node."""
STRAND = shapely.LineString([(1_700, 320), (1_500, 800), (1_470, 1_180)]).buffer(40)
"""The tumour in subtle-deposit.tif."""
_SATELLITE_UM, _APART_UM = 300, 75
"""A satellite is no longer than the first, and has mostly normal tissue at the second distance from it."""
_LARGE_UM, _PLANTINGS = 100, 6


def in_the_stain_of(path: Path) -> Callable[[np.ndarray], np.ndarray]:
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


def changes(data: Path) -> dict[str, Change]:
    """Return the changes that a model is checked under, by name."""
    hospitals = sorted(data.glob("nodes/other-hospitals/region-*"))
    return {
        "as scanned": (np.asarray, 1),
        "pixel size 25% larger": (np.asarray, 1.25),
        "pixel size 25% smaller": (np.asarray, 0.75),
        **{f"stained as {path.stem}": (in_the_stain_of(path), 1) for path in hospitals},
        "blurred by 1 µm": (lambda image: cv2.GaussianBlur(image, (0, 0), 1), 1),
        "JPEG at quality 50": (lambda image: compressed(image, 50), 1),
    }


def segmented(model: Model, image: np.ndarray, change: Change) -> NodeResult:
    """Segment a changed image as a slide, and list all its candidates."""
    with tempfile.TemporaryDirectory() as folder, patch.object(review, "MOST_CANDIDATES", 10_000):
        path = write_pyramid(Path(folder) / "slide.tif", change[0](image), change[1])
        return segment_metastases(path, model=model, overrule=True)


def summary(result: NodeResult) -> str:
    """Describe a result in one line."""
    largest, best = (max((getattr(f, name) for f in result.finds), default=0) for name in ("size_mm", "score"))
    counts = f"{len(result.deposits)} deposits, {len(result.candidates)} candidates"
    return f"{result.category}, {counts}, the largest {largest:.2f} mm, the best {best:.2f}"


def finds_on(result: NodeResult, places: list[shapely.Geometry]) -> list[Deposit | None]:
    """The first find that reaches each place."""
    return [next((find for find in result.finds if find.parts.intersects(place)), None) for place in places]


def froc(found: list[Deposit | None], false: list[float]) -> float:
    """The mean share that outscores all but 0, 0, 1, 2, 4 and 8 of one slide's false finds."""
    scores, bars = np.array([find.score if find else 0 for find in found]), [*sorted(false, reverse=True), *[0] * 9]
    return float(np.mean([np.mean(scores > bars[int(rate)]) for rate in FROC_RATES]))


def rates(found: list[Deposit | None], false: list[float]) -> str:
    """Say how many of some true deposits were listed and counted, and give their FROC."""
    listed, counted = (np.mean([bool(find and (find.counted or lax)) for find in found]) for lax in (True, False))
    return f"{len(found)}, FROC {froc(found, false):.2f}, {listed:.0%} listed, {counted:.0%} counted"


def check_nests(model: Model, data: Path, benign: np.ndarray, change: Change) -> None:
    """Real nests set into the held-out node, against the false finds of the whole benign slide."""
    result = segmented(model, benign, change)
    false, sources = [find.score for find in result.finds], donors(data)
    print(f"  benign slide: {summary(result)}", flush=True)
    found: list[tuple[Nest, Deposit | None]] = []
    for seed in range(_PLANTINGS):
        image, nests = planted(benign[HOST], sources, WIDTHS_UM, seed)
        found += zip(nests, finds_on(segmented(model, image, change), [nest.outline for nest in nests]), strict=True)
    large = [(nest, find) for nest, find in found if nest.width_um >= _LARGE_UM]
    errors = [f.size_mm / change[1] - math.dist(*greatest_extent([n.outline])) / 1000 for n, f in large if f]
    print(f"  nests of 100 to 200 µm: {rates([find for _, find in large], false)}", end=", ")
    print(f"{np.mean(np.abs(errors) <= 0.1):.0%} of the listed within 0.1 mm")
    print(f"  nests of 30 to 75 µm: {rates([find for nest, find in found if nest.width_um < _LARGE_UM], false)}")
    image, seams = planted(benign[HOST], controls(data), (50, 75), _PLANTINGS)
    print(
        f"  normal tissue set in: {rates(finds_on(segmented(model, image, change), [s.outline for s in seams]), false)}"
    )


def check_satellites(model: Model, data: Path, change: Change) -> None:
    """The small nests of the macrometastasis that lie apart from it, against the false finds of its normal tissue."""
    image, labels = outlined(data, MACRO)
    result, nests = segmented(model, image, change), [shapely.Polygon(each) for each in outlines(MACRO)["tumour"]]
    false = [find.score for find in result.finds if _normal_share(labels, find.parts) == 1]
    small = [nest for nest in nests if math.dist(*greatest_extent([nest])) <= _SATELLITE_UM]
    small = [nest for nest in small if _normal_share(labels, nest.buffer(_APART_UM).exterior) > 0.5]
    counted = shapely.union_all([deposit.outline for deposit in result.deposits])
    covered = sum((nest.buffer(0) & counted).area for nest in nests) / sum(nest.area for nest in nests)
    print(f"  macro slide: {summary(result)}; {covered:.0%} of the outlined tumour counted; {len(false)} false finds")
    print(f"  its satellites: {rates(finds_on(result, small), false)}", flush=True)


def _normal_share(labels: np.ndarray, shape: shapely.Geometry) -> float:
    """The share of the points along a shape's edges that lie in tissue labelled as normal."""
    x, y = (
        shapely.get_coordinates(shapely.segmentize(shape, 10)).astype(int).clip(0, np.array(labels.shape[::-1]) - 1).T
    )
    return float(np.mean(labels[y, x] == NORMAL))


def check_patches(model: Model, data: Path) -> None:
    """The images of other hospitals, which no model has learnt from."""
    classes = [read_class_folder(data / "nodes/pcam-valid.zip", name) for name in ("tumour", "normal")]
    alone = [np.array([model.predict(p, PCAM_MPP)[1, CENTRE, CENTRE].mean() for p in each]) for each in classes]
    together = [side_by_side(model, each)[:, CENTRE, CENTRE].mean((1, 2)) for each in classes]
    print(f"PatchCamelyon, first pass: AUC {auc(*alone):.4f} one by one, {auc(*together):.4f} side by side")
    subtle = segment_metastases(data / "nodes/subtle-deposit.tif", model=model)
    on_strand = [(rank, f.score, f.size_mm) for rank, f in enumerate(subtle.finds, 1) if STRAND.intersects(f.outline)]
    print(f"subtle-deposit.tif: {summary(subtle)}; rank, score and size on the strand: {on_strand}")
    for path in sorted(data.glob("nodes/other-hospitals/region-*")):
        print(f"{path.stem}: {summary(segment_metastases(path, mpp=0.5, model=model))}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="metastasis")
    parser.add_argument("--changes", default="", help="only those whose name holds this text")
    options = parser.parse_args()
    data, model = options.data, load_model(options.model)
    benign = tifffile.imread(data / BENIGN)
    check_patches(model, data)
    for name, change in changes(data).items():
        if options.changes in name:
            print(name)
            check_nests(model, data, benign, change)
            check_satellites(model, data, change)


if __name__ == "__main__":
    main()
