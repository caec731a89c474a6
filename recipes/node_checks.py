"""Print how well nodes are counted on real and composed slides, and tumour cells against people's marks."""

import argparse
import csv
import io
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import composed_nodes
import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from napari_her2 import open_case, open_slide, segment_metastases
from napari_her2.assays.metastasis import counting
from napari_her2.assays.metastasis.nodes import CELL_ERROR
from napari_her2.assays.metastasis.outlining import outline_nodes
from napari_her2.assays.metastasis.result import NodeResult
from napari_her2.assays.metastasis.surveying import is_lymphoid
from napari_her2.geometry.frames import ArrayPyramid, Box, Grid, Pixels, Pyramid
from napari_her2.geometry.regions import EMPTY, rasterise, trace
from napari_her2.inference.lymphoid import nuclear_stain
from napari_her2.inference.resampling import Resampled
from napari_her2.inference.tissue import Tissue, find_tissue
from napari_her2.progress import finish
from napari_her2.slides.brightfield import Brightfield
from napari_her2.training.augment import DENSITY_OF, restain, to_pixels

Image = NDArray[np.uint8]
SLIDES = {"benign-nodes.tif": 2, "macro-node.tif": 1}
OTHERS = {"subtle-deposit.tif": 1, "benign/capsule-and-fat.tif": 0, "benign/fat-necrosis.tif": 0}
CORTEX = [("benign-nodes.tif", 10_800, 6000), ("macro-node.tif", 4800, 5000)]
"""Corners of squares of 250 µm that hold only lymphoid tissue."""


@dataclass
class Changed:
    """A slide whose colours are changed as it is read, and whose finest level is blurred by `sigma` pixels."""

    pyramid: Pyramid
    change: Callable[[Image], Image]
    sigma: float = 0

    @property
    def grids(self) -> Any:
        return self.pyramid.grids

    def read(self, level: int, box: Box) -> Pixels:
        """The changed pixels of a box."""
        values, gaps = self.pyramid.read(level, box)
        if self.sigma and not level:
            values = np.asarray(cv2.GaussianBlur(values, (0, 0), self.sigma))
        return Pixels(self.change(np.ascontiguousarray(values)), gaps)


def segmented(data: Path, case: Path, name: str) -> NodeResult:
    """A real slide's result, which is computed only once."""
    known = open_case(case, create=True)
    slide = open_slide(data / "nodes" / name)
    return known.review(slide).result if known.find(slide) else segment_metastases(slide, known)


def tumour_of(result: NodeResult) -> list[shapely.Geometry]:
    """The pieces of a result's deposits."""
    return [piece.outline for deposit in result.deposits for piece in deposit.pieces]


def real(data: Path, case: Path) -> None:
    """Count the nodes on real slides under other pixel sizes, colours and focus. The tumour is found only once."""

    def strength(factor: float) -> Callable[[Image], Image]:
        return lambda image: to_pixels(DENSITY_OF[image] * factor)

    changes = {"as it is": (strength(1), 0, 1), "pixels -25%": (strength(1), 0, 0.75), "+25%": (strength(1), 0, 1.25)}
    changes |= {"faded to 40%": (strength(0.4), 0, 1), "150%": (strength(1.5), 0, 1), "blur": (strength(1), 2, 1)}
    changes |= {"slight blur": (strength(1), 1.25, 1)}
    for seed in range(4):
        changes[f"colours {seed}"] = (lambda image, seed=seed: restain(image, np.random.default_rng(seed)), 0, 1)  # type: ignore[misc]
    for name, expected in (SLIDES | OTHERS).items():
        slide, counts = open_slide(data / "nodes" / name), {}
        tumour = tumour_of(segmented(data, case, name))
        for title, (change, blur_um, scale) in changes.items():
            mpp = slide.require_mpp() * scale
            tissue = finish(find_tissue(Changed(Brightfield(slide), change, blur_um / mpp), mpp))
            view = Resampled(tissue.image, 1 / mpp)
            bluest = nuclear_stain(tissue, view, tissue.cells(view.grid))
            counts[title] = len(outline_nodes(tissue, tumour, partial(is_lymphoid, tissue, view, EMPTY, bluest)))
        print(f"{name}, with {expected}: {counts}")


def material(data: Path, case: Path) -> composed_nodes.Material:
    """Cut the nodes, and samples of other tissue, out of the two whole slides."""
    nodes, wholes, masks = [], [], []
    for name in SLIDES:
        result, slide = segmented(data, case, name), open_slide(data / "nodes" / name)
        tissue = finish(find_tissue(Brightfield(slide), slide.require_mpp()))
        box, step = tissue.grid.box, tissue.grid.step
        insides = [rasterise([node.outline], box, step) for node in result.nodes]
        wholes.append(
            composed_nodes.layers(tissue.overview, rasterise(tumour_of(result), box, step), np.any(insides, 0))
        )
        nodes += [composed_nodes.cut_out(wholes[-1], inside) for inside in insides]
        masks.append(tissue.mask)
    benign, macro = wholes
    stroma = composed_nodes.cut_out(benign[560:, :745], masks[0][560:, :745])
    fat, tumour = macro[:215, :480] * (1, 1, 1, 0, 0, 1), macro[590:720, 360:500] * (1, 1, 1, 1, 0, 1)
    cortex = benign[740:860, 1260:1400]
    return composed_nodes.Material(nodes, fat.astype(np.float32), stroma, tumour.astype(np.float32), cortex)


