"""Time grading and counting through the API, with the model loaded, on simulated images and on any fields given."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from napari_her2 import count_signals, grade_ihc, load_model, open_case
from napari_her2.guidelines.kits import KITS
from napari_her2.synthetic.ihc import draw_ihc
from napari_her2.synthetic.ish import around, draw_field
from napari_her2.synthetic.texture import clouds

TILE, REPEAT, SIDE = 256, 4096, 10


def seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def write_ihc_slide(path: Path) -> Path:
    """105 mm² of tissue in glass at 0.25 µm a pixel, with levels a factor of 4 apart as Aperio has them."""
    nests = clouds((2048, 2048), 300, np.random.default_rng(0))
    drawn = draw_ihc({0.12: nests < -0.6, 0.3: nests > 0.5}, np.ones(nests.shape, bool))
    images = [np.full((REPEAT, REPEAT, 3), 242, np.uint8), cv2.resize(drawn, (REPEAT, REPEAT))]
    layout = np.pad(np.ones((SIDE, SIDE), int), 2)
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for step in (1, 4, 16):
            side = REPEAT // step
            scaled, corners = (
                [cv2.resize(i, (side, side), interpolation=cv2.INTER_AREA) for i in images],
                range(0, side, TILE),
            )
            tiles = {
                (k, y, x): bytes(imagecodecs.jpeg_encode(scaled[k][y : y + TILE, x : x + TILE].copy(), 80))
                for k in (0, 1)
                for y in corners
                for x in corners
            }
            whole = range(0, side * len(layout), TILE)
            tiff.write(
                (tiles[layout[y // side, x // side], y % side, x % side] for y in whole for x in whole),
                shape=(whole.stop, whole.stop, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                resolution=(4e4 / step,) * 2,
                resolutionunit="centimeter",
                subfiletype=int(step > 1),
                metadata=None,
            )
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fields", nargs="*", type=Path, help="FISH fields in PathVysion's colours")
    parser.add_argument("--no-grading", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, nuclei = Path(name), load_model("nuclei")
        fields = dict.fromkeys(options.fields, "pathvysion")
        for kit, width, cells in (("pathvysion", 100, 60), ("pathvysion", 55, 200), ("ventana", 80, 90)):
            fields[path := folder / f"{kit}-{width}px.jpg"] = kit
            Image.fromarray(draw_field(KITS[kit], around(5, 2), 77, width=width, cells=cells).image).save(
                path, quality=92
            )
        for path, kit in fields.items():
            print(f"count {path.name}: {seconds(partial(count_signals, path, kit=kit, model=nuclei), 9):.3f} s")
        if not options.no_grading:
            slide, grader = write_ihc_slide(folder / "ihc.tif"), load_model("ihc")
            took = seconds(partial(grade_ihc, slide, folder / "case", model=grader), 1)
            case = open_case(folder / "case")
            opening = seconds(case.summary, 1)
            review = case.ihc_review(case.slides[0])
            editing = seconds(lambda: review.relabel(review.result.queue[0].outline, "2+"), 5)
            print(
                f"grade {review.result.coverage.tissue_mm2:.0f} mm²: {took:.1f} s; "
                f"open {opening:.2f} s; edit {editing:.3f} s"
            )


if __name__ == "__main__":
    main()
