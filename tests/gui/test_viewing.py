import npe2
import numpy as np
import pytest
import tifffile
import vendor_files
from making import empty_slide, held_open, noise, quadrants, section, square, write_tiff
from napari.settings import get_settings
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from using import LEFT, PLAIN, canvas_pixels, click, drop, on_screen, press, wait_until

from napari_her2 import open_case
from napari_her2.gui.launch import dock_panel
from napari_her2.gui.reader import get_reader
from napari_her2.gui.viewer.guards import take_over_window
from napari_her2.slides.opening import SLIDE_EXTENSIONS


def add_tumour(panel, region):
    click(panel.start.by_hand)
    panel.pages["metastasis"].edit(lambda review: review.add(region))


def test_the_manifest_offers_the_reader_for_every_extension(tmp_path):
    plugins = npe2.PluginManager()
    plugins.discover()
    for extension in SLIDE_EXTENSIONS:
        path = str(tmp_path / f"a{extension.upper()}")
        assert "napari-her2" in {reader.plugin_name for reader in plugins.iter_compatible_readers([path])}
        assert get_reader(path)
    assert get_reader(str(tmp_path)) is None


def test_a_dropped_slide_is_calibrated_and_fitted_to_its_scanned_part(viewer, panel, tmp_path):
    drop(viewer, vendor_files.leica(tmp_path / "Schnitt [1] é.SCN", quadrants(), 600, 800))
    left, top, right, bottom = panel.workspace.viewport.bounds()
    assert ((left + right) / 2, (top + bottom) / 2) == pytest.approx((856, 1056), abs=3)
    assert min(right - left, bottom - top) == pytest.approx(512 / 0.95, rel=0.02)
    assert {(str(layer.units[0]), layer.scale[0]) for layer in viewer.layers} == {("micrometer", 0.5)}
    assert viewer.canvas.overlays.scale_bar.visible


def test_a_block_and_its_mask_coincide_at_every_level(viewer, panel, tmp_path):
    pixels = np.full((4099, 4099, 3), 255, np.uint8)
    pixels[3584:3616, 3840:3872] = 0
    panel.files.open_paths([write_tiff(tmp_path / "a.tif", pixels, pixels[2:-1:4, 2:-1:4], mpp=0.25)])
    add_tumour(panel, square(3840, 3584, 32))
    viewer.canvas.overlays.scale_bar.visible = False
    layer, levels = panel.workspace.active.overlay.layer, set()
    for power in (4, 8, 18, 80):
        panel.workspace.viewport.magnification = power
        panel.workspace.viewport.centre_on((3800, 3550))
        covered = canvas_pixels(viewer)
        layer.opacity = 0
        plain = canvas_pixels(viewer)
        layer.opacity = 1
        block, mask = (np.argwhere(found).mean(axis=0) for found in (plain.max(2) < 128, (plain != covered).any(2)))
        expected = on_screen(panel, (3856, 3600))
        assert mask == pytest.approx(block, abs=1.1)
        assert block == pytest.approx((expected.y(), expected.x()), abs=1.6)
        levels.add(layer.data_level)
    assert len(levels) >= 3


def test_presets_and_the_overview_map_move_the_view(panel, sample):
    panel.files.open_paths([sample])
    click(panel.navigator.presets[40])
    left, _, right, _ = panel.workspace.viewport.bounds()
    assert (right - left) * 0.5 / panel.workspace.viewport.canvas.width() == pytest.approx(0.25, rel=0.01)
    assert panel.navigator.power.text() == "40x"
    QTest.mouseClick(panel.navigator.map, LEFT, PLAIN, QPoint(40, 20))
    left, top, right, bottom = panel.workspace.viewport.bounds()
    assert ((left + right) / 2, (top + bottom) / 2) == pytest.approx((896, 448), abs=3)


def test_holding_h_hides_the_overlay_and_outline_mode_clears_the_fill(viewer, panel, sample):
    panel.files.open_paths([sample])
    plain, canvas = canvas_pixels(viewer), panel.workspace.viewport.canvas
    add_tumour(panel, square(1000, 1000, 900))
    filled = (canvas_pixels(viewer) != plain).sum()
    QTest.keyPress(canvas, Qt.Key.Key_H)
    assert (canvas_pixels(viewer) == plain).all()
    QTest.keyRelease(canvas, Qt.Key.Key_H)
    assert (canvas_pixels(viewer) != plain).sum() == filled
    panel.appearance.look.value = "outline"
    assert 0 < (canvas_pixels(viewer) != plain).sum() < filled / 4


