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
_PROBABLE = 0.8  # an outline with this score is tumour if it lies beside one that is sure to be
_RARE_MM2, _LEAST_RARE = 8, 5  # a score is rare if one find in this much tissue reaches it; the best few always are
_NEVER_COMMON = 0.75  # no higher score is lowered, however many finds have it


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

    An outline that chunks have cut apart has one score. Probable ones that would be measured as one share their best,
    as the nests of one tumour. A doubtful one neither borrows a score nor passes one on, so it adds to no size.
    """
    if not findings:
        return []
    outlines, scores = (np.array(column) for column in zip(*findings, strict=True))
    whole = clusters(len(outlines), shapely.STRtree(outlines).query(outlines, "dwithin", step))
    large = (np.bincount(whole, shapely.area(outlines)) * mpp**2 >= SMALLEST_UM2)[whole]
    outlines, scores, whole = outlines[large], scores[large], whole[large]
    own = np.zeros(len(findings))
    np.maximum.at(own, whole, scores)
    probable = np.flatnonzero(own[whole] >= _PROBABLE)
    near = shapely.STRtree(outlines[probable]).query(outlines[probable], "dwithin", JOIN_UM / mpp)
    tumours, best = clusters(len(own), whole[probable[near]]), np.zeros(len(own))
    np.maximum.at(best, tumours, own)
    return list(zip(outlines, best[tumours[whole]].round(4).tolist(), strict=True))


def discount_common(findings: list[Finding], candidate_score: float, tissue_mm2: float, mpp: float) -> list[Finding]:
    """Let a slide be its own reference: weak finds that are common all over it are less suspicious.

    Their odds are lowered until the best of them falls just short of a candidate. The slide's best finds always stay.
    """
    listed = [finding for finding in findings if finding[1] >= candidate_score]
    if len(listed) <= (rare := max(_LEAST_RARE, round(tissue_mm2 / _RARE_MM2))):
        return findings
    outlines, scores = (np.array(column) for column in zip(*listed, strict=True))
    places = clusters(len(scores), shapely.STRtree(outlines).query(outlines, "dwithin", JOIN_UM / mpp))
    best = np.zeros(len(scores))
    np.maximum.at(best, places, scores)
    common = min(_NEVER_COMMON, np.sort(best)[-1 - rare])
    if common < candidate_score:
        return findings
    weak = set(outlines[best[places] <= common]) if (best > common).any() else set()
    factor = 0.99 * candidate_score / (1 - candidate_score) * (1 - common) / common
    return [(each, round(p * factor / (p * factor + 1 - p), 4) if each in weak else p) for each, p in findings]
