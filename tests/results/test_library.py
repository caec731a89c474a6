import platformdirs
import pytest
from making import empty_slide

from napari_her2 import open_slide
from napari_her2.results import library


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_documents_path", lambda: tmp_path / "Documents")
    monkeypatch.setattr(platformdirs, "user_data_path", lambda name, **_: tmp_path / "local" / name)
    return tmp_path


def test_new_cases_stay_out_of_documents_and_those_in_it_are_still_found(home, monkeypatch):
    old, new = (open_slide(empty_slide(home / name)) for name in ("old.tif", "new.tif"))
    monkeypatch.setenv("NAPARI_HER2_CASES", str(home / "Documents" / "napari-her2"))
    (earlier := library.new_case(old)).add_slide(old)
    library.choose_model("ihc", model := library.models_folder() / "ihc-1.safetensors")
    model.touch()
    monkeypatch.delenv("NAPARI_HER2_CASES")
    synced = sorted((home / "Documents").rglob("*"))

    library.remember_case(new, later := library.new_case(new))
    assert (library.last_case(old).folder, library.chosen_model("ihc")) == (earlier.folder, str(model))
    assert library.neighbouring_folders(later.folder.parent) == [later.folder.parent, earlier.folder.parent]
    library.choose_model("ihc", None)
    assert (library.chosen_model("ihc"), library.retrained_models("ihc")) == ("ihc", [model])
    assert sorted((home / "Documents").rglob("*")) == synced
