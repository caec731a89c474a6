"""Which stain a slide has, for the assays and for the panel."""

import numpy as np

from napari_her2.geometry.frames import Pyramid
from napari_her2.inference.clearing import InStandardLight, WithoutSurround, eyepiece_of
from napari_her2.inference.resampling import Resampled
from napari_her2.slides.brightfield import Brightfield
from napari_her2.slides.slide import Slide
from napari_her2.stains.light import find_light
from napari_her2.stains.recognition import Stain

_USUAL_MPP = 0.25  # stands in for an unknown pixel size; the recogniser allows for four times as much
_OVERVIEW_PX = 300


def stain_of(slide: Slide) -> Stain | None:
    """Recognise a slide's stain, with or without its pixel size. None where there is too little tissue to tell."""
    if slide.is_fluorescence:
        return Stain.FLUORESCENCE
    from napari_her2.inference.staining import recognise_stain  # it brings in torch

    image: Pyramid = Brightfield(slide)
    if eyepiece := eyepiece_of(image):
        image = WithoutSurround(image, eyepiece)
    view = Resampled(image, max(1, round(max(slide.scanned.shape) / _OVERVIEW_PX)))
    overview = view.read(view.grid.box).values
    unseen = eyepiece.surround(view.grid.box, view.grid.step) if eyepiece else np.zeros(overview.shape[:2], bool)
    light = find_light(overview, unseen)
    seen = ~unseen & (overview[..., 1] > 0)  # black is what some converters put where nothing was scanned
    mpp = slide.mpp or _USUAL_MPP
    return recognise_stain(InStandardLight(image, light), mpp, light.corrected(overview), view.grid.step, seen)
