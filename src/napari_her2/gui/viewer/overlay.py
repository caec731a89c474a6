"""The labels layer over a slide. It holds no full-size raster: each view is drawn from outlines or patches."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, ClassVar, TypeVar

import cv2
import numpy as np
import shapely
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box, Grid
from napari_her2.geometry.regions import Point, rasterise
from napari_her2.gui.viewer.guards import redraw, replace_levels
from napari_her2.gui.viewer.layers import SOURCE, SlideSource, scale_of
from napari_her2.progress import Progress
from napari_her2.slides.lazy import LazyLevel

RESULT, WRITERS = "napari-her2 result", "napari-her2 writers"
"""The keys, in the layer's metadata, of the result and of what writes it to a file in each form."""
OPACITY = 0.3
"""Of the fill. Edges are solid, so that a small find stands out at any zoom."""
EDGE = 10
"""Added to a region's label along its edge."""
_EDGE_WIDTH_PX = 2
Colour = tuple[int, int, int]


class Labelling:
    """Turns one assay's result, or its run in progress, into labels. This one draws nothing but `regions`."""

    dtype: ClassVar[type[np.unsignedinteger[Any]]] = np.uint8
    classes: ClassVar[Mapping[int, tuple[str, Colour]]] = {}
    """The name and colour of each label that `regions` can have."""

    def __init__(self, slide_id: int) -> None:
        self.slide_id = slide_id
        self.shown: object = None
        self._regions: dict[int, shapely.STRtree] = {}

    def take(self, result: Any, blinded: bool) -> bool:
        """Take up a result. Returns whether any label has changed."""
        return False

    def digest(self, progress: Progress) -> None:
        """Take up a step of a run, on the run's thread."""

    def take_progress(self, progress: Progress) -> bool:
        """Take up all the steps digested so far, on the main thread. Returns whether there is anything to draw."""
        return False

    def set_regions(self, regions: Mapping[int, Iterable[shapely.Geometry | None]]) -> None:
        """Choose what is drawn under each label, the later over the earlier."""
        self._regions = {label: shapely.STRtree(list(members)) for label, members in regions.items()}

    def draw(self, grid: Grid, box: Box) -> NDArray[Any]:
        """The labels in a box of one level's grid."""
        outer = box.grown(_EDGE_WIDTH_PX)
        labels = self._ground(grid, outer)
        for label, tree in self._regions.items():
            if len(near := tree.query(shapely.box(*grid.bounds(outer)))):
                inside = rasterise(tree.geometries[near], outer, grid.step).view(np.uint8)
                core = cv2.erode(inside, np.ones((2 * _EDGE_WIDTH_PX + 1,) * 2))
                cv2.copyTo(label + EDGE - EDGE * core, inside, labels)
        return labels[box.within(outer)]

    def colours(self, fill: float) -> dict[int, tuple[Colour, float]]:
        """The colour and opacity of each label. Any other is clear."""
        return {
            n + edge: (colour, 1 if edge else fill) for n, (_, colour) in self.classes.items() for edge in (0, EDGE)
        }

    def features(self) -> dict[str, list[Any]]:
        """napari's table of what each label stands for."""
        names = {0: ""} | {label + edge: name for label, (name, _) in self.classes.items() for edge in (0, EDGE)}
        return {"index": list(names), "class": list(names.values())}

    def landmarks(self) -> Iterable[tuple[Colour, Point]]:
        """The places to mark on the overview map."""
        return ()

    def _ground(self, grid: Grid, box: Box) -> NDArray[Any]:
        return np.zeros(box.shape, self.dtype)


SomeLabelling = TypeVar("SomeLabelling", bound=Labelling)


class Overlay:
    """A slide's result as a napari layer."""

    def __init__(self, source: SlideSource) -> None:
        self._display, self._fill = source.display, OPACITY
        self._colours: object = None
        self.labelling = Labelling(0)
        levels = self._levels()
        self.layer = Labels(
            levels,
            multiscale=isinstance(levels, list),
            cache=False,
            name=f"Result: {source.display.slide.path.stem}",
            opacity=1,
            metadata={SOURCE: source, WRITERS: {}},
            scale=scale_of(source.display.slide.mpp, 2),
        )

    def use(self, kind: type[SomeLabelling], slide_id: int, afresh: bool = False) -> SomeLabelling:
        """The labelling of this kind, which replaces any other."""
        if not afresh and type(current := self.labelling) is kind and current.slide_id == slide_id:
            return current
        dtype, self.labelling = self.labelling.dtype, (labelling := kind(slide_id))
        self.layer.metadata.update({RESULT: None, WRITERS: {}})
        if dtype is not labelling.dtype:
            replace_levels(self.layer, self._levels())
        self.layer.features = labelling.features()
        self.refresh()
        return labelling

    def show(self, result: Any, blinded: bool) -> None:
        """Draw a result through the labelling in use, unless it is there already."""
        self.layer.metadata[RESULT] = None if blinded else result
        if self.labelling.shown != (key := (id(result), blinded)):
            self.labelling.shown, self._result = key, result  # held, so that no other result gets its id
            if self.labelling.take(result, blinded):
                self.refresh()
            if not self.labelling.classes:  # its labels are objects, which come and go
                self.layer.features = self.labelling.features()

    def set_fill(self, opacity: float) -> None:
        """Set the opacity inside the edges."""
        self._fill = opacity
        self._recolour()

    def refresh(self) -> None:
        """Show what the labelling now draws."""
        self._recolour()
        redraw(self.layer)

    def _recolour(self) -> None:
        if (colours := self.labelling.colours(self._fill)) != self._colours:
            self._colours = colours
            rgba: dict[int | None, Any] = {
                label: (*np.divide(colour, 255), opacity) for label, (colour, opacity) in colours.items()
            }
            self.layer.colormap = DirectLabelColormap(color_dict={None: "transparent", 0: "transparent", **rgba})

    def _levels(self) -> Any:
        """On the image's own grids, so that napari places both layers alike at every zoom."""
        blank, grids = np.zeros(1, self.labelling.dtype), self._display.grids
        levels: list[Any] = [LazyLevel.of_planes(partial(self._draw, grid), grid, 1, blank, 256, 0) for grid in grids]
        if grids[-1].box.area > 1:
            # napari draws the last level at every refresh, for a thumbnail; this one costs nothing.
            levels.append(np.zeros((1, 1), blank.dtype))
        return levels if levels[1:] else levels[0]

    def _draw(self, grid: Grid, box: Box, plane: int) -> NDArray[Any]:
        return self.labelling.draw(grid, box)[..., None]
