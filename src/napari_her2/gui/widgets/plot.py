"""A plot that is drawn afresh for the room it has."""

from collections.abc import Callable

from qtpy.QtCore import QByteArray
from qtpy.QtGui import QPainter, QPaintEvent
from qtpy.QtSvg import QSvgRenderer
from qtpy.QtWidgets import QSizePolicy, QWidget


class Plot(QWidget):
    """Shows an SVG that is made for its present size."""

    def __init__(self) -> None:
        super().__init__()
        self.svg: Callable[[int, int], str] | None = None
        """Given a width and a height."""
        self.setMinimumHeight(100)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_svg(self, svg: Callable[[int, int], str]) -> None:
        """Draw from now on with `svg`, which takes a width and a height."""
        self.svg = svg
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.svg:
            QSvgRenderer(QByteArray(self.svg(self.width(), self.height()).encode())).render(QPainter(self))
