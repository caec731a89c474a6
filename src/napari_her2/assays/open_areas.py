"""The geometry of the tissue that could not be judged. It is slow to work out, and most edits leave it alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely

from napari_her2.geometry.regions import EMPTY, clusters, greatest_extent, polygons, valid_area
from napari_her2.guidelines.quality import Artefact

NARROW_UM = 200
"""Specks, knife lines and folds that are nowhere this wide are part of every routine section."""
_SEAM_UM = 40  # smoothing leaves less than this between areas that touch on the grid
_ROUNDING_PX = 0.5  # a cleared area is taken to be this much larger, so that subtracting it leaves no slivers


@dataclass(frozen=True, eq=False)
class OpenAreas:
    """What was found on one slide and has not been looked at, in level-0 pixels."""

    mpp: float | None = None
    found: Mapping[Artefact, shapely.Geometry] = field(default_factory=dict)
    cleared: Sequence[shapely.Geometry] = ()
    """The areas that a person has looked at."""
    scope: shapely.Geometry | None = None
    """The part of the slide that the result is about; None for all of it."""
    _last_scoped: list["OpenAreas"] = field(default_factory=list, init=False, repr=False)

    def within(self, scope: shapely.Geometry) -> "OpenAreas":
        """Those that lie in `scope`."""
        if not (self._last_scoped and scope.equals_exact(self._last_scoped[0].scope, 0)):
            self._last_scoped[:] = [OpenAreas(self.mpp, self.found, self.cleared, scope)]
        return self._last_scoped[0]

    @cached_property
    def outline(self) -> shapely.Geometry:
        """All that was found."""
        return shapely.union_all([EMPTY, *self.found.values()])

    @cached_property
    def looked_at(self) -> shapely.Geometry:
        grown = shapely.buffer(list(self.cleared), _ROUNDING_PX, quad_segs=1)
        return valid_area(shapely.union_all([EMPTY, *grown]), self.scope)

    @cached_property
    def open(self) -> shapely.Geometry:
        return valid_area(self.outline - self.looked_at, self.scope)

    @cached_property
    def groups(self) -> list[shapely.Geometry]:
        """The connected parts of `open`, whatever their artefacts."""
        parts = polygons(self.open)
        if not parts[1:] or not self.mpp:
            return parts
        seam = _SEAM_UM / self.mpp
        numbers = clusters(len(parts), shapely.STRtree(parts).query(parts, "dwithin", seam))
        members = (np.array(parts)[numbers == number] for number in np.unique(numbers))
        return [_closed(shapely.union_all(some), seam) if len(some) > 1 else some[0] for some in members]

    @cached_property
    def extents_um(self) -> list[float]:
        """For each group, how far its longest stretch that is not narrow reaches; 0 if it is narrow throughout."""
        if not self.mpp or not self.groups:
            return [0.0] * len(self.groups)
        radius, extents = NARROW_UM / 2 / self.mpp, []
        for group, core in zip(self.groups, shapely.buffer(np.array(self.groups), -radius), strict=True):
            # GEOS can leave a false core.
            has_core = core.area and shapely.maximum_inscribed_circle(group, 1).length > radius - 1
            # Growing by the diagonal brings back the corners that shrinking has taken.
            wide = polygons(core.buffer(radius * math.sqrt(2)) & group) if has_core else []
            extents.append(max((math.dist(*greatest_extent([part])) * self.mpp for part in wide), default=0.0))
        return extents


def _closed(region: shapely.Geometry, seam: float) -> shapely.Geometry:
    return region | valid_area(region.buffer(seam / 2, join_style="mitre").buffer(-seam / 2, join_style="mitre"))
