"""The panel's section for choosing each assay's model, and for retraining it on corrections."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QPlainTextEdit, QProgressBar, QSpinBox, QWidget

from napari_her2.assays.base import Assay
from napari_her2.errors import Her2Error, ModelError
from napari_her2.gui.assays.page import Page
from napari_her2.gui.panel.retraining import Retraining
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets import dialogs
from napari_her2.gui.widgets.controls import Notice, Plot, button, choice, column, row, select, text_label
from napari_her2.networks.cards import find_model, read_card
from napari_her2.pictures.plots import curves_plot
from napari_her2.results.library import choose_model, chosen_model, neighbouring_folders, retrained_models

_OTHER = "*"


class ModelsSection(QWidget):
    """Shows a model's card, chooses another, and follows its retraining."""

    def __init__(self, workspace: Workspace, notice: Notice, pages: list[Page[Any]], device: Callable[[], str]) -> None:
        super().__init__()
        self._workspace, self._notice, self._device = workspace, notice, device
        self.training: Retraining | None = None
        self._trained: Retraining | None = None
        self._assay: Assay[Any] | None = None
        self.task = choice({page.model_title: page.assay.task for page in pages if page.model_title})
        self.picker = choice({})
        self.card = QPlainTextEdit(readOnly=True)
        self.card.setMinimumHeight(40)
        self.data = choice({"this case": False, "all cases in its folder": True})
        self.minutes = QSpinBox(minimum=1, maximum=600, value=3, suffix=" min")
        self.minutes.setToolTip("The most that it may take")
        self.retrain = button("Retrain on", self._retrain, "Learn from what has been drawn, accepted or rejected")
        self.bar, self.status = QProgressBar(maximum=1000, textVisible=False), text_label()
        self.cancel = button("Cancel", self.stop)
        self.adopt = button("Use the new model", self._adopt, "The list above can always take you back")
        self.keep = button("Keep the old one", self._dismiss)
        self.curves = [Plot(), Plot()]
        layout = column(
            row(self.task, self.picker), self.card, row(*self.curves), self.status, row(self.bar, self.cancel),
            row(self.adopt, self.keep), row(self.retrain, self.data, self.minutes),
        )  # fmt: skip
        self.setLayout(layout)
        self.task.activated.connect(self._reload)
        self.picker.activated.connect(self._pick)
        workspace.changed.connect(self._follow_slide)

    def showEvent(self, event: QShowEvent) -> None:
        self._reload()

    def stop(self) -> None:
        """Cancel any retraining."""
        if self.training is not None:
            self.training.cancel()

    def _follow_slide(self) -> None:
        if (view := self._workspace.active) and view.assay and view.assay is not self._assay:
            self._assay = view.assay
            select(self.task, view.assay.task)
            if self.isVisible():
                self._reload()

    def _pick(self) -> None:
        task, name = self.task.currentData(), self.picker.currentData()
        with self._notice.on_error():
            paths = dialogs.ask_files(self, "Choose a model", "Models (*.safetensors)") if name == _OTHER else [name]
            for path in paths[:1]:
                if (card := read_card(find_model(path))).task != task:
                    raise ModelError(f"{Path(path).name} is made for {card.task}, not for {task}.")
                choose_model(task, None if path == task else Path(path))
        self._reload()

    def _retrain(self) -> None:
        with self._notice.on_error():
            view = self._workspace.active
            if view is None or view.case is None:
                raise Her2Error("Open a case and correct its results first.")
            folder = view.case.folder
            cases = neighbouring_folders(folder.parent) if self.data.currentData() else [folder]
            self.training = Retraining(self.task.currentData(), cases, self.minutes.value(), self._device(), self)
            self.training.progressed.connect(self._show_progress)
            self.training.ended.connect(self._end)
            self._trained = None
            self._show_progress({"stage": "Starting", "share": 0, "losses": [], "checks": []})
        self._reload()

    def _show_progress(self, event: dict[str, Any]) -> None:
        self.bar.setValue(int(1000 * event["share"]))
        self.status.setText(event["stage"])
        for plot, key, name in zip(self.curves, ("losses", "checks"), ("loss", "held-out score"), strict=True):
            if key in event:
                plot.show_svg(partial(curves_plot, {"": event[key]}, ("step", name)))

    def _end(self) -> None:
        ended, self.training = self.training, None
        if ended is not None and ended.report:
            self._trained = ended
            self.status.setText(" ".join(ended.report["summary"] + ended.report["notes"]))
            if not self.isVisible():
                self._notice.say("Retraining has finished: choose under 'Model' whether to use the new model.")
        elif ended is not None:
            self._notice.say(ended.problem)
        self._reload()

    def _adopt(self) -> None:
        if self._trained is not None:
            with self._notice.on_error():
                choose_model(self._trained.task, self._trained.out)
                self._notice.say(f"{self._trained.out.stem} is now used. Analyse again to see its results.")
        self._dismiss()

    def _dismiss(self) -> None:
        self._trained = None
        self._reload()

    def _reload(self) -> None:
        task = self.task.currentData()
        chosen, own = chosen_model(task), retrained_models(task)
        self.picker.clear()
        for name in dict.fromkeys([task, *map(str, own), chosen]):
            self.picker.addItem("bundled model" if name == task else Path(name).stem, name)
        self.picker.addItem("another file…", _OTHER)
        select(self.picker, chosen)
        try:
            self.card.setPlainText("\n".join(read_card(find_model(chosen)).describe()))
        except ModelError as error:
            self.card.setPlainText(str(error))
        busy, done = self.training is not None, self._trained is not None
        for visible, widgets in (
            (busy, [self.bar, self.cancel]),
            (done, [self.adopt, self.keep]),
            (busy or done, [*self.curves, self.status]),
            (not (busy or done), [self.card, self.retrain, self.data, self.minutes]),
        ):
            for widget in widgets:
                widget.setVisible(visible)
