"""How a nuclei model learns. Only the nuclei that a person drew, corrected or counted are truth."""

from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from napari_her2.assays.ish.counting import read_field
from napari_her2.assays.ish.nucleus import Nucleus
from napari_her2.assays.ish.review import IshReview
from napari_her2.cases.database import Database
from napari_her2.cases.slides import SlideRecord
from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import rasterise_exactly
from napari_her2.inference.model import Model
from napari_her2.inference.nuclei import separate
from napari_her2.networks.loss import soft_weights
from napari_her2.slides.slide import Slide
from napari_her2.stains.counterstain import NUCLEUS_PIXELS, counterstain_of, counterstain_view
from napari_her2.training.examples import UNKNOWN, Example, Labelled
from napari_her2.training.metrics import matched
from napari_her2.training.sampling import TrainingImage
from napari_her2.training.scoring import Evaluation, MaskScorer
from napari_her2.training.task import Task

_BORDER = 0.33
"""The border class reaches this share of the way from a nucleus's outline to its middle."""
_CONTACT_WEIGHT = 2.0
"""Added to a pixel's weight where two nuclei meet, since a mistake there merges them."""
_TYPICAL, _BLACK = 170, 0.09
"""The grey level that `counterstain_view` gives a typical nucleus, and its black as a share of that."""
_CONTEXT_WIDTHS, _BACKGROUND_WIDTHS = 2, 0.15
"""How far around a nucleus its example reaches, and how far that is labelled as background, in nucleus widths."""


