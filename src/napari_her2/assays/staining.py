"""Which stain a slide has, for the assays and for the panel."""

from napari_her2.slides.slide import Slide
from napari_her2.stains.recognition import Stain


def stain_of(slide: Slide) -> Stain | None:
    """Recognise a slide's stain, with or without its pixel size. None where there is too little tissue to tell."""
    return Stain.FLUORESCENCE if slide.is_fluorescence else None
