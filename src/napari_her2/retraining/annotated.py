"""Examples from whole slides with annotation files, as CAMELYON has them. Pixels are read when they are drawn."""

from contextlib import suppress
from dataclasses import dataclass

import shapely

from napari_her2.annotations.reading import read_corrections, read_outlines
from napari_her2.errors import SlideError, TrainingError
from napari_her2.geometry.regions import EMPTY, trace
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import Work
from napari_her2.results.library import remembered_files
from napari_her2.retraining.corrections import tile_examples
from napari_her2.retraining.examples import DataSet, patient_of
from napari_her2.retraining.folders import Files
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.opening import SLIDE_EXTENSIONS, open_slide
from napari_her2.slides.slide import Slide

ANNOTATIONS = (".xml", ".geojson")
NOT_ANALYSED = "Not analysed"


@dataclass(frozen=True)
class AnnotatedSlide:
    slide: Slide
    tumour: shapely.Geometry


def find_slides(files: Files, identities: dict[str, tuple[str, float | None]]) -> dict[str, Slide]:
    """Each annotation file's slide, by content: in the set's own folder, or where this computer last saw it."""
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


def read_annotated(
    files: Files, mpp: float | None, paired: dict[str, Slide], groups: dict[str, str], into: DataSet
) -> Work[None]:
    """Tissue outside the outlines is normal. `paired` gives the slides that are not named as their annotations are."""
    outlines = {path.stem.lower(): files.root / path for path in files.paths if path.suffix.lower() in ANNOTATIONS}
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
            corrections = read_corrections(annotation, slide.grids[0].box, slide.scanned[:2])
            listed = read_outlines(annotation, slide.scanned[:2])
            unseen = [outline.region for outline in listed if outline.name in (NOT_ANALYSED, "Candidate")]
            tumour, unknown = corrections.tumour, shapely.union_all([EMPTY, corrections.ignored, *unseen])
        tissue = yield from find_tissue(Brightfield(slide), slide.require_mpp())
        section = shapely.union_all([EMPTY, *trace(tissue.mask.astype("f4"), 0.5, tissue.grid.box, tissue.grid.step)])
        truth = {0: section - tumour - unknown, 1: tumour}
        into.examples += tile_examples(slide, truth, groups.get(stem) or patient_of(stem), held_out)
        into.annotated += [AnnotatedSlide(slide, tumour)] * unknown.is_empty
