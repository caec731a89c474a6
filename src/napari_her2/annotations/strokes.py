"""Outlines that were drawn in several strokes of the pen."""

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.errors import AnnotationError
from napari_her2.geometry.regions import clusters

Stroke = NDArray[np.float64]
_MOST_BRIDGED = 1 / 3  # share of an outline's drawn length; across wider gaps, its course would be a guess
_MOST_STROKES = 1_000  # every pair of ends is compared, so the work grows with the square


def is_open(stroke: Stroke) -> bool:
    """Whether a stroke's ends lie too far apart to be one more side of a polygon, or a slip in closing it."""
    steps = np.linalg.norm(np.diff(stroke, axis=0), axis=1)
    return len(stroke) == 2 or np.linalg.norm(stroke[-1] - stroke[0]) > max(3 * steps.max(), steps.sum() / 10)


def join_strokes(strokes: list[Stroke]) -> list[tuple[list[int], shapely.Polygon]]:
    """Close open strokes into outlines, nearest ends first. Each outline comes with the numbers of its strokes."""
    if len(strokes) > _MOST_STROKES:
        raise AnnotationError(f"it has over {_MOST_STROKES:,} open strokes in one layer")
    ends = np.array([stroke[index] for stroke in strokes for index in (0, -1)]).reshape(-1, 2)
    firsts, seconds = np.triu_indices(len(ends), 1)
    partner: dict[int, int] = {}
    for pair in np.linalg.norm(ends[firsts] - ends[seconds], axis=1).argsort(kind="stable"):
        one, other = int(firsts[pair]), int(seconds[pair])
        if one not in partner and other not in partner:
            partner[one], partner[other] = other, one
    rings = clusters(len(strokes), np.array(list(partner.items()), int).reshape(-1, 2).T // 2)
    outlines = []
    for start in np.unique(rings, return_index=True)[1]:
        entered = [2 * int(start)]  # the end by which each stroke is entered; `end ^ 1` is its other end
        while (end := partner[entered[-1] ^ 1]) != entered[0]:
            entered.append(end)
        parts = [strokes[end // 2][:: -1 if end % 2 else 1] for end in entered]
        if len(points := np.concatenate(parts)) == 2:  # a straight line alone outlines nothing
            continue
        outline, drawn = shapely.Polygon(points), sum(shapely.LineString(part).length for part in parts)
        if outline.length > (1 + _MOST_BRIDGED) * drawn:
            x, y = points[0]
            raise AnnotationError(f"the stroke that begins at x {x:.0f}, y {y:.0f} is not closed: close or delete it")
        outlines.append(([end // 2 for end in entered], outline))
    return outlines
