"""Outlines from another program as corrections: deposits on a node slide, and else the area of invasive tumour."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import shapely

from napari_her2.annotations.meanings import Meanings
from napari_her2.annotations.reading import Corrections, read_corrections
from napari_her2.assays import ihc, ish, metastasis
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import AnnotationError, UnknownAssayError
from napari_her2.geometry.regions import valid_area
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import finish
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import looks_like_h_and_e

if TYPE_CHECKING:
    from napari_her2.results.case import Case

_ASSAYS = (metastasis.ASSAY, ihc.ASSAY, ish.ASSAY)
_CAMERA_MPP = 0.25
"""Only for telling the stain of a photograph that gives no pixel size."""


def import_outlines(case: Case, slide: Slide, path: Path, meanings: Meanings | None, assay: str | None) -> Corrections:
    """One edit. `assay` is needed only where neither the case nor the stain says what the slide is."""
    known = case.find(slide)
    assay = assay or _assay_of(case.calibrated(slide), known)
    if assay not in _ASSAYS:
        raise UnknownAssayError(f"'{assay}' is not an assay: give {', '.join(_ASSAYS)}.")
    if known and known.claimed and known.assay != assay:
        raise AnnotationError(f"{slide.name} belongs to another assay ({known.assay}) in this case.")
    nodes = assay == metastasis.ASSAY
    corrections = read_corrections(path, slide.grids[0].box, slide.scanned[:2], meanings, as_region=not nodes)
    if nodes:
        case.calibrated(slide).require_mpp()
        if not corrections.area.area:
            raise AnnotationError(f"Every outline in {path.name} is of a class that is ignored.")
        case.review(case.add_slide(slide, assay)).import_outlines(corrections.area, corrections.tumour, path.name)
    else:
        record = case.add_slide(slide, assay)
        outside = valid_area(shapely.union_all([corrections.area, corrections.ignored])) - corrections.tumour
        case.any_review(record).import_area(record, corrections.tumour, outside)
    return corrections


def _assay_of(slide: Slide, known: SlideRecord | None) -> str:
    if known and known.assay and (known.claimed or known.assay == metastasis.ASSAY):
        return known.assay
    if not _may_be_her2(slide):
        return metastasis.ASSAY
    if known and known.assay:
        return known.assay
    raise UnknownAssayError(
        f"{slide.name} is not H&E and has not been analysed, so its outlines may be deposits or the invasive tumour: "
        f"say which with --assay ({', '.join(_ASSAYS)})."
    )


def _may_be_her2(slide: Slide) -> bool:
    if slide.is_fluorescence:
        return True
    tissue = finish(find_tissue(Brightfield(slide), slide.mpp or _CAMERA_MPP))
    return not tissue.lack(None) and not looks_like_h_and_e(tissue.density)
