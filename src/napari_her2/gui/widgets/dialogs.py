"""Questions to the user. Each gives nothing back if it is cancelled."""

from collections.abc import Sequence
from pathlib import Path

from qtpy.QtCore import QRegularExpression
from qtpy.QtGui import QRegularExpressionValidator
from qtpy.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QWidget,
)

from napari_her2.annotations.meanings import Meaning
from napari_her2.geometry.units import MPP_AT_1X
from napari_her2.gui.widgets.controls import text_label
from napari_her2.slides.slide import Slide

_OBJECTIVES = (10, 20, 40, 60, 100)


def ask_files(parent: QWidget, title: str, kinds: str, start: Path | None = None) -> list[Path]:
    """Ask for files of the kinds that a Qt filter names."""
    return [Path(name) for name in QFileDialog.getOpenFileNames(parent, title, str(start or ""), kinds)[0]]


def ask_folder(parent: QWidget, title: str, start: Path | None = None) -> Path | None:
    """Ask for a folder."""
    name = QFileDialog.getExistingDirectory(parent, title, str(start or ""))
    return Path(name) if name else None


def ask_pixel_size(parent: QWidget, slide: Slide) -> float | None:
    """Typed as text: a spin box would take only the decimal mark of the computer's language."""
    size = QLineEdit(shown := f"{slide.mpp:.4g}" if slide.mpp else "", placeholderText="for example 0.25")
    size.setValidator(QRegularExpressionValidator(QRegularExpression(r"[0-9]{1,3}([.,][0-9]*)?|[.,][0-9]+"), size))
    objective = QComboBox()
    objective.addItem("choose…", "")
    for power in _OBJECTIVES:
        objective.addItem(f"{power}x (about {MPP_AT_1X / power:.2g} µm)", f"{MPP_AT_1X / power:.4g}")
    objective.currentIndexChanged.connect(lambda: size.setText(objective.currentData()))
    stated = f" The file says that it was scanned at {slide.objective:g}x." if slide.objective else ""
    stated += f" The file gives {slide.file_mpp:.4g} µm." if slide.file_mpp else ""
    question = f"How wide is one pixel of {slide.name}? The model's scale and every size depend on it.{stated}"
    answered = _ask(parent, "Pixel size", question, {"Pixel size in µm": size, "Or from the objective": objective})
    given = answered and size.hasAcceptableInput() and size.text() != shown
    return float(size.text().replace(",", ".")) if given else None


def ask_meanings(parent: QWidget, names: list[str]) -> dict[str, Meaning] | None:
    """Ask what classes of outline mean. Those left unanswered are missing from the result."""
    choices = {name: QComboBox() for name in names}
    for choice in choices.values():
        choice.addItems(["choose…", Meaning.TUMOUR, Meaning.NOT_TUMOUR, Meaning.SKIP])
    if not _ask(parent, "Import outlines", "What does each of these classes mark?", dict(choices)):
        return None
    return {name: Meaning(choice.currentText()) for name, choice in choices.items() if choice.currentIndex()}


def ask_text(parent: QWidget, title: str, question: str, name: str) -> str:
    """Ask for a line of text."""
    field = QLineEdit()
    return field.text().strip() if _ask(parent, title, question, {name: field}) else ""


def ask_choice(parent: QWidget, title: str, question: str, name: str, options: Sequence[str]) -> int:
    """The number of the option, from 1. None is chosen beforehand."""
    field = QComboBox()
    field.addItems(["choose…", *options])
    return field.currentIndex() if _ask(parent, title, question, {name: field}) else 0


def ask_probes(parent: QWidget, channels: Sequence[str]) -> list[str | None]:
    """The channels of HER2, CEN17 and the counterstain."""
    fields = {name: QComboBox() for name in ("HER2", "CEN17", "Counterstain")[: len(channels)]}
    for field in fields.values():
        field.addItems(["", *channels])
    answered = _ask(parent, "Probes", "Which colour or channel shows each of these?", dict(fields))
    return [(answered and field.currentText()) or None for field in fields.values()]


def confirm(parent: QWidget, title: str, question: str) -> bool:
    """Ask a question that takes OK or Cancel."""
    return _ask(parent, title, question, {})


def _ask(parent: QWidget, title: str, question: str, fields: dict[str, QWidget]) -> bool:
    dialog = QDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setMinimumWidth(380)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    form = QFormLayout(dialog)
    form.addRow(text_label(question))
    for name, field in fields.items():
        form.addRow(text_label(name, wrap=False), field)
    form.addRow(buttons)
    next(iter(fields.values()), buttons).setFocus()
    answered = bool(dialog.exec())
    dialog.deleteLater()  # not before: the dialog's own event loop would do it, and the answers would be gone
    return answered
