import npe2
import pytest

from napari_her2.gui.launch import dock_panel


@pytest.fixture
def viewer(make_napari_viewer):
    if "napari-her2" not in (plugins := npe2.PluginManager.instance()):
        plugins.register("napari-her2")
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 740)
    return viewer


@pytest.fixture
def panel(viewer, qtbot):
    panel = dock_panel(viewer)
    qtbot.wait(50)
    yield panel
    panel.detach()
