"""Training examples from regions of a slide. Their pixels are read only when they are drawn."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import shapely

from napari_her2.cases.slides import SlideRecord
from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import Point, polygons, rasterise_exactly
from napari_her2.inference.model import Model
from napari_her2.inference.resampling import Resampled
from napari_her2.progress import Work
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


def tile_examples(slide: Slide, truth: Truth, group: str, held_out: bool | None = None) -> Iterator[Example]:
    """Make an example of each tile of a grid that a labelled region reaches into."""
    side = TILE_UM / slide.require_mpp()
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
        yield Example(name, group, kind, partial(_read_tile, slide, trees, bounds), held_out, (bounds[0], bounds[1]))


def _read_tile(slide: Slide, trees: dict[int, shapely.STRtree], bounds: tuple[float, ...], mpp: float) -> Labelled:
    view = Resampled(Brightfield(slide), mpp / slide.require_mpp())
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
