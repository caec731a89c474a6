"""The choice of an ISH kit, which is never guessed."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QSizePolicy

from napari_her2.errors import KitError
from napari_her2.gui.samples import kit_of_sample
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets import dialogs
from napari_her2.gui.widgets.controls import select
from napari_her2.guidelines.kits import KITS, Kit, choose_kit
from napari_her2.slides.monochrome import is_lone_channel
from napari_her2.slides.slide import Slide

_OTHER = "Other colours or channels"
_TOGETHER = "Open a field's files together, with 'Case and files > Open one file per channel'."


class KitChoice(QComboBox):
    """Only a kit that the person chose carries over to another case, never that of a sample or a stored case."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._chosen: str | None = None
        self._shown: object = None
        self.addItem("ISH kit…")
        for kit in KITS.values():
            self.addItem(f"{kit.name}: HER2 {kit.her2}", kit.name)
            self.setItemData(self.count() - 1, kit.label, Qt.ItemDataRole.ToolTipRole)
        self.addItem(_OTHER, _OTHER)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.activated.connect(lambda: self.follow(self.currentData()))
        workspace.changed.connect(self._reload)

    def require(self, slide: Slide) -> Kit:
        """Asks unless the kit shown is for this kind of image."""
        if is_lone_channel(slide):
            question = f"{slide.name} seems to hold one dye alone. {_TOGETHER} Count it as a whole field all the same?"
            if not (slide.is_rgb and dialogs.confirm(self, "One dye", question)):
                raise KitError(f"{slide.name} lacks channels, so nothing was counted. {_TOGETHER}")
        fitting = {name: kit for name, kit in KITS.items() if kit.brightfield != slide.is_fluorescence}
        names = [*fitting, _OTHER]
        if self.currentData() not in names:
            question = "Which kit was used? With the colours the wrong way round, the result would be too."
            options = [*(kit.label for kit in fitting.values()), _OTHER]
            if not (number := dialogs.ask_choice(self, "ISH kit", question, "Kit", options)):
                raise KitError("Nothing was counted, as no kit was chosen.")
            self.follow(names[number - 1])
        if self.currentData() in fitting:
            return fitting[self.currentData()]
        probes = dialogs.ask_probes(self, slide.stated_channels if slide.is_fluorescence else ["black", "red"])
        return choose_kit(None, *probes)

    def follow(self, name: str | None) -> None:
        """Take up the person's choice."""
        self._chosen = name
        select(self, name)

    def _reload(self) -> None:
        view, summary = self._workspace.active, self._workspace.summary
        if view is not None and view is not self._shown:
            fields = summary.ish.fields if summary and summary.ish else ()
            own = [field.kit for field in fields if field.slide.id == view.slide_id]
            known = [*own, kit_of_sample(view.slide.path), *(field.kit for field in fields)]
            name = next(filter(None, known), None)
            select(self, self._chosen if name is None else name if name in KITS else _OTHER)
        self._shown = view
