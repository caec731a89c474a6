"""The tools that draw on the canvas."""

from enum import Enum
from typing import Literal


class Tool(Enum):
    """Each has its button's text, its key, the gesture that it takes, and a hint."""

    MOVE = ("Move", "Escape", "none", "Drag to move the slide; with any other tool, hold Space")
    REGION = ("Region", "G", "lasso", "Draw round the area to analyse")

    BRUSH = ("Brush", "B", "brush", "Paint tumour")
    ERASER = ("Eraser", "E", "brush", "Rub tumour out")
    LASSO_ADD = ("Lasso +", "L", "lasso", "Draw round tumour")
    LASSO_REMOVE = ("Lasso −", "Shift-L", "lasso", "Draw round what is not tumour")
    DELETE = ("Delete", "D", "click", "Click a deposit to reject all of it")
    CHECKED = ("Checked", "C", "lasso", "Draw round an area whose mask is right as it stands")
    NODE = ("Outline", "O", "lasso", "Draw round a node, to add it or to correct its outline")
    SPLIT_NODE = ("Split", "S", "line", "Draw a line right across a node, to make two of it")
    MERGE_NODES = ("Merge", "M", "line", "Draw a line from one section of a node into another")

    INVASIVE = ("Invasive", "I", "lasso", "Draw round invasive tumour; then nothing outside your outlines counts")
    EXCLUDE = ("Exclude", "X", "lasso", "Draw round what must not count, such as in-situ carcinoma")
    RELABEL = ("Brush", "B", "brush", "Paint the class chosen below")

    HER2 = ("HER2 ±", "1", "click", "Click to add a HER2 signal, or on its mark to remove it")
    CEN17 = ("CEN17 ±", "2", "click", "Click to add a CEN17 signal, or on its mark to remove it")
    NUCLEUS = ("Draw", "D", "lasso", "Draw round a nucleus")
    SPLIT = ("Split", "S", "line", "Draw a line across a nucleus")
    MERGE = ("Merge", "M", "line", "Draw a line from one part of a nucleus into the other")

    def __init__(
        self, text: str, key: str, gesture: Literal["none", "click", "line", "lasso", "brush"], hint: str
    ) -> None:
        self.text, self.key, self.gesture, self.hint = text, key, gesture, hint
        self.is_brush = gesture == "brush"
