"""What the tissue that could not be judged may do to a score. Blur lowers a class, and folds and brown pen raise it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from napari_her2.assays.ihc.patches import Mask, PatchGrades
from napari_her2.assays.ihc.pieces import Piece
from napari_her2.assays.ihc.regions import is_settled
from napari_her2.assays.ihc.scoring import GradeCounts
from napari_her2.assays.unassessed import Unassessed
from napari_her2.geometry.regions import polygons
from napari_her2.guidelines.her2 import Score, ihc_score
from napari_her2.guidelines.patches import Grade


@dataclass(frozen=True, eq=False)
class UnusablePatches:
    """The patches in unusable tissue that nobody has looked at. Any of them may be of any class."""

    unassessed: Unassessed
    shares: GradeCounts
    patches: PatchGrades
    mask: Mask

    @cached_property
    def usable(self) -> GradeCounts:
        """The tumour that counts, without them."""
        return GradeCounts(self.shares.grades * ~self.mask, self.shares.focus, self.shares.tissue)

    def judged(self) -> Unassessed:
        """The entries, which hold back the result where they could change the score."""
        lowest, highest = self.bounds()
        if lowest is Score.THREE:
            return self.unassessed.judged(holds_back=False)
        if lowest is highest or not (self.shares.score or self.unassessed.waiting):
            return self.unassessed
        tumour = () if self.unassessed.waiting else polygons(self.patches.outline(self.mask & (self.shares.grades > 0)))
        return self.unassessed.judged(True, tumour)

    def bounds(self, equivocal_too: bool = False) -> tuple[Score, Score]:
        """The scores by the rule of 10% if they are all 0, and all 3+; with `equivocal_too`, the equivocal as well."""
        _, zero, one, lower, two, upper, three = self.usable.counts
        unknown = self._most_tumour + (lower + upper) * equivocal_too
        two += (lower + upper) * (not equivocal_too)
        total, focus = zero + one + two + three + unknown, self.usable.foci(Grade.THREE) is not None
        return ihc_score(total, one, two, three, focus), ihc_score(total, one, two, three + unknown, focus)

    def is_settled(self, pieces: Sequence[Piece]) -> bool:
        """Whether the score stays, whatever they are and whichever classes a person gives to what is listed."""
        lowest, highest = self.bounds(equivocal_too=True)
        if self.shares.score is Score.THREE:
            return lowest is Score.THREE and is_settled(self.shares, self.patches, pieces, self.mask & self._listed)
        steady = not self.unassessed.waiting and (lowest is highest or not self._most_tumour)
        return steady and is_settled(self.shares, self.patches, pieces)

    @cached_property
    def _listed(self) -> Mask:
        return self.patches.mask_of(shapely.union_all([entry.outline for entry in self.unassessed.waiting]))

    @cached_property
    def _most_tumour(self) -> int:
        """An entry may be tumour throughout. A speck or a narrow fold is too thin to hide what the model has missed."""
        in_entries = round(sum(entry.outline.area for entry in self.unassessed.waiting) / self.patches.step**2)
        painted = np.count_nonzero(self._listed & self.patches.by_hand)
        narrow = np.count_nonzero(self.mask & ~self._listed & (self.shares.grades > 0))
        return int(max(0, in_entries - painted) + narrow)
