"""Which assay another program's outlines are for, where nobody has said."""

from typing import Any

from napari_her2.assays.base import Assay
from napari_her2.assays.registry import ASSAYS, assay_of_unassigned, find_assay
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import UnknownAssayError
from napari_her2.inference.tissue import find_tissue
from napari_her2.progress import finish
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import looks_like_h_and_e

_CAMERA_MPP = 0.25
"""Only for telling the stain of a photograph that gives no pixel size."""


def evident_assay(slide: Slide, known: SlideRecord | None) -> Assay[Any]:
    """The assay that the case or the stain shows a slide to be of."""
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
