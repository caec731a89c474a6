"""The `evaluate` command: figures for a model on a data set, with FROC on whole slides, and plots."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from napari_her2.assays.metastasis.segmenting import segment
from napari_her2.inference.model import Model
from napari_her2.pictures.plots import curves_plot, matrix_plot
from napari_her2.progress import Work
from napari_her2.results.case import open_case
from napari_her2.retraining.evaluating import FIVE, Evaluation, evaluate, require_fit
from napari_her2.retraining.examples import thinned
from napari_her2.retraining.gathering import gather, require_task
from napari_her2.training.metrics import froc, froc_score
from napari_her2.writing import replacing

_MOST_TILES = 5_000
"""Of whole slides, for the figures by pixel."""


def assess(task: str, paths: Sequence[Path], model: Model, mpp: float | None) -> Work[Evaluation]:
    require_fit(model, require_task(task))
    data = yield from gather(task, paths, mpp)
    examples = data.examples
    if any(e.held_out for e in examples) and not all(e.held_out for e in examples):
        examples = [example for example in examples if example.held_out]
        data.notes.append("Only the validation and test folders are scored.")
    if data.annotated and len(examples) > _MOST_TILES:
        examples = thinned(examples, _MOST_TILES)
        data.notes.append(f"The figures by pixel are from {len(examples):,} tiles spread evenly over the slides.")
    evaluation = yield from evaluate(model, examples)
    slides = []
    for annotated in data.annotated:
        with tempfile.TemporaryDirectory() as folder:
            case = open_case(folder, create=True)
            yield from segment(case.database, annotated.slide, model)
            finds = case.review(annotated.slide).result.finds
        slides.append((annotated.tumour, [(find.point, find.score) for find in finds], annotated.slide.require_mpp()))
    if (curve := froc(slides)) is not None:
        evaluation.curves["FROC"] = curve
    score = None if curve is None else round(froc_score(curve), 5)
    evaluation.figures |= {"task": task, "model": model.name, "froc": score, "notes": data.notes}
    return evaluation


def write_plots(evaluation: Evaluation, folder: Path) -> list[Path]:
    def curves(kind: str, across: str) -> str:
        own = {
            name: curve[:: len(curve) // 400 + 1].tolist() + curve[-1:].tolist()
            for name, curve in evaluation.curves.items()
        }
        chosen = {name: points for name, points in own.items() if name.startswith(kind)}
        return curves_plot(chosen, (across, "sensitivity"), 420, 340) if chosen else ""

    plots = {"roc": curves("ROC", "false positive rate"), "froc": curves("FROC", "false positives a slide")}
    if five := evaluation.figures.get("five_classes"):
        plots["confusion"] = matrix_plot(five["confusion"], FIVE)
    paths = {folder / f"{name}.svg": svg for name, svg in plots.items() if svg}
    for path, svg in paths.items():
        with replacing(path) as partial:
            partial.write_text(svg, "utf-8")
    return list(paths)
