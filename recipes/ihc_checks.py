"""Print how the `ihc` model scores the real images that have a score."""

import argparse
import csv
from pathlib import Path

import numpy as np
from PIL import Image

from napari_her2 import grade_ihc, load_model
from napari_her2.guidelines.her2 import Score
from napari_her2.inference.nuclei import typical_width
from napari_her2.training.metrics import confusion, weighted_kappa

NUCLEUS_UM = 9.0
"""Sets the pixel size of images that come without one."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("use", choices=["train", "check"])
    parser.add_argument("--model", default="ihc")
    options = parser.parse_args()
    model, nuclei = load_model(options.model), load_model("nuclei")
    with (options.data / "scores.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["use"] == options.use]
    pairs = []
    for row in rows:
        path = options.data / row["file"]
        mpp = float(row["um_per_px"] or NUCLEUS_UM / typical_width(nuclei.runner, np.asarray(Image.open(path))))
        result = grade_ihc(path, mpp=mpp, model=model)
        shares = " ".join(f"{share:4.0%}" for share in (result.fractions or {}).values())
        print(
            f"{row['file']:18} {mpp:.2f} µm  truth {row['score']:2}  {shares}  {result.mm2(result.shares.total)} of",
            end=" ",
        )
        print(f"{result.mm2(result.shares.tissue)} mm²  {result.headline()}")
        if row["score"] and result.score:
            pairs.append([list(Score).index(Score(score)) for score in (row["score"], result.score)])
    matrix = confusion(*np.array(pairs).T, len(Score))
    print(f"{len(pairs)} scored; rows are the truth:\n{matrix}\nquadratic-weighted kappa {weighted_kappa(matrix):.3f}")


if __name__ == "__main__":
    main()
