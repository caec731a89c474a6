"""Exports from the panel, which run beside it."""

from collections.abc import Collection
from pathlib import Path

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QWidget

from napari_her2.errors import FileInTheWayError
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets import dialogs
from napari_her2.gui.widgets.controls import Notice, button, row
from napari_her2.gui.widgets.job import BackgroundJob
from napari_her2.reports.exporting import FORMS, export_cases


class ExportSection(QWidget):
    """The buttons that export the case shown."""

    def __init__(self, workspace: Workspace, notice: Notice) -> None:
        super().__init__()
        self._workspace, self._notice = workspace, notice
        self.job: BackgroundJob | None = None
        self._folder: Path | None = None
        self.csv = button("Export CSV…", lambda: self._export_case(["csv"]))
        self.report = button("Report…", lambda: self._export_case(["report"]), "A page to read or print")
        self.everything = button("Export all…", lambda: self._export_case(FORMS), "Tables, report, outlines and masks")
        self.setLayout(row(self.csv, self.report, self.everything))
        workspace.changed.connect(self._reload)

    def export(self, cases: list[Path], forms: Collection[str]) -> None:
        """Ask for a folder, and export cases there in the background."""
        if self.job is None and (folder := dialogs.ask_folder(self, "Export to", self._folder)):
            self._folder = folder
            self._start(cases, folder, forms, overwrite=False)

    def _export_case(self, forms: Collection[str]) -> None:
        if (view := self._workspace.active) is not None and view.case is not None:
            self.export([view.case.folder], forms)

    def _start(self, cases: list[Path], folder: Path, forms: Collection[str], overwrite: bool) -> None:
        def on_end() -> None:
            self.job = None
            self._reload()
            if isinstance(job.error, FileInTheWayError):
                self._notice.say("Nothing was exported.")
                question = f"{job.error.path} exists. Replace it, and any other file in the way?"
                if dialogs.confirm(self, "Export", question):
                    self._start(cases, folder, forms, overwrite=True)
            elif job.error:
                self._notice.say(str(job.error))
            else:
                self._notice.say(f"{len(job.result)} file{'s' * (len(job.result) != 1)} written to {folder}.")
                if list(forms) == ["report"]:
                    QDesktopServices.openUrl(QUrl.fromLocalFile(str(job.result[0])))

        self._notice.say("Exporting…")
        self.job = job = BackgroundJob(export_cases(cases, folder, forms, overwrite), self)
        job.ended.connect(on_end)
        self._reload()

    def _reload(self) -> None:
        view = self._workspace.active
        self.setEnabled(view is not None and view.case is not None and self.job is None)
