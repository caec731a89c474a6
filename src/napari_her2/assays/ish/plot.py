"""A case's counts as a plot."""

import math

import numpy as np

from napari_her2.assays.ish.tally import Tally
from napari_her2.pictures.plots import Axes

_MOST_HER2, _MOST_CEN17 = 30, 12  # signals per nucleus; higher counts are drawn at these


def counts_plot(tally: Tally, width: int, height: int) -> str:
    """Plot HER2 against CEN17 as SVG. A disc's area is its number of nuclei; dashes mark the guideline's limits."""
    counts = np.minimum(tally.counts, (_MOST_HER2, _MOST_CEN17))
    up, across = np.maximum(counts.max(axis=0, initial=0) + 1, (8, 5)).tolist()
    names = [
        f"{name} per nucleus" + f" ({most}: or more)" * (end > most)
        for name, end, most in (("CEN17", across, _MOST_CEN17), ("HER2", up, _MOST_HER2))
    ]
    axes, dashed = Axes(width, height, (names[0], across), (names[1], up)), 'stroke-dasharray="4,3"'
    for points in ([(0, 0), (min(across, up / 2), min(2 * across, up))], [(0, 4), (across, 4)], [(3, 6), (across, 6)]):
        axes.line(points, "#777777", dashed)
    pairs, nuclei = np.unique(counts, axis=0, return_counts=True)
    for (her2, cen17), count, amplified in zip(pairs, nuclei, Tally(pairs).amplified, strict=True):
        (x, y), radius = axes.place(cen17, her2), max(2, 9 * math.sqrt(count / nuclei.max()))
        colour = "#d55e00" if amplified else "#0072b2"
        axes.parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}" fill="{colour}" fill-opacity="0.75"/>')
    return axes.svg()
