"""Small widgets that the panel's sections share."""

import html
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from qtpy.QtCore import QByteArray, Qt
from qtpy.QtGui import QPainter, QPaintEvent
from qtpy.QtSvg import QSvgRenderer
from qtpy.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_her2.errors import Her2Error


def text_label(text: str = "", wrap: bool = True) -> QLabel:
    """Shows names from users and files as they are, never as markup, and never widens the panel for them."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(wrap)
    if wrap:
        policy = label.sizePolicy()
        policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
        label.setSizePolicy(policy)
    return label


def plain_tip(text: str) -> str:
    """A tooltip is always open to markup."""
    return f"<p>{html.escape(text)}</p>"


def button(text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    """Takes no focus, so that the keys keep working after a click."""
    widget = QPushButton(text)
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    widget.setToolTip(tip)
    widget.clicked.connect(lambda: action())
    return widget


def choice(options: dict[str, Any]) -> QComboBox:
    """A list of texts that stand for values. It takes no focus either."""
    widget = QComboBox()
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    for text, value in options.items():
        widget.addItem(text, value)
    return widget


def select(widget: QComboBox, value: str | None) -> None:
    """Show the entry of a `choice` that stands for a value, or else its first."""
    widget.setCurrentIndex(max(0, widget.findData(value and str(value))))


def swatch(colour: tuple[int, int, int]) -> QLabel:
    """A small square of a colour, for a legend."""
    widget = QLabel()
    widget.setFixedSize(12, 12)
    widget.setStyleSheet(f"background: rgb{colour}; border: 1px solid grey;")
    return widget


def row(*items: QWidget | QLayout) -> QBoxLayout:
    """Lay widgets and layouts out side by side."""
    return _filled(QHBoxLayout(), items)


def column(*items: QWidget | QLayout) -> QBoxLayout:
    """Lay widgets and layouts out one under the other."""
    return _filled(QVBoxLayout(), items)


def _filled(layout: QBoxLayout, items: tuple[QWidget | QLayout, ...]) -> QBoxLayout:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for item in items:
        if isinstance(item, QWidget):
            layout.addWidget(item)
        else:
            layout.addLayout(item)
    return layout


class Notice(QLabel):
    """Tells the user what went wrong, what was done, or what must be known. It is hidden while it has no text."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setMinimumWidth(1)
        self.setStyleSheet("background: #fff3cd; color: #3d2f00; padding: 4px; border-radius: 3px;")
        self.hide()

    def say(self, text: str) -> None:
        """Show a text in place of the last."""
        self.setText(text)
        self.setVisible(bool(text))

    @contextmanager
    def on_error(self) -> Iterator[None]:
        """Clear the last message, and show a user's error instead of raising it."""
        self.say("")
        try:
            yield
        except Her2Error as error:
            self.say(str(error))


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
