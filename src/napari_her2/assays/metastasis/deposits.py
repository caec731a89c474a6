"""Joining pieces of tumour into deposits, and measuring those."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.metastasis.mask import Fragment, Mask
from napari_her2.geometry.regions import Point, clusters, greatest_extent
from napari_her2.geometry.units import area_mm2
from napari_her2.guidelines.nodes import JOIN_UM, Category, category_by_cells, deposit_category, worst

_COUNTED_SHARE = 0.8  # of a deposit's area; if less lies in finds whose cells were counted, it has no count


class CellCounts:
    """The finds whose cells a run has counted. A deposit takes its share of them, however it has been edited."""

    def __init__(self, finds: Sequence[tuple[shapely.Geometry, float]] = ()) -> None:
        self._finds = shapely.STRtree([outline for outline, _ in finds])
        self._per_pixel = np.array([cells / (outline.area or 1) for outline, cells in finds])

    def within(self, outlines: Sequence[shapely.Geometry]) -> int | None:
        """Estimate the tumour cells in some outlines that do not overlap."""
        pieces = np.array(outlines, object)
        own, found = self._finds.query(pieces, "intersects")
        shared, whole = (
            shapely.area(shapely.intersection(pieces[own], self._finds.geometries[found])),
            shapely.area(pieces).sum(),
        )
        if shared.sum() <= _COUNTED_SHARE * whole:
            return None
        return max(1, round(shared @ self._per_pixel[found] * whole / shared.sum()))


@dataclass(frozen=True, eq=False)
class Deposit:
    """Pieces that are measured as one. Unless `counted` it is only a candidate, and plays no part in any result."""

    pieces: tuple[Fragment, ...]
    mpp: float
    counted: bool
    counts: CellCounts

    @property
    def parts(self) -> shapely.GeometryCollection:
        """The same area as `outline`, without the seconds that merging a large deposit takes."""
        return shapely.GeometryCollection([piece.outline for piece in self.pieces])

    @cached_property
    def outline(self) -> shapely.Geometry:
        return shapely.union_all([piece.outline for piece in self.pieces])

    @cached_property
    def bounds(self) -> tuple[float, float, float, float]:
        left, top, right, bottom = shapely.total_bounds([piece.outline for piece in self.pieces]).tolist()
        return left, top, right, bottom

    @cached_property
    def extent(self) -> tuple[Point, Point]:
        """The two points of the deposit that lie furthest apart."""
        return greatest_extent(piece.outline for piece in self.pieces)

    @cached_property
    def size_mm(self) -> float:
        """The greatest extent, to the micron, so that the size shown is the size judged."""
        return round(math.dist(*self.extent) * self.mpp / 1000, 3)

    @cached_property
    def area_mm2(self) -> float:
        return area_mm2(sum(piece.outline.area for piece in self.pieces), self.mpp)

    @cached_property
    def point(self) -> Point:
        """A point inside its largest piece."""
        x, y = max((piece.outline for piece in self.pieces), key=shapely.area).point_on_surface().coords[0]
        return x, y

    @cached_property
    def score(self) -> float:
        return max(piece.score for piece in self.pieces)

    @cached_property
    def decided(self) -> bool:
        """Whether a person drew or accepted all of it."""
        return all(piece.confirmed for piece in self.pieces)

    @cached_property
    def category(self) -> Category:
        return worst([deposit_category(self.size_mm), category_by_cells(self.cells or 0)])

    @cached_property
    def cells(self) -> int | None:
        """An estimate of its tumour cells. None where they were not counted, as in large or drawn deposits."""
        return self.counts.within([piece.outline for piece in self.pieces])

    def holds(self, point: Point) -> bool:
        """Whether a level-0 point lies in one of its pieces."""
        (x, y), (left, top, right, bottom) = point, self.bounds
        near = left <= x <= right and top <= y <= bottom
        return near and bool(shapely.intersects_xy([piece.outline for piece in self.pieces], x, y).any())

    def to_json(self) -> dict[str, Any]:
        """Give its position, size and score as plain values."""
        x, y = self.point
        return {
            "x": round(x, 1),
            "y": round(y, 1),
            "size_mm": self.size_mm,
            "area_mm2": round(self.area_mm2, 6),
            "cells": self.cells,
            "score": self.score,
            "confirmed": self.decided,
        }


class DepositFinder:
    """Groups a mask's pieces into deposits. It caches links and measures, so an edit costs only what it touches."""

    def __init__(self, mask: Mask, mpp: float, counts: CellCounts | None = None) -> None:
        self._mask, self._mpp, self._counts = mask, mpp, counts or CellCounts()
        self._linked = np.empty(0, np.int64)
        self._links = np.empty((2, 0), np.int64)
        self._deposits: dict[tuple[bool, bytes], Deposit] = {}

    def find(self, confident_score: float, candidate_score: float) -> list[Deposit]:
        """List the deposits and then the candidates, each with the highest score first."""
        order = self._mask.ids.argsort()
        ids, pieces = self._mask.ids[order], self._mask.pieces[order]
        first, second = np.searchsorted(ids, self._relink(ids, pieces))
        scores = np.array([math.inf if piece.confirmed else piece.score for piece in pieces])
        counted = scores >= confident_score
        listed = counted | (scores >= candidate_score)
        alike = (counted[first] == counted[second]) & listed[first] & listed[second]
        numbers = clusters(len(ids), np.stack([first[alike], second[alike]]))
        members = np.flatnonzero(listed)
        members = members[numbers[members].argsort(kind="stable")]
        starts = np.flatnonzero(np.diff(numbers[members], prepend=-1)).tolist()
        ids, pieces, counted = ids[members], pieces[members], counted[members].tolist()
        known, self._deposits = self._deposits, {}
        for start, stop in zip(starts, [*starts[1:], len(members)], strict=False):
            key = (counted[start], ids[start:stop].tobytes())
            self._deposits[key] = known.get(key) or Deposit(
                tuple(pieces[start:stop]), self._mpp, counted[start], self._counts
            )
        return sorted(self._deposits.values(), key=lambda d: (not d.counted, -d.score, -d.size_mm, d.bounds))

    def _relink(self, ids: NDArray[np.int64], pieces: NDArray[Any]) -> NDArray[np.int64]:
        outlines = np.array([piece.outline for piece in pieces], object)
        new = ~np.isin(ids, self._linked)
        first, second = shapely.STRtree(outlines).query(outlines[new], "dwithin", JOIN_UM / self._mpp)
        kept = self._links[:, np.isin(self._links, ids).all(axis=0)]
        self._linked, self._links = ids, np.hstack([kept, [ids[new][first], ids[second]]])
        return self._links
