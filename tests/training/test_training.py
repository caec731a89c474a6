import numpy as np
import pytest
import torch
from mosaics import MosaicSampler, PatchSource
from overlap import dice
from patches import CENTRE, LabelledPatches, centre_labelled, cut_patches, read_class_folder

from napari_her2.inference.runner import Runner
from napari_her2.networks.architectures import Architecture
from napari_her2.networks.fcn import FCN
from napari_her2.training.loop import Schedule, Trainer
from napari_her2.training.metrics import auc

TINY = Architecture(stem=6, stages=((8,),), head=8, padded=False, batch_norm=True, dropout=0)


def textured(spread, count=8, seed=0):
    return (
        np.random.default_rng(seed).normal(150, spread, (count, 96, 96, 1)).clip(0, 255).astype(np.uint8).repeat(3, 3)
    )


def trained(steps):
    sources = [PatchSource(centre_labelled(textured(spread), label, 0.5), 1) for label, spread in enumerate((1, 50))]
    torch.manual_seed(0)
    trainer = Trainer(FCN(TINY, 2), MosaicSampler(sources, 0), Schedule(steps, learning_rate=0.03), torch.device("cpu"))
    list(trainer.losses())
    return trainer.network


def test_training_learns_to_tell_two_textures_apart():
    runner = Runner(trained(40), torch.device("cpu"))
    smooth, rough = (
        textured(spread, 1, seed=5)[0, : 32 + 2 * runner.margin, : 32 + 2 * runner.margin] for spread in (1, 50)
    )
    assert runner(smooth)[1].mean() < 0.3 < 0.7 < runner(rough)[1].mean()


def test_training_is_seeded():
    torch.testing.assert_close(trained(2).state_dict(), trained(2).state_dict())


def test_training_leaves_the_arithmetic_of_its_process_as_it_was():
    trained(1)
    assert np.nextafter(0.0, 1.0) > 0


def test_masks_stay_on_their_images_through_augmentation(monkeypatch):
    for recolouring in ("restain", "rescan", "imitate"):
        monkeypatch.setattr(f"mosaics.{recolouring}", lambda image, *_: image)
    mask = np.zeros((200, 200), np.uint8)
    mask[40:120, 70:160] = 1
    image = np.where(mask[..., None], 30, 230).astype(np.uint8).repeat(3, 2)
    sampler = MosaicSampler([PatchSource(cut_patches([(image, mask, mask < 2)], 20, 1), 1)], seed=0)
    for mosaic in (sampler.draw() for _ in range(4)):
        assert dice(mosaic.image.mean(2) < 135, mosaic.mask[..., 1] > 0) > 0.97


def test_hard_patches_are_drawn_more_often():
    masks = np.zeros((20, 96, 96), np.float32)
    masks[7] = 1
    sampler = MosaicSampler(
        [PatchSource(LabelledPatches(textured(1, 20), masks, np.ones_like(masks)), 1, mining=1)], seed=0
    )
    for _ in range(6):
        sampler.record_losses(hard := sampler.draw().mask[..., 1])
    assert hard.mean() > 0.5


def test_the_bundled_model_reaches_the_auc_on_its_card(real_data, model):
    patches = (read_class_folder(real_data / "nodes" / "pcam-valid.zip", name) for name in ("tumour", "normal"))
    measured = auc(*([model.predict(patch, 0.972)[1, CENTRE, CENTRE].mean() for patch in group] for group in patches))
    assert measured >= 0.946
    assert measured == pytest.approx(model.card.figures["pcam_validation_auc_side_by_side"], abs=0.005)
