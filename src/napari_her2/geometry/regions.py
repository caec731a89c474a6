"""Rasters to regions and back, and measures of regions."""

import itertools
from collections.abc import Iterable
from typing import Any

import contourpy
import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box

Point = tuple[float, float]
EMPTY = shapely.Polygon()
_SUBPIXEL_BITS = 4
_REACH = 1e10  # pixels; far beyond any slide, yet far from overflowing
_TOLERANCE = 0.25  # how far, in pixels, a traced outline may be straightened


def polygons(geometry: Any) -> list[shapely.Polygon]:
    """List the polygons that have an area in one geometry or several, however they are nested."""
    parts = np.atleast_1d(np.asarray(geometry, object))
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts = shapely.get_parts(parts)
    return list(parts[shapely.area(parts) > 0])


def valid_area(geometry: shapely.Geometry, within: shapely.Geometry | None = None) -> shapely.Geometry:
    """Repair any drawn shape, even a bow tie, into a valid polygon or multipolygon, clipped to `within`."""
    if geometry.geom_type not in ("Polygon", "MultiPolygon") or not geometry.is_valid:
        parts = polygons(shapely.make_valid(geometry, method="structure"))
        geometry = shapely.union_all(parts) if parts else EMPTY
    return geometry if within is None or within.covers(geometry) else valid_area(geometry & within)


def within_reach(geometry: Any) -> Any:
    """Return one geometry or several unchanged, or raise a `ValueError` for a coordinate that no slide could have."""
    if not (np.abs(shapely.get_coordinates(geometry)) < _REACH).all():
        raise ValueError("a coordinate is not a number, or is far beyond any slide")
    return geometry


def trace(values: NDArray[Any], threshold: float, box: Box, step: float) -> list[shapely.Polygon]:
    """Outlines of where `values`, which cover `box` on a grid of `step`, exceed `threshold`.

    They run between the pixels' centres, so they stop half a pixel short of the box's edges.
    """
    above = values > threshold
    if min(values.shape) < 2 or not above.any():
        return []
    # Rows and columns that no outline touches are left out, and most are.
    rows, columns = (np.flatnonzero(np.convolve(above.any(axis), [1, 1, 1])[1:-1]) for axis in (1, 0))
    contours = contourpy.contour_generator(columns, rows, values[rows][:, columns], fill_type="OuterOffset")
    corner = np.array([box.left, box.top]) + 0.5
    outlines = []
    for points, offsets in zip(*contours.filled(threshold, np.inf), strict=True):
        rings = np.split(points.astype(np.float32), offsets[1:-1])
        shell, *holes = ((cv2.approxPolyDP(ring[:-1], _TOLERANCE, True)[:, 0] + corner) * step for ring in rings)
        if len(shell) > 2:
            outlines.append(shapely.Polygon(shell, [hole for hole in holes if len(hole) > 2]))
    return polygons(shapely.make_valid(outlines, method="structure"))


def outline_of(mask: NDArray[np.bool_], box: Box, step: float) -> shapely.Geometry:
    """The outline of a mask that covers `box` on a grid of `step`, along its pixels' edges but for the corners."""
    return shapely.union_all([EMPTY, *trace(np.pad(mask, 1).astype(np.float32), 0.5, box.grown(1), step)])


def rasterise(regions: Iterable[shapely.Geometry], box: Box, step: float) -> NDArray[np.bool_]:
    """Draw regions on `box` of a grid of `step`, quickly: a pixel that an edge runs through counts as inside."""
    canvas = np.zeros(box.shape, np.uint8)
    for rings in _fixed_point_rings(regions, box, step):
        cv2.fillPoly(canvas, rings, (1,), shift=_SUBPIXEL_BITS)
    return canvas.view(np.bool_)


def rasterise_labels(outlines: NDArray[Any], labels: Iterable[int], box: Box, step: float) -> NDArray[np.uint16]:
    """As `rasterise`, for small polygons that reach into `box`, each of which is filled with its own label."""
    canvas = np.zeros(box.shape, np.uint16)
    for rings, label in zip(_rings_of(outlines, box, step), labels, strict=True):
        cv2.fillPoly(canvas, rings, (label,), shift=_SUBPIXEL_BITS)
    return canvas


