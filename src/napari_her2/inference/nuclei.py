"""Single nuclei from a nuclei model, at whatever magnification an image was taken."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.geometry.frames import ArrayPyramid, Box
from napari_her2.geometry.regions import polygons
from napari_her2.inference.engine import score_whole
from napari_her2.inference.resampling import Resampled
from napari_her2.inference.runner import Runner
from napari_her2.stains.counterstain import NUCLEUS_PIXELS, counterstain_view

CLASSES = ("background", "nucleus", "border")
"""A nucleus is its inner part and its border together. The border is what keeps touching nuclei apart."""
WIDTHS = (10, 400)  # the range of typical nucleus widths, in pixels, that can be worked with
_OUTLINE = {False: 0.44, True: 0.27}  # probability at the outline; lower in bright-field (True), where rims are faint
_OUTLINE_TOLERANCE_PX = 0.12  # how far an outline may be straightened, to need fewer points
_CORE, _SURE_CORE = 0.6, 0.75  # probabilities: an inner part lies above the first, and must somewhere pass the second
_SMALLEST_PX2 = 0.06 * NUCLEUS_PIXELS**2  # anything smaller is a speck
_LEAST_SCORE = 0.6  # mean probability within an outline
_REACH_PX = 0.4 * NUCLEUS_PIXELS  # a pixel further than this from every inner part belongs to none
_TRIAL_WIDTHS_PX = (80, 160, 40, 20)  # the widths of nuclei to try, in turn
_TRIAL_SIDE_PX = 144  # at the model's scale: about five nuclei across, which keeps a trial quick
_CONVINCING_FIT = 0.2  # from 0 to 1; a trial that fits this well ends the search
_WRONG_WIDTH, _LEAST_NUCLEI = 1.3, 10  # a width is wrong if it is off by this factor, judged from this many nuclei


@dataclass(frozen=True)
class Nuclei:
    """The nuclei found in one image, as a label image at the model's scale."""

    labels: NDArray[np.int32]  # 0 for background, and a number from 1 for each nucleus
    scores: NDArray[np.float64]  # the mean probability within each nucleus
    zoom: tuple[float, float]  # pixels of `labels` to one of the image, across and down

    @property
    def width(self) -> float:
        """The width of a typical nucleus, in pixels of the image."""
        return _typical(np.bincount(self.labels.ravel())[1:]) / self.zoom[0]

    @cached_property
    def regions(self) -> list[Any]:
        """scikit-image's properties of each nucleus, in the order of their numbers."""
        from skimage.measure import regionprops  # slow to import, and every command loads this module

        return list(regionprops(self.labels))  # type: ignore[no-untyped-call]

    def outlines(self) -> list[shapely.Polygon]:
        """Trace a smooth outline of each nucleus, in pixels of the image."""
        rings = []
        for region in self.regions:
            own, corner = region.image.view(np.uint8), region.bbox[1::-1]
            found, _ = cv2.findContours(own, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=corner)
            rings.append(max(found, key=len)[:, 0].repeat(1 + 2 * (len(found[0]) < 4), axis=0))
        if not rings:
            return []
        lengths = np.array([len(ring) for ring in rings])
        owners, starts = np.arange(len(rings)).repeat(lengths), (lengths.cumsum() - lengths).repeat(lengths)
        before, after = (starts + (np.arange(len(owners)) - starts + step) % lengths[owners] for step in (-1, 1))
        points = np.concatenate(rings) @ np.array([1, 1j]) + (0.5 + 0.5j)
        for _ in range(2):
            points = (points[before] + points + points[after]) / 3
        # A contour runs through the middles of the outermost pixels, and smoothing has drawn it further in.
        points += 0.52j * np.exp(1j * np.angle(points[after] - points[before]))
        coordinates = np.column_stack([points.real, points.imag])
        shapes = shapely.polygons(shapely.linearrings(coordinates, indices=owners))
        shapes = shapely.simplify(shapes, _OUTLINE_TOLERANCE_PX, preserve_topology=False)
        is_polygon = shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON
        for index in np.flatnonzero(~shapely.is_valid(shapes) | ~is_polygon | shapely.is_empty(shapes)):
            shapes[index] = shapely.MultiPoint(coordinates[owners == index]).convex_hull
        return polygons(shapely.transform(shapes, lambda xy: xy / self.zoom))


def probabilities_at(runner: Runner, pixels: NDArray[Any], width: float) -> NDArray[np.float32]:
    """Run the model, at its own scale, on a counterstain (y, x) or a picture with nuclei `width` pixels wide."""
    zoom = NUCLEUS_PIXELS / width
    size = [max(8, round(side * zoom)) for side in pixels.shape[1::-1]]
    rescaled = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    return score_whole(Resampled(ArrayPyramid(counterstain_view(rescaled)), 1), runner)


