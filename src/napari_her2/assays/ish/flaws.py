"""Which nuclei are unfit to count. Their counts play no part."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.ish.nucleus import SkipReason
from napari_her2.inference.nuclei import Nuclei

_SPINDLE_ELONGATION = 2.4
_SMALL_SHARE = 0.45
"""Of the area of the larger nuclei in the image."""
_LYMPHOCYTE_UM = 5.5
_CLEAR_SCORE = 0.78
_LEAST_SOLIDITY = 0.9
_MOST_CONTACT = 0.35
"""Of the outline. Nuclei that only touch are counted."""


def find_flaws(
    outlines: list[shapely.Polygon],
    nuclei: Nuclei,
    gaps: shapely.Geometry,
    obscured: NDArray[np.bool_],
    mpp: float | None,
) -> list[SkipReason | None]:
    """`nuclei` are the same ones, out to the edges of what was read."""
    labels = nuclei.labels
    count, areas = len(outlines) + 1, shapely.area(outlines)
    rim = np.concatenate([labels[:1].ravel(), labels[-1:].ravel(), labels[:, 0], labels[:, -1]])
    cut = np.bincount(rim, minlength=count)[1:] > 0
    merged = areas < _LEAST_SOLIDITY * shapely.area(shapely.convex_hull(outlines))
    spindle = _elongation(labels, count) > _SPINDLE_ELONGATION
    regular = areas[~(cut | merged | spindle)]
    # An upper quantile still stands for the tumour where most nuclei are lymphocytes.
    smallest = _SMALL_SHARE * np.quantile(regular, 0.8) if len(regular) else 0
    flaws = {
        SkipReason.EDGE: cut,
        SkipReason.UNREADABLE: shapely.intersects(gaps, outlines),
        SkipReason.SPINDLE: spindle,
        SkipReason.SMALL: areas < max(smallest, np.pi * (_LYMPHOCYTE_UM / mpp / 2) ** 2 if mpp else 0),
        SkipReason.OBSCURED: obscured,
        SkipReason.UNCLEAR: nuclei.scores < _CLEAR_SCORE,
        SkipReason.OVERLAPPING: merged | (_contact(labels, count) > _MOST_CONTACT),
    }
    return [next((flaw for flaw, has in flaws.items() if has[index]), None) for index in range(count - 1)]


def _elongation(labels: NDArray[np.int32], count: int) -> NDArray[np.float64]:
    places = np.flatnonzero(labels)
    (y, x), owners = np.divmod(places, labels.shape[1]), labels.ravel()[places]
    sums = [np.bincount(owners, values, count)[1:] for values in (None, x, y, x * x, y * y, x * y)]
    mx, my, xx, yy, xy = (total / sums[0] for total in sums[1:])
    a, b, c = xx - mx**2, yy - my**2, xy - mx * my
    spread = np.hypot(a - b, 2 * c)
    return np.asarray(np.sqrt((a + b + spread) / (a + b - spread + 0.1)), np.float64)


def _contact(labels: NDArray[np.int32], count: int) -> NDArray[np.float64]:
    numbers, window = labels.astype(np.float32), np.ones((3, 3), np.uint8)
    highest = cv2.dilate(numbers, window)
    outline = (highest > cv2.erode(numbers, window)) & (labels > 0)
    shared = highest > cv2.erode(np.where(labels > 0, numbers, np.float32(np.inf)), window)
    lengths = np.bincount(labels[outline], minlength=count)[1:]
    return np.asarray(np.bincount(labels[outline], shared[outline], count)[1:] / np.maximum(lengths, 1), np.float64)
