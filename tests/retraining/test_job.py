from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import shapely
import torch
from making import noise
from PIL import Image
from synthetic.ihc import STRENGTHS, draw_ihc

from napari_her2 import Her2Error, count_signals, grade_ihc, load_model, open_case
from napari_her2.progress import finish
from napari_her2.retraining.assessing import assess
from napari_her2.retraining.job import Plan, train_model


def class_folders(folder, images):
    for name, some in images.items():
        (folder / name).mkdir(parents=True)
        for number, image in enumerate(some):
            Image.fromarray(image).save(folder / name / f"{number}.png")
    return folder


@pytest.fixture
def plan(tmp_path):
    images = {
        name: [noise(96, 96, 3, seed=n) // scale for n in range(5)] for name, scale in (("normal", 1), ("tumour", 3))
    }
    return Plan(
        "metastasis", (class_folders(tmp_path / "data", images),), tmp_path / "new.safetensors", steps=4, tile=192
    )


@pytest.fixture(scope="module")
def scored_patches(tmp_path_factory):
    everywhere = np.ones((64, 64), bool)
    images = {
        f"class_{score}": [draw_ihc({strength: everywhere}, everywhere, n) for n in range(3)]
        for score, strength in STRENGTHS.items()
    }
    return class_folders(tmp_path_factory.mktemp("ihc"), images)


def test_training_is_seeded_and_compares_old_with_new(plan):
    report = finish(train_model(plan))
    again = finish(train_model(other := replace(plan, out=plan.out.with_stem("again"))))
    torch.testing.assert_close(*(safetensors.torch.load_file(each.out) for each in (plan, other)))
    assert (report["new"], report["old"]["images"], set(report["remembered"])) == (
        again["new"],
        2,
        {"normal", "tumour"},
    )


def test_interrupted_training_carries_on(plan):
    work = train_model(plan := replace(plan, recipe="compact"))
    next(step for step in work if step.stage == "Training")
    work.close()
    assert not plan.out.exists()
    steps = []
    finish(train_model(plan), lambda step: steps.append(len(step.preview.losses)) if step.preview else None)
    assert (steps, sorted(path.name for path in plan.out.parent.iterdir())) == ([2, 3, 4], ["data", "new.safetensors"])
    assert (
        finish(train_model(replace(plan, recipe="fine-tune", start=str(plan.out), out=plan.out.with_stem("b"))))[
            "steps"
        ]
        == 4
    )


def test_mistakes_get_a_message_and_leave_no_model(plan, tmp_path):
    (tmp_path / "mine").write_text("mine")
    one_class = class_folders(tmp_path / "one", {"normal": [noise(96, 96, 3, seed=n) for n in range(3)]})
    for changes, message in (
        ({"out": tmp_path / "mine"}, "never overwritten"),
        ({"start": "ihc"}, "made for ihc, not for metastasis"),
        ({"recipe": "ds3-resnet101"}, "no recipe"),
        ({"data": (one_class,)}, "single class"),
        ({"learning_rate": 1e30}, "stopped being a number"),
    ):
        with pytest.raises(Her2Error, match=message):
            finish(train_model(replace(plan, **changes)))
    assert (plan.out.exists(), (tmp_path / "mine").read_text()) == (False, "mine")


def test_a_papers_classifier_trains_on_seven_classes_and_grades(scored_patches, tmp_path, sample):
    plan = Plan(
        "ihc",
        (scored_patches,),
        tmp_path / "new.safetensors",
        None,
        "ds3-googlenet",
        steps=2,
        tile=128,
        pretrained=False,
        mpp=0.5,
    )
    finish(train_model(plan))
    model = load_model(plan.out)
    assert (model.card.classes, model.predict(noise(128, 200, 3), 0.25).shape) == (model.classes, (7, 2, 4))


def test_a_grader_is_scored_by_class(scored_patches):
    figures = finish(assess("ihc", [scored_patches], load_model("ihc"), 0.5)).figures
    assert (figures["patches"], np.sum(figures["five_classes"]["confusion"])) == (48, 48)
    assert min(figures["kappa"], figures["five_classes"]["classes"]["3+"]["sensitivity"]) > 0.8


def test_relabelled_patches_change_the_graders_calls(sample, tmp_path):
    slide, case = sample.with_name("synthetic-ihc.tif"), tmp_path / "case"
    before = grade_ihc(slide, case)
    open_case(case).ihc_review(before.slide).relabel(shapely.Point(1450, 560).buffer(170), "1+")
    finish(train_model(Plan("ihc", (case,), tmp_path / "new", steps=40, learning_rate=2e-3, tile=192)))
    assert grade_ihc(slide, model=tmp_path / "new").fractions["2+"] < 0.7 * before.fractions["2+"]


def test_a_nuclei_model_retrained_on_accepted_nuclei_still_counts(sample, tmp_path):
    field, case = sample.with_name("synthetic-fish.jpg"), tmp_path / "case"
    before, review = count_signals(field, case, kit="dako"), open_case(case).ish_review()
    for nucleus in review.result.counted[:5]:
        review.set_included(nucleus, True)
    report = finish(train_model(Plan("nuclei", (case,), tmp_path / "new", steps=5, tile=128)))
    after = count_signals(field, kit="dako", model=tmp_path / "new")
    assert (report["new"]["instance_f1"], after.tally.ratio) == (1, pytest.approx(before.tally.ratio, abs=0.2))
