import json
import shutil

import numpy as np
import pytest
import shapely
from making import noise, record_run, square, write_tiff
from making_her2 import counted_field, graded_slide, middle, shares
from PIL import Image

from napari_her2 import Her2Error, open_case, open_slide
from napari_her2.progress import finish
from napari_her2.retraining.assessing import assess, write_plots
from napari_her2.retraining.exporting import export_training_set
from napari_her2.retraining.gathering import gather
from napari_her2.training.examples import Example, split
from napari_her2.training.grades import LABELS


def labelled_pixels(task, *paths, mpp=1.0):
    labels = np.concatenate([example.load(mpp).labels.ravel() for example in finish(gather(task, paths)).examples])
    return np.bincount(labels[labels >= 0]).tolist()


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.fixture
def corrected(tmp_path, benign_pixels):
    case, slide = (
        open_case(tmp_path / "Smith", create=True),
        open_slide(write_tiff(tmp_path / "Smith.tif", benign_pixels)),
    )
    review = record_run(case, slide, [(square(300 * n, 400, 100), 0.99) for n in (1, 2, 3)])
    accepted, rejected, _ = sorted(review.result.deposits, key=lambda deposit: deposit.point)
    review.accept(accepted)
    review.reject(rejected)
    review.add(square(500, 800, 50))
    review.undo()
    review.mark_checked(square(700, 700, 200))
    review.mark_reviewed()
    return case


def test_only_what_a_person_decided_is_truth(corrected):
    assert labelled_pixels("metastasis", corrected.folder) == [100**2 + 200**2, 100**2]


def test_only_relabelled_patches_and_vouched_nuclei_are_truth(tmp_path):
    case, _, graded = graded_slide(tmp_path, shares(three=50))
    graded.relabel(square(0, 0, 64), "1.5")
    assert labelled_pixels("ihc", case.folder) == [0] * LABELS.index("1.5") + [64**2]
    *_, counted = counted_field(tmp_path, [(2, 2)] * 3)
    for index, included in enumerate((True, False)):
        counted.set_included(counted.nucleus_at(2, middle(index)), included)
    assert labelled_pixels("nuclei", case.folder)[1:] == [pytest.approx(np.pi * 14**2, rel=0.05)]


@pytest.mark.parametrize(("form", "tolerance"), [("masks", 0), ("annotations", 0), ("classes", 0.7)])
def test_an_exported_training_set_reads_back(corrected, tmp_path, form, tolerance):
    finish(export_training_set("metastasis", [corrected.folder], tmp_path / "set", form, None))
    assert labelled_pixels("metastasis", tmp_path / "set") == pytest.approx([50_000, 10_000], rel=tolerance)
    assert len({example.group for example in finish(gather("metastasis", [tmp_path / "set"])).examples}) == 1


@pytest.mark.parametrize("folder", [".", "set"])
def test_a_zipped_training_set_keeps_its_patients_and_pixel_size(corrected, tmp_path, folder):
    finish(export_training_set("metastasis", [corrected.folder], tmp_path / "in" / "set", "masks", None))
    top = tmp_path / "in" if folder == "set" else tmp_path / "in" / "set"
    shutil.make_archive(tmp_path / "set", "zip", top, folder)
    zipped, plain = (finish(gather("metastasis", [path])) for path in (tmp_path / "set.zip", tmp_path / "in" / "set"))
    assert ([example.group for example in zipped.examples], zipped.notes) == ([e.group for e in plain.examples], [])


def test_no_patient_is_on_both_sides_and_a_single_case_is_split_by_region():
    examples = [Example(str(n), f"case {n % 10}", n % 2, None, place=(n, 0)) for n in range(50)]
    training, held_out, _ = split(examples, 0.2, seed=3)
    assert ({e.group for e in training} & {e.group for e in held_out}, len(held_out), {e.kind for e in held_out}) == (
        set(),
        10,
        {0, 1},
    )
    training, held_out, note = split(examples[::10], 0.2, seed=3)
    assert ([example.place for example in held_out], "a region" in note) == ([(40, 0)], True)


def test_annotated_slides_give_dice_and_froc_with_plots(model, sample, tmp_path):
    from synthetic.node import blob

    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "tumor_1.tif").write_bytes(sample.read_bytes())
    nests = shapely.union(blob(1250, 1050, 820, 560, seed=3), blob(2350, 1550, 260, 230, seed=4))
    (tmp_path / "data" / "tumor_1.geojson").write_text(json.dumps(shapely.geometry.mapping(nests)))
    evaluation = finish(assess("metastasis", [tmp_path / "data"], model, None))
    assert (evaluation.figures["froc"], evaluation.figures["pooled"]["dice"] > 0.8) == (1, True)
    assert [path.name for path in write_plots(evaluation, tmp_path)] == ["roc.svg", "froc.svg"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no case and no labelled image"),
        (
            {"images/a.png": (64, 64, 3), "masks/a.png": (64, 32)},
            r"masks/a\.png is 32 x 64 pixels, but its image is 64 x 64",
        ),
        ({"a.png": (64, 64, 3), "a_mask.png": (64, 64), "b.png": (64, 64, 3)}, r"b\.png .* has no mask"),
        ({"cats/a.png": (64, 64, 3)}, "has no label"),
        ({"normal/a.png": (64, 64, 3), "tumour/b.png": None}, r"tumour/b\.png .* is damaged"),
    ],
)
def test_bad_data_is_named(tmp_path, files, message):
    for name, shape in files.items():
        save(tmp_path / name, noise(*shape or (64, 64, 3)))
        if shape is None:
            (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:500])
    with pytest.raises(Her2Error, match=message):
        finish(gather("metastasis", [tmp_path]))


@pytest.mark.parametrize("form", ["masks", "classes", "annotations"])
def test_an_exported_training_set_names_no_case_slide_or_folder(corrected, tmp_path, form):
    finish(export_training_set("metastasis", [corrected.folder], tmp_path / "Jones", form, None))
    written = b"".join(p.name.encode() + p.read_bytes() for p in (tmp_path / "Jones").rglob("*") if p.is_file())
    assert [name for name in ("Jones", "Smith", tmp_path.name) if name.encode() in written] == []


def test_on_another_computer_annotations_find_their_slide_by_its_content(corrected, tmp_path, monkeypatch):
    finish(export_training_set("metastasis", [corrected.folder], tmp_path / "set", "annotations", None))
    monkeypatch.setenv("NAPARI_HER2_CASES", str(tmp_path / "elsewhere"))
    with pytest.raises(Her2Error, match="was not found"):
        labelled_pixels("metastasis", tmp_path / "set")
    shutil.copy(corrected.slides[0].path, tmp_path / "set" / "any name.tif")
    assert list(labelled_pixels("metastasis", tmp_path / "set")) == [50_000, 10_000]
