import numpy as np
import pytest
import safetensors.torch
import torch
from making import noise, quadrants

from napari_her2 import Her2Error, load_model, open_slide
from napari_her2.errors import DeviceError, ModelError, PixelSizeError
from napari_her2.inference import devices, runner
from napari_her2.networks.cards import FORMAT_VERSION, bundled_models
from napari_her2.networks.modelfile import read_model, write_model


@pytest.mark.parametrize(
    ("shape", "mpp"), [((96, 96), 0.972), ((1, 1), 1), ((37, 301), 0.25), ((211, 130), 0.41), ((50, 33), 1.3)]
)
def test_predict_gives_probabilities_of_the_images_own_size(model, shape, mpp):
    probabilities = model.predict(noise(*shape, 3), mpp=mpp)
    assert probabilities.shape == (len(model.classes), *shape)
    np.testing.assert_allclose(probabilities.sum(axis=0), 1, atol=1e-4)


def test_predict_puts_the_tumour_in_the_same_place_at_any_scale(model, sample):
    pixels = np.asarray(open_slide(sample).levels[0][1200:1900, 2000:2800])
    for image, mpp in ((pixels, 0.5), (pixels.repeat(3, 0).repeat(3, 1)[::2, ::2], 1 / 3)):
        rows, columns = (model.predict(image, mpp=mpp)[model.classes.index("tumour")] > 0.5).nonzero()
        assert (columns.mean() * mpp, rows.mean() * mpp) == pytest.approx((175, 175), abs=8)


def test_predict_refuses_what_it_would_misread(model):
    for image in (noise(3, 64, 64), noise(64, 64), noise(64, 64, 3) / 255):
        with pytest.raises(Her2Error, match="8-bit RGB"):
            model.predict(image, mpp=1)
    with pytest.raises(PixelSizeError, match="too coarse"):
        model.predict(noise(64, 64, 3), mpp=2)


def test_a_model_file_round_trips(tmp_path, model):
    write_model(tmp_path / "copy.safetensors", *read_model(bundled_models()["metastasis"]))
    copy = load_model(tmp_path / "copy.safetensors", "cpu")
    assert copy.card == model.card
    np.testing.assert_array_equal(copy.predict(noise(40, 40, 3), 1), model.predict(noise(40, 40, 3), 1))


def test_bad_models_are_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    with pytest.raises(ModelError, match="no model file"):
        load_model(path)
    torch.save({"weight": torch.zeros(1)}, path)
    with pytest.raises(ModelError, match="not a napari-her2 model"):
        load_model(path)
    safetensors.torch.save_file({"weight": torch.zeros(1)}, path, {"format_version": str(FORMAT_VERSION + 1)})
    with pytest.raises(ModelError, match="newer"):
        load_model(path)
    network, card = read_model(bundled_models()["metastasis"])
    network.conv8.bias.data = torch.full((2,), torch.nan)
    write_model(path, network, card)
    with pytest.raises(ModelError, match="not numbers"):
        load_model(path)


@pytest.mark.parametrize(
    ("cuda", "mps", "chosen"), [(True, True, "cuda:0"), (False, True, "mps"), (False, False, "cpu")]
)
def test_cuda_comes_before_mps_before_the_cpu(monkeypatch, cuda, mps, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert str(devices.choose_device()) == chosen
    with pytest.raises(DeviceError, match="no device called 'cuda:3'"):
        devices.choose_device("cuda:3")


@pytest.mark.parametrize(
    ("native", "cap", "precision"),
    [(True, "ALL", torch.bfloat16), (True, "AVX2", torch.float32), (False, "ALL", torch.float32)],
)
def test_bfloat16_is_never_emulated(monkeypatch, native, cap, precision):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", cap)
    assert devices.fastest_precision(torch.device("cpu")) == precision


@pytest.mark.parametrize(("name", "file", "level", "mpp"), [("metastasis", "node", 1, 1), ("ihc", "ihc", 0, 0.5)])
def test_bfloat16_agrees_with_float32(monkeypatch, sample, name, file, level, mpp):
    pixels = np.asarray(open_slide(sample.with_name(f"synthetic-{file}.tif")).levels[level][400:1000, 400:1400])
    maps = []
    for precision in (torch.float32, torch.bfloat16):
        monkeypatch.setattr(runner, "fastest_precision", lambda device, precision=precision: precision)
        maps.append(load_model(name, "cpu").predict(pixels, mpp))
    assert len(np.unique(maps[0].argmax(0))) > 1
    assert np.abs(maps[0] - maps[1]).mean() < 6e-4
    assert np.mean(maps[0].argmax(0) == maps[1].argmax(0)) >= 0.995


@pytest.mark.skipif(devices.choose_device().type == "cpu", reason="needs a GPU")
def test_the_gpu_agrees_with_the_cpu(model, sample):
    pixels = np.asarray(open_slide(sample).levels[1])
    assert np.mean(load_model("metastasis").predict(pixels, 1).argmax(0) == model.predict(pixels, 1).argmax(0)) > 0.995


def test_a_model_of_the_released_format_predicts_as_it_did(pytestconfig):
    path = pytestconfig.rootpath / "tests/fixtures/format-3/model.safetensors"
    assert load_model(path, "cpu").predict(quadrants(64), 1.0)[1, 20, 40] == pytest.approx(0.912, abs=0.01)
    network, card = read_model(path)
    assert (len(network.replay_buffer.labels), card.score_window_um) == (20, 48)
