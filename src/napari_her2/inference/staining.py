"""Recognising the stain of a bright-field image from a close look at a few places."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box, Pyramid
from napari_her2.inference.resampling import Resampled
from napari_her2.networks.quality import PATCH_STAINS, STAIN_PATCH_PX, StainNetwork, bundled
from napari_her2.stains.light import GLASS_LEVEL
from napari_her2.stains.recognition import Stain

_MPP = 0.5  # ISH signals show at this pixel size, and a patch still holds a dozen nuclei
_SPREAD, _BROWNEST = 12, 6  # patches from all over the tissue, and from where a small stained tumour would be
_FAINTEST = 4  # 8-bit levels below the glass; a paler place is not worth a look
_PALE_SHARE = 0.3  # nor is one with under this share of the stain of the darker places, such as fat
_MOST_PLACES = 20_000  # are ranked, which keeps this quick on any slide
_PLAIN_SPREAD = 8.0  # 8-bit levels; a patch that varies less, as ink and glass do, counts for less
_LEAST_H_AND_E = 0.25  # of the patches: IHC gives under 0.03, and lymphocytes with little eosin far less than 1
_LEAST_DISH = 0.15  # of the patches: IHC gives under 0.03, and pale DISH with few signals 0.3
_LEAST_OTHER = 0.25  # of the patches; the rest of such a slide may show only the counterstain
_NUCLEAR_PATCHES = 1.5  # more than this many must show brown nuclei, since one may hold only pigment or dirt


def recognise_stain(
    image: Pyramid, mpp: float, overview: NDArray[np.uint8], step: float, where: NDArray[np.bool_]
) -> Stain | None:
    """Name the stain of an image in standard light, or return None if it shows no tissue.

    The pixels of `overview` are `step` level-0 pixels wide. Only those that `where` marks are looked at.
    """
    view = Resampled(image, max(1, round(_MPP / mpp)))
    spread, brownest = _places(overview, where, step / view.grid.step, view.grid.box)
    if not spread:
        return None
    patches = np.stack([view.read(box).values for box in (*spread, *brownest)])
    with torch.inference_mode():
        probabilities = bundled(StainNetwork)(torch.from_numpy(patches)).softmax(1).numpy()
    weights = np.minimum(patches[:, ::3, ::3, 1].std(axis=(1, 2)) / _PLAIN_SPREAD, 1) + 1e-3
    share = dict(zip(PATCH_STAINS, np.average(probabilities[: len(spread)], 0, weights[: len(spread)]), strict=True))
    count = dict(zip(PATCH_STAINS, weights @ probabilities, strict=True))
    return _decide(share, count)


def _decide(share: dict[str, float], count: dict[str, float]) -> Stain:
    """`share` is of the patches from all over the tissue, and `count` includes the brownest ones.

    The counterstain alone is common to IHC and ISH, and says nothing against any of them.
    """
    if share["other"] > max(_LEAST_OTHER, share["membranous"], share["H&E"] / 2):
        return Stain.OTHER
    if share["H&E"] > _LEAST_H_AND_E:
        return Stain.H_AND_E
    if share["DISH"] > _LEAST_DISH:
        return Stain.BRIGHTFIELD_ISH
    return Stain.NUCLEAR_DAB if count["nuclear"] > max(_NUCLEAR_PATCHES, count["membranous"]) else Stain.DAB


def _places(
    overview: NDArray[np.uint8], where: NDArray[np.bool_], zoom: float, frame: Box
) -> tuple[list[Box], list[Box]]:
    """Choose patches of `frame`, a pixel of `overview` being `zoom` of its pixels wide: spread ones, and brown ones."""
    size = [int(np.clip(round(side / STAIN_PATCH_PX), 1, side / zoom + 1)) for side in frame.shape[::-1]]
    colours = cv2.resize(overview, size, interpolation=cv2.INTER_AREA).reshape(-1, 3)
    wanted = cv2.resize(where.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT).ravel() > 0
    darkness = GLASS_LEVEL - np.minimum(colours[:, 1], colours[:, 2]).astype(np.int16)
    if not len(stained := np.flatnonzero(wanted & (darkness > _FAINTEST))):
        return [], []
    stained = stained[:: len(stained) // _MOST_PLACES + 1]
    stained = stained[darkness[stained] >= _PALE_SHARE * np.percentile(darkness[stained], 75)]
    # Ranked by darkness, the choice does not depend on how the slide is turned.
    stained = stained[np.argsort(colours[stained].sum(axis=1))]
    spread = np.unique(stained[((np.arange(_SPREAD) + 0.5) * len(stained) / _SPREAD).astype(int)])
    rest = np.setdiff1d(stained, spread)
    brownest = rest[np.argsort(colours[rest, 2].astype(np.int16) - colours[rest, 0])[:_BROWNEST]]
    lefts, tops = (
        np.linspace(0, max(0, side - STAIN_PATCH_PX), count).astype(int).tolist()
        for side, count in zip(frame.shape[::-1], size, strict=True)
    )
    patch = Box(0, 0, STAIN_PATCH_PX, STAIN_PATCH_PX)
    first, second = ([patch.moved(lefts[i % size[0]], tops[i // size[0]]) for i in each] for each in (spread, brownest))
    return first, second
