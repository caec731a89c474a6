"""napari's reader and samples. It imports little, so that a slide is on screen before the panel loads."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
from napari.utils.notifications import show_warning

from napari_her2.errors import SlideError
from napari_her2.gui import samples
from napari_her2.gui.launch import dock_panel
from napari_her2.gui.paths import case_folder, is_ours
from napari_her2.gui.viewer.guards import after_next_layer_is_drawn
from napari_her2.gui.viewer.layers import LayerData, SlideSource, image_layers, share_unit, unit_of
from napari_her2.slides.display import Display
from napari_her2.slides.opening import open_slide


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    """napari's question of whether this plugin can open some paths."""
    return read if all(map(is_ours, _paths(path))) else None


def read(path: str | list[str]) -> list[LayerData]:
    """A slide, a case, or, for files opened as a stack, one image with a channel from each."""
    paths = _paths(path)
    if folder := case_folder(paths[0]):
        from napari_her2.results.case import open_case

        case, sources = open_case(folder), []
        for record in case.slides:
            try:
                sources.append(SlideSource(Display(record.open()), case))
            except SlideError as error:
                show_warning(f"{error} Open the case from the panel to look for it.")
    else:
        sources = [SlideSource(Display(open_slide(paths)))]
    if not sources:
        return []
    unit = unit_of(sources[-1].display.slide.mpp)
    if (viewer := napari.current_viewer()) is not None:
        share_unit(viewer.layers, unit)
        # The panel guards the stock window against a slide's size, so it comes with the first slide.
        after_next_layer_is_drawn(viewer, lambda: dock_panel(viewer))
    return [layer for source in sources for layer in image_layers(source, unit)]


synthetic_node, synthetic_ihc, synthetic_fish, synthetic_dish = (partial(read, str(s.path)) for s in samples.SAMPLES)


def _paths(path: str | list[str]) -> list[Path]:
    return [Path(each) for each in (path if isinstance(path, list) else [path])]
