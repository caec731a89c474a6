"""One data set from any mixture of cases, folders, archives and annotated slides."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import shapely
from pydantic import BaseModel, PositiveFloat

from napari_her2.annotations.reading import read_corrections, read_outlines
from napari_her2.assays.examples import WholeSlideTask, tile_examples
from napari_her2.assays.exchange import NOT_ANALYSED
from napari_her2.assays.registry import ASSAYS, find_assay
from napari_her2.cases.database import is_case
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import SlideError, TrainingError
from napari_her2.geometry.regions import EMPTY, trace
from napari_her2.geometry.units import require_plausible
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import Progress, Work
from napari_her2.results.case import Case, open_case
from napari_her2.results.library import cases_in, remembered_files
from napari_her2.retraining.folders import Files, image_examples
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.opening import SLIDE_EXTENSIONS, open_slide
from napari_her2.slides.slide import Slide
from napari_her2.training.examples import Example, patient_of
from napari_her2.training.task import Task

DESCRIPTION = "dataset.json"
_ANNOTATION_FILES = (".xml", ".geojson")


@dataclass
class DataSet:
    """Examples, with notes on what was assumed in reading them."""

    examples: list[Example] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    annotated: list[tuple[Slide, shapely.Geometry]] = field(default_factory=list)
    """The slides whose tumour is all outlined, each with that tumour."""


class Description(BaseModel):
    """What an exported training set says about itself."""

    mpp: PositiveFloat | None = None
    groups: dict[str, str] = {}
    slides: dict[str, tuple[list[str], float | None]] = {}
    """What version 0.3.0 wrote in place of `identities`: each slide's paths and pixel size."""
    identities: dict[str, tuple[str, float | None]] = {}
    """For annotation files that lie alone: the identity and the pixel size of the slide."""


def find_task(name: str) -> Task:
    """Return the task of this name, which must exist."""
    tasks = {task.name: task for assay in ASSAYS.values() if (task := assay.learning())}
    if name not in tasks:
        raise TrainingError(f"There is no task '{name}': choose {', '.join(tasks)}.")
    return tasks[name]


def slides_for(task: Task, case: Case) -> list[SlideRecord]:
    """Return the slides of a case whose assay uses this task's model."""
    return [record for record in case.slides if record.assay and find_assay(record.assay).learning() is task]


def gather(task: str, paths: Sequence[Path], mpp: float | None = None) -> Work[DataSet]:
    """Read the examples in cases, folders and archives. `mpp` is for images that give no pixel size of their own."""
    chosen, data, mpp = find_task(task), DataSet(), mpp and require_plausible(mpp)
    for path in dict.fromkeys(path.resolve() for path in paths):
        if not path.exists():
            raise TrainingError(f"There is no file or folder at {path}.")
        if cases := [path] if is_case(path) else cases_in(path):
            for done, folder in enumerate(cases):
                yield Progress("Reading corrections", done, len(cases))
                case = open_case(folder)
                for record in slides_for(chosen, case):
                    data.examples += chosen.examples(case.database, record, case.any_review(record))
        else:
            before = len(data.examples)
            yield from _read_folder(Files(path), chosen, mpp, data)
            if len(data.examples) == before:
                raise TrainingError(f"{path.name} holds no case and no labelled image.")
    if not data.examples:
        raise TrainingError(f"These cases hold no correction that a model for {task} could learn from.")
    data.examples = list({(example.name, example.group): example for example in data.examples}.values())
    return data


def _description(files: Files) -> Description:
    """It lies at the top, or in the one folder that an archiver has put round the set."""
    for note in (path for path in files.paths if path.name == DESCRIPTION):
        if all(path.is_relative_to(note.parent) for path in files.paths):
            try:
                with files.open(note) as file:
                    return Description.model_validate_json(file.read())
            except Exception as error:  # each codec of zipfile has errors of its own
                raise TrainingError(f"{note} in {files.root.name} is damaged.") from error
    return Description()


