"""The tumour on a slide as polygons, which stay sharp and quick to edit at any zoom."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import shapely

from napari_her2.assays.review import Change
from napari_her2.geometry.regions import cut_up, polygons

_MAX_POINTS = 1_500  # corners in one piece; larger outlines are cut up, so that edits stay quick
_CRUMB_UM2 = 30.0  # less than a lymphocyte; what an edit leaves of a piece is dropped below this size


@dataclass(frozen=True, eq=False)
class Fragment:
    """One polygon of a tumour mask, in level-0 pixels, with the model's score for it."""

    outline: shapely.Polygon
    score: float
    confirmed: bool = False  # whether a person drew or accepted it
    id: int = field(default_factory=itertools.count().__next__)


class Mask:
    """The tumour on one slide, as pieces that do not overlap."""

    def __init__(self, mpp: float) -> None:
        self._crumb = _CRUMB_UM2 / mpp**2
        self.pieces = np.empty(0, object)
        self.ids = np.empty(0, np.int64)
        self._bounds = np.empty((0, 4))

    def within(self, bounds: tuple[float, float, float, float]) -> list[Fragment]:
        """The pieces whose bounding boxes meet `bounds`."""
        left, top, right, bottom = self._bounds.T
        near = (left <= bounds[2]) & (right >= bounds[0]) & (top <= bounds[3]) & (bottom >= bounds[1])
        return list(self.pieces[near])

    def apply(self, change: Change[Fragment]) -> Change[Fragment]:
        """Remove and add the pieces of `change`, and return it."""
        kept = ~np.isin(self.ids, [piece.id for piece in change.removed])
        bounds = shapely.bounds(np.array([piece.outline for piece in change.added], object))
        self.pieces = np.concatenate([self.pieces[kept], np.array(change.added, object)])
        self.ids = np.concatenate([self.ids[kept], np.array([piece.id for piece in change.added], np.int64)])
        self._bounds = np.concatenate([self._bounds[kept], bounds.reshape(-1, 4)])
        return change

    def replace(self, area: shapely.Geometry, pieces: Iterable[Fragment]) -> Change[Fragment]:
        """Clear `area`, and put `pieces` there."""
        touched = self.touching(area)
        return self.apply(Change(touched, (*self._remains(touched, area), *pieces)))

    def overrule(self, area: shapely.Geometry, tumour: shapely.Geometry, score: float) -> Change[Fragment]:
        """Apply a person's edit: inside `area`, the tumour is exactly `tumour`. Either may be a collection."""
        touched = self.touching(area)
        # Strokes melt into what was drawn before, or thousands of them would leave thousands of slivers.
        is_stroke = tumour.geom_type == "Polygon" and tumour.equals_exact(area, 0)
        melting = [piece for piece in touched if piece.confirmed and is_stroke]
        drawn = shapely.union_all([tumour, *(piece.outline for piece in melting)]) if melting else tumour
        score = max([score, *(piece.score for piece in melting)])
        remains = self._remains([piece for piece in touched if piece not in melting], area)
        added = [Fragment(outline, score, confirmed=True) for outline in cut_up(drawn, _MAX_POINTS)]
        return self.apply(Change(touched, (*remains, *added)))

    def touching(self, area: shapely.Geometry) -> tuple[Fragment, ...]:
        """Find the pieces that intersect `area`."""
        near, parts = self.within(area.bounds), polygons(area)
        same = set(shapely.to_wkb(parts))
        unsure = [piece for piece in near if piece.outline.wkb not in same]
        _, hit = shapely.STRtree([piece.outline for piece in unsure]).query(np.array(parts, object), "intersects")
        missed = set(unsure).difference(unsure[index] for index in hit)
        return tuple(piece for piece in near if piece not in missed)

    def _remains(self, pieces: Iterable[Fragment], area: shapely.Geometry) -> list[Fragment]:
        # A decision is made of the very pieces that it clears, and those need no geometry.
        same = set(shapely.to_wkb(polygons(area)))
        pieces = [piece for piece in pieces if piece.outline.wkb not in same]
        if not pieces:
            return []
        parts = shapely.STRtree(cut_up(area, _MAX_POINTS))
        remains = []
        for piece in pieces:
            rest = shapely.difference(piece.outline, shapely.union_all(parts.geometries[parts.query(piece.outline)]))
            least = min(self._crumb, piece.outline.area / 2)
            remains += [Fragment(part, piece.score, piece.confirmed) for part in polygons(rest) if part.area >= least]
        return remains
