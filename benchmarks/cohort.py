"""Time `batch` and `export --csv` on cohorts of small simulated cases, each with a slide of every assay."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from napari_her2.guidelines.kits import KITS
from napari_her2.synthetic.ihc import draw_ihc
from napari_her2.synthetic.ish import around, draw_field
from napari_her2.synthetic.node import blob, draw_node


def measure(*arguments: object) -> str:
    """The time, and the peak of the memory that the command and its workers hold together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "napari_her2", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.25)
    return f"{time.perf_counter() - start:.1f} s, {peak / 1e6:,.0f} MB" + " FAILED" * bool(process.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="+", type=int)
    tissue = np.ones((768, 768), bool)
    images = {
        "metastasis": draw_node(1024, 1024, [blob(512, 512, 300, 200)]),
        "ihc": draw_ihc({0.3: tissue}, tissue),
        "ish": draw_field(KITS["dako"], around(6, 2), 0, (600, 800), 75).image,
    }
    for size in parser.parse_args().sizes:
        with tempfile.TemporaryDirectory() as name:
            folder, rows = Path(name), ["case,path,assay,mpp,kit"]
            for case in range(size):
                for assay, image in images.items():
                    Image.fromarray(np.roll(image, case, 1)).save(folder / f"{case}-{assay}.jpg", quality=90)
                    rows.append(f"{case},{case}-{assay}.jpg,{assay},{0.12 if assay == 'ish' else 0.5},dako")
            (folder / "m.csv").write_text("\n".join(rows))
            first, second = (measure("batch", folder / "m.csv", "--out", folder / "out") for _ in range(2))
            tables = measure("export", folder / "out", "--to", folder / "csv", "--csv")
            print(f"{size} cases: {first}; again {second}; CSV {tables}", flush=True)


if __name__ == "__main__":
    main()
