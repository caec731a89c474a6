import numpy as np
import pytest
from PIL import Image
from using import analyse

from napari_her2.gui import samples
from napari_her2.gui.widgets import dialogs


@pytest.fixture
def tinted(tmp_path):
    files = [tmp_path / f"img{number}.png" for number in (1, 2, 3)]
    for file, tint in zip(files, np.eye(3, dtype=np.uint8), strict=True):
        Image.fromarray(np.asarray(Image.open(samples.FISH.path)) * tint).save(file)
    return files


@pytest.mark.parametrize(("answer", "files_of_each"), [(0, []), (1, [3]), (2, [1, 1, 1])])
def test_files_of_one_dye_each_are_asked_about(panel, tinted, monkeypatch, answer, files_of_each):
    monkeypatch.setattr(dialogs, "ask_choice", lambda *_: answer)
    panel.files.open_paths(tinted)
    assert [len(view.slide.paths) for view in panel.workspace.views] == files_of_each


def test_a_file_of_one_dye_is_not_counted_without_a_question(panel, tinted, monkeypatch):
    questions = []
    monkeypatch.setattr(dialogs, "confirm", lambda parent, title, question: questions.append(question))
    panel.files.open_paths(tinted[2:])
    analyse(panel, "ish")
    assert "img3.png seems to hold one dye alone" in questions[0]
    assert not panel.workspace.active.assay
