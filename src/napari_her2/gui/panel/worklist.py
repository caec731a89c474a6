"""The panel's list of a folder's cases, with how far each has come."""

from pathlib import Path

from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QListView, QWidget

from napari_her2.errors import Her2Error
from napari_her2.gui.panel.exporting import ExportSection
from napari_her2.gui.panel.files import FilesSection
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets import dialogs
from napari_her2.gui.widgets.controls import Notice, button, column, row, text_label
from napari_her2.gui.widgets.job import BackgroundJob
from napari_her2.gui.widgets.listing import Listing
from napari_her2.progress import Progress, Work
from napari_her2.results.case import open_case
from napari_her2.results.library import cases_folder, cases_in, neighbouring_folders
from napari_her2.results.summary import WorklistState


class Worklist(QWidget):
    """Lists cases with their states, and opens the next that is not done."""

    def __init__(self, workspace: Workspace, files: FilesSection, exports: ExportSection, notice: Notice) -> None:
        super().__init__()
        self._workspace, self._files, self._notice = workspace, files, notice
        self.folder: Path | None = None
        """Until one is chosen, the folder that the open case lies in."""
        self.job: BackgroundJob | None = None
        self.states: dict[Path, tuple[str, str]] = {}
        self._cases: list[Path] = []
        self.list = QListView(uniformItemSizes=True)
        self._model = Listing[Path](self.list, self._texts, self._open)
        self.counts = text_label()
        self.next = button("Next case", self._open_next, "Open the next case that is not done")
        everything = button("CSV of all…", lambda: exports.export(self._cases, ["csv"]))
        self.setLayout(column(self.counts, self.list, row(self.next, button("Folder…", self._choose), everything)))
        workspace.changed.connect(self._on_changed)

    def showEvent(self, event: QShowEvent) -> None:
        self.scan()

    def scan(self, folder: Path | None = None) -> None:
        """List a folder afresh, reading its cases in the background."""
        self.folder = folder or self.folder
        listed = self.folder or (self._current.parent if self._current else cases_folder())
        self._cases = [case for each in neighbouring_folders(listed) for case in cases_in(each.resolve())]
        if self.job is not None:
            self.job.cancel()
        self.job = BackgroundJob(self._read(self._cases), self)
        self.job.ticked.connect(self._show)
        self.job.ended.connect(self._show)
        self._show()

    @property
    def _current(self) -> Path | None:
        view = self._workspace.active
        return view.case.folder if view and view.case else None

    def _read(self, cases: list[Path]) -> Work[None]:
        for done, folder in enumerate(cases):
            yield Progress("Reading", done, len(cases))
            self._state(folder, again=True)

    def _state(self, folder: Path, again: bool = False) -> str:
        if again or folder not in self.states:
            try:
                summary = open_case(folder).summary()
                self.states[folder] = summary.worklist_state, summary.headline()
            except Her2Error as error:
                self.states[folder] = WorklistState.NEEDS_REVIEW, str(error)
        return self.states[folder][0]

    def _texts(self, folder: Path) -> list[str]:
        state, headline = self.states.get(folder, ("…", ""))
        return [f"{folder.name}: {state}\n{headline}"]

    def _show(self) -> None:
        self._model.show(self._cases, self._current)
        states = [self.states[folder][0] for folder in self._cases if folder in self.states]
        shares = ", ".join(f"{states.count(standing)} {standing}" for standing in WorklistState if standing in states)
        self.counts.setText(f"{self._cases[0].parent.name}: {shares}." if self._cases else "No case in this folder.")
        self.next.setEnabled(bool(self._cases))

    def _on_changed(self) -> None:
        if self._current and self._current in self.states and (summary := self._workspace.summary):
            self.states[self._current] = summary.worklist_state, summary.headline()
            self._show()

    def _choose(self) -> None:
        if folder := dialogs.ask_folder(self, "A folder of cases", cases_folder()):
            self.scan(folder)

    def _open_next(self) -> None:
        start = self._cases.index(self._current) + 1 if self._current in self._cases else 0
        others = (folder for folder in self._cases[start:] + self._cases[:start] if folder != self._current)
        if following := next((folder for folder in others if self._state(folder) != WorklistState.DONE), None):
            self._open(following)
        else:
            self._notice.say("Every other case is done.")

    def _open(self, folder: Path) -> None:
        """In place of what is open, so that no slide of the last patient stays on screen."""
        self.folder = folder.parent
        for view in list(self._workspace.views):
            self._workspace.close_view(view)
        self._files.open_paths([folder])
        self._show()
