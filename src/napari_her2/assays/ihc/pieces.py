"""The separate pieces of tissue on a slide, any of which may be a control."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.assays.ihc.patches import Mask, PatchGrades
from napari_her2.assays.ihc.scoring import LEAST_PATCHES, GradeCounts
from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import Point
from napari_her2.guidelines.her2 import Score

_SIZEABLE = 0.05  # of the largest piece; one this large without tumour may be the patient's, the largest a control
_BLOCK = 4  # patches along a block's side; pieces are found among blocks, which is quicker
_JOINED_WITHIN = 5  # blocks, or about 0.3 mm; tissue this close is one piece


@dataclass(frozen=True, eq=False)
class Piece:
    """One separate piece of tissue on an IHC slide, and whether it counts towards the score."""

    number: int  # from 1, largest first
    window: Box  # where `mask` lies in the arrays of the patches
    mask: Mask
    outline: shapely.Geometry
    tissue: int  # its number of tissue patches
    score: Score | None = None  # of this piece alone
    suspect: bool = False  # it may be a control, and nobody has said whether it is
    counted: bool = True
    decided: bool = False
    taken_as_patients: bool = False  # it is the largest, or a person vouched for it, so its score cannot leave it out

    @property
    def point(self) -> Point:
        return self.outline.point_on_surface().coords[0]  # type: ignore[no-any-return]

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        return self.outline.bounds  # type: ignore[no-any-return]

    def holds(self, point: Point) -> bool:
        """Whether `point` is the one that stands for this piece in the review queue."""
        return point == self.point

    def score_in(self, grades: NDArray[np.uint8], focus: int) -> Score | None:
        """Its own score, given the grades of the whole slide."""
        return GradeCounts(grades[self.window.slices] * self.mask, focus).score


def find_pieces(patches: PatchGrades) -> list[Piece]:
    """Group a slide's tissue patches into separate pieces, largest first, without those too small to score."""
    tissue = patches.grades > 0
    padded = np.pad(tissue, [(0, -side % _BLOCK) for side in tissue.shape])
    blocks = cv2.resize(padded.view(np.uint8) * 255, None, fx=1 / _BLOCK, fy=1 / _BLOCK, interpolation=cv2.INTER_AREA)
    solid = cv2.dilate((blocks > 60).view(np.uint8), np.ones((_JOINED_WITHIN,) * 2, np.uint8))
    count, numbers, statistics, _ = cv2.connectedComponentsWithStats(solid)
    pieces = []
    for number in range(1, count):
        left, top, width, height, _ = statistics[number].tolist()
        own = numbers[top : top + height, left : left + width] == number
        window = Box(left, top, left + width, top + height).scaled(_BLOCK).clipped(Box(0, 0, *tissue.shape[::-1]))
        mask = own.repeat(_BLOCK, 0).repeat(_BLOCK, 1)[: window.height, : window.width]
        if (size := int(np.count_nonzero(mask & tissue[window.slices]))) >= LEAST_PATCHES:
            pieces.append(Piece(0, window, mask, patches.outline(mask, (window.top, window.left)), size))
    return [replace(piece, number=n) for n, piece in enumerate(sorted(pieces, key=lambda piece: -piece.tissue), 1)]


def judge_pieces(pieces: list[Piece], grades: NDArray[np.uint8], chosen: list[bool | None], focus: int) -> list[Piece]:
    """Score each piece, and point out those that may be controls.

    `chosen` is True for a piece that a person has vouched for, None for one they left out, and otherwise False.
    Nothing but its score gives a control away. The patient's tissue is taken to be the largest piece. Pieces that
    would raise its score are left out until a person decides, and others that are pointed out count meanwhile.
    """
    scores = [piece.score_in(grades, focus) for piece in pieces]
    present = [index for index, choice in enumerate(chosen) if choice is not None]
    main = min(present, key=lambda index: (not chosen[index], index), default=None)
    own = Score.ZERO if main is None else scores[main] or Score.ZERO
    together = GradeCounts(grades, focus).score or own
    lower = [index for index in present if (scores[index] or Score.ZERO) < own]
    judged = []
    for index, (piece, score) in enumerate(zip(pieces, scores, strict=True)):
        raises = score is not None and score > own and (score >= Score.TWO or together > own)
        dilutes = score is not None and score < own and together < own
        may_be_patients = (scores[other] or pieces[other].tissue > _SIZEABLE * piece.tissue for other in lower)
        outweighs = index == main and own >= Score.TWO and any(may_be_patients)
        suspect = chosen[index] is False and (raises or dilutes or outweighs)
        piece = replace(piece, score=score, suspect=suspect, counted=not (suspect and raises), decided=not suspect)
        judged.append(replace(piece, taken_as_patients=index == main or bool(chosen[index])))
    return judged
