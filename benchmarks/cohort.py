"""Time `batch` and `export --csv` on cohorts of small simulated cases, each with a slide of every assay."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from measuring import COMMAND, process, show
from PIL import Image
from synthetic.ihc import draw_ihc
from synthetic.ish import around, draw_field
from synthetic.node import blob, draw_node

from napari_her2.guidelines.kits import KITS


def main(options: argparse.Namespace) -> None:
    tissue = np.ones((768, 768), bool)
    images = {
        "metastasis": draw_node(1024, 1024, [blob(512, 512, 300, 200)]),
        "ihc": draw_ihc({0.3: tissue}, tissue),
        "ish": draw_field(KITS["dako"], around(6, 2), 0, (600, 800), 75).image,
    }
    for size in (20, 200):
        with tempfile.TemporaryDirectory() as name:
            folder, rows = Path(name), ["case,path,assay,mpp,kit"]
            for case in range(size):
                for assay, image in images.items():
                    Image.fromarray(np.roll(image, case, 1)).save(folder / f"{case}-{assay}.jpg", quality=90)
                    rows.append(f"{case},{case}-{assay}.jpg,{assay},{0.12 if assay == 'ish' else 0.5},dako")
            (folder / "m.csv").write_text("\n".join(rows))
            for work in ("batch", "batch again"):
                show(f"{size} cases, {work}", process(*COMMAND, "batch", folder / "m.csv", "--out", folder / "out"))
            show(f"{size} cases, CSV", process(*COMMAND, "export", folder / "out", "--to", folder / "csv", "--csv"))
