"""From tumour probabilities to scored outlines."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.cases.runs import Finding
from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import clusters, rasterise, trace
from napari_her2.guidelines.nodes import JOIN_UM
from napari_her2.networks.cards import ModelCard

SMALLEST_UM2 = 100.0  # about one tumour cell
_SUSPICIOUS, _SAME_TUMOUR_UM = 0.65, 250  # outlines with this score, and this close, are nests of one tumour


def window_pixels(card: ModelCard) -> int:
    """The odd width, in the model's pixels, of the window over which probabilities are averaged into a score."""
    return round(card.score_window_um / card.mpp) | 1


def scored_outlines(
    probabilities: NDArray[np.float32], held: Box, box: Box, step: float, card: ModelCard
) -> list[Finding]:
    """Outline `box` in probabilities that cover `held`, on a grid of `step` level-0 pixels.

    The outlines reach one pixel past the right and bottom edges, where they meet those of the next box.
    """
    box = box._replace(right=box.right + 1, bottom=box.bottom + 1).clipped(held)
    outlines = trace(probabilities[box.within(held)], card.threshold, box, step)
    if not outlines:
        return []
    means = cv2.blur(probabilities, (window_pixels(card),) * 2)
    findings = []
    for outline in outlines:
        around = Box.around(outline.bounds, step).clipped(held)
        inside = means[around.within(held)][rasterise([outline], around, step)]
        findings.append((outline, float(inside.max(initial=0))))
    return findings


def join_scores(findings: list[Finding], step: float, mpp: float) -> list[Finding]:
    """Score outlines in their setting, and drop specks. `mpp` is that of level 0.

    An outline that chunks have cut apart has one score. Suspicious ones in one neighbourhood share their
    best, as the nests of one tumour. A doubtful one takes the score of one that it will be measured with, and does not
    pass that on, or doubt would chain across the node.
    """
    if not findings:
        return []
    outlines, scores = (np.array(column) for column in zip(*findings, strict=True))
    whole = clusters(len(outlines), shapely.STRtree(outlines).query(outlines, "dwithin", step))
    large = (np.bincount(whole, shapely.area(outlines)) * mpp**2 >= SMALLEST_UM2)[whole]
    outlines, scores, whole = outlines[large], scores[large], whole[large]
    own = np.zeros(len(findings))
    np.maximum.at(own, whole, scores)
    suspicious = np.flatnonzero(own[whole] >= _SUSPICIOUS)
    near = shapely.STRtree(outlines[suspicious]).query(outlines[suspicious], "dwithin", _SAME_TUMOUR_UM / mpp)
    tumours, best = clusters(len(own), whole[suspicious[near]]), np.zeros(len(own))
    np.maximum.at(best, tumours, own)
    first, second = whole[shapely.STRtree(outlines).query(outlines, "dwithin", JOIN_UM / mpp)]
    shared = best[tumours]
    np.maximum.at(shared, first, best[tumours[second]])
    return list(zip(outlines, shared[whole].round(4).tolist(), strict=True))
