"""One data set from any mixture of cases, folders and archives."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, PositiveFloat, ValidationError

from napari_her2.cases.database import is_case
from napari_her2.errors import TrainingError
from napari_her2.geometry.units import require_plausible
from napari_her2.progress import Progress, Work
from napari_her2.results.case import open_case
from napari_her2.results.library import cases_in
from napari_her2.results.requests import TASKS
from napari_her2.retraining.annotated import ANNOTATIONS, find_slides, read_annotated
from napari_her2.retraining.corrections import case_examples
from napari_her2.retraining.examples import DataSet
from napari_her2.retraining.folders import Files, image_examples
from napari_her2.slides.opening import open_slide

DESCRIPTION = "dataset.json"
USUAL_MPP = {"metastasis": 1.0, "ihc": 0.25, "nuclei": 1.0}
"""Of PatchCamelyon and of HER2-IHC-40x. Nuclei give their own scale."""


class Description(BaseModel):
    """What an exported training set says about itself."""

    mpp: PositiveFloat | None = None
    groups: dict[str, str] = {}
    slides: dict[str, tuple[list[str], float | None]] = {}
    """As version 0.3.0 wrote `identities`, with each slide's paths in place of its identity."""
    identities: dict[str, tuple[str, float | None]] = {}
    """For annotation files that lie alone: the identity and the pixel size of the slide."""


def require_task(task: str) -> str:
    if task not in TASKS.values():
        raise TrainingError(f"There is no task '{task}': choose {', '.join(TASKS.values())}.")
    return task


def gather(task: str, paths: Sequence[Path], mpp: float | None = None) -> Work[DataSet]:
    """`mpp` is the pixel size of images that do not give their own."""
    data, mpp = DataSet(), mpp and require_plausible(mpp)
    for path in dict.fromkeys(path.resolve() for path in paths):
        if not path.exists():
            raise TrainingError(f"There is no file or folder at {path}.")
        if cases := [path] if is_case(path) else cases_in(path):
            for done, folder in enumerate(cases):
                yield Progress("Reading corrections", done, len(cases))
                data.examples += case_examples(open_case(folder), require_task(task))
        else:
            before = len(data.examples)
            yield from _read_folder(Files(path), require_task(task), mpp, data)
            if len(data.examples) == before:
                raise TrainingError(f"{path.name} holds no case and no labelled image.")
    if not data.examples:
        raise TrainingError(f"These cases hold no correction that a model for {task} could learn from.")
    data.examples = list({(example.name, example.group): example for example in data.examples}.values())
    return data


def _read_folder(files: Files, task: str, mpp: float | None, data: DataSet) -> Work[None]:
    note = files.root / DESCRIPTION
    try:
        described = Description.model_validate_json(note.read_bytes()) if note.is_file() else Description()
    except ValidationError as error:
        raise TrainingError(f"{note} is damaged.") from error
    if task == "metastasis" and files.root.is_dir() and any(path.suffix.lower() in ANNOTATIONS for path in files.paths):
        paired = {stem: open_slide(paths, size) for stem, (paths, size) in described.slides.items()}
        paired |= find_slides(files, described.identities)
        return (yield from read_annotated(files, mpp or described.mpp, paired, described.groups, data))
    if task != "nuclei" and not (mpp or described.mpp):
        data.notes.append(
            f"The images in {files.root.name} are taken to have {USUAL_MPP[task]:g} µm pixels; --mpp sets that."
        )
    for done, example in enumerate(
        image_examples(files, task, mpp or described.mpp or USUAL_MPP[task], described.groups)
    ):
        if done % 100 == 0:
            yield Progress("Checking images", done, len(files.paths))
        data.examples.append(example)
    return None
