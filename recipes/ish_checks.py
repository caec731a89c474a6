"""Print how nuclei are found in real images, and how signals are counted in simulated cases."""

import argparse
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from nuclei_images import read_outlined
from overlap import dice
from PIL import Image
from synthetic.ish import Copies, around, draw_field

from napari_her2 import count_signals, load_model
from napari_her2.assays.ish.tally import Tally
from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import rasterise_exactly
from napari_her2.guidelines.kits import KITS
from napari_her2.inference.model import Model
from napari_her2.inference.nuclei import find_nuclei, typical_width
from napari_her2.training.metrics import matched

GROUPS = {
    1: (4.5, 16, 2.3, 6),
    2: (2.6, 3.6, 2.2, 3),
    3: (6.6, 8, 1.4, 1.8),
    4: (4.4, 5.4, 1.2, 1.8),
    5: (1.7, 3.5, 0.9, 1.6),
}
"""The ranges from which a case's mean HER2 and its ratio are drawn."""


def painted(outlines: list[shapely.Polygon], shape: tuple[int, ...]) -> np.ndarray:
    """Rasterise outlines into a label image."""
    labels, canvas = np.zeros(shape[:2], np.int32), Box(0, 0, shape[1], shape[0])
    for number, outline in enumerate(outlines, 1):
        box = Box.around(outline.bounds).clipped(canvas)
        labels[box.slices][rasterise_exactly(outline, box, 1)] = number
    return labels


def kromp(data: Path, model: Model, split: str) -> None:
    """Print the Dice and the F1 on a split of Kromp's images."""
    rows = []
    for image, truth in read_outlined(data / "nuclei-kromp.zip", split).values():
        width = typical_width(model.runner, image)
        found = painted(find_nuclei(model.runner, image, width, adjust=True).outlines() if width else [], image.shape)
        rows.append((dice(found > 0, truth > 0), matched(found, truth), found.max() + len(np.unique(truth)) - 1))
    dices, pairs, objects = np.array(rows).T
    print(f"Kromp {split}: Dice {dices.mean():.3f} and F1 {np.mean(2 * pairs / objects):.3f}, as means of images;")
    print(f"  F1 {2 * pairs.sum() / objects.sum():.3f} of all nuclei pooled")


def fields(data: Path, model: Model) -> None:
    """Print how much of each real field's marked area is found as nuclei, and its result."""
    for path in sorted(data.glob("fields/*.jpg")):
        start = time.perf_counter()
        result = count_signals(path, kit="pathvysion" if "fish" in path.stem else "ventana", model=model)
        seconds, marked = (
            time.perf_counter() - start,
            np.asarray(Image.open(path.with_name(f"{path.stem}_regions.png")).convert("L")) > 0,
        )
        found = painted([nucleus.outline for nucleus in result.fields[0].nuclei], marked.shape) > 0
        print(f"{path.stem}: {found[marked].mean():.1%} of the marked area, {seconds:.2f} s. {result.headline()}")


def simulated_case(seed: int, copies: Copies, model: Model) -> tuple:
    """The result, the truth of all whole tumour nuclei, and the errors of counted nuclei without clusters."""
    random, kit = np.random.default_rng(seed), list(KITS.values())[seed % 4]
    width = random.uniform(55, 100)
    field = draw_field(kit, copies, seed, (round(8.5 * width), round(11 * width)), width, cells=52)
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(field.image).save(path := Path(folder) / "field.bmp")
        result = count_signals(path, kit=kit.name, model=model)
    frame = shapely.box(0, 0, *field.image.shape[1::-1])
    truth = Tally.of((n.her2, n.cen17) for n in field.nuclei if n.kind == "tumour" and frame.contains(n.outline))
    pairs = [
        (n, true) for n in result.counted for true in field.nuclei if true.outline.contains(shapely.Point(n.point))
    ]
    return result, truth, [np.subtract(n.counts, (true.her2, true.cen17)) for n, true in pairs if not true.clustered]


def simulated(model: Model, first_seed: int, count: int) -> None:
    """Print how well simulated cases are grouped and counted."""
    right, errors = Counter(), {name: [] for name in KITS}
    for seed in range(first_seed, first_seed + count):
        low, high, *ratios = GROUPS[seed // 4 % 5 + 1]
        her2, ratio = np.random.default_rng(seed).uniform((low, ratios[0]), (high, ratios[1]))
        result, truth, differences = simulated_case(seed, around(her2, min(max(her2 / ratio, 1), 5.5)), model)
        errors[result.fields[0].kit] += differences
        distances = [abs(truth.ratio / 2 - 1), *(abs(truth.her2_per_nucleus / limit - 1) for limit in (4, 6))]
        if min(distances) > 0.1:
            right[truth.group, result.group == truth.group] += 1
            if result.group != truth.group:
                print(f"  seed {seed}: {truth.summary()}, but {result.status} {result.tally.summary()}")
    print(
        f"right group: {sum(n for (_, same), n in right.items() if same)} of {right.total()} clear cases; {dict(right)}"
    )
    for kit, differences in (errors | {"all": [row for rows in errors.values() for row in rows]}).items():
        print(f"  {kit}: mean error {np.abs(differences).mean(0).round(3)}, bias {np.mean(differences, 0).round(3)}")
    statuses, drift = Counter(), []
    for seed in range(first_seed + count, first_seed + count + count // 4):
        her2, cen17, normal = np.random.default_rng(seed).uniform((4.6, 1.5, 0.3), (9, 2.1, 0.6))
        result, truth, _ = simulated_case(seed, partial(mixture, around(her2, cen17), normal), model)
        statuses[result.status.value] += 1
        drift.append(result.tally.her2_per_nucleus - truth.her2_per_nucleus)
    print(f"amplified with 30 to 60% normal cells: {dict(statuses)}")
    print(f"  mean HER2 of the chosen nuclei less that of all whole ones: {np.mean(drift):+.3f}")


def mixture(tumour: Copies, normal: float, random: np.random.Generator) -> tuple[int, int]:
    """Draw a cell's HER2 and CEN17 copies: two of each with probability `normal`, else the tumour's."""
    return (2, 2) if random.random() < normal else tumour(random)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("checks", nargs="+", choices=["kromp", "fields", "simulated"])
    parser.add_argument("--model", default="nuclei")
    parser.add_argument("--seed", type=int, default=400_000)
    parser.add_argument("--cases", type=int, default=200)
    options = parser.parse_args()
    model = load_model(options.model)
    if "kromp" in options.checks:
        kromp(options.data, model, "test")
    if "fields" in options.checks:
        fields(options.data, model)
    if "simulated" in options.checks:
        simulated(model, options.seed, options.cases)


if __name__ == "__main__":
    main()
