import cv2
import numpy as np
import pytest
from distributed import LocalCluster
from making import write_tiff
from synthetic.ihc import draw_ihc
from synthetic.ish import around, draw_field
from synthetic.node import blob, draw_node

from napari_her2.guidelines.kits import KITS


@pytest.fixture(scope="package")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def images(tmp_path_factory):
    """Small files of each assay, by name. Those of nodes and IHC state a pixel size of 1 µm."""
    tissue, folder = np.ones((512, 512), bool), tmp_path_factory.mktemp("images")
    benign = draw_node(1024, 1024)
    scans = {
        "micro": draw_node(1024, 1024, [blob(512, 512, 640, 460)]),
        "benign": benign,
        "other benign": np.flip(benign, 0),
        "ihc": draw_ihc({1.0: tissue}, tissue),
    }
    for name, pixels in scans.items():
        write_tiff(folder / name, cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    for seed, (name, her2) in enumerate({"amplified": 9, "normal": 2}.items()):
        write_tiff(folder / name, draw_field(KITS["dako"], around(her2, 2), seed, (560, 700), 55, 70).image, mpp=None)
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}
