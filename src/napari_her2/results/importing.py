"""Which assay another program's outlines are for, where nobody has said."""

from typing import Any

from napari_her2.assays.base import Assay
from napari_her2.assays.registry import ASSAYS, assay_of_unassigned, find_assay
from napari_her2.assays.staining import stain_of
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import UnknownAssayError
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import Stain


def evident_assay(slide: Slide, known: SlideRecord | None) -> Assay[Any]:
    """The assay that the case or the stain shows a slide to be of."""
    listed = find_assay(known.assay) if known and known.assay else None
    if known and listed and (known.claimed or listed.holds_unassigned):
        return listed
    if stain_of(slide) in (Stain.H_AND_E, None):
        return assay_of_unassigned()
    if listed:
        return listed
    raise UnknownAssayError(
        f"{slide.name} is not H&E and has not been analysed, so its outlines may be deposits or the invasive tumour: "
        f"say which with --assay ({', '.join(ASSAYS)})."
    )
