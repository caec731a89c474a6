"""Lymph-node categories and the pN stage (AJCC 8)."""

from collections.abc import Hashable, Iterable
from enum import StrEnum

JOIN_UM = 75.0  # pieces of tumour this close are measured as one deposit, as in the CAMELYON challenges
MICROMETASTASIS_MM = 0.2
MACROMETASTASIS_MM = 2.0
MOST_SENTINEL_NODES = 5  # with six or more nodes removed, a stage does not take "(sn)"
MOST_ISOLATED_CELLS = 200  # in one section of a node; more are a micrometastasis, however small each cluster
EXTENSION_MM = 2.0  # extranodal extension is reported as up to this, or over
LEAST_NODE_MM2 = 0.5  # a disc of 0.8 mm; less lymphoid tissue is taken for an aggregate, which no guideline defines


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
    def is_positive(self) -> bool:
        """Whether a node of this category is counted for the stage."""
        return self in (Category.MICRO, Category.MACRO)

    @property
    def label(self) -> str:
        return ("negative", "isolated tumour cells", "micrometastasis", "macrometastasis")[self.rank]


_RANKS = {category: rank for rank, category in enumerate(Category)}


class Site(StrEnum):
    """Where a deposit lies. A nodule in fat counts as a node, and tumour in a vessel does not count."""

    NODE = "node"
    NODULE = "nodule"
    VESSEL = "vessel"
    UNCLASSED = "unclassed"
    """Outside every node. It counts as tumour in a node until a person has classed it."""


class Extension(StrEnum):
    """How far tumour has passed through a node's capsule."""

    NONE = "none"
    UP_TO_2_MM = "up to 2 mm"
    OVER_2_MM = "over 2 mm"

    @property
    def rank(self) -> int:
        return list(Extension).index(self)


def extension_of(beyond_mm: float) -> Extension:
    """Classify extranodal extension by how far it reaches from the capsule."""
    return Extension.OVER_2_MM if beyond_mm > EXTENSION_MM else Extension.UP_TO_2_MM


def category_by_cells(cells: float) -> Category:
    """Classify the tumour in one section of a node, where no deposit is over 0.2 mm."""
    return Category.MICRO if cells > MOST_ISOLATED_CELLS else Category.ITC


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
    positive = sum(node.is_positive for node in nodes)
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
