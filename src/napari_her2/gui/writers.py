"""napari's Save, for the overlay."""

from pathlib import Path
from typing import Any

from napari_her2.errors import Her2Error
from napari_her2.gui.viewer.overlay import WRITERS


def write_outlines(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Save a result's outlines for QuPath."""
    path += "" if path.lower().endswith("json") else ".geojson"  # napari suggests the layer's name, dots and all
    return _write(path, attributes, "geojson")


def write_mask(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Save a result's labels as OME-TIFF, without ever holding them whole."""
    if WRITERS not in attributes["metadata"]:
        # napari picks a writer by the extension alone, and other labels must still be saved as TIFF.
        from napari_builtins.io import napari_write_labels

        return [napari_write_labels(path, data, attributes)]
    return _write(path, attributes, "masks", "labels")


def _write(path: str, attributes: dict[str, Any], *forms: str) -> list[str]:
    if not (write := next(filter(None, map(attributes["metadata"].get(WRITERS, {}).get, forms)), None)):
        raise Her2Error(f"The layer '{attributes['name']}' holds nothing to save in this form: use the panel's export.")
    write(Path(path))
    return [path]
