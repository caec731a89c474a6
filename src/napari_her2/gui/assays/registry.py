"""The page of each assay that has one of its own."""

from typing import Any

from napari_her2.gui.assays.ihc.page import IhcPage
from napari_her2.gui.assays.ish.page import IshPage
from napari_her2.gui.assays.metastasis.page import NodesPage
from napari_her2.gui.assays.page import Page

PAGES: dict[str, type[Page[Any]]] = {"metastasis": NodesPage, "ihc": IhcPage, "ish": IshPage}