def _read_folder(files: Files, task: Task, mpp: float | None, data: DataSet) -> Work[None]:
    described = _description(files)
    mpp, has_outlines = mpp or described.mpp, any(path.suffix.lower() in _ANNOTATION_FILES for path in files.paths)
    if isinstance(task, WholeSlideTask) and files.root.is_dir() and has_outlines:
        paired = {stem: open_slide(paths, size) for stem, (paths, size) in described.slides.items()}
        paired |= _find_slides(files, described.identities)
        yield from _read_annotated(files, mpp, paired, described.groups, data)
        return
    if task.needs_mpp and not mpp:
        assumed = f"{task.usual_mpp:g} µm pixels"
        data.notes.append(f"The images in {files.root.name} are taken to have {assumed}; --mpp sets that.")
    for done, example in enumerate(image_examples(files, task, mpp or task.usual_mpp, described.groups)):
        if done % 100 == 0:
            yield Progress("Checking images", done, len(files.paths))
        data.examples.append(example)


def _find_slides(files: Files, identities: dict[str, tuple[str, float | None]]) -> dict[str, Slide]:
    """Find each annotation file's slide by content, in the set's own folder or where this computer last saw it."""
    beside = [[files.root / path] for path in files.paths if path.suffix.lower() in SLIDE_EXTENSIONS]
    places = [remembered_files(identity) for identity, _ in identities.values()] + beside if identities else []
    opened = {}
    for paths in filter(None, places):
        with suppress(SlideError):
            slide = open_slide(paths)
            opened[slide.identity] = slide
    if lost := [stem for stem, (identity, _) in identities.items() if identity not in opened]:
        raise TrainingError(f"The slide of {lost[0]}.geojson was not found: put it in {files.root.name}, by any name.")
    return {stem: opened[identity].with_mpp(mpp) for stem, (identity, mpp) in identities.items()}


def _read_annotated(
    files: Files, mpp: float | None, paired: dict[str, Slide], groups: dict[str, str], into: DataSet
) -> Work[None]:
    """Add a folder's slides to a data set, as normal outside their outlines. `paired` are those of other names."""
    outlines = {
        path.stem.lower(): files.root / path for path in files.paths if path.suffix.lower() in _ANNOTATION_FILES
    }
    slides = [(stem, slide, False) for stem, slide in paired.items()]
    known = {slide.identity for slide in paired.values()}
    for path in (path for path in files.paths if path.suffix.lower() in SLIDE_EXTENSIONS):
        slide = open_slide(files.root / path)
        if not (known and slide.identity in known):
            slides.append((path.stem, slide, files.is_held_out(path)))
    for stem, slide, held_out in slides:
        annotation = outlines.get(stem.lower())
        if annotation is None and not any(part.lower().startswith("normal") for part in slide.path.parts[-2:]):
            raise TrainingError(
                f"{slide.name} has no annotation file, and neither its name nor its folder says 'normal'."
            )
        slide = slide if slide.mpp else slide.with_mpp(mpp)
        tumour, unknown = EMPTY, EMPTY
        if annotation is not None:
            corrections = read_corrections(annotation, slide.frame)
            listed = read_outlines(annotation, slide.frame)
            unseen = [outline.region for outline in listed if outline.name in (NOT_ANALYSED, "Candidate")]
            tumour, unknown = corrections.tumour, shapely.union_all([EMPTY, corrections.ignored, *unseen])
        tissue = yield from find_tissue(Brightfield(slide), slide.require_mpp())
        section = shapely.union_all([EMPTY, *trace(tissue.mask.astype("f4"), 0.5, tissue.grid.box, tissue.grid.step)])
        truth = {0: section - tumour - unknown, 1: tumour}
        into.examples += tile_examples(slide, truth, groups.get(stem) or patient_of(stem), held_out, tissue)
        if unknown.is_empty:
            into.annotated.append((slide, tumour))
