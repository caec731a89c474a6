"""Outlining the sections of lymph nodes on a slide, from its overview and the tumour found on it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import EMPTY, clusters, greatest_extent, outline_of, polygons, rasterise, valid_area
from napari_her2.geometry.units import area_mm2
from napari_her2.guidelines.nodes import LEAST_NODE_MM2
from napari_her2.inference.tissue import Tissue
from napari_her2.stains.density import optical_density
from napari_her2.stains.light import GLASS

Mask = NDArray[np.bool_]

_MPP = 16.0
_GREY = 0.8  # haematoxylin absorbs twice as much red as blue, and pigment and ink both alike
_EOSIN_RED = 0.15  # what eosin and blood absorb of red for each unit of green
_FOLLICLE_UM = 200  # a median over this width passes over folds, vessels and specks
_BLUE, _PALE = 0.5, 0.25  # of the haematoxylin in the slide's bluest tissue: cortex, and histiocytes or stroma
_FAT = 0.2  # of the whole density of that tissue
_STRAND_UM = 80  # blue tissue that is narrower is a vessel's wall, a crushed edge or ink
_SINUS_UM, _MEDULLA_UM = 300, 1000  # a gap within a node is up to this wide; and this, if pale tissue fills it
_TEAR_UM = 600  # pieces further apart are never one section
_CAPSULE_UM = 50
_NECK = 0.7  # of the width of the smaller of two lobes; round neighbours meet along less than this
_NOTCH = 0.1  # of the smaller of two pieces; the notches between round neighbours take 0.27 or more
_STRIP = 3.5  # a piece that is this many times as long as it is wide is part of the rim round a fatty hilum
_REPLACED_MM2 = 1.5  # tumour without any lymphoid tissue is taken for a node from this size, which few vessels reach
_FIELD_MM2, _FIELD_SHARE = 4.0, 0.02  # a smaller image is a field of one node, if that takes this much of it
_MOSTLY = 0.5


class _Tones(NamedTuple):
    blue: Mask
    pale: Mask
    fat: Mask


def outline_nodes(
    tissue: Tissue, tumour: Sequence[shapely.Geometry], is_lymphoid: Callable[[shapely.Geometry], bool]
) -> list[shapely.Geometry]:
    """One outline for each section of a node, in level-0 pixels. That of a section in pieces has several parts.

    `is_lymphoid` takes a close look at a region that is blue enough in the overview.
    """
    scale = max(1, round(_MPP / tissue.mpp))
    box, step, mpp = tissue.grid.box.scaled(1 / scale), tissue.grid.step * scale, tissue.mpp * scale
    tones, carcinoma, mm2 = _tones(tissue, scale), rasterise(tumour, box, step), area_mm2(1, mpp)
    solid = _opened(tones.blue, _STRAND_UM / 2 / mpp) | carcinoma
    nodal = _closed(solid, _SINUS_UM / 2 / mpp) | (_closed(solid, _MEDULLA_UM / 2 / mpp) & tones.pale)
    is_field = box.area * mm2 < _FIELD_MM2
    least = _FIELD_SHARE * box.area if is_field else LEAST_NODE_MM2 / 4 / mm2

    pieces = []
    for window, part in _parts(nodal, least):
        here = window.slices
        for lobe in _lobes(part, tones.blue[here] | carcinoma[here], LEAST_NODE_MM2 / mm2):
            own = lobe & carcinoma[here]
            rest = lobe & solid[here] & ~_grown(own, _CAPSULE_UM / mpp)
            if rest.sum() > _MOSTLY * least and is_lymphoid(outline_of(rest, window, step)):
                within = lobe & ~_beyond_capsule(lobe, rest, own, tones.fat[here], mpp)
                pieces.append(outline_of(within if within.sum() * mm2 > LEAST_NODE_MM2 else lobe, window, step))
            elif _closed(own, _SINUS_UM / 2 / mpp).sum() >= min(_REPLACED_MM2 / mm2, box.area / 4):
                pieces.append(outline_of(lobe, window, step))
    canvas = shapely.box(*tissue.grid.bounds(tissue.grid.box))
    if is_field:
        if not pieces:
            return [canvas] if is_lymphoid(canvas) else []
        return [_with_capsule(shapely.GeometryCollection([*pieces, *tumour]).convex_hull, canvas, step, mpp)]
    sections = []
    for group in _sections(np.array(pieces, object), mpp / step):
        parts = [EMPTY]
        for piece in group:
            parts.append(_with_capsule(piece, canvas, step, mpp))
            canvas -= parts[-1].buffer(step / 2, 2)  # so that neighbours, and a section's pieces, stay apart
        sections.append(shapely.union_all(parts))
    return [section for section in sections if section.area]


def _tones(tissue: Tissue, scale: int) -> _Tones:
    """Judge the tissue's stain against that of the slide's own bluest tissue."""
    size, mpp = tissue.grid.box.scaled(1 / scale).shape[::-1], tissue.mpp * scale
    colours = cv2.resize(tissue.overview, size, interpolation=cv2.INTER_AREA)
    inside = cv2.resize(tissue.mask.view(np.uint8), size, interpolation=cv2.INTER_AREA) > 0
    if not inside.any():
        return _Tones(inside, inside, inside)
    table = optical_density(np.arange(256), GLASS[:1]).astype(np.float32)
    smooth = cv2.medianBlur(colours, round(_FOLLICLE_UM / mpp) | 1)
    fine, broad = (table[np.asarray(each, np.uint8)[inside]] for each in (colours, smooth))
    blueness = broad[:, 0] - _GREY * broad[:, 2]
    bluest = np.quantile(blueness, 1 - min(0.05, LEAST_NODE_MM2 / 2 / area_mm2(len(broad), mpp)))
    typical = np.median(broad[blueness >= bluest - _MOSTLY * abs(bluest)], axis=0)
    haematoxylin = np.array([1, -_EOSIN_RED, 0], np.float32)
    tones = _Tones(*np.zeros((3, *inside.shape), np.bool_))
    tones.blue[inside] = fine @ haematoxylin > _BLUE * (typical @ haematoxylin)
    tones.pale[inside] = broad @ haematoxylin > _PALE * (typical @ haematoxylin)
    tones.fat[inside] = fine.sum(axis=1) < _FAT * typical.sum()
    return tones


def _parts(mask: Mask, least: float) -> list[tuple[Box, Mask]]:
    """Each connected part with its holes filled, in a window that leaves room for a capsule."""
    parts = []
    for contour in cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if cv2.contourArea(contour) >= least:
            left, top, width, height = cv2.boundingRect(contour)
            window = Box(left, top, left + width, top + height).grown(round(_CAPSULE_UM / _MPP) + 1)
            window = window.clipped(Box(0, 0, *mask.shape[::-1]))
            filled = cv2.fillPoly(np.zeros(window.shape, np.uint8), [contour], (1,), offset=(-window.left, -window.top))
            parts.append((window, filled > 0))
    return parts


def _lobes(part: Mask, nodal: Mask, least: float) -> list[Mask]:
    """Part neighbours at a neck that their capsules cross. A neck of `nodal` tissue joins the lobes of one node."""
    from skimage.segmentation import watershed  # slow to import

    depth, radius = _depth(part), math.sqrt(least / math.pi)
    peaks = (depth == cv2.dilate(depth, np.ones((2 * round(radius) + 1,) * 2, np.uint8))) & (depth > _MOSTLY * radius)
    count, seeds = cv2.connectedComponents(peaks.view(np.uint8))
    if count <= 2:
        return [part]
    labels = watershed(-depth, seeds, mask=part, connectivity=2)  # type: ignore[no-untyped-call]
    widths, areas, owners = np.zeros(count), np.bincount(labels.ravel(), minlength=count), np.arange(count)
    np.maximum.at(widths, np.asarray(seeds, np.int32)[peaks], depth[peaks])
    beside = cv2.dilate(labels.astype(np.uint16), np.ones((3, 3), np.uint8))
    border = part & (beside != labels)
    pairs, depths = np.column_stack([labels[border], beside[border]]), depth[border]
    crossed = _grown(~nodal, _CAPSULE_UM / _MPP)[border]
    necks = [(pair, (pairs == pair).all(axis=1)) for pair in np.unique(pairs, axis=0)]
    for pair, neck in sorted(necks, key=lambda each: -depths[each[1]].max()):
        both = owners[pair]
        narrow = depths[neck].max() < _NECK * widths[both].min()
        if both[0] != both[1] and not (narrow and crossed[neck].mean() > _MOSTLY and areas[both].min() >= least):
            owners[owners == both[1]] = both[0]
            widths[both[0]], areas[both[0]] = widths[both].max(), areas[both].sum()
    return [part & (owners[labels] == owner) for owner in np.unique(owners[1:])]


def _beyond_capsule(lobe: Mask, lymphoid: Mask, tumour: Mask, fat: Mask, mpp: float) -> Mask:
    """The tumour beyond a node's lymphoid tissue that juts out as a tongue, or has no capsule between it and fat."""
    beyond = np.zeros_like(lobe)
    if not tumour.any():
        return beyond
    hull = cv2.convexHull(cv2.findNonZero(lymphoid.view(np.uint8)))
    outer = lobe & (cv2.fillConvexPoly(np.zeros(lobe.shape, np.uint8), hull, (1,)) == 0)
    body = _opened(lobe, _NECK * _depth(lobe).max())
    for window, part in _parts(outer, 1):
        here = window.slices
        around = _grown(part, _CAPSULE_UM / mpp) & ~lobe[here]
        if body[here][part].mean() < _MOSTLY or fat[here][around].sum() > _MOSTLY * around.sum():
            beyond[here] |= part & outer[here]
    return beyond


