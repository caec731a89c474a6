"""Training examples from regions of a slide. Their pixels are read only when they are drawn."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import shapely

from napari_her2.cases.slides import SlideRecord
from napari_her2.geometry.frames import Box, Pyramid
from napari_her2.geometry.regions import Point, polygons, rasterise_exactly
from napari_her2.inference.model import Model
from napari_her2.inference.resampling import Resampled
from napari_her2.inference.tissue import Tissue, find_tissue
from napari_her2.progress import Work, finish
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.slide import Slide
from napari_her2.training.examples import UNKNOWN, Example, Labelled
from napari_her2.training.task import Task

TILE_UM = 128
"""The side of an example's labelled middle, which has half as much context on every side."""
Truth = dict[int, shapely.Geometry]
"""The region of each label, in level-0 pixels. The regions do not overlap."""


class WholeSlideTask(Task):
    """A task that also learns from slides with outlined tumour, exports such outlines, and is scored by FROC."""

    forms = ("masks", "classes", "annotations")

    @abstractmethod
    def annotations(self, record: SlideRecord, review: Any) -> list[dict[str, Any]]:
        """Return a slide's corrections as GeoJSON features, or nothing if it has none."""

    @abstractmethod
    def detect(self, slide: Slide, model: Model) -> Work[list[tuple[Point, float]]]:
        """Analyse a whole slide, and return a point and a score for each lesion found."""


def tile_examples(
    slide: Slide, truth: Truth, group: str, held_out: bool | None = None, tissue: Tissue | None = None
) -> Iterator[Example]:
    """Make an example of each tile of a grid that a labelled region reaches into.

    Its pixels are those that a model sees in a run. `tissue` is the slide's own, if that has been found already.
    """
    mpp = slide.require_mpp()
    tissue = tissue or finish(find_tissue(Brightfield(slide), mpp))
    # Pen marks are painted out, and the glass in their place must not be learnt as tumour.
    truth = {label: region - tissue.inked for label, region in truth.items()}
    side = TILE_UM / mpp
    kinds: dict[Box, int] = {}
    for label, region in sorted(truth.items()):
        for part in polygons(region):
            tiles = list(Box.around(part.bounds, side).tiles(1))
            shapely.prepare(part)
            inner = shapely.box(*(np.array(tiles) * side + np.array([1, 1, -1, -1]) * side / 50).T)
            kinds |= {tile: label for tile, hit in zip(tiles, shapely.intersects(part, inner), strict=True) if hit}
    trees = {label: shapely.STRtree(polygons(region)) for label, region in truth.items()}
    for tile, kind in kinds.items():
        bounds = tuple(edge * side for edge in tile)
        name = f"{slide.path.stem}-{slide.identity[:6]}-{tile.left}-{tile.top}"
        read = partial(_read_tile, tissue.image, mpp, trees, bounds)
        yield Example(name, group, kind, read, held_out, (bounds[0], bounds[1]))


def _read_tile(
    slide: Pyramid, slide_mpp: float, trees: dict[int, shapely.STRtree], bounds: tuple[float, ...], mpp: float
) -> Labelled:
    view = Resampled(slide, mpp / slide_mpp)
    step = view.grid.step
    middle = Box(*(round(edge / step) for edge in bounds))
    box = middle.grown(round(TILE_UM / 2 / mpp))
    image, gaps = view.read(box)
    labels = np.full(box.shape, UNKNOWN, np.int32)
    for label, tree in trees.items():
        for part in tree.geometries[tree.query(shapely.box(*view.grid.bounds(middle)))]:
            labels[middle.within(box)][rasterise_exactly(part, middle, step)] = label
    for gap in gaps:
        labels[gap.clipped(box).within(box)] = UNKNOWN
    return Labelled(image, labels)
