"""The map of a bright-field slide's artefacts: where its tissue is out of focus, folded, or under pen or a bubble."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely
import torch
from numpy.typing import NDArray
from scipy import ndimage

from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import EMPTY, outline_of, rasterise, valid_area
from napari_her2.guidelines.quality import Artefact
from napari_her2.inference.lymphoid import NuclearStain, nuclear_stain
from napari_her2.inference.resampling import Resampled
from napari_her2.inference.squares import views_of
from napari_her2.inference.tissue import Tissue
from napari_her2.networks.quality import FEATURES, SQUARE_PX, ArtefactNetwork, bundled
from napari_her2.progress import Progress, Work
from napari_her2.stains.light import GLASS_LEVEL

_MPP = 1.0
_BLOCK = 16  # squares along the side of what is read at once
_LIKELY, _CONVINCING, _CERTAIN = 0.5, 0.8, 0.95  # dense cortex and pigment can pass the first, and artefacts the second
_ARTEFACTS = (Artefact.FOLD, Artefact.PEN, Artefact.BUBBLE)  # the network's conditions, after "usable"


@dataclass(frozen=True)
class Needs:
    """What an assay needs of the tissue."""

    most_blur_um: float
    """The sigma of a Gaussian blur, beyond that of a sharp scan, up to which its result can be trusted."""
    least_density: float
    """A square of a lower optical density cannot hide what the assay looks for."""
    least_nuclear_density: float
    """A slide whose nuclei have a lower optical density has faded too far."""


@dataclass(frozen=True)
class QualityMap:
    """What of a slide cannot be judged, and what the nuclei of the rest are like."""

    artefacts: dict[Artefact, shapely.Geometry]
    """In level-0 pixels. None overlap."""
    nuclei: NuclearStain


class ArtefactSearch:
    """Looks at every square of tissue. Pixels that a run reads anyway can be shown to it, and are not read again."""

    def __init__(self, tissue: Tissue, mpp: float, area: shapely.Geometry | None) -> None:
        self._tissue, self._network = tissue, bundled(ArtefactNetwork)
        self.view = Resampled(tissue.image, _MPP / mpp)
        self._step = self.view.grid.step * SQUARE_PX
        self._squares = tissue.cells(self.view.grid)
        self._box = Box(0, 0, *self._squares.shape[::-1])
        if area is not None:
            self._squares &= rasterise([area], self._box, self._step)
        self._waiting = self._squares.copy()
        self._numbers = self._squares.cumsum().reshape(self._squares.shape) - 1
        self._features = np.zeros((np.count_nonzero(self._squares), FEATURES), np.float32)
        self._density = np.zeros(self._squares.shape, np.float32)

    @torch.inference_mode()
    def look(self, box: Box, pixels: NDArray[np.uint8]) -> None:
        """Describe the whole squares in a box of `view`, which starts at the corner of one. Threads may share this."""
        left, top = box.left // SQUARE_PX, box.top // SQUARE_PX
        whole = Box(left, top, box.right // SQUARE_PX, box.bottom // SQUARE_PX)
        if not (chosen := self._waiting[whole.slices].copy()).any():
            return
        close_ups, thumbnails = views_of(pixels[whole.scaled(SQUARE_PX).within(box)], chosen)
        described = self._network.describe(torch.from_numpy(close_ups), torch.from_numpy(thumbnails))
        self._features[self._numbers[whole.slices][chosen]] = described.numpy()
        darkest = np.einsum("nyxc->nc", thumbnails, dtype=np.float32).min(axis=1) / thumbnails[0, ..., 0].size
        self._density[whole.slices][chosen] = np.log(GLASS_LEVEL / (darkest + 1))
        self._waiting[whole.slices] = False

    def finish(self, needs: Needs) -> Work[QualityMap]:
        """Read the squares that have not been shown, and judge them all."""
        blocks = [block for block in self._box.tiles(_BLOCK) if self._waiting[block.slices].any()]
        for done, block in enumerate(blocks):
            yield Progress("Looking for artefacts", done, len(blocks))
            box = _around(self._waiting[block.slices]).moved(block.left, block.top).scaled(SQUARE_PX)
            self.look(box, self.view.read(box).values)
        window, usable = _around(self._squares), self._squares.copy()
        masks = self._judge(window, needs)
        for mask in masks.values():
            usable[window.slices] &= ~mask
        nuclei = nuclear_stain(self._tissue, self.view, usable if usable.any() else self._tissue.cells(self.view.grid))
        if nuclei.density < needs.least_nuclear_density:
            masks[Artefact.PALE] = usable[window.slices]
        blank = self._tissue.blank
        found = {Artefact.BLANK: blank, Artefact.PEN: valid_area(self._tissue.inked - blank)}
        for artefact, mask in masks.items():
            if (outline := outline_of(mask, window, self._step)).area:
                own = valid_area(outline - shapely.union_all(list(found.values())))
                found[artefact] = valid_area(own | found.get(artefact, EMPTY))
        return QualityMap(found, nuclei)

    @torch.inference_mode()
    def _judge(self, window: Box, needs: Needs) -> dict[Artefact, NDArray[np.bool_]]:
        if not window.area:
            return {}
        squares = self._squares[window.slices]
        logits, blur_um = self._network(torch.from_numpy(self._features), torch.from_numpy(squares.copy())[None])
        chances, likeliest, blurred = (np.zeros(window.shape, kind) for kind in (np.float32, np.int64, np.bool_))
        chances[squares] = 1 - logits.softmax(1)[:, 0]
        likeliest[squares], blurred[squares] = logits[:, 1:].argmax(1) + 1, blur_um > needs.most_blur_um
        covered = _convincing(chances) & (~blurred | (chances > _CERTAIN))  # dense tissue that is blurred looks folded
        kinds = np.where(covered, likeliest, blurred * (len(_ARTEFACTS) + 1))
        kinds *= self._density[window.slices] > needs.least_density
        return {artefact: kinds == kind for kind, artefact in enumerate((*_ARTEFACTS, Artefact.OUT_OF_FOCUS), 1)}


def _convincing(chances: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the artefacts, given each square's probability of one. A stretch of likely squares is judged as a whole."""
    count, stretches = cv2.connectedComponents((chances > _LIKELY).view(np.uint8))
    medians = ndimage.median(chances, stretches, np.arange(count))
    return np.asarray((np.take(medians, np.asarray(stretches, np.int32)) > _CONVINCING) | (chances > _CERTAIN))


def _around(mask: NDArray[np.bool_]) -> Box:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return Box(left, top, left + width, top + height)
