"""napari's Save, for the overlay."""

from pathlib import Path
from typing import Any

from napari_her2.assays.ihc.exchange import export_grades
from napari_her2.assays.ihc.result import IhcResult
from napari_her2.assays.metastasis.exchange import export_geojson, export_mask
from napari_her2.assays.metastasis.result import SlideResult
from napari_her2.errors import Her2Error
from napari_her2.gui.viewer.overlay import RESULT


def write_outlines(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    path += "" if path.lower().endswith("json") else ".geojson"  # napari suggests the layer's name, dots and all
    if isinstance(graded := attributes["metadata"].get(RESULT), IhcResult):
        export_grades(graded, Path(path))
    else:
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
    if not isinstance(result := attributes["metadata"].get(RESULT), SlideResult):
        raise Her2Error(f"The layer '{attributes['name']}' holds nothing to save in this form: use the panel's export.")
    return result
