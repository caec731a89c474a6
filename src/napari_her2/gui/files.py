"""The panel's section for slides and cases: opening, calibrating, importing and exporting."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QMenu, QSizePolicy, QWidget

from napari_her2.annotations.reading import UNNAMED, read_region
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import CaseError, Her2Error, SlideError, SlideMovedError, UnknownClassError
from napari_her2.gui import dialogs
from napari_her2.gui.controls import Notice, button, column, plain_tip, row, text_label
from napari_her2.gui.layers import Source
from napari_her2.gui.reader import SAMPLES, case_folder, is_ours
from napari_her2.gui.sheet import Sheet
from napari_her2.gui.sketch import Sketch
from napari_her2.gui.workspace import SHOWN, Workspace
from napari_her2.ish.probes import group_channel_files
from napari_her2.results import library
from napari_her2.results.case import Case, open_case
from napari_her2.slides.display import Display
from napari_her2.slides.opening import SLIDE_EXTENSIONS, open_slide
from napari_her2.slides.slide import Slide

_SLIDES = f"Slides ({' '.join('*' + extension for extension in SLIDE_EXTENSIONS)});;All files (*)"
_OUTLINES = "Outlines (*.geojson *.json *.xml);;All files (*)"


class FilesSection(QWidget):
    def __init__(self, workspace: Workspace, sketch: Sketch, notice: Notice) -> None:
        super().__init__()
        self._workspace, self._sketch, self._notice = workspace, sketch, notice
        self.slides = QComboBox()
        self.slides.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.slides.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.slides.activated.connect(self._show_slide)
        self.pixel_size = button("", self.ask_pixel_size, "The size of a pixel; click to set it")
        self._case = text_label()
        self.menu = QMenu(self)
        self._needing_slide = []
        entries: list[tuple[str, Callable[[], None], bool]] = [
            ("Open case…", self._choose_case, False),
            ("Open a DICOM or Zarr folder…", self._choose_folder, False),
            ("Open one file per channel…", self._choose_channels, False),
            *(
                (f"Open a synthetic sample: {name}", partial(self.open_paths, [path]), False)
                for name, path in SAMPLES.items()
            ),
            ("Add slides to this case…", self._add_slides, True),
            ("Start a case in a folder of my choice…", self._start_case, True),
            ("Take this slide out of the case", self._remove_slide, True),
            ("Import outlines as corrections…", self._import_corrections, True),
            ("Import a region to analyse…", self._import_region, True),
        ]
        for title, action, needs_slide in entries:
            entry = self.menu.addAction(title, self._guarded(action))
            self._needing_slide += [entry] * needs_slide
        more = button("Case and files", lambda: None)
        more.setMenu(self.menu)
        choose = button("Open slide…", lambda: self.open_paths(dialogs.ask_files(self, "Open slides", _SLIDES)))
        names = row(self.slides, self.pixel_size)
        names.setStretch(0, 1)
        self.setLayout(column(row(choose, more), names, self._case))
        workspace.changed.connect(self._reload)

    def open_dropped(self, names: list[str], as_channels: bool) -> bool:
        """Open what is ours among files dropped or chosen in napari's menu; False leaves them to napari."""
        paths = [Path(name) for name in names]
        if not all(map(is_ours, paths)):
            return False
        if as_channels:
            with self._notice.on_error():
                self._open(open_slide(paths))
        else:
            self.open_paths(paths)
        return True

    def open_paths(self, paths: list[Path], case: Case | None = None) -> None:
        """Open slides and cases. Slides that follow a case join it; one that fails does not stop the rest."""
        problems = []
        self._notice.say("")
        for files in group_channel_files(paths):
            try:
                if folder := case_folder(files[0]):
                    problems += self._open_case(opened := open_case(folder))
                    case = opened
                else:
                    self._open(open_slide(files), case)
            except Her2Error as error:
                problems.append(str(error))
        if problems:
            self._notice.say(" ".join(problems))

    def ask_pixel_size(self) -> bool:
        sheet = self._workspace.active
        if sheet is not None and (mpp := dialogs.ask_pixel_size(self, sheet.slide)) is not None:
            with self._notice.on_error():
                self._workspace.set_mpp(sheet, mpp)
        return sheet is not None and sheet.slide.mpp is not None

    def _open(self, slide: Slide, case: Case | None = None) -> Sheet:
        return self._workspace.open(Source(Display(slide), case))

    def _open_case(self, case: Case) -> list[str]:
        problems, shown, sheets = [], case.database.bookmark(SHOWN), {}
        for record in case.slides:
            if record.is_placeholder:
                question = f"{record.name} could not be opened, so the case is incomplete. Take it out of the case?"
                if dialogs.confirm(self, "Slide not analysed", question):
                    case.remove_slide(record)
                continue
            try:
                sheets[record.id] = self._open(self._locate(record), case)
            except SlideError as error:
                problems.append(f"{error} Its results still count.")
        if sheets:
            self._workspace.activate(sheet := sheets.get(shown) or next(iter(sheets.values())))
            if sheet.queue and (current := sheet.queue.current):
                self._workspace.look_at(current.bounds)
        return problems if case.slides else [f"The case {case.folder.name} has no slides."]

    def _locate(self, record: SlideRecord) -> Slide:
        try:
            return record.open()
        except SlideMovedError:
            if not (paths := dialogs.ask_files(self, f"Where is {record.name} now?", _SLIDES)):
                raise
        return record.calibrated(open_slide(paths))

    def _show_slide(self, index: int) -> None:
        self._workspace.activate(self._workspace.sheets[index])

    def _choose_case(self) -> None:
        if folder := dialogs.ask_folder(self, "Open case", library.cases_folder()):
            self.open_paths([open_case(folder).folder])

    def _choose_folder(self) -> None:
        if folder := dialogs.ask_folder(self, "Open a DICOM or Zarr folder"):
            self.open_paths([folder])

    def _choose_channels(self) -> None:
        if paths := dialogs.ask_files(self, "Choose one file for each channel", _SLIDES):
            self._open(open_slide(paths))

    def _add_slides(self) -> None:
        if paths := dialogs.ask_files(self, "Add slides of the same patient", _SLIDES):
            self.open_paths(paths, self._sheet.require_case())

    def _start_case(self) -> None:
        if folder := dialogs.ask_folder(self, "Choose a folder for the case"):
            self._sheet.join(open_case(folder, create=True))
            self._workspace.update()

    def _remove_slide(self) -> None:
        sheet = self._sheet
        if sheet.case is None:
            raise CaseError(f"{sheet.slide.name} is not in a case.")
        sheet.case.remove_slide(sheet.slide)
        self._workspace.close_sheet(sheet)
        self._notice.say(f"{sheet.slide.name} is out of the case. Adding it again brings its results back.")

    def _import_corrections(self) -> None:
        sheet = self._sheet
        if sheet.slide.mpp is None and not self.ask_pixel_size():
            return
        for path in dialogs.ask_files(self, "Import outlines as corrections", _OUTLINES):
            case = sheet.require_case()
            try:
                corrections = case.annotate(sheet.slide, path, {UNNAMED: None})
            except UnknownClassError as error:
                if (meanings := dialogs.ask_meanings(self, error.names)) is None:
                    continue
                corrections = case.annotate(sheet.slide, path, meanings)
            self._workspace.update()
            self._notice.say(corrections.summary())

    def _import_region(self) -> None:
        slide = self._sheet.slide
        for path in dialogs.ask_files(self, "Import a region to analyse", _OUTLINES)[:1]:
            self._sketch.set_region(read_region(path, slide.grids[0].box, slide.scanned[:2]))

    @property
    def _sheet(self) -> Sheet:
        if self._workspace.active is None:
            raise Her2Error("Open a slide first.")
        return self._workspace.active

    def _guarded(self, action: Callable[[], None]) -> Callable[[], None]:
        def run() -> None:
            with self._notice.on_error():
                action()

        return run

    def _reload(self) -> None:
        sheets, sheet = self._workspace.sheets, self._workspace.active
        self.slides.clear()
        self.slides.addItems([each.slide.name for each in sheets] or ["No slide is open"])
        self.slides.setEnabled(sheet is not None)
        self.pixel_size.setEnabled(sheet is not None)
        for entry in self._needing_slide:
            entry.setEnabled(sheet is not None)
        self.slides.setCurrentIndex(sheets.index(sheet) if sheet else 0)
        self.pixel_size.setText(f"{sheet.slide.mpp:.4g} µm/px" if sheet and sheet.slide.mpp else "Set pixel size…")
        case = sheet and sheet.case
        self._case.setText("")
        if case:
            self._case.setText(f"Saved as you go, in {case.folder.name}")
            self._case.setToolTip(plain_tip(str(case.folder)))