def composed(data: Path, case: Path, seeds: range = range(100, 110)) -> None:
    """Count the nodes on composed overviews. They have no nuclei, so the close look is told what is lymphoid."""
    parts = material(data, case)
    for number, kind in enumerate(composed_nodes.KINDS):
        errors = []
        for seed in seeds:
            random = np.random.default_rng([seed, number])
            overview, layers, expected = composed_nodes.compose(parts, kind, random)
            box, scale = Box(0, 0, *overview.shape[1::-1]), random.choice([0.75, 1, 1.25])
            seen = np.asarray(cv2.resize(overview, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
            grid, mask = Grid(1 / scale, *seen.shape[1::-1]), np.ones(seen.shape[:2], bool)
            tissue = Tissue(grid, composed_nodes.MPP, mask, True, ArrayPyramid(seen), seen)
            found = outline_nodes(tissue, trace(layers[..., 3], 0.5, box, 1), partial(_is_node, layers[..., 4]))
            errors.append(len(found) - expected)
        print(f"{kind}: right on {errors.count(0)} of {len(errors)}; found less expected: {errors}", flush=True)


def _is_node(node: NDArray[Any], region: shapely.Geometry) -> bool:
    return bool(node[::4, ::4][rasterise([region], Box(0, 0, *node[::4, ::4].shape[::-1]), 4)].mean() > 0.25)


def marked_tiles(data: Path, split: str) -> Iterator[tuple[Image, NDArray[Any], NDArray[Any], shapely.Geometry]]:
    """Each tile at 1 µm a pixel, its marks, their kinds, and an outline round the marks of tumour cells."""
    with zipfile.ZipFile(data / "nodes" / "cells-brca.zip") as archive:
        marks = defaultdict(list)
        for row in csv.DictReader(io.TextIOWrapper(archive.open("cells.csv"))):
            marks[row["image"]].append(row)
        for name, rows in marks.items():
            if name.startswith(split):
                image = cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), cv2.IMREAD_COLOR_RGB)
                places = np.array([(float(row["x"]), float(row["y"])) for row in rows]) / 2
                kinds = np.array([row["cell"] for row in rows])
                outline = shapely.MultiPoint(places[kinds == "tumour"]).buffer(28).buffer(-20)
                image = cv2.resize(np.asarray(image), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
                yield np.asarray(image), places, kinds, outline


def cortex(data: Path) -> list[Image]:
    """Squares of lymphoid tissue."""
    return [np.asarray(open_slide(data / "nodes" / n).levels[0][y : y + 250, x : x + 250]) for n, x, y in CORTEX]


def fit(data: Path, case: Path) -> None:
    """Fit the weights of `counting` on the training tiles, and on lymphoid tissue."""
    rows = [counting.nuclear_peaks(image)[1] for image in cortex(data)]
    labels = [np.zeros(len(each), bool) for each in rows]
    for image, places, kinds, outline in marked_tiles(data, "train"):
        peaks, features = counting.nuclear_peaks(image)
        distance, nearest = KDTree(places).query(peaks)
        matched = (KDTree(peaks).query(places)[1][nearest] == np.arange(len(peaks))) & (distance < 7)
        used = shapely.intersects_xy(outline.buffer(15), *peaks.T) | (matched & (kinds[nearest] == "lymphocyte"))
        rows.append(features[used])
        labels.append((matched & (kinds[nearest] == "tumour"))[used])
    features, truth, weights = np.vstack(rows), np.concatenate(labels), np.zeros(len(counting.WEIGHTS))
    for _ in range(20):
        chances = 1 / (1 + np.exp(-features @ weights))
        weights += np.linalg.solve(features.T * (chances * (1 - chances)) @ features, features.T @ (truth - chances))
    print("weights:", weights.round(2))
    cells(data, case, "train")


def cells(data: Path, case: Path, split: str = "test") -> None:
    """Compare estimates with the marks, on tiles that hold at least 30 tumour cells."""
    tiles = [tile for tile in marked_tiles(data, split) if (tile[2] == "tumour").sum() >= 30]
    truth = np.array([(kinds == "tumour").sum() for _, _, kinds, _ in tiles])
    for margin_um in (0, 15):
        found = np.array([_count(image, outline.buffer(margin_um)) for image, _, _, outline in tiles])
        errors = np.exp(np.percentile(abs(np.log(found / truth)), [50, 90, 100])).round(2)
        sure = abs(np.log(found / 200)) > np.log(CELL_ERROR)
        wrong = (found > 200) != (truth > 200)
        print(
            f"{len(tiles)} {split} tiles, outlines {margin_um} µm too wide: ratio {np.median(found / truth):.2f};",
            f"off by a factor of {errors} at the median, at nine in ten and at worst;",
            f"{wrong.sum()} on the wrong side of 200, and {(wrong & sure).sum()} of the {sure.sum()} not in doubt",
        )
    print("in 0.0625 mm² of cortex:", [round(_count(image, shapely.box(0, 0, 250, 250))) for image in cortex(data)])


def _count(image: Image, outline: shapely.Geometry) -> float:
    return counting.count_cells(Resampled(ArrayPyramid(image), 1), outline & shapely.box(0, 0, *image.shape[1::-1]))


def main() -> None:
    """Run the checks that the command line names."""
    checks: dict[str, Callable[[Path, Path], None]] = {each.__name__: each for each in (real, composed, fit, cells)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("case", type=Path, help="a folder that keeps the segmented slides")
    parser.add_argument("checks", nargs="+", choices=checks)
    arguments = parser.parse_args()
    for name in arguments.checks:
        checks[name](arguments.data, arguments.case)


if __name__ == "__main__":
    main()
