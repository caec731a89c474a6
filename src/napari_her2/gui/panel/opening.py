"""Opening slides and cases, with the questions that this can need."""

from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import Her2Error, SlideError, SlideMovedError
from napari_her2.gui.paths import case_folder, is_ours
from napari_her2.gui.viewer.layers import SlideSource
from napari_her2.gui.viewer.slide_view import SlideView
from napari_her2.gui.viewer.workspace import SHOWN, Workspace
from napari_her2.gui.widgets import dialogs
from napari_her2.gui.widgets.controls import Notice
from napari_her2.results.case import Case, open_case
from napari_her2.slides.display import Display
from napari_her2.slides.fields import find_fields, possible_fields
from napari_her2.slides.opening import SLIDE_EXTENSIONS, open_slide
from napari_her2.slides.slide import Slide

_SLIDES = f"Slides ({' '.join('*' + extension for extension in SLIDE_EXTENSIONS)});;All files (*)"
_SEPARATE = (
    "These slides are separate cases. If they are one patient's, choose "
    "'Case and files > Put all open slides in this case'."
)


class Opener(QWidget):
    """Opens what it is given in the workspace, and reports what goes wrong in the notice."""

    def __init__(self, workspace: Workspace, notice: Notice) -> None:
        super().__init__()
        self._workspace, self._notice = workspace, notice

    def open_dropped(self, names: list[str], as_channels: bool) -> bool:
        """Open what is ours among files dropped or chosen in napari's menu; False leaves them to napari."""
        paths = [Path(name) for name in names]
        if not all(map(is_ours, paths)):
            return False
        if as_channels:
            self.open_channels(paths)
        else:
            self.open_paths(paths)
        return True

    def open_channels(self, paths: list[Path]) -> None:
        """Open several files as the channels of one image."""
        with self._notice.on_error():
            self._open(open_slide(paths))

    def open_paths(self, paths: list[Path], case: Case | None = None) -> None:
        """Open slides and cases. Slides that follow a case join it; one that fails does not stop the rest."""
        problems, slides = [], []
        self._notice.say("")
        groups, notes = find_fields(paths)
        for files in self._joined_by_asking(groups):
            try:
                if folder := case_folder(files[0]):
                    problems += self._open_case(opened := open_case(folder))
                    case = opened
                else:
                    slides += [self._open(open_slide(files), case)]
            except Her2Error as error:
                problems.append(str(error))
        if not problems and any(not view.shares_case(slides[0]) for view in slides[1:]):
            problems = [_SEPARATE]
        if problems or notes:
            self._notice.say(" ".join([*notes, *problems]))

    def ask_slides(self, title: str) -> list[Path]:
        """Ask for slides' files, starting in the folder of the one shown."""
        view = self._workspace.active
        return dialogs.ask_files(self, title, _SLIDES, view.slide.path.parent if view else None)

    def ask_pixel_size(self) -> bool:
        """Ask for the pixel size of the slide shown. Returns whether it then has one."""
        view = self._workspace.active
        if view is not None and (mpp := dialogs.ask_pixel_size(self, view.slide)) is not None:
            with self._notice.on_error():
                view.require_idle()
                self._workspace.set_mpp(view, mpp)
        return view is not None and view.slide.mpp is not None

    def _joined_by_asking(self, groups: list[list[Path]]) -> list[list[Path]]:
        """Ask about files that look like the channels of one field. Without an answer they are not opened."""
        for files in possible_fields([group[0] for group in groups if not group[1:]]):
            names = ", ".join(path.name for path in files)
            question = f"Each of these holds one dye alone: {names}. Are they the channels of one field?"
            options = ["The channels of one field", "Separate images"]
            if (answer := dialogs.ask_choice(self, "Channels", question, "They are", options)) != len(options):
                groups = [group for group in groups if group[0] not in files] + [files] * bool(answer)
        return groups

    def _open(self, slide: Slide, case: Case | None = None) -> SlideView:
        return self._workspace.open(SlideSource(Display(slide), case))

    def _open_case(self, case: Case) -> list[str]:
        problems, shown, views = [], case.database.bookmark(SHOWN), {}
        for record in case.slides:
            if record.is_placeholder:
                question = f"{record.name} could not be opened, so the case is incomplete. Take it out of the case?"
                if dialogs.confirm(self, "Slide not analysed", question):
                    case.remove_slide(record)
                continue
            try:
                views[record.id] = self._open(self._locate(record), case)
            except SlideError as error:
                problems.append(f"{error} Its results still count.")
        if views:
            self._workspace.activate(view := views.get(shown) or next(iter(views.values())))
            if view.queue and (current := view.queue.current):
                self._workspace.look_at(current.bounds)
        return problems if case.slides else [f"The case {case.folder.name} has no slides."]

    def _locate(self, record: SlideRecord) -> Slide:
        try:
            return record.open()
        except SlideMovedError:
            if not (paths := self.ask_slides(f"Where is {record.name} now?")):
                raise
        return record.calibrated(open_slide(paths))