def find_nuclei(runner: Runner, pixels: NDArray[Any], width: float, adjust: bool = False) -> Nuclei:
    """Segment nuclei about `width` pixels wide. With `adjust`, look again if they prove to be of another width."""
    probabilities = probabilities_at(runner, pixels, width)
    height, across = probabilities.shape[1:]
    nuclei = Nuclei(*separate(probabilities, pixels.ndim == 3), (across / pixels.shape[1], height / pixels.shape[0]))
    if adjust and len(nuclei.scores) >= _LEAST_NUCLEI and abs(np.log(nuclei.width / width)) > np.log(_WRONG_WIDTH):
        return find_nuclei(runner, pixels, float(np.clip(nuclei.width, *WIDTHS)))
    return nuclei


def separate(
    probabilities: NDArray[np.float32], brightfield: bool = False
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Give each pixel of nucleus to the nearest inner part. Returns the labels and each nucleus's score."""
    background, inner = (cv2.GaussianBlur(plane, (5, 5), 0.9) for plane in probabilities[:2])
    cores = (inner > _CORE).view(np.uint8)
    count, numbers = cv2.connectedComponents(cores, connectivity=4)
    sure = np.bincount(numbers[inner > _SURE_CORE], minlength=count) > 0
    gaps = (~sure[numbers]).view(np.uint8)
    distance, nearest = cv2.distanceTransformWithLabels(gaps, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_CCOMP)
    inside = (background < 1 - _OUTLINE[brightfield]) & (distance < _REACH_PX)
    owners = np.asarray(nearest, np.int32)[inside]
    areas = np.bincount(owners, minlength=1)
    scores = np.bincount(owners, 1 - background[inside], minlength=1) / np.maximum(areas, 1)
    kept = (areas >= _SMALLEST_PX2) & (scores >= _LEAST_SCORE)
    kept[0] = False
    labels = np.zeros(inside.shape, np.int32)
    labels[inside] = (kept.cumsum() * kept)[owners]
    return labels, scores[kept]


def typical_width(runner: Runner, pixels: NDArray[Any]) -> float | None:
    """How many pixels wide the nuclei are, or None where there are none.

    The model looks at the busiest part of the image at several scales. At a wrong one it finds little that is
    both sharp and of the size it expects.
    """
    best, width = 0.0, None
    for guess in _TRIAL_WIDTHS_PX:
        if guess < min(pixels.shape[:2]) and (width is None or best < _CONVINCING_FIT):
            fit, measured = _trial(runner, pixels, guess)
            if fit > best:
                best, width = fit, measured
    return width and float(np.clip(width, *WIDTHS))


def _trial(runner: Runner, pixels: NDArray[Any], guess: float) -> tuple[float, float]:
    """Try one width on a part of the image. Returns how well it fits, and the width that was measured."""
    part = pixels[_busiest(pixels, round(_TRIAL_SIDE_PX * guess / NUCLEUS_PIXELS)).slices]
    probabilities = probabilities_at(runner, part, guess)
    labels, scores = separate(probabilities)
    if not len(scores):
        return 0, guess
    areas = np.bincount(labels.ravel())[1:]
    widths = 2 * np.sqrt(areas / np.pi)
    sharpness = np.bincount(labels.ravel(), (probabilities[1] > 0.9).ravel())[1:] / areas
    weights = areas * sharpness * np.exp(-0.5 * (np.log(widths / NUCLEUS_PIXELS) / 0.5) ** 2) + 1e-9
    fit = weights.sum() / (probabilities[0] < 0.7).sum() * min(1, len(scores) / 4)
    return fit, _typical(areas) * guess / NUCLEUS_PIXELS


def _typical(areas: NDArray[np.int64]) -> float:
    """The median width by area, which a crowd of lymphocytes or of slivers hardly lowers."""
    return float(2 * np.sqrt(np.quantile(areas, 0.5, weights=areas, method="inverted_cdf") / np.pi))


def _busiest(pixels: NDArray[Any], side: int) -> Box:
    """The square in which brightness varies most."""
    step = max(1, side // 24, max(pixels.shape) // 400)
    coarse = cv2.medianBlur(cv2.extractChannel(pixels[::step, ::step].astype(np.float32), 0), 3)
    activity = cv2.blur(np.sqrt(cv2.morphologyEx(coarse, cv2.MORPH_GRADIENT, np.ones((3, 3)))), (side // step + 1,) * 2)
    middle = np.array(np.unravel_index(activity.argmax(), activity.shape)) * step
    top, left = np.clip(middle - side // 2, 0, np.maximum(np.array(pixels.shape[:2]) - side, 0)).tolist()
    return Box(left, top, left + side, top + side)