def rasterise_exactly(region: shapely.Geometry, box: Box, step: float) -> NDArray[np.bool_]:
    """Mark the pixels of `box`, on a grid of `step`, whose centres lie in `region`."""
    inside, doubtful = np.zeros(box.shape, np.uint8), np.ones(box.shape, np.uint8)
    if box.area > 2_000:  # then it pays to test only the pixels along the edges
        doubtful[:] = 0
        for rings in _fixed_point_rings([region], box, step):
            cv2.fillPoly(inside, rings, (1,), shift=_SUBPIXEL_BITS)
            cv2.polylines(doubtful, rings, True, (1,), 4, shift=_SUBPIXEL_BITS)
    rows, columns = np.divmod(np.flatnonzero(doubtful.view(np.bool_)), box.width)
    shapely.prepare(region)
    x, y = (columns + box.left + 0.5) * step, (rows + box.top + 0.5) * step
    inside[rows, columns] = shapely.intersects_xy(region, x, y)
    return inside.view(np.bool_)


def _fixed_point_rings(regions: Iterable[shapely.Geometry], box: Box, step: float) -> list[list[NDArray[np.int32]]]:
    """Each polygon's rings as OpenCV draws them."""
    window = np.array(box.grown(4)) * step
    parts = np.array(polygons(list(regions)), object)
    # Far outside the box, the coordinates would overflow.
    far = (np.abs(shapely.bounds(parts).reshape(-1, 4) - window) > 20_000 * step).any(axis=1)
    if far.any():
        parts = np.array([*parts[~far], *polygons(shapely.intersection(parts[far], shapely.box(*window)))], object)
    return _rings_of(parts, box, step)


def _rings_of(parts: NDArray[Any], box: Box, step: float) -> list[list[NDArray[np.int32]]]:
    rings, owners = shapely.get_rings(parts, return_index=True)
    points = shapely.get_coordinates(rings) / step - (box.left + 0.5, box.top + 0.5)
    fixed = np.split(np.rint(points * 2**_SUBPIXEL_BITS).astype(np.int32), shapely.get_num_points(rings).cumsum())
    starts = np.searchsorted(owners, np.arange(len(parts) + 1)).tolist()
    return [fixed[first:last] for first, last in itertools.pairwise(starts)]


def cut_up(region: shapely.Geometry, max_points: int) -> list[shapely.Polygon]:
    """Cut a region into abutting polygons of at most `max_points` corners, which are each quick to work on."""
    pieces = []
    for polygon in polygons(region):
        if shapely.get_num_coordinates(polygon) <= max_points:
            pieces.append(polygon)
            continue
        left, top, right, bottom = polygon.bounds
        x, y = (left + right) / 2, (top + bottom) / 2
        quarters = shapely.box([left, x] * 2, [top, top, y, y], [x, right] * 2, [y, y, bottom, bottom])
        pieces += cut_up(shapely.intersection(polygon, quarters), max_points)
    return pieces


def clusters(count: int, pairs: NDArray[np.integer]) -> NDArray[np.integer]:
    """Number the connected components among `count` things, of which `pairs` (2, n) are linked."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and not needed to show a slide

    links = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    numbers: NDArray[np.integer] = csgraph.connected_components(links, directed=False)[1]
    return numbers


def greatest_extent(regions: Iterable[shapely.Geometry]) -> tuple[Point, Point]:
    """The two points of some regions that lie furthest apart."""
    corners = shapely.get_coordinates(shapely.convex_hull(shapely.geometrycollections(list(regions))))
    points = corners[:, 0] + 1j * corners[:, 1]
    furthest = np.abs(points[:, None] - points).argmax()
    (x0, y0), (x1, y1) = corners[list(divmod(furthest, len(points)))].tolist()
    return (x0, y0), (x1, y1)
