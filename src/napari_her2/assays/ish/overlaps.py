"""Images that show the same cells: a copy in another format, a crop, or camera fields that overlap.

They are recognised by the nuclei and signals found in them, so that neither file has to be at hand.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.ish.field import FieldNuclei
from napari_her2.assays.ish.nucleus import Nucleus, Probe, SkipReason
from napari_her2.assays.ish.result import FieldResult

_SAME_PLACE = 0.1
"""In widths of a nucleus. Compression moves a nucleus's middle, or a signal, by well under this."""
_LOOKALIKES = 4
"""Each nucleus votes for the shifts that would lay it on this many of the most similar ones in the other image."""
_LEAST_SHARED = 3
"""Fewer nuclei can agree by chance."""
_SHARED_NUCLEI = 0.6
"""The share of the nuclei in the common area that must coincide."""
_SHARED_SIGNALS = 0.4
"""The same for each probe's signals. In recompressed or blurred crops of real fields it is mostly over 0.55."""
_MORE_ALIKE, _SIZE_NOISE_PX = 2, 0.25
"""The sizes of different nuclei spread this many times as far as those of twins differ, which is at least so much."""


@dataclass(frozen=True)
class Overlap:
    """The point p of the image `second` is the point `p * scale + shift` of `first`. Both are slides' ids."""

    first: int
    second: int
    scale: float
    shift: NDArray[np.float64]
    refocused: bool = False
    """Whether the same nuclei have other signals, as they have in another focal plane."""


class _Pattern:
    """The whole nuclei that the program found in one image, and their signals, enlarged by `scale`."""

    def __init__(self, field: FieldNuclei, scale: float = 1) -> None:
        from scipy.spatial import KDTree  # slow to import, and most cases have one image

        nuclei = [nucleus for nucleus in field.found if nucleus.flaw is not SkipReason.EDGE]
        outlines = [nucleus.outline for nucleus in nuclei]
        self.field, self.scale = field, scale
        self.middles = KDTree(shapely.get_coordinates(shapely.centroid(outlines)).reshape(-1, 2) * scale)
        bounds = shapely.bounds(outlines).reshape(-1, 4)
        sizes = np.column_stack([np.sqrt(shapely.area(outlines)), bounds[:, 2:] - bounds[:, :2]]) * scale
        self.shapes = KDTree(sizes)
        self.tolerance = _SAME_PLACE * float(np.median(sizes[:, 1:])) if nuclei else 0
        self.signals = [np.array(nucleus.signals).reshape(-1, 4) * (scale, scale, 1, 1) for nucleus in nuclei]


def find_overlaps(fields: Sequence[FieldNuclei]) -> list[Overlap]:
    """Compare each image with every other, as it is and enlarged to the other's width or height."""
    patterns = [_Pattern(field) for field in fields] if fields[1:] else []
    overlaps = []
    for first, second in combinations([each for each in patterns if each.middles.n >= _LEAST_SHARED], 2):
        for scale in dict.fromkeys([1, *np.divide(first.field.size, second.field.size).tolist()]):
            other = second if scale == 1 else _Pattern(second.field, scale)
            voted = _likeliest_shift(first, other)
            if voted is None and first.field.size != second.field.size:  # a plain copy needs no vote
                continue
            shift = np.zeros(2) if voted is None else voted
            pairs = _coinciding(first, other, shift)
            same_signals = _have_same_signals(first, other, shift, pairs)
            if same_signals or (voted is not None and _have_same_shapes(first, other, pairs)):
                overlaps.append(Overlap(first.field.slide_id, second.field.slide_id, scale, shift, not same_signals))
                break
    return overlaps


