"""The menu for cases, and for the less usual ways of bringing files in."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from qtpy.QtGui import QActionGroup
from qtpy.QtWidgets import QMenu

from napari_her2.annotations.meanings import UNNAMED, Meanings
from napari_her2.annotations.reading import Corrections, read_region
from napari_her2.assays.registry import ASSAYS
from napari_her2.errors import CaseError, Her2Error, UnknownAssayError, UnknownClassError
from napari_her2.gui import samples
from napari_her2.gui.panel.opening import Opener
from napari_her2.gui.viewer.drawing import DrawingSurface
from napari_her2.gui.viewer.slide_view import SlideView
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets import dialogs
from napari_her2.gui.widgets.controls import Notice
from napari_her2.results import library
from napari_her2.results.case import open_case

_OUTLINES = "Outlines (*.geojson *.json *.xml *.ndpa *.gz *.zip);;All files (*)"
_Read = TypeVar("_Read")
_Entries = dict[str, Callable[[], None]]


class CaseMenu(QMenu):
    """Opens, arranges and imports into cases."""

    def __init__(self, files: Opener, workspace: Workspace, drawing: DrawingSurface, notice: Notice) -> None:
        super().__init__(files)
        self._files, self._workspace, self._drawing, self._notice = files, workspace, drawing, notice
        opening: _Entries = {
            "Open case…": self._choose_case,
            "Open a DICOM or Zarr folder…": self._choose_folder,
            "Open one file per channel…": self._choose_channels,
        }
        trying: _Entries = {
            **{f"Synthetic sample: {each.title}": partial(files.open_paths, [each.path]) for each in samples.SAMPLES},
            "Synthetic case: node, IHC and FISH": self.open_sample_case,
        }
        arranging: _Entries = {
            "Add slides to this case…": self._add_slides,
            "Put all open slides in this case…": self._gather_slides,
            "Start a case in a folder of my choice…": self._start_case,
            "Take this slide out of the case": self._remove_slide,
            "Close this slide": lambda: workspace.close_view(self._view),
            "Close this case": self._close_case,
        }
        importing: _Entries = {
            "Import outlines as corrections…": self._import_corrections,
            "Import a region to analyse…": self._import_region,
        }
        needing_slide = QActionGroup(self)
        for group in (opening, arranging, importing, trying):
            self.addSeparator()
            for title, action in group.items():
                entry = self.addAction(title, partial(self._perform, action))
                if group in (arranging, importing):
                    needing_slide.addAction(entry)
        workspace.changed.connect(lambda: needing_slide.setEnabled(workspace.active is not None))

    def open_sample_case(self) -> None:
        """Open the three synthetic slides as one case."""
        with self._notice.on_error():
            case = open_case(library.cases_folder() / "synthetic-case", create=True)
            self._files.open_paths([each.path for each in (samples.FISH, samples.IHC, samples.NODE)], case)

    def _choose_case(self) -> None:
        if folder := dialogs.ask_folder(self._files, "Open case", library.cases_folder()):
            self._files.open_paths([open_case(folder).folder])

    def _choose_folder(self) -> None:
        if folder := dialogs.ask_folder(self._files, "Open a DICOM or Zarr folder"):
            self._files.open_paths([folder])

    def _choose_channels(self) -> None:
        if paths := self._files.ask_slides("Choose one file for each channel"):
            self._files.open_channels(paths)

    def _add_slides(self) -> None:
        if paths := self._files.ask_slides("Add slides of the same patient"):
            self._files.open_paths(paths, self._view.require_case())

    def _gather_slides(self) -> None:
        view = self._view
        others = [each for each in self._workspace.views if each is not view and not each.shares_case(view)]
        if not others:
            raise CaseError("No other slide is open outside this case.")
        for other in others:
            other.require_idle()
        names = ", ".join(other.slide.name for other in others)
        if dialogs.confirm(self._files, "One case", f"Are these of the same patient as {view.slide.name}? {names}"):
            try:
                for other in others:
                    other.join(view.require_case())
            finally:
                self._workspace.update()

    def _start_case(self) -> None:
        self._view.require_idle()
        if folder := dialogs.ask_folder(self._files, "Choose a folder for the case"):
            self._view.join(open_case(folder, create=True))
            self._workspace.update()

    def _close_case(self) -> None:
        view = self._view
        for each in [each for each in self._workspace.views if each is view or each.shares_case(view)]:
            self._workspace.close_view(each)

    def _remove_slide(self) -> None:
        view = self._view
        if view.case is None:
            raise CaseError(f"{view.slide.name} is not in a case.")
        view.require_idle()
        view.case.remove_slide(view.slide)
        self._workspace.close_view(view)
        self._notice.say(
            f"{view.slide.name} is out of the case, and any review of the case is withdrawn. "
            "Adding the slide again brings its results back."
        )

    def _import_corrections(self) -> None:
        view = self._view
        view.require_idle()
        needs_size = not (view.assay and view.assay.needs_kit) and not view.slide.is_fluorescence
        if needs_size and view.slide.mpp is None and not self._files.ask_pixel_size():
            return
        for path in dialogs.ask_files(self._files, "Import outlines as corrections", _OUTLINES):
            if corrections := self._annotate(view, path, view.assay.name if view.assay else None):
                self._workspace.update()
                self._notice.say(corrections.summary())

    def _annotate(self, view: SlideView, path: Path, assay: str | None) -> Corrections | None:
        try:
            annotate = partial(view.require_case().annotate, view.slide, path, assay=assay)
            return self._with_meanings(annotate, {UNNAMED: None})
        except UnknownAssayError:
            question = f"{view.slide.name} is not H&E, and has not been analysed. What do the outlines mark?"
            marks = [
                f"{'deposits' if each.review.outlines_are_tumour else 'the invasive tumour'}, for {each.subject}"
                for each in ASSAYS.values()
            ]
            number = dialogs.ask_choice(self._files, "Import outlines", question, "They are", marks)
            return self._annotate(view, path, [*ASSAYS][number - 1]) if number else None

    def _import_region(self) -> None:
        slide = self._view.slide
        for path in dialogs.ask_files(self._files, "Import a region to analyse", _OUTLINES)[:1]:
            if region := self._with_meanings(partial(read_region, path, slide.frame), {}):
                self._drawing.set_region(region)

    def _with_meanings(self, read: Callable[[Meanings], _Read], meanings: Meanings) -> _Read | None:
        """Read a file of outlines, asking about its classes until all are known. None if the person cancels."""
        while True:
            try:
                return read(meanings)
            except UnknownClassError as error:
                if not (answers := dialogs.ask_meanings(self._files, error.names)):
                    return None
                meanings = {**meanings, **answers}

    @property
    def _view(self) -> SlideView:
        if self._workspace.active is None:
            raise Her2Error("Open a slide first.")
        return self._workspace.active

    def _perform(self, action: Callable[[], None]) -> None:
        with self._notice.on_error():
            action()
