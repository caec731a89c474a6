"""The nuclei as labels of the overlay, for other plugins and for napari's Save."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.ish.nucleus import Nucleus, SkipReason
from napari_her2.assays.ish.result import IshResult
from napari_her2.geometry.frames import Box, Grid
from napari_her2.geometry.regions import rasterise_labels
from napari_her2.gui.viewer.overlay import Labelling


class NucleusLabelling(Labelling):
    """Each nucleus has its number for a label, and its counts for features. It is clear, so as to hide no signal."""

    dtype = np.uint16

    def __init__(self, slide_id: int) -> None:
        super().__init__(slide_id)
        self._nuclei: dict[Nucleus, SkipReason | None] = {}
        self._blinded = False
        self._outlines, self._numbers = shapely.STRtree([]), list[int]()

    def take(self, result: IshResult, blinded: bool) -> bool:
        self._nuclei = next((field.nuclei for field in result.fields if field.slide.id == self.slide_id), {})
        self._blinded = blinded
        outlines, numbers = [nucleus.outline for nucleus in self._nuclei], [nucleus.number for nucleus in self._nuclei]
        if numbers == self._numbers and shapely.equals_identical(outlines, self._outlines.geometries).all():
            return False
        self._outlines, self._numbers = shapely.STRtree(outlines), numbers
        return True

    def features(self) -> dict[str, list[Any]]:
        if self._blinded:
            return {"index": self._numbers}
        return {
            "index": self._numbers,
            "her2": [nucleus.counts[0] for nucleus in self._nuclei],
            "cen17": [nucleus.counts[1] for nucleus in self._nuclei],
            "counted": [skip is None for skip in self._nuclei.values()],
            "skip_reason": [str(skip or "") for skip in self._nuclei.values()],
        }

    def _ground(self, grid: Grid, box: Box) -> NDArray[Any]:
        near = self._outlines.query(shapely.box(*grid.bounds(box)))
        return rasterise_labels(self._outlines.geometries[near], [self._numbers[n] for n in near], box, grid.step)
