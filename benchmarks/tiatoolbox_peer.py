"""TIAToolbox with ResNet-18 on patches at 1 µm a pixel. Run by peers.py, in TIAToolbox's environment."""

import json
import sys
import time
from pathlib import Path

import torch
import zarr
from tiatoolbox.models.architecture.vanilla import CNNModel
from tiatoolbox.models.engine.io_config import IOPatchPredictorConfig
from tiatoolbox.models.engine.patch_predictor import PatchPredictor

slide, results, PATCH, mpp = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])
# The weights are random: they make no difference to the time.
predictor = PatchPredictor(
    CNNModel("resnet18", 2), batch_size=32, device="cuda" if torch.cuda.is_available() else "cpu"
)
patches = IOPatchPredictorConfig([{"units": "mpp", "resolution": 1.0}], [PATCH] * 2, [PATCH] * 2)
began = time.perf_counter()
stored = predictor.run(
    [slide],
    ioconfig=patches,
    patch_mode=False,
    save_dir=results / "out",
    output_type="zarr",
    wsireader_kwargs={"mpp": (mpp, mpp)},
)
seconds = time.perf_counter() - began
count = zarr.open(str(stored[slide]), mode="r")["predictions"].shape[0]
print("\n" + json.dumps({"seconds": seconds, "tissue_mm2": count * (PATCH / 1000) ** 2}))