def _sections(pieces: NDArray[Any], mpp: float) -> list[NDArray[Any]]:
    """Group the halves of a torn node, the arcs round a fatty hilum and a node's crumbs, and leave out aggregates."""
    if not len(pieces):
        return []
    hulls, least = shapely.convex_hull(pieces), LEAST_NODE_MM2 / area_mm2(1, mpp)
    widths = 2 * shapely.length(shapely.maximum_inscribed_circle(pieces, _MPP / mpp))
    lengths = np.array([math.dist(*greatest_extent([piece])) for piece in pieces])
    links = []
    for first, piece in enumerate(pieces):
        near = [each for each in np.flatnonzero(shapely.dwithin(hulls[first], hulls, _TEAR_UM / mpp)) if each != first]
        if piece.area < least / 2:
            near = sorted(near, key=lambda each: piece.distance(pieces[each]))[:1]
        else:
            rim = (lengths[first] > _STRIP * widths[first]) & (_NECK * widths < widths[first])
            near = [each for each in near if pieces[each].area >= least / 2]
            near = [each for each in near if rim[each] or _make_one(hulls[first], hulls[each])]
        links += [(first, each) for each in near]
    numbers = clusters(len(pieces), np.array(links, int).reshape(-1, 2).T)
    groups = [pieces[numbers == number] for number in np.unique(numbers)]
    return [
        group
        for group in groups
        if shapely.area(group).max() >= least / 2 and shapely.union_all(group).convex_hull.area >= least
    ]


