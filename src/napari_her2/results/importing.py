"""Reading another program's outlines for the assay that a slide is of."""

from pathlib import Path
from typing import Any

from napari_her2.annotations.meanings import Meanings
from napari_her2.annotations.reading import Corrections, read_corrections
from napari_her2.assays.base import Assay
from napari_her2.assays.registry import ASSAYS, assay_of_unassigned, find_assay
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import AnnotationError, UnknownAssayError
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import finish
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import looks_like_h_and_e

_CAMERA_MPP = 0.25
"""Only for telling the stain of a photograph that gives no pixel size."""


def read_for_slide(
    slide: Slide, known: SlideRecord | None, path: Path, meanings: Meanings | None, assay: str | None
) -> tuple[Assay[Any], Corrections]:
    """Choose the assay and read the file, refusing all that is wrong before the case is changed."""
    chosen = find_assay(assay) if assay else _evident_assay(slide, known)
    if known and known.claimed and known.assay != chosen.name:
        raise AnnotationError(f"{slide.name} belongs to another assay ({known.assay}) in this case.")
    as_tumour = chosen.review.outlines_are_tumour
    corrections = read_corrections(path, slide.frame, meanings, as_region=not as_tumour)
    if as_tumour and slide.require_mpp() and not corrections.area.area:
        raise AnnotationError(f"Every outline in {path.name} is of a class that is ignored.")
    return chosen, corrections


def _evident_assay(slide: Slide, known: SlideRecord | None) -> Assay[Any]:
    listed = find_assay(known.assay) if known and known.assay else None
    if known and listed and (known.claimed or listed.holds_unassigned):
        return listed
    if not _may_be_her2(slide):
        return assay_of_unassigned()
    if listed:
        return listed
    raise UnknownAssayError(
        f"{slide.name} is not H&E and has not been analysed, so its outlines may be deposits or the invasive tumour: "
        f"say which with --assay ({', '.join(ASSAYS)})."
    )


def _may_be_her2(slide: Slide) -> bool:
    if slide.is_fluorescence:
        return True
    tissue = finish(find_tissue(Brightfield(slide), slide.mpp or _CAMERA_MPP))
    return not tissue.why_empty(None) and not looks_like_h_and_e(tissue.density)
