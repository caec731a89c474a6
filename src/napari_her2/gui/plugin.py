"""What the manifest offers napari besides the panel: the reader, the writers and the sample."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
from napari.utils.notifications import show_warning
from qtpy.QtCore import QTimer

from napari_her2.cases.database import FILE_NAME, is_case
from napari_her2.errors import Her2Error, SlideError
from napari_her2.gui.layers import LayerData, Source, image_layers
from napari_her2.gui.overlay import RESULT
from napari_her2.metastasis.exchange import export_geojson, export_mask
from napari_her2.metastasis.result import SlideResult
from napari_her2.results.case import open_case
from napari_her2.slides.display import Display
from napari_her2.slides.opening import is_slide_folder, open_slide

SYNTHETIC_NODE = Path(__file__).parents[1] / "sample_data" / "synthetic-node.tif"
_EXTENSIONS = """.svs .tif .tiff .btf .tf8 .qptiff .ndpi .vms .vmu .mrxs .scn .bif .svslide .czi .dcm
.jpg .jpeg .png .bmp"""
SLIDE_EXTENSIONS = _EXTENSIONS.split()


def case_folder(path: Path) -> Path | None:
    folder = path.parent if path.name == FILE_NAME else path
    return folder if is_case(folder) else None


def is_ours(path: Path) -> bool:
    return bool(case_folder(path)) or (
        is_slide_folder(path) if path.is_dir() else path.suffix.lower() in SLIDE_EXTENSIONS
    )


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    return read if all(map(is_ours, _paths(path))) else None


def read(path: str | list[str]) -> list[LayerData]:
    """A slide, a case, or, for files opened as a stack, one image with a channel from each."""
    paths = _paths(path)
    if folder := case_folder(paths[0]):
        case, sources = open_case(folder), []
        for record in case.slides:
            try:
                sources.append(Source(Display(record.open()), case))
            except SlideError as error:
                show_warning(f"{error} Open the case from the panel to look for it.")
    else:
        sources = [Source(Display(open_slide(paths)))]
    _offer_panel()
    return [layer for source in sources for layer in image_layers(source)]


def synthetic_node() -> list[LayerData]:
    return read(str(SYNTHETIC_NODE))


def write_outlines(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    export_geojson(_result(attributes), Path(path))
    return [path]


def write_mask(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    if RESULT not in attributes["metadata"]:
        # napari picks a writer by the extension alone, and other labels must still be saved as TIFF.
        from napari_builtins.io import napari_write_labels

        return [napari_write_labels(path, data, attributes)]
    export_mask(_result(attributes), Path(path))
    return [path]


def _result(attributes: dict[str, Any]) -> SlideResult:
    result: SlideResult | None = attributes["metadata"].get(RESULT)
    if result is None:
        raise Her2Error(f"The layer '{attributes['name']}' holds no result of napari-her2 to save.")
    return result


def _paths(path: str | list[str]) -> list[Path]:
    return [Path(each) for each in (path if isinstance(path, list) else [path])]


def _offer_panel() -> None:
    """The panel guards the stock window against a slide's size, so it comes with the first slide."""
    if (viewer := napari.current_viewer()) is not None:
        from napari_her2.gui.launch import dock_panel

        QTimer.singleShot(0, viewer.window._qt_window, lambda: dock_panel(viewer))