def test_slides_open_together_keep_their_own_overlays_and_cases(viewer, panel, tmp_path):
    panel.files.open_paths([empty_slide(tmp_path / "first.tif")])
    add_tumour(panel, square(1000, 1000, 5000))
    panel.files.open_paths([empty_slide(tmp_path / "second.tif", mpp=0.25)])
    assert [layer.name for layer in viewer.layers if layer.visible] == ["second.tif", "Result: second"]
    assert panel.headline.text() == "Not analysed yet."
    viewer.layers["Result: first"].visible = True
    assert [layer.name for layer in viewer.layers if layer.visible] == ["first.tif", "Result: first"]
    assert "macrometastasis" in panel.headline.text()


def test_fluorescence_gets_a_layer_for_each_channel_with_its_planes(viewer, panel, tmp_path, sample):
    metadata = {"axes": "CZYX", "Channel": {"Name": ["FITC", "DAPI"]}}
    pixels = noise(2, 3, 64, 80, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, photometric="minisblack", metadata=metadata)
    drop(viewer, sample, tmp_path / "a.ome.tif")
    images = panel.workspace.images(panel.workspace.active)
    assert [(layer.name, layer.colormap.name) for layer in images] == [
        ("a.ome.tif: FITC", "green"),
        ("a.ome.tif: DAPI", "blue"),
    ]
    np.testing.assert_array_equal(images[1].data[0], pixels[1])
    assert canvas_pixels(viewer)[..., 1].max() > 200
    assert {str(layer.units[-1]) for layer in viewer.layers} == {"pixel"}


def test_stock_controls_cannot_load_a_slide_whole_or_move_its_mask(viewer, panel, tmp_path):
    panel.files.open_paths([empty_slide(tmp_path / "a.tif", 113_000, 228_000, 0.25)])
    image, overlay = viewer.layers
    click(viewer.window._qt_viewer.layerButtons.newLabelsButton)
    viewer._new_labels()
    for layer, key in ((image, Qt.Key.Key_2), (overlay, Qt.Key.Key_7)):
        viewer.layers.selection.active = layer
        layer.locked_data_level = 0
        press(panel, key)
        layer.mode = "transform"
        assert (layer.locked_data_level, layer.mode) == (None, "pan_zoom")
    assert list(viewer.layers) == [image, overlay]
    with pytest.raises(ValueError, match="would not fit"):
        viewer.add_shapes(units=image.units).to_labels((228_000, 113_000))
    image.rotate = 90
    assert overlay.data_to_world((10, 20)) == pytest.approx(image.data_to_world((10, 20)))
    viewer.layers.remove(overlay)
    wait_until(lambda: overlay in viewer.layers)


def test_the_panel_fits_a_small_screen_and_can_be_closed_and_reopened(viewer, panel, tmp_path):
    panel.files.open_paths([empty_slide(tmp_path / f"{'long' * 30}.tif"), tmp_path / f"{'gone' * 30}.tif"])
    add_tumour(panel, square(0, 0, 500))
    assert panel.minimumSizeHint().width() <= 400
    assert panel.minimumSizeHint().height() <= 620
    viewer.window.remove_dock_widget(panel)
    again = dock_panel(viewer)
    assert again is not panel
    assert [layer.name[:8] for layer in viewer.layers] == ["longlong", "Result: "]
    assert "micrometastasis" in again.headline.text()
    again.detach()


def test_our_own_window_leaves_the_users_napari_settings_as_they_were(viewer, sample):
    before = get_settings().model_dump()
    take_over_window(viewer)
    panel = dock_panel(viewer)
    panel.files.open_paths([sample])
    panel.detach()
    viewer.window._qt_window._save_current_window_settings()  # as closing does
    assert get_settings().model_dump() == before


@pytest.mark.parametrize("how", ["slide", "case", "layer", "viewer"])
def test_closing_releases_the_slides_file(panel, viewer, qtbot, tmp_path, how):
    (folder := tmp_path / "slides").mkdir()
    paths = [write_tiff(folder / f"{seed}.tif", section(seed=seed)) for seed in range(1 + (how != "slide"))]
    panel.files.open_paths([*paths, paths[0]], open_case(tmp_path / "case", create=True))
    qtbot.wait(100)
    assert held_open(folder)
    if how == "layer":
        panel.detach()
        viewer.layers.clear()
    elif how == "viewer":
        viewer.window._qt_window.destroyed.emit()
    else:
        next(action for action in panel.files.menu.actions() if action.text() == f"Close this {how}").trigger()
    qtbot.wait(100)
    assert not held_open(folder)
