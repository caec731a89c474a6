"""Examples from whole slides with annotation files, as CAMELYON has them. Pixels are read when they are drawn."""

from dataclasses import dataclass
from pathlib import Path

import shapely

from napari_her2.annotations.reading import read_corrections, read_outlines
from napari_her2.errors import TrainingError
from napari_her2.geometry.regions import EMPTY, trace
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import Work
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


def read_annotated(
    files: Files,
    mpp: float | None,
    elsewhere: dict[str, tuple[list[str], float | None]],
    groups: dict[str, str],
    into: DataSet,
) -> Work[None]:
    """Tissue outside the outlines is normal. `elsewhere` gives the slides of annotation files that lie alone."""
    outlines = {path.stem.lower(): files.root / path for path in files.paths if path.suffix.lower() in ANNOTATIONS}
    slides = [
        (path.stem, [files.root / path], files.is_held_out(path))
        for path in files.paths
        if path.suffix.lower() in SLIDE_EXTENSIONS
    ]
    for stem, paths, held_out in slides + [
        (stem, list(map(Path, paths)), False) for stem, (paths, _) in elsewhere.items()
    ]:
        annotation = outlines.get(stem.lower())
        if annotation is None and not any(part.lower().startswith("normal") for part in paths[0].parts[-2:]):
            raise TrainingError(
                f"{paths[0].name} has no annotation file, and neither its name nor its folder says 'normal'."
            )
        slide = open_slide(paths, elsewhere[stem][1] if stem in elsewhere else None)
        slide = slide if slide.mpp else slide.with_mpp(mpp)
        tumour, unknown = EMPTY, EMPTY
        if annotation is not None:
            tumour = read_corrections(annotation, slide.grids[0].box, slide.scanned[:2]).tumour
            listed = read_outlines(annotation, slide.scanned[:2])
            unknown = shapely.union_all([EMPTY, *(o.region for o in listed if o.name in (NOT_ANALYSED, "Candidate"))])
        tissue = yield from find_tissue(Brightfield(slide), slide.require_mpp())
        section = shapely.union_all([EMPTY, *trace(tissue.mask.astype("f4"), 0.5, tissue.grid.box, tissue.grid.step)])
        truth = {0: section - tumour - unknown, 1: tumour}
        into.examples += tile_examples(slide, truth, groups.get(stem) or patient_of(stem), held_out)
        into.annotated += [AnnotatedSlide(slide, tumour)] * unknown.is_empty
