"""The `evaluate` command: figures for a model on a data set, with FROC on whole slides, and plots."""

from collections.abc import Sequence
from pathlib import Path

from napari_her2.assays.examples import WholeSlideTask
from napari_her2.inference.model import Model
from napari_her2.pictures.plots import curves_plot, matrix_plot
from napari_her2.progress import Work
from napari_her2.retraining.gathering import find_task, gather
from napari_her2.training.examples import thinned
from napari_her2.training.grades import FIVE_CLASSES
from napari_her2.training.metrics import froc, froc_score
from napari_her2.training.scoring import Evaluation
from napari_her2.writing import replacing

_MOST_TILES = 5_000
"""The most tiles of whole slides that are scored by pixel, which bounds the time taken."""


def assess(task: str, paths: Sequence[Path], model: Model, mpp: float | None) -> Work[Evaluation]:
    """Measure a model on the data at `paths`, or only on their validation folders if they have any."""
    chosen = find_task(task)
    chosen.require_fit(model)
    data = yield from gather(task, paths, mpp)
    examples = data.examples
    if any(e.held_out for e in examples) and not all(e.held_out for e in examples):
        examples = [example for example in examples if example.held_out]
        data.notes.append("Only the validation and test folders are scored.")
    if data.annotated and len(examples) > _MOST_TILES:
        examples = thinned(examples, _MOST_TILES)
        data.notes.append(f"The figures by pixel are from {len(examples):,} tiles spread evenly over the slides.")
    evaluation = yield from chosen.scorer(model).evaluate(examples)
    slides = []
    if isinstance(chosen, WholeSlideTask):
        for slide, tumour in data.annotated:
            slides.append((tumour, (yield from chosen.detect(slide, model)), slide.require_mpp()))
    if (curve := froc(slides)) is not None:
        evaluation.curves["FROC"] = curve
    score = None if curve is None else round(froc_score(curve), 5)
    evaluation.figures |= {"task": task, "model": model.name, "froc": score, "notes": data.notes}
    return evaluation


def write_plots(evaluation: Evaluation, folder: Path) -> list[Path]:
    """Write the ROC curves, the FROC curve and the confusion matrix that there are as SVG, and return the files."""

    def curves(kind: str, across: str) -> str:
        own = {name: curve for name, curve in evaluation.curves.items() if name.startswith(kind)}
        points = {name: curve[:: len(curve) // 400 + 1].tolist() + curve[-1:].tolist() for name, curve in own.items()}
        return curves_plot(points, (across, "sensitivity"), 420, 340) if points else ""

    plots = {"roc": curves("ROC", "false positive rate"), "froc": curves("FROC", "false positives a slide")}
    if five := evaluation.figures.get("five_classes"):
        plots["confusion"] = matrix_plot(five["confusion"], FIVE_CLASSES)
    paths = {folder / f"{name}.svg": svg for name, svg in plots.items() if svg}
    for path, svg in paths.items():
        with replacing(path) as partial:
            partial.write_text(svg, "utf-8")
    return list(paths)