def repeated_nuclei(overlaps: Sequence[Overlap], fields: Sequence[FieldResult]) -> set[Nucleus]:
    """The nuclei that are better seen in another image.

    Of two sightings, the one kept is that which a person has touched, then that which is whole, then that in an
    image whose tumour is outlined, and then the earlier.
    """
    by_id = {field.slide.id: field for field in fields}

    def rank(nucleus: Nucleus) -> tuple[bool, bool, bool, int]:
        cut = nucleus.flaw in (SkipReason.EDGE, SkipReason.UNREADABLE)
        return not nucleus.decided, cut, by_id[nucleus.slide_id].invasive is None, nucleus.slide_id

    return {max(twins, key=rank) for overlap in overlaps for twins in _twins(overlap, by_id)}


def _twins(overlap: Overlap, fields: dict[int, FieldResult]) -> Iterator[tuple[Nucleus, Nucleus]]:
    first, second = list(fields[overlap.first].nuclei), list(fields[overlap.second].nuclei)
    places = np.array([nucleus.point for nucleus in second]).reshape(-1, 2) * overlap.scale + overlap.shift
    pairs = shapely.STRtree([nucleus.outline for nucleus in first]).query(shapely.points(places), "intersects")
    return ((first[holder], second[index]) for index, holder in pairs.T)


def _likeliest_shift(first: _Pattern, second: _Pattern) -> NDArray[np.float64] | None:
    """None where no shift stands clear of the others, as in unrelated or in regularly repeating images."""
    from scipy.spatial import KDTree

    lookalikes = first.shapes.query(second.shapes.data, min(_LOOKALIKES, first.shapes.n))[1]
    shifts = (first.middles.data[lookalikes] - second.middles.data[:, None]).reshape(-1, 2)
    votes = KDTree(shifts).query_ball_point(shifts, first.tolerance, return_length=True)
    agreeing = np.linalg.norm(shifts - shifts[votes.argmax()], axis=1) <= 2 * first.tolerance
    if votes.max() < max(_LEAST_SHARED, 2 * votes[~agreeing].max(initial=0) - 1):
        return None
    return np.asarray(np.median(shifts[agreeing], axis=0))


def _coinciding(first: _Pattern, second: _Pattern, shift: NDArray[np.float64]) -> list[tuple[int, int]]:
    """The indices of the nuclei that a shift lays on each other, or none if those are too few."""
    places = second.middles.data + shift
    distances, nearest = first.middles.query(places)
    shared = np.flatnonzero(distances <= 2 * first.tolerance)
    well_inside = first.field.seen.buffer(-first.tolerance / _SAME_PLACE)
    if len(shared) < max(_LEAST_SHARED, _SHARED_NUCLEI * shapely.intersects_xy(well_inside, *places.T).sum()):
        return []
    return list(zip(nearest[shared].tolist(), shared.tolist(), strict=True))


def _have_same_shapes(first: _Pattern, second: _Pattern, pairs: list[tuple[int, int]]) -> bool:
    """Without their signals it takes most of the nuclei, each far more like its twin than like the others."""
    if len(pairs) < max(2 * _LEAST_SHARED, _SHARED_NUCLEI * min(first.middles.n, second.middles.n)):
        return False
    twins, indices = np.transpose(pairs)
    ours, theirs = first.shapes.data[twins], second.shapes.data[indices]
    return bool(_MORE_ALIKE * (np.median(np.abs(ours - theirs)) + _SIZE_NOISE_PX) < ours.std(axis=0).mean())


def _have_same_signals(
    first: _Pattern, second: _Pattern, shift: NDArray[np.float64], pairs: list[tuple[int, int]]
) -> bool:
    agreeing, total = np.zeros((2, len(Probe)))
    for (twin, index), probe in product(pairs, Probe):
        ours, theirs = (s[s[:, 2] == probe, :2] for s in (first.signals[twin], second.signals[index]))
        close = np.linalg.norm(ours[:, None] - theirs - shift, axis=2) <= first.tolerance
        agreeing[probe] += min(close.any(axis=0).sum(), close.any(axis=1).sum())
        total[probe] += max(len(ours), len(theirs))
    return bool(agreeing.sum() >= _LEAST_SHARED and (agreeing >= _SHARED_SIGNALS * total).all())
