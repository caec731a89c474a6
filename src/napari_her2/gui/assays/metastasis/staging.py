"""The panel's section for what staging needs from a person."""

from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit, Widget
from qtpy.QtWidgets import QWidget

from napari_her2.assays.metastasis.deposits import Deposit
from napari_her2.assays.metastasis.review import NodeReview
from napari_her2.gui.assays.page import Page
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.controls import column
from napari_her2.guidelines.nodes import Category


class NodesSection(QWidget):
    """Holds the list of nodes, names a whole slide's node, marks it as sentinel, and overrides its category."""

    def __init__(self, workspace: Workspace, page: Page[NodeReview], nodes: QWidget) -> None:
        super().__init__()
        self._workspace, self._page = workspace, page
        self.slide_node = LineEdit(label="Slide's node", tooltip="If all the sections on the slide are of one node")
        self.deposit_node = LineEdit(label="Deposit's node", tooltip="For the deposit chosen in the list")
        self.sentinel = CheckBox(text="Sentinel node")
        categories = [("as measured", ""), *((category.label, category.value) for category in Category)]
        self.category = ComboBox(label="Your category", choices=categories, tooltip="For the whole slide")
        self._form = Container[Widget](widgets=[self.slide_node, self.deposit_node, self.sentinel, self.category])
        self._form.margins = 0, 0, 0, 0
        self.setLayout(column(nodes, self._form.native))
        self.slide_node.native.editingFinished.connect(lambda: self._name(self.slide_node, of_deposit=False))
        self.deposit_node.native.editingFinished.connect(lambda: self._name(self.deposit_node, of_deposit=True))
        self.sentinel.changed.connect(lambda value: page.edit(lambda review: review.set_sentinel(value)))
        self.category.changed.connect(lambda value: page.edit(lambda review: review.set_category(value or None)))
        workspace.changed.connect(self._reload)

    @property
    def _deposit(self) -> Deposit | None:
        current = self._page.queue.current if self._page.queue else None
        return current if isinstance(current, Deposit) else None

    def _name(self, field: LineEdit, of_deposit: bool) -> None:
        if field.native.isModified():
            field.native.setModified(False)
            self._page.edit(lambda review: review.set_node(field.value, self._deposit if of_deposit else None))
            self._workspace.viewport.canvas.setFocus()

    def _reload(self) -> None:
        review = self._page.review
        result, current = review.result if review else None, self._deposit
        self.deposit_node.enabled = current is not None and current.counted
        self.deposit_node.visible = not (result and result.outlined and not result.deposit_nodes)
        self.slide_node.value = (result and result.node) or ""
        self.deposit_node.value = result.deposit_nodes.get(current, "") if result and current else ""
        with self.sentinel.changed.blocked(), self.category.changed.blocked():
            self.sentinel.value = bool(result and result.sentinel)
            self.category.value = (result and result.override) or ""