class _NucleiScorer(MaskScorer):
    """Also gives the F1 of whole nuclei, ignoring those found mostly where nothing is labelled."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._matched = self._found_and_true = 0

    def predict(self, image: NDArray[Any]) -> NDArray[np.float32]:
        return super().predict(counterstain_view(image))

    def add(self, probabilities: NDArray[np.float32], labels: NDArray[np.int32], whole: bool) -> None:
        super().add(probabilities, labels, whole)
        found, true = separate(probabilities)[0], np.maximum(labels, 0)
        seen = np.bincount(found[labels != UNKNOWN], minlength=found.max() + 1) > 0.5 * np.bincount(found.ravel())
        self._matched += matched(found * seen[found], true)
        self._found_and_true += int(seen[1:].sum()) + len(np.unique(true[true > 0]))

    def result(self) -> Evaluation:
        evaluation = super().result()
        if self._found_and_true:
            evaluation.figures["instance_f1"] = 2 * self._matched / self._found_and_true
        return evaluation


class NucleiTask(Task):
    """Outlining each nucleus in a counterstain. Labels number the nuclei, whose size gives an image its scale."""

    name = "nuclei"
    compact_architecture = "compact-dsl-fcn2s"
    scorer = _NucleiScorer
    needs_mpp = False
    image_mode = None
    unlabelled = 65_535
    zoom_spread = 0.25

    def examples(self, database: Database, record: SlideRecord, review: IshReview) -> Iterator[Example]:
        field = review.field(record.id)
        if field and (confirmed := list(filter(_is_confirmed, field.nuclei))):
            slide, width = record.open(), field.nucleus_px or 2 * np.sqrt(confirmed[0].outline.area / np.pi)
            for nucleus in confirmed:
                name = f"{slide.path.stem}-{slide.identity[:6]}-{nucleus.number}"
                load = partial(_read_nucleus, slide, field.channels, width, nucleus, list(field.nuclei))
                yield Example(name, str(database.folder), 1, load, place=nucleus.point)

    def augment(self, image: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
        """Vary the counterstain's brightness, evenness, hue, focus and noise."""
        size = image.shape[1::-1]
        pixels: NDArray[Any] = image.astype(np.float32) / _TYPICAL
        if not np.array_equal(image[..., 0], image[..., 2]):
            pixels = cv2.transform(pixels, np.eye(3) + random.normal(0, 0.07, (3, 3)))
        if random.random() < 0.5:
            pixels = np.maximum(pixels, 0) ** np.float32(np.exp(random.normal(0, 0.25)))
        if random.random() < 0.5:
            soft = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.5, 1.6))
            pixels += (soft - pixels) * random.uniform(-0.8, 1)
        if random.random() < 0.25:  # a thick section glows around whatever is bright
            glow = cv2.GaussianBlur(pixels, (0, 0), random.uniform(2.5, 5))
            pixels += (glow - _BLACK) * random.uniform(0.2, 1)
        light = random.normal(-0.08, 0.3) + random.normal(0, 0.15, (3, 3))
        gain, haze = (
            cv2.resize(plane.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
            for plane in (np.exp(light), random.normal(0.02, 0.03, (4, 4)))
        )
        if random.random() < 0.4:
            grain = np.asarray(random.standard_normal(gain.shape, np.float32) * random.uniform(0, 0.12))
            haze = haze + cv2.GaussianBlur(grain, (0, 0), random.uniform(0.3, 1))
        pixels = (pixels - _BLACK) * gain[..., None] + _BLACK + haze[..., None]
        return np.asarray(np.clip(pixels * _TYPICAL, 0, 255), np.uint8)

    def mask_labels(self, values: NDArray[np.int32], name: str) -> NDArray[Any]:
        known = values != self.unlabelled
        if len(np.unique(values[known])) == 2:  # a binary mask, whose nuclei have no numbers yet
            values = np.asarray(cv2.connectedComponents(((values > 0) & known).view(np.uint8), connectivity=4)[1])
        return np.where(known, values, UNKNOWN)

    def rescaled(self, image: NDArray[Any], labels: NDArray[np.int32], own_mpp: float, mpp: float) -> Labelled:
        return at_model_scale(counterstain_of(image[..., :3] if image.ndim == 3 else image), labels)

    def training_image(self, image: NDArray[Any], labels: NDArray[np.int32], soft: bool) -> TrainingImage:
        made = nuclei_image(image, labels)
        return made if soft else made._replace(weights=np.ones_like(made.weights))


def _typical_width(labels: NDArray[np.integer]) -> float:
    areas = np.bincount(labels.ravel())[1:]
    return float(2 * np.sqrt(np.median(areas[areas > 0]) / np.pi)) if areas.any() else NUCLEUS_PIXELS


def at_model_scale(pixels: NDArray[Any], labels: NDArray[np.integer], width: float | None = None) -> Labelled:
    """Resize an image and its labels so that a nucleus of `width` pixels, or the median one, is the model's size."""
    zoom = NUCLEUS_PIXELS / (width or _typical_width(np.maximum(labels, 0)))
    pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    resized = cv2.resize(labels.astype(np.float32), pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return Labelled(pixels, resized.astype(np.int32))


def nuclei_image(pixels: NDArray[Any], labels: NDArray[np.integer]) -> TrainingImage:
    """Make the targets (background, nucleus, border) and soft weights of numbered nuclei at the model's scale."""
    mask = np.zeros(labels.shape, np.uint8)
    for number, found in enumerate(ndimage.find_objects(labels), 1):
        if found:
            window = tuple(slice(max(0, side.start - 1), side.stop + 1) for side in found)
            own = labels[window] == number
            depth = cv2.distanceTransform(own.view(np.uint8), cv2.DIST_L2, 5) - 0.5
            mask[window][own] = np.where(depth > _BORDER * depth.max(), 1, 2)[own]
    numbers, reach = labels.astype(np.float32), np.ones((7, 7), np.uint8)
    contact = cv2.dilate(numbers, reach) > cv2.erode(np.where(labels > 0, numbers, np.float32(1e9)), reach)
    weights = soft_weights(labels) + _CONTACT_WEIGHT * contact
    return TrainingImage(counterstain_view(pixels), mask, weights.astype(np.float32))


def _is_confirmed(nucleus: Nucleus) -> bool:
    """A nucleus that was only excluded may have been outlined wrongly, and is no truth."""
    return nucleus.decided and nucleus.included is not False


def _read_nucleus(
    slide: Slide, channels: tuple[int, ...] | None, width: float, nucleus: Nucleus, every: list[Nucleus], _: float
) -> Labelled:
    box = Box.around(nucleus.bounds).grown(round(_CONTEXT_WIDTHS * width)).clipped(slide.grids[0].box)
    pixels, labels = read_field(slide, box)[0], np.full(box.shape, UNKNOWN, np.int32)
    around = nucleus.outline.buffer(_BACKGROUND_WIDTHS * width)
    labels[rasterise_exactly(around, box, 1)] = 0
    near = compress(every, shapely.intersects(around, [other.outline for other in every]))
    for number, other in enumerate(near, 1):
        labels[rasterise_exactly(other.outline, box, 1)] = number if _is_confirmed(other) else UNKNOWN
    return at_model_scale(np.ascontiguousarray(pixels[..., channels[2]]) if channels else pixels, labels, width)


TASK = NucleiTask()
