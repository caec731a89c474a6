"""The heatmap's legend, with each class's share and a switch for it."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QGridLayout, QWidget

from napari_her2.gui.assays.ihc.heatmap import COLOURS, DOUBTFUL, NAMES, NOT_COUNTED, IhcLabelling
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.controls import button, row, swatch


class Legend(QWidget):
    """A switch for each class of the heatmap."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.switches = {label: QCheckBox(name) for label, name in NAMES.items()}
        self.alone = button("Equivocal only (Q)", self.toggle_equivocal, "Show 1.5 and 2.5+ alone")
        self.alone.setCheckable(True)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(1)
        for index, (label, switch) in enumerate(self.switches.items()):
            switch.setChecked(label != NOT_COUNTED)
            switch.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            switch.clicked.connect(self.apply)
            cell = row(swatch(COLOURS[label]), switch)
            cell.setStretch(1, 1)
            grid.addLayout(cell, *divmod(index, 3))
        grid.addWidget(self.alone, 2, 1, 1, 2, Qt.AlignmentFlag.AlignRight)

    def show_shares(self, fractions: dict[str, float] | None) -> None:
        """Put each class's share of the tumour beside its name."""
        for label, name in NAMES.items():
            share = (fractions or {}).get(name)
            self.switches[label].setText(name if share is None else f"{name}: {share:.1%}")
        self.apply()

    def toggle_equivocal(self) -> None:
        """Switch between all classes and the equivocal ones alone."""
        alone = self._shown() != set(DOUBTFUL)
        for label, switch in self.switches.items():
            switch.setChecked(label in DOUBTFUL if alone else label != NOT_COUNTED)
        self.apply()

    def apply(self) -> None:
        """Hide the classes that are switched off."""
        self.alone.setChecked(self._shown() == set(DOUBTFUL))
        view, hidden = self._workspace.active, set(NAMES) - self._shown()
        if view and isinstance(labels := view.overlay.labelling, IhcLabelling) and labels.hidden != hidden:
            labels.hidden = hidden
            view.overlay.refresh()

    def _shown(self) -> set[int]:
        return {label for label, switch in self.switches.items() if switch.isChecked()}
