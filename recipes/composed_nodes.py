"""Overviews of slides with a known number of nodes, composed from the three real nodes in the data folder."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_her2.training.augment import DENSITY_OF, spread, to_pixels

MPP = 8.0
KINDS = ("plain", "hilum", "rim", "tear", "fragment", "replaced", "neighbours", "aggregates", "uneven")
Layers = NDArray[np.float32]
"""Optical densities in red, green and blue, then the shares of tumour and of node, and last the opacity."""
_TUMOUR, _NODE, _OPACITY = 3, 4, 5
_GLASS = float(DENSITY_OF[242])


@dataclass
class Material:
    """What is cut out of the real slides."""

    nodes: list[Layers]
    fat: Layers
    stroma: Layers
    tumour: Layers
    cortex: Layers


def layers(overview: NDArray[np.uint8], tumour: NDArray[np.bool_], node: NDArray[np.bool_]) -> Layers:
    """A whole overview as layers."""
    return np.dstack([cv2.LUT(overview, DENSITY_OF), tumour, node, np.ones(node.shape)]).astype(np.float32)


def cut_out(whole: Layers, inside: NDArray[np.bool_]) -> Layers:
    """The part of a slide that a mask covers."""
    left, top, width, height = cv2.boundingRect(inside.astype(np.uint8))
    return np.dstack([whole[..., :_OPACITY], inside]).astype(np.float32)[top : top + height, left : left + width]


def compose(material: Material, kind: str, random: np.random.Generator) -> tuple[NDArray[np.uint8], Layers, int]:
    """Lay 1 to 6 nodes of 1.5 to 20 mm in fat. Returns the overview, its layers and the number of nodes."""
    count = int(random.integers(1 + (kind in ("neighbours", "uneven")), 7))
    most_mm = 20 if count == 1 else 12 if count == 2 else 7
    pieces = [_node(material, kind, spread(1.5, most_mm, random), random) for _ in range(count)]
    if kind == "neighbours":
        pieces[:2] = [_side_by_side(pieces[0], pieces[1], round(random.uniform(20, 200) / MPP))]
    pieces.append(_turned(material.stroma, random.uniform(0, 360), 0.6))
    if kind == "aggregates":
        pieces += [_disc(material.cortex, random.uniform(100, 300) / MPP) for _ in range(4)]
    pieces.sort(key=len, reverse=True)
    gap, places = round(1000 / MPP), []
    x, y, next_y, width = gap, gap, 0, max(1800, *(piece.shape[1] + 2 * gap for piece in pieces))
    for piece in pieces:
        if x + piece.shape[1] + gap > width:
            x, y = gap, next_y
        places.append((y, x))
        x, next_y = x + piece.shape[1] + gap, max(next_y, y + len(piece) + gap)
    slide = _tiled(material.fat, (next_y, width))
    for piece, (y, x) in zip(pieces, places, strict=True):
        _lay(slide, piece, y, x)
    mixing = (np.eye(3) + random.normal(0, 0.05, (3, 3))) * spread(0.45, 1.4, random)
    density = cv2.transform(slide[..., :3] - _GLASS, mixing) + _GLASS
    return to_pixels(cv2.GaussianBlur(density, (0, 0), random.uniform(0.1, 1))), slide, count


def _node(material: Material, kind: str, size_mm: float, random: np.random.Generator) -> Layers:
    node = material.nodes[random.integers(len(material.nodes))]
    node = _turned(node, random.uniform(0, 360), size_mm * 1000 / MPP / max(node.shape[:2]))
    inside = node[..., _OPACITY] > 0.5
    depth = cv2.distanceTransform(np.pad(inside, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    rows, columns = np.indices(inside.shape)
    middle = np.unravel_index(depth.argmax(), depth.shape)
    way = ((columns - middle[1]) + 1j * (rows - middle[0])) * np.exp(1j * random.uniform(0, 7))
    if kind in ("hilum", "rim"):
        rim = max(depth.max() * (0.55 if kind == "hilum" else 0.25), 300 / MPP)
        node[(depth > rim) | ((way.real > 0) & (abs(way.imag) < depth.max() * random.uniform(0.2, 0.6)))] = 0
    elif kind in ("tear", "fragment"):
        across = way.real + 6 * np.sin(way.imag / 17) - (kind == "fragment") * 0.6 * depth.max()
        node[inside & (abs(across) < random.uniform(25, 200) / MPP)] = (_GLASS, _GLASS, _GLASS, 0, 0, 1)
    elif kind == "replaced" and random.random() < 0.7:
        node[inside] = _tiled(material.tumour, inside.shape)[inside]
    elif kind == "uneven":
        node[..., :3] = (node[..., :3] - _GLASS) * spread(0.7, 1.3, random) + _GLASS
    return node


def _turned(piece: Layers, degrees: float, scale: float) -> Layers:
    height, width = piece.shape[:2]
    side = round(np.hypot(height, width) * scale) + 2
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, scale)
    matrix[:, 2] += (side - width) / 2, (side - height) / 2
    turned = np.dstack([cv2.warpAffine(piece[..., part : part + 3], matrix, (side, side)) for part in (0, 3)])
    return cut_out(turned, turned[..., _OPACITY] > 0.99)


def _side_by_side(first: Layers, second: Layers, gap: int) -> Layers:
    """Push two nodes together until their capsules are `gap` pixels apart."""
    height = max(len(first), len(second))
    tops = [(height - len(each)) // 2 for each in (first, second)]
    free = np.zeros(height)
    for piece, top in zip((first[:, ::-1], second), tops, strict=True):
        margins = np.full(height, np.inf)
        margins[top : top + len(piece)] = piece[..., _OPACITY].argmax(axis=1)
        free += margins
    left = max(0, first.shape[1] - int(free.min()) + gap)
    both = np.zeros((height, max(first.shape[1], left + second.shape[1]), 6), np.float32)
    _lay(both, first, tops[0], 0)
    _lay(both, second, tops[1], left)
    return both


def _disc(texture: Layers, radius: float) -> Layers:
    rows, columns = np.indices((round(2 * radius) + 1,) * 2) - radius
    return cut_out(_tiled(texture, rows.shape), np.hypot(rows, columns) < radius)


def _tiled(texture: Layers, shape: tuple[int, ...]) -> Layers:
    margins = [(0, max(0, wanted - own)) for wanted, own in zip(shape, texture.shape, strict=False)]
    return np.pad(texture, [*margins, (0, 0)], "symmetric")[: shape[0], : shape[1]]


def _lay(ground: Layers, piece: Layers, top: int, left: int) -> None:
    window = ground[top : top + len(piece), left : left + piece.shape[1]]
    np.copyto(window, piece, where=piece[..., _OPACITY:] > 0.5)
