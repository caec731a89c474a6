"""The labels layer over a slide. It holds no full-size raster: each view is drawn from outlines or patches."""

from collections.abc import Iterable
from enum import IntEnum
from functools import partial
from typing import Any

import cv2
import numpy as np
import shapely
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap
from numpy.typing import NDArray

from napari_her2.assays.ihc.result import IhcResult
from napari_her2.assays.metastasis.exchange import CANDIDATE_COLOUR, NOT_ANALYSED_COLOUR, TUMOUR_COLOUR
from napari_her2.assays.metastasis.preview import Preview
from napari_her2.assays.metastasis.result import SlideResult
from napari_her2.geometry.frames import Box, Grid
from napari_her2.geometry.regions import rasterise
from napari_her2.gui.assays.ihc import heatmap
from napari_her2.gui.viewer.guards import redraw
from napari_her2.gui.viewer.layers import SOURCE, SlideSource, scale_of
from napari_her2.slides.lazy import LazyLevel

RESULT = "napari-her2 result"
"""The key of the result in the layer's metadata."""
OPACITY = 0.3
"""Of the fill. Edges are solid, so that a small find stands out at any zoom."""
EDGE = 10
"""Added to a label along its edge."""
_EDGE_WIDTH = 2


class Label(IntEnum):
    TUMOUR = 1
    CANDIDATE = 2
    NOT_ANALYSED = 3

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()


COLOURS = {Label.TUMOUR: TUMOUR_COLOUR, Label.CANDIDATE: CANDIDATE_COLOUR, Label.NOT_ANALYSED: NOT_ANALYSED_COLOUR}


class Overlay:
    def __init__(self, source: SlideSource) -> None:
        display = source.display
        self._outlines: dict[Label, shapely.STRtree] = {}
        self._preview: Preview | None = None
        self._heatmap: heatmap.Heatmap | None = None
        self._uncovered: shapely.Geometry | None = None
        self._shown: object = None
        self._fill, self._hidden = OPACITY, {heatmap.NOT_COUNTED}
        self._live: dict[Label, list[shapely.Geometry]] = {}
        # The image's own grids, so that napari places both layers alike at every zoom.
        blank = np.zeros(1, np.uint8)
        levels: list[Any] = [
            LazyLevel.of_planes(partial(self._draw, grid), grid, 1, blank, 256, 0) for grid in display.grids
        ]
        if display.grids[-1].box.area > 1:
            # napari draws the last level at every refresh, for a thumbnail; this one costs nothing.
            levels.append(np.zeros((1, 1), np.uint8))
        names = {0: ""} | {label + edge: label.title for label in Label for edge in (0, EDGE)} | heatmap.NAMES
        self.layer = Labels(
            levels if levels[1:] else levels[0],
            multiscale=len(levels) > 1,
            cache=False,
            name=f"Result: {display.slide.path.stem}",
            colormap=_colormap(self._fill, self._hidden),
            features={"index": list(names), "class": list(names.values())},
            opacity=1,
            metadata={SOURCE: source},
            scale=scale_of(display.slide.mpp, 2),
        )

    def set_fill(self, opacity: float) -> None:
        self._fill = opacity
        self.layer.colormap = _colormap(opacity, self._hidden)

    def hide_labels(self, labels: set[int]) -> None:
        if labels != self._hidden:
            self._hidden = labels
            self.set_fill(self._fill)
            redraw(self.layer)

    def uncover(self, region: shapely.Geometry | None) -> None:
        """Leave a region out of the heatmap, so that its staining can be judged."""
        if region != self._uncovered:
            self._uncovered = region
            redraw(self.layer)

    def show_result(self, result: object) -> None:
        """Of any assay; nuclei are drawn by their page."""
        self.layer.metadata[RESULT] = result
        if self._preview is not None or (result is self._shown and result is not None):
            return
        self._shown, self._heatmap = result, heatmap.Heatmap.of(result) if isinstance(result, IhcResult) else None
        outlines: dict[Label, list[shapely.Geometry]] = {}
        if isinstance(result, IhcResult) and result.coverage.gaps:
            outlines[Label.NOT_ANALYSED] = [result.coverage.gaps]
        if isinstance(result, SlideResult):
            if result.coverage.region or result.coverage.gaps:
                outlines[Label.NOT_ANALYSED] = [result.not_analysed]
            for label, finds in ((Label.CANDIDATE, result.candidates), (Label.TUMOUR, result.deposits)):
                outlines[label] = [piece.outline for find in finds for piece in find.pieces]
        self._show(outlines)

    def show_progress(self, preview: Preview, found: Iterable[tuple[Label, shapely.Geometry]]) -> None:
        """Veil the tissue that is still waiting, and add what a run has found since the last call."""
        self._preview = preview
        self._live = self._live or {Label.CANDIDATE: [], Label.TUMOUR: []}
        for label, outline in found:
            self._live[label].append(outline)
        self._show(self._live)

    def show_grades(self, grades: heatmap.Heatmap) -> None:
        """What a run has graded so far."""
        self._heatmap = grades
        self._show({})

    def end_progress(self) -> None:
        self._preview, self._live, self._shown = None, {}, None

    def _show(self, outlines: dict[Label, list[shapely.Geometry]]) -> None:
        self._outlines = {label: shapely.STRtree(members) for label, members in outlines.items()}
        redraw(self.layer)

    def _draw(self, grid: Grid, box: Box, plane: int) -> NDArray[np.uint8]:
        inner, box = box, box.grown(_EDGE_WIDTH)
        labels = self._heatmap.draw(grid, box, self._hidden) if self._heatmap else np.zeros(box.shape, np.uint8)
        if self._uncovered is not None:
            labels[rasterise([self._uncovered], box, grid.step)] = 0
        if (preview := self._preview) is not None:
            rows, columns = (((np.r_[span] + 0.5) * grid.step / preview.cell).astype(int) for span in box.slices)
            waiting = preview.waiting.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
            labels[waiting] = Label.NOT_ANALYSED
        for label, tree in self._outlines.items():
            if len(near := tree.query(shapely.box(*grid.bounds(box)))):
                inside = rasterise(tree.geometries[near], box, grid.step).view(np.uint8)
                core = cv2.erode(inside, np.ones((2 * _EDGE_WIDTH + 1,) * 2))
                cv2.copyTo(label + EDGE - EDGE * core, inside, labels)
        return labels[inner.within(box)][..., None]


def _colormap(fill: float, hidden: set[int]) -> DirectLabelColormap:
    colours: dict[int | None, object] = {
        label + edge: (*np.divide(colour, 255), 1 if edge else fill)
        for label, colour in COLOURS.items()
        for edge in (0, EDGE)
    }
    for label, colour in heatmap.COLOURS.items():
        opacity = max(0.6, min(1, 2.5 * fill)) if label in heatmap.DOUBTFUL else fill
        colours[label] = (*np.divide(colour, 255), 0 if label in hidden else opacity)
    return DirectLabelColormap(color_dict={None: "transparent", 0: "transparent", **colours})
