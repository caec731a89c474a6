"""The panel's section that opens slides and cases, and says which are shown."""

from qtpy.QtWidgets import QSizePolicy

from napari_her2.gui.panel.menu import CaseMenu
from napari_her2.gui.panel.opening import Opener
from napari_her2.gui.viewer.drawing import DrawingSurface
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.controls import Notice, button, choice, column, plain_tip, row, text_label


class FilesSection(Opener):
    """Names the slide and the case, beside the buttons that open others."""

    def __init__(self, workspace: Workspace, drawing: DrawingSurface, notice: Notice) -> None:
        super().__init__(workspace, notice)
        self.slides = choice({})
        self.slides.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.slides.activated.connect(self._show_slide)
        self.pixel_size = button("", self.ask_pixel_size, "The size of a pixel; click to set it")
        self._case = text_label()
        self.menu = CaseMenu(self, workspace, drawing, notice)
        more = button("Case and files", lambda: None)
        more.setMenu(self.menu)
        choose = button("Open slide…", lambda: self.open_paths(self.ask_slides("Open slides")))
        names = row(self.slides, self.pixel_size)
        names.setStretch(0, 1)
        self.setLayout(column(row(choose, more), names, self._case))
        workspace.changed.connect(self._reload)

    def _show_slide(self, index: int) -> None:
        self._notice.say("")
        self._workspace.activate(self._workspace.views[index])

    def _reload(self) -> None:
        views, view = self._workspace.views, self._workspace.active
        self.slides.clear()
        self.slides.addItems([each.slide.name for each in views] or ["No slide is open"])
        self.slides.setEnabled(view is not None)
        self.pixel_size.setEnabled(view is not None)
        self.slides.setCurrentIndex(views.index(view) if view else 0)
        self.pixel_size.setText(f"{view.slide.mpp:.4g} µm/px" if view and view.slide.mpp else "Set pixel size…")
        case = view and view.case
        self._case.setText("")
        if case:
            count = len(case.slides)
            self._case.setText(f"Case {case.folder.name}: {count} slide{'s' * (count != 1)}, saved")
            self._case.setToolTip(plain_tip(f"Every change is saved at once, in {case.folder}"))
