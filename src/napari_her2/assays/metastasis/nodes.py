"""Giving each deposit its node, and each node its category."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely

from napari_her2.assays.metastasis.deposits import Deposit
from napari_her2.assays.metastasis.sections import Section
from napari_her2.geometry.regions import Point, greatest_extent, polygons
from napari_her2.geometry.units import area_mm2
from napari_her2.guidelines.nodes import (
    MICROMETASTASIS_MM,
    Category,
    Extension,
    category_by_cells,
    deposit_category,
    extension_of,
)

REACH_UM = 200
"""How far a capsule may lie outside its node's outline. Tumour within this is in the node, and beyond it outside."""
CELL_ERROR = 2.0
"""About nine in ten estimates of cells lie within this factor of people's counts."""
_MOST_CELLS_PER_MM2 = 6000  # of breast carcinoma; the bound for tumour whose cells were not counted


class Place(NamedTuple):
    """A part of a section that a deposit lies in."""

    section: Section
    part: int
    category: Category
    """By size: of the whole deposit in the node that holds most of it, and of its share in any other."""
    beyond_mm: float = 0
    """How far the deposit reaches beyond every node."""


class Focus(NamedTuple):
    """A deposit as the stage counts it in one node, or without a deposit the category that a person gave."""

    deposit: Deposit | None
    section: Section | None
    part: int
    category: Category
    lowest: Category
    highest: Category
    """The last two differ while the number of cells is too near 200 to tell."""


class Placer:
    """Finds the sections that deposits lie in. It remembers them, so an edit costs only what it touches."""

    def __init__(self, sections: Sequence[Section], mpp: float) -> None:
        self.sections, self._mpp = tuple(sections), mpp
        self._owners = [(each, index) for each in sections for index in range(len(polygons(each.outline)))]
        self._parts = np.array(polygons([each.outline for each in sections]), object)
        self._all = shapely.union_all(self._parts)
        shapely.prepare([*self._parts, self._all])
        self._places: dict[Deposit, list[Place]] = {}

    def place(self, deposits: Sequence[Deposit]) -> dict[Deposit, list[Place]]:
        """Each deposit's places, its main one first. Tumour that lies apart from every node has none."""
        known = self._places
        self._places = {each: known[each] if each in known else self._place(each) for each in deposits}
        return self._places

    def _place(self, deposit: Deposit) -> list[Place]:
        if not self._owners:
            return []
        pieces = np.array([piece.outline for piece in deposit.pieces], object)
        near = np.flatnonzero(shapely.dwithin(self._parts[:, None], pieces, REACH_UM / self._mpp).any(axis=1))
        if not len(near):
            return []
        outer = shapely.points(shapely.get_coordinates(pieces[~shapely.covers(self._all, pieces)]))
        outer = outer[~shapely.dwithin(self._all, outer, REACH_UM / self._mpp)]
        beyond_mm = round(shapely.distance(self._all, outer).max(initial=0) * self._mpp / 1000, 3)
        shares = {index: polygons(shapely.intersection(self._parts[index], pieces)) for index in near if len(near) > 1}
        main = max(near, key=lambda i: (sum(p.area for p in shares.get(i, ())), -self._parts[i].distance(pieces[0])))
        places = [Place(*self._owners[main], deposit_category(deposit.size_mm), beyond_mm)]
        for index, share in shares.items():
            size_mm = math.dist(*greatest_extent(share)) * self._mpp / 1000 if share else 0
            if index != main and size_mm > MICROMETASTASIS_MM:
                places.append(Place(*self._owners[index], deposit_category(size_mm)))
        return places


def foci_of(places: Mapping[Deposit, Sequence[Place]], in_vessels: Collection[Deposit], counts: bool) -> list[Focus]:
    """What counts of some deposits, the largest first. The rule of 200 cells needs runs with `counts` of them."""
    foci = []
    for deposit in sorted((each for each in places if each not in in_vessels), key=lambda each: -each.size_mm):
        for section, part, category, _ in places[deposit]:
            foci.append(Focus(deposit, section, part, category, category, category))
        if not places[deposit]:
            foci.append(Focus(deposit, None, 0, deposit.category, deposit.category, deposit.category))
    groups: dict[Section | Deposit | None, list[int]] = defaultdict(list)
    for index, focus in enumerate(foci):
        if counts or (focus.section and focus.section.facts.by_cells):
            groups[focus.section or focus.deposit].append(index)
    for members in groups.values():
        deposits = [each for index in members if (each := foci[index].deposit)]
        if deposits[0].size_mm <= MICROMETASTASIS_MM:
            cells = sum(deposit.cells or 0 for deposit in deposits)
            uncounted = sum(deposit.area_mm2 for deposit in deposits if deposit.cells is None) * _MOST_CELLS_PER_MM2
            parts = [foci[index].part for index in members]  # which may be levels, whose cells do not add up
            least = np.bincount(parts, [deposit.cells or 0 for deposit in deposits]).max() / CELL_ERROR
            bounds = map(category_by_cells, (cells, least, cells * CELL_ERROR + uncounted))
            own = _own_count(foci[members[0]].section, deposits)
            foci[members[0]] = Focus(*foci[members[0]][:3], *([own] * 3 if own else bounds))
    return foci


