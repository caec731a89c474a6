"""The choice of an ISH kit, which is never guessed."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QSizePolicy

from napari_her2.errors import KitError
from napari_her2.gui import dialogs
from napari_her2.guidelines.kits import KITS, Kit, choose_kit
from napari_her2.slides.slide import Slide


class KitChoice(QComboBox):
    def __init__(self) -> None:
        super().__init__()
        self._kits: list[Kit | None] = [None, *KITS.values(), None]
        self.addItems(["ISH kit…", *(kit.label for kit in KITS.values()), "Other colours or channels"])
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.view().setMinimumWidth(330)

    def follow(self, name: str | None) -> None:
        """Show the kit that a case was counted with."""
        if name in KITS:
            self.setCurrentIndex(self._kits.index(KITS[name]))

    def require(self, slide: Slide) -> Kit:
        if self.currentIndex() == 0:
            options = [self.itemText(index) for index in range(1, self.count())]
            question = "Which kit was used? With the colours the wrong way round, the result would be too."
            self.setCurrentIndex(dialogs.ask_choice(self, "ISH kit", question, "Kit", options))
        if self.currentIndex() == 0:
            raise KitError("Choose the kit first.")
        if kit := self._kits[self.currentIndex()]:
            return kit
        return choose_kit(
            None,
            *dialogs.ask_probes(self, slide.stated_channels if slide.is_fluorescence else ["black", "red"]),
        )
