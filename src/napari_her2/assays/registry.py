"""The assays that there are, in the order in which they are shown."""

import re
from typing import Any

from napari_her2.assays.base import Assay
from napari_her2.assays.ihc.assay import Ihc
from napari_her2.assays.ish.assay import Ish
from napari_her2.assays.metastasis.assay import Metastasis
from napari_her2.errors import UnknownAssayError

ASSAYS: dict[str, Assay[Any]] = {assay.name: assay for assay in (Metastasis(), Ihc(), Ish())}


def find_assay(name: str) -> Assay[Any]:
    """The assay of this name, in any of its usual spellings."""
    plain = re.sub(r"[\W_]", "", name.casefold())
    for assay in ASSAYS.values():
        if name == assay.name or (plain and re.fullmatch(f"{assay.name}|{assay.spellings}", plain)):
            return assay
    raise UnknownAssayError(f"'{name}' is not an assay: give {', '.join(ASSAYS)}.")


def assay_of_unassigned() -> Assay[Any]:
    """The one in which slides wait until an assay has been tried on them."""
    return next(assay for assay in ASSAYS.values() if assay.holds_unassigned)
