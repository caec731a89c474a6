"""Lymph-node categories and the pN stage (AJCC 8)."""

from collections.abc import Hashable, Iterable
from enum import StrEnum

JOIN_UM = 75.0  # pieces of tumour this close are measured as one deposit, as in the CAMELYON challenges
MICROMETASTASIS_MM = 0.2
MACROMETASTASIS_MM = 2.0
MOST_SENTINEL_NODES = 5  # with six or more nodes removed, a stage does not take "(sn)"


class Category(StrEnum):
    """The category of a deposit or of a lymph node, from least to most severe."""

    NEGATIVE = "negative"
    ITC = "itc"
    MICRO = "micro"
    MACRO = "macro"

    @property
    def rank(self) -> int:
        return _RANKS[self]

    @property
    def label(self) -> str:
        return ("negative", "isolated tumour cells", "micrometastasis", "macrometastasis")[self.rank]


_RANKS = {category: rank for rank, category in enumerate(Category)}


def deposit_category(size_mm: float) -> Category:
    """Classify a deposit by its greatest extent."""
    if size_mm > MACROMETASTASIS_MM:
        return Category.MACRO
    if size_mm > MICROMETASTASIS_MM:
        return Category.MICRO
    return Category.ITC


def worst(categories: Iterable[Category]) -> Category:
    """The most severe of some categories, or negative if there are none."""
    return max(categories, key=_RANKS.__getitem__, default=Category.NEGATIVE)


def pn_stage(nodes: Iterable[Category]) -> str:
    """The stage from each node's category. Nodes with only isolated tumour cells are not counted."""
    nodes = list(nodes)
    positive = sum(node in (Category.MICRO, Category.MACRO) for node in nodes)
    if Category.MACRO in nodes:
        return "pN3a" if positive >= 10 else "pN2a" if positive >= 4 else "pN1a"
    if positive:
        return "pN1mi"
    return "pN0(i+)" if Category.ITC in nodes else "pN0"


def pn_range(deposits: Iterable[tuple[Category, Hashable | None]]) -> tuple[str, str]:
    """The lowest and highest stage for deposits, each with its node or None where that is not known.

    At best the unplaced deposits share a node that is positive anyway; at worst each has its own.
    """
    placed: dict[Hashable, Category] = {}
    unplaced = []
    for category, node in deposits:
        if node is None:
            unplaced.append(category)
        else:
            placed[node] = worst([category, placed.get(node, category)])
    nodes = sorted(placed.values(), key=_RANKS.__getitem__)
    return pn_stage([*nodes[:-1], worst([*nodes, *unplaced])]), pn_stage([*nodes, *unplaced])
