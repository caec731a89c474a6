"""Small plots as SVG, for the panel and the reports alike."""

import math
from collections.abc import Sequence

import numpy as np

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#000000", "#e69f00", "#56b4e9", "#777777")
_LEFT, _BOTTOM, _TOP, _RIGHT = 38, 30, 8, 12


class Axes:
    """An SVG plot in the making. `x` and `y` each give an axis's title and upper end; both start at zero."""

    def __init__(self, width: int, height: int, x: tuple[str, float], y: tuple[str, float]) -> None:
        self._size, self._ranges = (width, height), (x[1], y[1])
        self.parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
        for axis, (_, most) in enumerate((x, y)):
            least = most / np.clip((width - _LEFT - _RIGHT) // 36 if axis == 0 else (height - _BOTTOM) // 16, 2, 6)
            magnitude = 10 ** math.floor(math.log10(least))
            step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= least)
            for tick in np.arange(0, most * 1.001, max(step, 1) if most >= 3 else step):
                ends = [(tick, 0), (tick, y[1])] if axis == 0 else [(0, tick), (x[1], tick)]
                self.line(ends, "#e4e4e4")
                across, down = self.place(*ends[0])
                self.text(across - 5 * axis, down + 12 - 8 * axis, f"{tick:g}", "end" if axis else "middle")
        self.text((width + _LEFT) / 2, height - 4, x[0])
        self.parts.append(f'<g transform="translate(11,{(height - _BOTTOM) / 2}) rotate(-90)">')
        self.text(0, 0, y[0])
        self.parts.append("</g>")

    def place(self, x: float, y: float) -> tuple[float, float]:
        """Convert a data point to a position in the picture."""
        (width, height), (across, up) = self._size, self._ranges
        return _LEFT + x / across * (width - _LEFT - _RIGHT), height - _BOTTOM - y / up * (height - _BOTTOM - _TOP)

    def line(self, points: Sequence[tuple[float, float]], colour: str, style: str = "") -> None:
        """Draw a line through data points. `style` holds further SVG attributes."""
        places = " ".join("{:.1f},{:.1f}".format(*self.place(*point)) for point in points)
        self.parts.append(f'<polyline points="{places}" fill="none" stroke="{colour}" {style}/>')

    def text(self, x: float, y: float, text: str, anchor: str = "middle") -> None:
        """Write text at a position in the picture."""
        self.parts.append(f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text}</text>')

    def svg(self) -> str:
        """Return the finished plot as SVG."""
        return _svg(*self._size, self.parts)


def curves_plot(curves: dict[str, list[tuple[float, float]]], names: tuple[str, str], width: int, height: int) -> str:
    """Plot curves as SVG with a legend. `names` are the titles of the axes, which both start at zero."""
    points = np.array([point for curve in curves.values() for point in curve] or [(1, 1)])
    across, up = np.maximum(points.max(axis=0), 1e-6).tolist()
    axes = Axes(width, height, (names[0], across), (names[1], up * 1.05))
    for index, ((name, curve), colour) in enumerate(zip(curves.items(), _COLOURS, strict=False)):
        axes.line(curve, colour, 'stroke-width="1.6"')
        axes.parts.append(f'<g fill="{colour}">')
        axes.text(width - _RIGHT - 2, height - _BOTTOM - 5 - 12 * index, name, "end")
        axes.parts.append("</g>")
    return axes.svg()


def matrix_plot(matrix: Sequence[Sequence[int]], names: Sequence[str]) -> str:
    """Draw a confusion matrix as SVG, each row shaded by its own shares."""
    cell, parts = 64, ['<rect width="100%" height="100%" fill="white"/>', '<text x="40" y="24">truth / found</text>']
    for row, (name, counts) in enumerate(zip(names, matrix, strict=True)):
        parts.append(
            f'<text x="40" y="{70 + cell * row}">{name}</text><text x="{112 + cell * row}" y="24">{name}</text>'
        )
        for column, count in enumerate(counts):
            x, y, shade = 80 + cell * column, 34 + cell * row, 0.7 * count / max(sum(counts), 1)
            parts.append(
                f'<rect x="{x}" y="{y}" width="{cell}" height="{cell}" fill="#0072b2" fill-opacity="{shade:.2f}"/>'
            )
            parts.append(f'<text x="{x + cell // 2}" y="{y + 36}">{count}</text>')
    return _svg(90 + cell * len(names), 44 + cell * len(names), ['<g text-anchor="middle">', *parts, "</g>"])


def _svg(width: int, height: int, parts: list[str]) -> str:
    frame = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="10"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>{"".join(parts)}</svg>'
