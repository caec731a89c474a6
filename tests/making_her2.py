"""ISH and IHC runs with known content, entered without a model."""

import numpy as np
import shapely
from making import MODEL, empty_slide

from napari_her2 import open_case, open_slide
from napari_her2.assays.ihc.stored import GradingOutcome, GradingSettings
from napari_her2.assays.ish.stored import CountOutcome, CountSettings
from napari_her2.cases.predictions import Prediction, encode
from napari_her2.cases.runs import finish_run, start_run
from napari_her2.geometry.frames import Grid
from napari_her2.training.grades import LABELS, soft_targets

OUTPUTS = ("background", "other", "0", "1+", "2+", "3+")


def middle(index):
    """Of the nucleus with this index: they lie ten to a row, 100 pixels apart, and are 80 wide."""
    return 100 + 100 * (index % 10), 100 + 100 * (index // 10)


def record_count(case, slide, counts, colours=("red", "green"), shift=0, flaws=None, gaps=None, unusable=()):
    """A count above 12 is entered as one cluster."""
    findings = [(shapely.Point(np.add(middle(n), shift)).buffer(40), 1.0) for n in range(len(counts))]
    for index, pair in enumerate(counts):
        x, y = middle(index)
        for probe, count in enumerate(pair):
            places = [(x - 22 + 4 * n, y - 10 + 20 * probe, probe) for n in range(count if count <= 12 else 1)]
            findings += [(shapely.Point(place), 1 if count <= 12 else count) for place in places]
    settings = CountSettings(**MODEL, kit="dako", probes=colours, channels=(0, 1, 2))
    run = start_run(case.database, case.add_slide(slide, "ish"), "ish", None, settings)
    finish_run(case.database, run, CountOutcome(nucleus_px=80, flaws=flaws or {}, unusable=unusable), findings, gaps)
    return case.ish_review()


def counted_field(folder, counts, name="field.tif", **options):
    case = open_case(folder / "case", create=True)
    slide = open_slide(empty_slide(folder / name, 1200, 200 + 10 * len(counts), 0.2))
    return case, slide, record_count(case, slide, counts, **options)


def patches(*blocks, shape=(64, 64)):
    """Labels for patches of 16 pixels, from (label, slices) pairs."""
    labels = np.zeros(shape, int)
    for label, window in blocks:
        labels[window] = LABELS.index(label)
    return labels


def shares(**percent):
    """A thousand tumour patches in a block: so many percent of each class, row by row, and the rest 0."""
    names = {"one": "1+", "low": "1.5", "two": "2+", "high": "2.5+", "three": "3+"}
    listed = [LABELS.index(names[name]) for name, share in percent.items() for _ in range(round(10 * share))]
    labels = patches(("0", np.s_[:40, :25]))
    labels[:40, :25].flat[: len(listed)] = listed
    return labels


def graded_slide(folder, labels, name="ihc.tif", unusable=()):
    case = open_case(folder / "case", create=True)
    slide = open_slide(empty_slide(folder / name, 16 * labels.shape[1], 16 * labels.shape[0]))
    grid = Grid(16, *labels.shape[::-1])
    run = start_run(
        case.database,
        case.add_slide(slide, "ihc"),
        "ihc",
        None,
        GradingSettings(**MODEL, prediction=name, outputs=OUTPUTS),
    )
    store = Prediction(case.database, name, grid, 1, len(OUTPUTS), 64)
    store.write(grid.box, encode(np.moveaxis(soft_targets(OUTPUTS)[labels], 2, 0)))
    chunks = [tile[:2] for tile in grid.box.tiles(64)]
    outcome = GradingOutcome(tissue_mm2=1, grid=(16, grid.width, grid.height), chunks=chunks, unusable=unusable)
    finish_run(case.database, run, outcome)
    return case, slide, case.ihc_review(slide)
