"""WSInfer with ResNet-18 on patches at 1 µm a pixel. Run by peers.py, in WSInfer's environment."""

import json
import sys
import tempfile
import time
from pathlib import Path

import torch
import torchvision
from wsinfer.modellib.models import LocalModelTorchScript
from wsinfer.modellib.run_inference import run_inference
from wsinfer.patchlib import segment_and_patch_one_slide
from wsinfer_zoo.client import ModelConfiguration, TransformConfigurationItem

slide, results, PATCH = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
# The weights are random: they make no difference to the time.
torch.jit.script(torchvision.models.resnet18(num_classes=2).eval()).save(results / "model.pt")
steps = [TransformConfigurationItem("Resize", {"size": PATCH}), TransformConfigurationItem("ToTensor", None)]
model = LocalModelTorchScript(ModelConfiguration("resnet18", 2, ["a", "b"], PATCH, 1.0, steps), results / "model.pt")
with tempfile.TemporaryDirectory() as slides:
    (link := Path(slides) / slide.name).symlink_to(slide)
    began = time.perf_counter()
    segment_and_patch_one_slide(link, results, PATCH, 1.0)
    run_inference(slides, results, model)
    seconds = time.perf_counter() - began
patches = len((results / "model-outputs-csv" / f"{slide.stem}.csv").read_text().splitlines()) - 1
print("\n" + json.dumps({"seconds": seconds, "tissue_mm2": patches * (PATCH / 1000) ** 2}))
