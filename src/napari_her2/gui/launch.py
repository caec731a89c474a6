"""Starting the viewer with the panel docked."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from napari_her2.errors import Her2Error
from napari_her2.gui.importing import without_garbage_collection

if TYPE_CHECKING:
    import napari

    from napari_her2.gui.panel.dock import Panel


def launch(paths: list[Path]) -> None:
    """Open a window with these slides or cases, and return when it is closed."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"} & set(os.environ):
        raise Her2Error("There is no display to open the viewer on; the other commands work without one.")
    try:
        import qtpy.QtWidgets  # noqa: F401
    except ImportError as error:
        raise Her2Error(f"The viewer needs Qt: install napari-her2 with its 'gui' extra ({error}).") from error
    import napari

    from napari_her2.gui.viewer.guards import take_over_window

    viewer = napari.Viewer(title="napari-her2")
    take_over_window(viewer)
    dock_panel(viewer).files.open_paths(paths)
    napari.run()


@without_garbage_collection()
def dock_panel(viewer: napari.Viewer) -> Panel:
    """The viewer's panel, which is added if it is not there."""
    panel: Panel = viewer.window.add_plugin_dock_widget("napari-her2", "Breast pathology")[1]
    return panel
