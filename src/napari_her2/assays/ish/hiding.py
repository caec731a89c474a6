"""Whether the tissue that could not be judged may hide what would change a case's group."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from napari_her2.assays.ish.nucleus import SkipReason
from napari_her2.assays.ish.result import FieldResult
from napari_her2.assays.ish.tally import Tally
from napari_her2.guidelines.her2 import ish_group

_POPULATION = 0.1  # amplified nuclei above this share are a population of their own
_HIDDEN_COUNTS = (12, 2)  # a smaller share is tried with this much HER2 and CEN17 in each nucleus, a large cluster


def with_areas_judged(fields: Sequence[FieldResult]) -> list[FieldResult]:
    """List the areas that nobody has looked at, and let them hold back the result, if they could change the group."""
    if not any(field.unassessed.open.area for field in fields):
        return list(fields)
    tally = Tally.of(nucleus.counts for field in fields for nucleus, skip in field.nuclei.items() if skip is None)
    nuclei = [_nuclei(field) for field in fields]
    unknown = any(_hides_its_density(field, visible) for field, (_, visible) in zip(fields, nuclei, strict=True))
    holds_back = tally.group != 1 and (unknown or _could_change(tally, *np.sum(nuclei, axis=0)))
    return [replace(f, unassessed=f.unassessed.judged(holds_back, [f.unassessed.open])) for f in fields]


def _hides_its_density(field: FieldResult, visible: float) -> bool:
    """Whether too little of a field can be seen to estimate how many nuclei its open areas hold."""
    open_px = field.unassessed.open.area
    return open_px > 0 and (not visible or 2 * open_px > field.unassessed.tissue_px)


def _could_change(tally: Tally, hidden: float, visible: float) -> bool:
    if tally.group is None or hidden > _POPULATION * (hidden + visible):
        return True
    more = round(tally.nuclei * hidden / visible) if hidden else 0
    her2, cen17 = (more * copies for copies in _HIDDEN_COUNTS)
    return ish_group(tally.her2 + her2, tally.cen17 + cen17, tally.nuclei + more) != tally.group


def _nuclei(field: FieldResult) -> tuple[float, float]:
    """How many nuclei a field's open areas may hide, and how many were found outside them, counted or not.

    Under pen or heavy blur none is found, so they are taken to lie at least as densely there as elsewhere.
    """
    area = field.unassessed.open
    points = [nucleus.point for nucleus, skip in field.nuclei.items() if skip is not SkipReason.OUTSIDE]
    within = int(shapely.intersects_xy(area, *np.reshape(points, (-1, 2)).T).sum())
    visible = len(points) - within
    return max(within, visible * area.area / max(field.unassessed.tissue_px - area.area, 1)), visible