def _make_one(first: shapely.Polygon, second: shapely.Polygon) -> bool:
    """Whether two convex shapes face each other with hardly a notch between them."""
    smaller = min(first.area, second.area)
    gap = first.distance(second) * 2 * math.sqrt(smaller)
    return bool((first | second).convex_hull.area - first.area - second.area - gap < _NOTCH * smaller)


def _with_capsule(piece: shapely.Geometry, room: shapely.Geometry, step: float, mpp: float) -> shapely.Geometry:
    """A smooth outline that takes in the capsule, and the dents between follicles."""
    dent, capsule = _TEAR_UM / 2 / mpp * step, _CAPSULE_UM / mpp * step
    filled = shapely.union_all([shapely.Polygon(part.exterior) for part in polygons(piece.simplify(step).buffer(dent))])
    return valid_area(filled.buffer(capsule - dent).simplify(step / 2), room)


def _distance_from(mask: Mask) -> NDArray[Any]:
    return np.asarray(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5))


def _depth(mask: Mask) -> NDArray[Any]:
    return _distance_from(~np.pad(mask, 1))[1:-1, 1:-1]


def _grown(mask: Mask, radius: float) -> Mask:
    return _distance_from(mask) <= radius


def _closed(mask: Mask, radius: float) -> Mask:
    margin = math.ceil(radius) + 1
    return ~_grown(~_grown(np.pad(mask, margin), radius), radius)[margin:-margin, margin:-margin] | mask


def _opened(mask: Mask, radius: float) -> Mask:
    return _grown(~_grown(~mask, radius), radius) & mask
