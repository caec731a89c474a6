"""How a metastasis model learns. Only what a person drew, accepted, rejected or marked as checked is truth."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.annotations.qupath import feature
from napari_her2.assays.examples import Truth, WholeSlideTask, tile_examples
from napari_her2.assays.exchange import NOT_ANALYSED
from napari_her2.assays.metastasis.exchange import NOT_ANALYSED_COLOUR, TUMOUR_COLOUR
from napari_her2.assays.metastasis.review import NodeReview
from napari_her2.assays.metastasis.segmenting import segment
from napari_her2.assays.metastasis.stored import NAME, Overruling
from napari_her2.cases.database import Database
from napari_her2.cases.slides import SlideRecord, list_slides
from napari_her2.geometry.regions import EMPTY, Point, polygons
from napari_her2.inference.model import Model
from napari_her2.progress import Work
from napari_her2.slides.slide import Slide
from napari_her2.training.augment import rescan, restain
from napari_her2.training.examples import UNKNOWN, Example
from napari_her2.training.scoring import MaskScorer

_NORMAL, _TUMOUR = 0, 1


class _TumourScorer(MaskScorer):
    def foreground(self, probabilities: NDArray[np.float32]) -> NDArray[Any]:
        return np.asarray(probabilities[self.model.classes.index("tumour")])


class MetastasisTask(WholeSlideTask):
    """Segmenting tumour in H&E lymph nodes. Its class folders are laid out as PatchCamelyon's."""

    name = NAME
    compact_architecture = "compact-d-fcn2s"
    required_classes = ("tumour",)
    scorer = _TumourScorer
    unlabelled = 2
    class_folders = (("normal", "0|normal|negative|benign"), ("tumour", "1|tumou?r|positive|metastas[ie]s"))
    patch_px, patch_rim_px = 96, 32

    def examples(self, database: Database, record: SlideRecord, review: NodeReview) -> Iterable[Example]:
        return tile_examples(record.open(), truth, str(database.folder)) if (truth := _truth(review)) else ()

    def augment(self, image: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
        return rescan(restain(image, random), random)

    def mask_labels(self, values: NDArray[np.int32], name: str) -> NDArray[Any]:
        if values.max() <= 127:
            return super().mask_labels(values, name)
        # The mask is black and white. If it has many greys, as after JPEG, a 2 is noise and not "unlabelled".
        return np.where((values == self.unlabelled) & (len(np.unique(values)) <= 4), UNKNOWN, values > 127)

    def patch_label(self, labels: NDArray[np.int32]) -> int:
        # One pixel makes a patch tumour, but a normal patch must be known throughout.
        return _TUMOUR if (labels == _TUMOUR).any() else _NORMAL if (labels == _NORMAL).mean() > 0.999 else UNKNOWN

    def annotations(self, record: SlideRecord, review: NodeReview) -> list[dict[str, Any]]:
        if not (truth := _truth(review)):
            return []
        parts = [(truth.get(_TUMOUR), "Tumor", TUMOUR_COLOUR), (truth.get(_NORMAL), "Normal", (255, 255, 255))]
        parts.append((record.canvas - shapely.union_all(list(truth.values())), NOT_ANALYSED, NOT_ANALYSED_COLOUR))
        features = (feature(part, record.origin, name, colour, {}, {}) for part, name, colour in parts if part)
        return list(filter(None, features))

    def detect(self, slide: Slide, model: Model) -> Work[list[tuple[Point, float]]]:
        with tempfile.TemporaryDirectory() as folder:
            database = Database(Path(folder), create=True)
            yield from segment(database, slide, model, overrule=True)
            # `finds` lists only the first 20 candidates. The documented FROC was measured that way.
            finds = NodeReview(database, NAME, list_slides(database)[0].id).result.finds
        return [(find.point, find.score) for find in finds]


def _truth(review: NodeReview) -> Truth:
    unusable = review.result.unassessed.outline  # a sweep that marks an area as checked does not label this
    areas = [edit.area - unusable if edit.kind == "checked" else edit.area for edit in review.log.of(Overruling)]
    known = shapely.union_all([EMPTY, *polygons(areas)])
    pieces = [piece.outline for piece in review.mask.within(known.bounds)] if known.area else []
    tumour = shapely.union_all([EMPTY, *pieces]) & known
    return {label: region for label, region in ((_NORMAL, known - tumour), (_TUMOUR, tumour)) if region.area}


TASK = MetastasisTask()
