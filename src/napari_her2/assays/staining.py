"""Which stain a slide has, for the assays and for the panel."""

from napari_her2.inference.clearing import read_overview
from napari_her2.progress import finish
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import Stain

_USUAL_MPP = 0.25  # stands in for an unknown pixel size; the recogniser allows for four times as much
_OVERVIEW_PX = 300


def stain_of(slide: Slide) -> Stain | None:
    """Recognise a slide's stain, with or without its pixel size. None where there is too little tissue to tell."""
    if slide.is_fluorescence:
        return Stain.FLUORESCENCE
    from napari_her2.inference.staining import recognise_stain  # it brings in torch

    mpp, step = slide.mpp or _USUAL_MPP, max(1, round(max(slide.scanned.shape) / _OVERVIEW_PX))
    whole = finish(read_overview(Brightfield(slide), mpp, step))
    seen = whole.pixels[..., 1] > 0  # black is what some converters put where nothing was scanned
    return recognise_stain(whole.image, mpp, whole.pixels, whole.grid.step, seen)
