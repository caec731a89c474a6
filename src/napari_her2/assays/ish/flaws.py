"""Which nuclei are unfit to count. Their counts play no part."""

from collections.abc import Mapping

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.ish.nucleus import SkipReason
from napari_her2.guidelines.quality import Artefact
from napari_her2.inference.nuclei import Nuclei

_SPINDLE_ELONGATION = 2.4  # length over width, above which a nucleus is taken for a spindle cell's
_LARGER_QUANTILE = 0.8  # of the areas: an upper one still stands for the tumour where most nuclei are lymphocytes
_SMALL_SHARE = 0.45  # of that area, below which a nucleus is taken for a lymphocyte's
_LYMPHOCYTE_UM = 5.5  # a narrower nucleus is too, where the pixel size is known
_CLEAR_SCORE = 0.78  # mean probability within an outline, below which the model is unsure of it
_LEAST_SOLIDITY = 0.9  # area over that of the convex hull: a deep notch means two nuclei in one outline
_MOST_CONTACT = 0.35  # share of an outline that may touch others, so that nuclei that only touch are counted
_RIM_PX = 2  # at the model's scale; a nucleus that fades into the surround is outlined this far short of it


def find_flaws(
    outlines: list[shapely.Polygon],
    nuclei: Nuclei,
    gaps: shapely.Geometry,
    obscured: NDArray[np.bool_],
    artefacts: Mapping[Artefact, shapely.Geometry],
    mpp: float | None,
    surround: NDArray[np.bool_] | None = None,
) -> list[SkipReason | None]:
    """The first reason to skip each of `outlines`, or None. `nuclei` holds the same nuclei as a label image.

    `surround` marks the pixels of the image that lie outside an eyepiece's field, which cuts nuclei as an edge does.
    """
    labels = nuclei.labels
    count, areas = len(outlines) + 1, shapely.area(outlines)
    rim = np.concatenate([labels[:1].ravel(), labels[-1:].ravel(), labels[:, 0], labels[:, -1]])
    if surround is not None:
        outside = cv2.resize(surround.view(np.uint8), labels.shape[::-1], interpolation=cv2.INTER_NEAREST)
        rim = np.append(rim, labels[cv2.dilate(outside, np.ones((2 * _RIM_PX + 1,) * 2, np.uint8)) > 0])
    cut = np.bincount(rim, minlength=count)[1:] > 0
    merged = areas < _LEAST_SOLIDITY * shapely.area(shapely.convex_hull(outlines))
    spindle = _elongations(nuclei) > _SPINDLE_ELONGATION
    regular = areas[~(cut | merged | spindle)]
    smallest = _SMALL_SHARE * np.quantile(regular, _LARGER_QUANTILE) if len(regular) else 0
    middles = shapely.get_coordinates(shapely.centroid(outlines)).T
    under = {artefact: shapely.intersects_xy(artefacts.get(artefact), *middles) for artefact in Artefact}
    flaws = {
        SkipReason.EDGE: cut,
        SkipReason.UNREADABLE: shapely.intersects(gaps, outlines) | under[Artefact.BLANK],
        SkipReason.SPINDLE: spindle,
        SkipReason.SMALL: areas < max(smallest, np.pi * (_LYMPHOCYTE_UM / mpp / 2) ** 2 if mpp else 0),
        SkipReason.OBSCURED: obscured | under[Artefact.PEN] | under[Artefact.FOLD],
        SkipReason.UNCLEAR: nuclei.scores < _CLEAR_SCORE,
        SkipReason.OVERLAPPING: merged | (_contact(labels, count) > _MOST_CONTACT),
        SkipReason.OUT_OF_FOCUS: under[Artefact.OUT_OF_FOCUS],  # last, so that overruling it leaves the others
    }
    return [next((flaw for flaw, has in flaws.items() if has[index]), None) for index in range(count - 1)]


def _elongations(nuclei: Nuclei) -> NDArray[np.float64]:
    """Each nucleus's length over its width. OpenCV's moments are several times quicker than scikit-image's."""
    moments = [cv2.moments(region.image.view(np.uint8)) for region in nuclei.regions]
    xx, yy, xy = (np.array([each[name] / each["m00"] for each in moments]) for name in ("mu20", "mu02", "mu11"))
    spread = np.hypot(xx - yy, 2 * xy)
    return np.asarray(np.sqrt((xx + yy + spread) / (xx + yy - spread + 0.1)), np.float64)


def _contact(labels: NDArray[np.int32], count: int) -> NDArray[np.float64]:
    """The share of each nucleus's outline that touches another nucleus."""
    numbers, window = labels.astype(np.float32), np.ones((3, 3), np.uint8)
    highest = cv2.dilate(numbers, window)
    outline = (highest > cv2.erode(numbers, window)) & (labels > 0)
    shared = highest > cv2.erode(np.where(labels > 0, numbers, np.float32(np.inf)), window)
    lengths = np.bincount(labels[outline], minlength=count)[1:]
    return np.asarray(np.bincount(labels[outline], shared[outline], count)[1:] / np.maximum(lengths, 1), np.float64)
