"""The parts of a bright-field picture that are missing, and are filled with flat black or white.

Scanners pad their pictures in the same way, so a part counts only where it cuts tissue or ends the file early.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.geometry.frames import Grid
from napari_her2.geometry.regions import EMPTY, polygons, valid_area
from napari_her2.stains.ink import PADDING_LEVEL
from napari_her2.stains.light import GLASS_LEVEL

# Lengths are in pixels of the overview, which are 8 µm wide.
_LEAST_WHITE = GLASS_LEVEL + 4  # an 8-bit level in standard light; filling that is no brighter passes for glass
_NARROWEST_PX = 15  # no more than isolated tumour cells fit into a narrower part
_NARROWEST_SHARE = 0.45  # of a small field's shorter side, where that is less
_NEAR_PX = 3  # tissue that is cut off comes this near to the cut
_LEAST_TAIL = 0.2  # share of the rows; padding to a whole number of tiles adds less
_TAIL_PER_PADDING = 2  # where the rows above are padded too, a tail must exceed their share of padding by this ratio


@dataclass(frozen=True)
class FilledPart:
    """A flat part of an overview that has straight upright or level edges, in the overview's pixels."""

    outline: shapely.Geometry
    seams: list[NDArray[np.int32]]  # the x and y of both ends of each such edge
    is_tail: bool  # whether it is all that follows some row, as in a file whose copying was interrupted


def filled_parts(overview: NDArray[np.uint8]) -> list[FilledPart]:
    """Find what is flat black, or flat and whiter than glass, in an RGB overview in standard light."""
    side, parts = _narrowest(overview), []
    for darkest, lightest in ((0, PADDING_LEVEL), (_LEAST_WHITE, 255)):
        bounds, stride = (np.full(3, float(darkest)), np.full(3, float(lightest))), max(1, side // 3)
        # A sparse sample meets any such part several times, and most slides have none.
        if not cv2.erode(cv2.inRange(overview[::stride, ::stride], *bounds), np.ones((2, 2))).any():
            continue
        filled = cv2.inRange(overview, *bounds)
        wide = cv2.morphologyEx(filled, cv2.MORPH_OPEN, np.ones((side | 1,) * 2), borderValue=(0,))
        # The opening has straight edges whatever it is given, so the true ones are put back.
        wide = cv2.bitwise_and(cv2.dilate(wide, np.ones((2 * _NEAR_PX + 1,) * 2)), filled)
        ends_early = not darkest and _ends_early(filled)
        rings, nesting = cv2.findContours(wide, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        for index in np.flatnonzero(nesting[0, :, 3] < 0) if rings else ():
            own = [rings[int(each)][:, 0] for each in (index, *np.flatnonzero(nesting[0, :, 3] == index))]
            if seams := [seam for ring in own for seam in _seams(ring, overview)]:
                # Contours run through the middles of the outermost pixels.
                inner = valid_area(shapely.Polygon(own[0] + 0.5, [hole + 0.5 for hole in own[1:] if len(hole) > 2]))
                is_tail = ends_early and bool(own[0][:, 1].max() == len(overview) - 1)
                parts.append(FilledPart(inner.buffer(0.5, join_style="mitre"), seams, is_tail))
    return parts


def blank_area(parts: list[FilledPart], tissue: NDArray[np.bool_], grid: Grid) -> shapely.Geometry:
    """Outline where tissue may have been, in level-0 pixels. Beyond a cut, that is as far as the cut is long."""
    lost = [EMPTY]
    for part in parts:
        reaches = [reach for seam in part.seams if (reach := _beyond_cut(seam, tissue)).area]
        lost.append(part.outline if part.is_tail else part.outline & shapely.union_all([EMPTY, *reaches]))
    return shapely.transform(shapely.union_all([EMPTY, *polygons(lost)]), lambda points: points * grid.step)


def _narrowest(overview: NDArray[np.generic]) -> int:
    return max(3, min(_NARROWEST_PX, round(_NARROWEST_SHARE * min(overview.shape[:2]))))


def _seams(ring: NDArray[np.generic], overview: NDArray[np.uint8]) -> NDArray[np.int32]:
    """The long edges of a contour that are level or upright, other than along the frame."""
    corners = np.asarray(cv2.approxPolyDP(np.asarray(ring, np.int32), 1, True), np.int32)[:, 0]
    edges = np.stack([corners, np.roll(corners, 1, axis=0)], axis=1)
    extents, last = np.ptp(edges, axis=1), np.array(overview.shape[1::-1]) - 1
    on_frame = ((edges.max(axis=1) <= 1) | (edges.min(axis=1) >= last - 1)).any(axis=1)
    return np.asarray(edges[(extents.min(axis=1) <= 1) & (extents.max(axis=1) >= _narrowest(overview)) & ~on_frame])


def _ends_early(black: NDArray[np.generic]) -> bool:
    rows = np.count_nonzero(black, axis=1) / black.shape[1]
    kept = int(np.flatnonzero(rows < 1).max(initial=-1)) + 1
    return bool(kept and 1 - kept / len(rows) > max(_LEAST_TAIL, _TAIL_PER_PADDING * rows[:kept].mean()))


def _beyond_cut(seam: NDArray[np.int32], tissue: NDArray[np.bool_]) -> shapely.Geometry:
    """A box around the tissue that a seam cuts, which is empty if it cuts none of note."""
    (left, top), (right, bottom) = np.maximum(seam.min(axis=0) - _NEAR_PX, 0), seam.max(axis=0) + _NEAR_PX + 1
    rows, columns = np.nonzero(tissue[top:bottom, left:right])
    length = len(np.unique(columns if right - left > bottom - top else rows))
    if length < _narrowest(tissue):
        return EMPTY
    cut = shapely.box(left + columns.min(), top + rows.min(), left + columns.max() + 1, top + rows.max() + 1)
    return cut.buffer(length, join_style="mitre")
