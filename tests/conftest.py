from pathlib import Path

import pytest
from hypothesis import settings

import napari_her2

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    # Training imports triton, which crashes a process that has drawn with Mesa: each brings its own LLVM.
    items.sort(key=lambda item: item.path.parent.name == "gui")


@pytest.fixture(autouse=True)
def cases_folder(tmp_path, monkeypatch):
    """Keeps the tests out of the user's own cases."""
    monkeypatch.setenv("NAPARI_HER2_CASES", str(tmp_path / "cases"))
    monkeypatch.setenv("NAPARI_HER2_AUTHOR", "tester")
    return tmp_path / "cases"


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real images are not here")
    return folder


@pytest.fixture(scope="session")
def sample():
    """Its two nests are ovals of about 820 x 560 pixels at (1250, 1050), and 260 x 230 at (2350, 1550)."""
    return Path(napari_her2.__file__).parent / "sample_data" / "synthetic-node.tif"


@pytest.fixture(scope="session")
def model():
    return napari_her2.load_model("metastasis", "cpu")


@pytest.fixture(scope="session")
def benign_pixels():
    from synthetic.node import draw_node

    return draw_node(1536, 1280)
