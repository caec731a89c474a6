"""The page of each assay that has one of its own, and the assay that the panel offers for each stain."""

from typing import Any

from napari_her2.gui.assays.ihc.page import IhcPage
from napari_her2.gui.assays.ish.page import IshPage
from napari_her2.gui.assays.metastasis.page import NodesPage
from napari_her2.gui.assays.page import Page
from napari_her2.stains.recognition import Stain

PAGES: dict[str, type[Page[Any]]] = {"metastasis": NodesPage, "ihc": IhcPage, "ish": IshPage}
ASSAY_OF_STAIN = {
    Stain.H_AND_E: "metastasis",
    Stain.DAB: "ihc",
    Stain.BRIGHTFIELD_ISH: "ish",
    Stain.FLUORESCENCE: "ish",
}
