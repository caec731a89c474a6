import pytest
import shapely
from making import square

from napari_her2.assays.open_areas import OpenAreas
from napari_her2.assays.unassessed import Unassessed
from napari_her2.guidelines.quality import Artefact

BLUR, FOLD = Artefact.OUT_OF_FOCUS, Artefact.FOLD


def unassessed(found, cleared=(), tissue_px=1e8, mpp=1.0):
    return Unassessed(1, OpenAreas(mpp, found, cleared), True, tissue_px)


def held(found, **options):
    return [entry.holds_back for entry in unassessed(found, **options).waiting]


@pytest.mark.parametrize(
    ("outline", "expected"),
    [
        (square(0, 0, 128), []),
        (shapely.box(0, 0, 5000, 192), []),
        (square(0, 0, 256), [False]),
        (square(0, 0, 256) | shapely.box(0, 0, 5000, 64), [False]),
        (shapely.box(0, 0, 448, 256), [True]),
        (shapely.Point(0, 0).buffer(225), [True]),
    ],
)
def test_only_what_is_wide_is_listed_and_only_what_could_hide_half_a_millimetre_holds_back(outline, expected):
    assert held({BLUR: outline}) == expected
    assert unassessed({BLUR: outline}).mm2 == pytest.approx(outline.area / 1e6, abs=1e-4)


def test_touching_areas_of_different_artefacts_are_one_entry():
    (entry,) = unassessed({BLUR: shapely.box(0, 0, 900, 128), FOLD: shapely.box(0, 140, 900, 300)}).waiting
    assert (entry.holds_back, entry.cause) == (True, "folded or out of focus")


def test_an_artefact_that_covers_little_of_an_entry_is_not_named():
    (entry,) = unassessed({BLUR: square(0, 0, 900), FOLD: square(900, 0, 64)}).waiting
    assert (entry.cause, entry.bounds[2]) == ("out of focus", 964)


def test_stripes_that_take_much_of_the_tissue_are_one_entry_that_holds_back():
    stripes = shapely.union_all([shapely.box(0, y, 2000, y + 128) for y in range(0, 2000, 320)])
    assert (held({BLUR: stripes}, tissue_px=4e6), held({BLUR: stripes})) == ([True], [])


@pytest.mark.parametrize("mpp", [1.0, None])
def test_a_small_field_that_is_wholly_blurred_holds_back(mpp):
    whole = unassessed({BLUR: square(0, 0, 180)}, tissue_px=180**2, mpp=mpp)
    assert whole.reason().endswith("of its tissue is out of focus; look there yourself.")
    assert whole.mm2 == (mpp and 0.0324)


def test_a_thin_line_is_listed_where_it_touches_a_finding():
    lines = unassessed({FOLD: shapely.box(0, 0, 5000, 64) | shapely.box(0, 900, 5000, 964)})
    (entry,) = lines.held_back_by(lines.meeting([square(100, 80, 50)], 20)).holding_back
    assert entry.bounds == (0, 0, 5000, 64)
    assert not lines.held_back_by(lines.meeting([])).waiting


def test_what_lies_beyond_a_cleared_area_is_still_waiting():
    assert held({BLUR: square(0, 0, 1064)}, cleared=[square(0, 0, 1000)]) == []
    assert held({BLUR: square(0, 0, 1500)}, cleared=[square(0, 0, 1000)]) == [True]


def test_what_lies_outside_the_scope_is_not_listed():
    assert not unassessed({BLUR: square(0, 0, 1000)}).within(square(2000, 0, 1000)).waiting
