"""The list of a slide's nodes, their outlines on the slide, and the tools that correct them."""

from collections.abc import Callable

import shapely
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QTransform
from qtpy.QtWidgets import QLineEdit, QListView, QWidget

from napari_her2.assays.metastasis.exchange import NODE_COLOUR
from napari_her2.assays.metastasis.nodes import Node
from napari_her2.assays.metastasis.review import NodeReview
from napari_her2.geometry.regions import Point
from napari_her2.gui.assays.page import Page
from napari_her2.gui.viewer.drawing import DrawingSurface
from napari_her2.gui.viewer.painting import paint_label, paint_outlines
from napari_her2.gui.viewer.tools import Tool
from napari_her2.gui.viewer.workspace import Workspace
from napari_her2.gui.widgets.controls import button, choice, column, row, select
from napari_her2.gui.widgets.listing import Listing
from napari_her2.guidelines.nodes import Extension

NODE_TOOLS = (Tool.NODE, Tool.SPLIT_NODE, Tool.MERGE_NODES)
_CONFIRM_HINT = (
    "The outlines are right, and each section without a name is a node of its own, on no other slide of this case"
)


class NodeList(QWidget):
    """Chooses a node, to name it, remove it, or state its extranodal extension or its number of cells."""

    def __init__(self, workspace: Workspace, drawing: DrawingSurface, page: Page[NodeReview]) -> None:
        super().__init__()
        self._workspace, self._drawing, self._page = workspace, drawing, page
        self._chosen: tuple[NodeReview | None, Point] | None = None
        self.list = QListView(spacing=2)
        self._model = Listing[Node](self.list, _texts, self._go_to)
        self.name = QLineEdit(placeholderText="Name of the chosen node")
        self.name.setToolTip("Give sections of one node the same name, on whichever slides they lie")
        self.extension = choice({"Extension: not stated": None} | {f"Extension: {e}": e.value for e in Extension})
        self.extension.setToolTip("Extranodal extension of the chosen node")
        self.cells = choice({"Cells: as estimated": None, "Cells: 200 or fewer": "itc", "Cells: over 200": "micro"})
        self.cells.setToolTip("Your own count of the tumour cells in the chosen node")
        self.remove = button("Remove", lambda: self._edit(NodeReview.remove_node), "The chosen section is no node")
        self.confirm = button("Confirm these nodes", self._confirm, _CONFIRM_HINT)
        for widget in (self.extension, self.cells):
            widget.setMinimumWidth(100)  # or their longest entries would widen the panel
        tools = row(*(page.tools[tool] for tool in NODE_TOOLS), self.remove)
        self.setLayout(column(self.list, tools, row(self.extension, self.cells), row(self.name, self.confirm)))
        self.name.editingFinished.connect(self._rename)
        self.extension.activated.connect(
            lambda: self._edit(lambda review, node: review.set_extension(node, self.extension.currentData()))
        )
        self.cells.activated.connect(
            lambda index: self._edit(lambda review, node: review.set_over_200_cells(node, (None, False, True)[index]))
        )
        drawing.drawings.append(self._paint)
        drawing.clicked.connect(self._choose)
        workspace.changed.connect(self._reload)

    @property
    def chosen(self) -> Node | None:
        """The node that was last clicked, or the slide's only one."""
        nodes = self._nodes
        if self._chosen and self._chosen[0] is self._page.review and nodes[1:]:
            point = shapely.Point(self._chosen[1])
            return next((node for node in nodes if node.outline.intersects(point)), None)
        return nodes[0] if len(nodes) == 1 else None

    def draw(self, review: NodeReview, tool: Tool, shape: shapely.Geometry) -> None:
        """Act on what one of `NODE_TOOLS` has drawn."""
        if tool is Tool.NODE:
            review.add_node(shape)
        elif tool is Tool.SPLIT_NODE:
            review.split_node(shape)
        else:
            review.merge_nodes([node for node in review.result.nodes if node.outline.intersects(shape)])

    @property
    def _nodes(self) -> tuple[Node, ...]:
        view, review = self._page.view, self._page.review
        return review.result.nodes if view and review and not view.running else ()

    def _choose(self, point: Point) -> None:
        self._rename()  # the list and the buttons take no focus, so a click on them does not end the typing
        self._chosen = self._page.review, point
        self._reload()

    def _go_to(self, node: Node) -> None:
        self._choose(node.point)
        self._workspace.look_at(node.bounds, fill=0.8)

    def _confirm(self) -> None:
        self._rename()
        self._page.edit(NodeReview.confirm_nodes)

    def _edit(self, action: Callable[[NodeReview, Node], None]) -> None:
        if node := self.chosen:
            self._page.edit(lambda review: action(review, node))

    def _rename(self) -> None:
        if self.name.isModified():
            self.name.setModified(False)
            self._edit(lambda review, node: review.name_node(node, self.name.text()))
            self._workspace.viewport.canvas.setFocus()

    def _paint(self, painter: QPainter, to_screen: QTransform) -> None:
        chosen = self.chosen if self.isVisible() else None
        for node in self._nodes:
            style = Qt.PenStyle.SolidLine if node.confirmed else Qt.PenStyle.DashLine
            paint_outlines(
                painter, to_screen, [node.outline], style, QColor(*NODE_COLOUR), 3 if node is chosen else 1.5
            )
            top = min(shapely.get_coordinates(node.outline).tolist(), key=lambda corner: corner[1])
            paint_label(painter, to_screen.map(QPointF(*top)) + QPointF(0, -3), node.title)

    def _reload(self) -> None:
        chosen = self.chosen
        self._model.show(self._nodes, chosen)
        self.list.doItemsLayout()  # a row may have gained a line
        for widget in (self.name, self.extension, self.cells, self.remove):
            widget.setEnabled(chosen is not None)
        self.confirm.setEnabled(bool(self._nodes))
        self.name.setText((chosen and chosen.section.facts.name) or "")
        select(self.extension, chosen.extension if chosen else None)
        select(self.cells, chosen.by_cells if chosen else None)
        self._drawing.update()


def _texts(node: Node) -> list[str]:
    first, *details = node.findings()
    state = "✓ confirmed" if node.confirmed else "not confirmed"
    return [f"N{node.title[1:]}: {first}\n" + "\n".join([*details, state])]
