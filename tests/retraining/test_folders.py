import zipfile

import imagecodecs
import numpy as np
import pytest
from making import noise

from napari_her2.assays.metastasis.learning import TASK
from napari_her2.errors import TrainingError
from napari_her2.retraining.folders import Files, image_examples


def archive(path, folder):
    """An image and an opaque grey-and-alpha mask that calls ten of its pixels tumour."""
    mask = np.full((32, 32, 2), (0, 255), np.uint8)
    mask[0, :10, 0] = 255
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(f"{folder}a.png", imagecodecs.png_encode(noise(32, 32, 3)))
        file.writestr(f"{folder}a_mask.png", imagecodecs.png_encode(mask))
    return path


@pytest.mark.parametrize("folder", ["", "./", "set\\"])
def test_any_archivers_paths_are_read_and_a_masks_alpha_is_no_label(tmp_path, folder):
    (example,) = image_examples(Files(archive(tmp_path / "a.zip", folder)), TASK, 1, {})
    assert example.load(1).labels.sum() == 10


def test_an_archive_in_the_deflate64_of_windows_gives_a_sentence(tmp_path):
    path = archive(tmp_path / "a.zip", "")
    path.write_bytes(path.read_bytes().replace(b"\x14\0\0\0\x08\0", b"\x14\0\0\0\x09\0"))
    with pytest.raises(TrainingError, match="compression"):
        list(image_examples(Files(path), TASK, 1, {}))
