"""Examples from a case. Only what a person drew, accepted, rejected or marked as checked is truth."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays import ihc, metastasis
from napari_her2.assays.ish.counting import read_field
from napari_her2.assays.ish.nucleus import Nucleus
from napari_her2.assays.metastasis.review import OVERRULING
from napari_her2.cases.runs import list_runs
from napari_her2.cases.slides import SlideRecord
from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import EMPTY, polygons, rasterise_exactly
from napari_her2.guidelines.patches import CLASSES, OTHER
from napari_her2.inference.resampling import Resampled
from napari_her2.results.case import Case
from napari_her2.results.requests import TASKS
from napari_her2.retraining.examples import UNKNOWN, Example, Labelled
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.slide import Slide
from napari_her2.training.grades import LABELS
from napari_her2.training.nuclei import at_model_scale

TILE_UM = 128
"""The labelled middle of an example, which has half as much context on every side."""
Truth = dict[int, shapely.Geometry]
"""Where each class is. The regions do not overlap."""


def case_examples(case: Case, task: str) -> list[Example]:
    examples: list[Example] = []
    for record in (record for record in case.slides if TASKS.get(record.assay or "") == task):
        if task == "nuclei":
            examples += _nucleus_examples(case, record)
        elif truth := slide_truth(case, record):
            examples += tile_examples(record.open(), truth, str(case.folder))
    return examples


def slide_truth(case: Case, record: SlideRecord) -> Truth:
    truth = _tumour_truth(case, record) if record.assay == metastasis.ASSAY else {}
    if record.assay == ihc.ASSAY and (patches := case.ihc_review(record).result.patches):
        classes = {name: (patches.grades == grade) & patches.tumour for grade, name in enumerate(CLASSES)}
        masks = {
            LABELS.index(name): mask & patches.by_hand for name, mask in (classes | {OTHER: ~patches.tumour}).items()
        }
        truth = {label: patches.outline(mask) for label, mask in masks.items() if mask.any()}
    return {label: region for label, region in truth.items() if region.area}


def _tumour_truth(case: Case, record: SlideRecord) -> Truth:
    review = case.review(record)
    known = shapely.union_all(
        [EMPTY, *(part for e in review.log.edits if e.kind in OVERRULING for part in polygons(e.area))]
    )
    pieces = [piece.outline for piece in review.mask.within(known.bounds)] if known.area else []
    tumour = shapely.union_all([EMPTY, *pieces]) & known
    return {0: known - tumour, 1: tumour}


def tile_examples(slide: Slide, truth: Truth, group: str, held_out: bool | None = None) -> Iterator[Example]:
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


def _nucleus_examples(case: Case, record: SlideRecord) -> Iterator[Example]:
    """A nucleus that was only excluded may have been outlined wrongly, and is no truth."""
    field = case.ish_review().field(record.id)
    vouched = [n for n in (field.nuclei if field else ()) if n.decided and n.included is not False]
    if field and vouched:
        channels = [run for run in list_runs(case.database, record, record.assay or "") if run.finished][-1].settings[
            "channels"
        ]
        slide, width = record.open(), field.nucleus_px or 2 * np.sqrt(vouched[0].outline.area / np.pi)
        for nucleus in vouched:
            load: Callable[[float], Labelled] = partial(
                _read_nucleus, slide, channels, width, nucleus, list(field.nuclei)
            )
            yield Example(
                f"{slide.path.stem}-{slide.identity[:6]}-{nucleus.number}",
                str(case.folder),
                1,
                load,
                None,
                nucleus.point,
            )


def _read_nucleus(
    slide: Slide, channels: list[int] | None, width: float, nucleus: Nucleus, every: list[Nucleus], _: float
) -> Labelled:
    box = Box.around(nucleus.bounds).grown(round(2 * width)).clipped(slide.grids[0].box)
    pixels = read_field(slide, box)[0]
    labels: NDArray[np.int32] = np.full(box.shape, UNKNOWN, np.int32)
    around = nucleus.outline.buffer(0.15 * width)
    labels[rasterise_exactly(around, box, 1)] = 0
    near = [
        other for other, hit in zip(every, shapely.intersects(around, [n.outline for n in every]), strict=True) if hit
    ]
    for number, other in enumerate(near, 1):
        labels[rasterise_exactly(other.outline, box, 1)] = (
            number if other.decided and other.included is not False else UNKNOWN
        )
    return Labelled(
        *at_model_scale(np.ascontiguousarray(pixels[..., channels[2]]) if channels else pixels, labels, width)
    )
