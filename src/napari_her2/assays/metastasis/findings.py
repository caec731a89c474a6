"""What some runs found on a slide, with a person's edits applied in their order."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely

from napari_her2.assays.metastasis.deposits import CellCounts, Deposit, DepositFinder
from napari_her2.assays.metastasis.mask import Fragment, Mask
from napari_her2.assays.metastasis.nodes import Focus, Place, Placer, foci_of
from napari_her2.assays.metastasis.sections import Section, sections_of
from napari_her2.assays.metastasis.stored import InVessel, Overruling, Sectioning, Segmentation, Sensitivity
from napari_her2.assays.review import Change
from napari_her2.cases.database import Database
from napari_her2.cases.edits import Edit
from napari_her2.cases.runs import read_findings
from napari_her2.guidelines.nodes import Category, worst

_LOG_ODDS_PER_STEP = 0.5
"""How far one step of sensitivity moves both thresholds."""
_ROUNDING = 0.001


@dataclass(frozen=True)
class Tumour:
    """A slide's finds and its nodes, and which lies in which."""

    candidates: Sequence[Deposit]
    sections: Sequence[Section]
    outlined: bool
    """Whether the sections are all that the slide has, by a run's word or a person's."""
    places: dict[Deposit, list[Place]]
    """Of every deposit, the most suspicious first."""
    in_vessels: frozenset[Deposit]
    foci: Sequence[Focus]

    @cached_property
    def category(self) -> Category:
        return worst(focus.category for focus in self.foci)


class Findings:
    """The mask of some runs at one pixel size. It keeps up with a log of edits, at the cost of the new ones alone."""

    def __init__(self, runs: Sequence[Segmentation], mask: Mask, counts: CellCounts, mpp: float) -> None:
        self._runs, self._found, self._counts, self._mpp = runs, mask, counts, mpp
        self.mask = copy.copy(mask)
        self._finder = DepositFinder(self.mask, mpp, counts)
        self._changes: list[Change[Fragment]] = []
        self._placers: dict[tuple[str, ...], Placer] = {}

    @classmethod
    def read(cls, database: Database, runs: Sequence[Segmentation], mpp: float | None) -> Self:
        """Load the runs' findings. Where runs on regions overlap, the later one holds."""
        mask, counted = Mask(mpp or math.nan), []
        for run in runs:
            found, cells = read_findings(database, run), run.outcome.cells or {}
            pieces = tuple(Fragment(*finding) for finding in found)
            counted += [(outline, cells[index]) for index, (outline, _) in enumerate(found) if index in cells]
            if run.area is None:
                mask.apply(Change(added=pieces))
            else:
                mask.replace(run.area, pieces)
        return cls(runs, mask, CellCounts(counted), mpp or math.nan)

    def unedited(self) -> Self:
        """A copy to which no edit has been applied."""
        return type(self)(self._runs, self._found, self._counts, self._mpp)

    def follow(self, edits: Sequence[Edit[Any]], kept: int = 0) -> Self:
        """Bring the mask up to date with a log, whose first `kept` edits are those of the last call."""
        while len(self._changes) > kept:
            self.mask.apply(self._changes.pop().reversed())
        for edit in edits[len(self._changes) :]:
            overrules = isinstance(edit.details, Overruling)
            change = self.mask.overrule(edit.area, edit.outline, edit.details.score) if overrules else Change()
            self._changes.append(change)
        return self

    def measure(self, edits: Sequence[Edit[Any]] = ()) -> Tumour:
        """Group the mask into deposits and place them, given the log that it has followed."""
        steps = [0, *(edit.details.steps for edit in edits if isinstance(edit.details, Sensitivity))][-1]
        finds = self._finder.find(*_thresholds(self._runs, steps))
        deposits = [find for find in finds if find.counted]
        sectioning = [edit for edit in edits if isinstance(edit.details, Sectioning)]
        if (key := tuple(edit.time for edit in sectioning)) not in self._placers:
            self._placers = {key: Placer(sections_of(self._runs, sectioning, self._mpp), self._mpp)}
        places, in_vessels = self._placers[key].place(deposits), self._in_vessels(deposits, edits)
        foci = foci_of(places, in_vessels, any(run.outcome.cells is not None for run in self._runs))
        occupied = {focus.section for focus in foci}
        sections = [each for each in self._placers[key].sections if each in occupied or not each.facts.nodule]
        outlined = any(run.outcome.nodes is not None for run in self._runs)
        outlined = outlined or any(edit.kind == "confirm nodes" for edit in sectioning)
        return Tumour(finds[len(deposits) :], sections, outlined, places, in_vessels, foci)

    def _in_vessels(self, deposits: Sequence[Deposit], edits: Sequence[Edit[Any]]) -> frozenset[Deposit]:
        """A deposit that reaches beyond what was classed must be classed again."""
        found: set[Deposit] = set()
        for edit in edits:
            if isinstance(edit.details, InVessel) and edit.area is not None:
                pieces, area = set(self.mask.touching(edit.area)), shapely.union_all(shapely.get_parts(edit.area))
                near = (deposit for deposit in deposits if pieces.issuperset(deposit.pieces))
                found.update(each for each in near if (each.outline - area).area <= _ROUNDING * each.outline.area)
            elif edit.kind == "no vessel" and edit.area is not None:
                pieces = set(self.mask.touching(edit.area))
                found = {deposit for deposit in found if pieces.isdisjoint(deposit.pieces)}
        return frozenset(found)


def _thresholds(runs: Sequence[Segmentation], sensitivity: int) -> list[float]:
    """The scores for deposits and for candidates; of several runs, the lowest."""
    scores = np.min([(1, 1), *((run.settings.confident_score, run.settings.candidate_score) for run in runs)], axis=0)
    return list((scores / (scores + (1 - scores) * math.exp(sensitivity * _LOG_ODDS_PER_STEP))).round(6))
