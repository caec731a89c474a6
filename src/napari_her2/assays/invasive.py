"""The area of invasive tumour, which only a person can give."""

from collections.abc import Iterable
from typing import Any

import shapely

from napari_her2.cases.edits import Edit, Placed
from napari_her2.cases.slides import SlideRecord
from napari_her2.geometry.regions import EMPTY, valid_area

INVASIVE, EXCLUDED = "invasive", "excluded"
AREA_EDITS = {INVASIVE: Placed, EXCLUDED: Placed}
INVASIVE_COLOUR = (0, 114, 178)


def area_edit(slide: SlideRecord, region: shapely.Geometry, invasive: bool) -> Edit[Placed]:
    """The edit that marks a region as invasive tumour, or as something that must not count."""
    return Edit(INVASIVE if invasive else EXCLUDED, Placed(), slide.clip(region), slide_id=slide.id)


def invasive_area(slide: SlideRecord, edits: Iterable[Edit[Any]]) -> shapely.Geometry | None:
    """What counts: what was outlined, or everything if nothing was, less what was excluded. None if nothing is drawn.

    The later of two outlines wins where they meet, but an outline around an excluded part keeps that part out.
    """
    drawn = [edit for edit in edits if edit.kind in (INVASIVE, EXCLUDED) and edit.slide_id == slide.id]
    if not drawn:
        return None
    area = EMPTY if any(edit.kind == INVASIVE for edit in drawn) else slide.canvas
    excluded: list[shapely.Geometry] = []
    for edit in drawn:
        if edit.kind == EXCLUDED:
            area = area - edit.area
            excluded.append(edit.area)
        elif edit.area is not None:
            area = (area | edit.area) - shapely.union_all(
                [part for part in excluded if edit.area.contains_properly(part)]
            )
            if edit.outline is not None:  # what an imported file says is not invasive
                area = area - edit.outline
                excluded.append(edit.outline)
    area = valid_area(area)
    shapely.prepare(area)
    return area