def tumour_mm2(deposits: Sequence[Deposit]) -> float:
    """The area of some deposits, to the square micron."""
    return round(sum(deposit.area_mm2 for deposit in deposits), 6)


def _own_count(section: Section | None, deposits: Sequence[Deposit]) -> Category | None:
    """A person's count holds until the tumour changes in the direction that could overturn it."""
    if section is None or section.facts.by_cells is None:
        return None
    growth = tumour_mm2(deposits) - section.facts.counted_mm2
    return section.facts.by_cells if (growth >= 0 if section.facts.by_cells.is_positive else growth <= 0) else None


@dataclass(frozen=True, eq=False)
class Node:
    """One section of a node on a slide, with the tumour in it."""

    number: int
    """From 1, and from left to right."""
    section: Section
    mpp: float
    name: str | None
    """Sections of one name are one node, on whichever slides they lie."""
    category: Category | None
    """None where nothing was found in it, but that does not make it negative."""
    deposits: tuple[Deposit, ...]
    beyond_mm: float
    """How far its tumour reaches beyond its outline."""

    @property
    def outline(self) -> shapely.Geometry:
        return self.section.outline

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        return self.outline.bounds  # type: ignore[no-any-return]

    @cached_property
    def point(self) -> Point:
        """A point inside its largest part."""
        x, y = max(polygons(self.outline), key=shapely.area).point_on_surface().coords[0]
        return x, y

    @cached_property
    def size_mm(self) -> float:
        """Its greatest extent."""
        return round(math.dist(*greatest_extent([self.outline])) * self.mpp / 1000, 2)

    @property
    def title(self) -> str:
        """What it is called on its slide."""
        return f"{'nodule' if self.section.facts.nodule else 'node'} {self.name or self.number}"

    @property
    def confirmed(self) -> bool:
        """Whether a person has named it, or said that it is a node of its own."""
        return bool(self.name) or self.section.facts.confirmed_with is not None

    @property
    def cells(self) -> int | None:
        """The estimated tumour cells in it, if those of all its deposits were counted."""
        counts = [deposit.cells for deposit in self.deposits]
        return None if None in counts or not counts else sum(filter(None, counts))

    @property
    def by_cells(self) -> Category | None:
        """What a person's own count of its tumour cells gave, while that holds."""
        return _own_count(self.section, self.deposits)

    @property
    def suggested_extension(self) -> Extension | None:
        """What the outlines suggest. They cannot show that there is no extranodal extension."""
        return extension_of(self.beyond_mm) if self.beyond_mm and self.category is not Category.NEGATIVE else None

    @property
    def extension(self) -> Extension | None:
        """What a person stated. It lapses if the outlines come to suggest more than was stated or suggested then."""
        facts, suggested = self.section.facts, self.suggested_extension
        seen = max((each.rank for each in (facts.extension, facts.suggested) if each), default=0)
        return None if self.category is Category.NEGATIVE or (suggested and suggested.rank > seen) else facts.extension

    def extension_text(self) -> str:
        """Its extranodal extension in words, or nothing."""
        if self.extension or not self.suggested_extension:
            return self.extension or ""
        return f"{self.suggested_extension} (suggested)"

    def findings(self) -> list[str]:
        """Its size and category in words, and then whatever else is known of its tumour."""
        words = [f"{self.size_mm:.1f} mm, {self.category.label if self.category else 'not assessable'}"]
        if self.by_cells:
            words.append(f"{'over' if self.by_cells.is_positive else 'up to'} 200 tumour cells, counted by hand")
        elif self.cells:
            words.append(f"about {self.cells} tumour cells")
        return words + [f"extranodal extension: {self.extension_text()}"] * bool(self.extension_text())

    def line(self) -> str:
        """As the commands list it."""
        return f"N{self.title[1:]}: {', '.join(self.findings())}"

    def to_json(self) -> dict[str, Any]:
        """Give its position, size and findings as plain values."""
        x, y = self.point
        return {
            "number": self.number,
            "name": self.name,
            "x": round(x, 1),
            "y": round(y, 1),
            "size_mm": self.size_mm,
            "area_mm2": round(area_mm2(self.outline.area, self.mpp), 3),
            "category": self.category,
            "largest_deposit_mm": max((deposit.size_mm for deposit in self.deposits), default=None),
            "cells": self.cells,
            "over_200_cells": self.by_cells and self.by_cells.is_positive,
            "extension": self.extension,
            "suggested_extension": self.suggested_extension,
            "nodule": self.section.facts.nodule,
            "confirmed": self.confirmed,
        }
