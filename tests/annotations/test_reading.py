import gzip
import json
import math
import zipfile

import pytest
import shapely
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from making import square

from napari_her2.annotations.meanings import Meaning
from napari_her2.annotations.qupath import feature, write_geojson
from napari_her2.annotations.reading import read_corrections, read_outlines, read_region
from napari_her2.errors import AnnotationError, UnknownClassError
from napari_her2.geometry.frames import Box, Frame
from napari_her2.geometry.regions import polygons, valid_area

FRAME = Frame(Box(0, 0, 1000, 1000), centre_nm=(2_000_000, -500_000), mpp=0.5)


def asap(*outlines):
    def annotation(group, shape):
        corners = "".join(
            f'<Coordinate Order="{i}" X="{x}" Y="{y}"/>' for i, (x, y) in enumerate(shape.exterior.coords)
        )
        return f'<Annotation Type="Polygon" PartOfGroup="{group}"><Coordinates>{corners}</Coordinates></Annotation>'

    return (
        f"<ASAP_Annotations><Annotations>{''.join(annotation(*o) for o in outlines)}</Annotations></ASAP_Annotations>"
    )


def imagescope(*layers):
    def region(kind, negative, points):
        corners = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        return f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{corners}</Vertices></Region>'

    inner = [
        f'<Annotation Id="{i}" Name="">{"".join(region(*r) for r in layer)}</Annotation>'
        for i, layer in enumerate(layers, 1)
    ]
    return f"<Annotations>{''.join(inner)}</Annotations>"


def qupath(*outlines):
    features = [
        {
            "type": "Feature",
            "geometry": shape.__geo_interface__,
            "properties": {"classification": name and {"name": name}},
        }
        for name, shape in outlines
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


@pytest.fixture
def read(tmp_path):
    def read(text, meanings=None, reader=read_corrections, encoding="utf-8"):
        (tmp_path / "outlines").write_text(text, encoding)
        return reader(tmp_path / "outlines", FRAME, *[meanings] * bool(meanings))

    return read


@pytest.mark.parametrize("group", ["_2", "negative", "normal", "Exclusion"])
@pytest.mark.parametrize("order", [1, -1])
def test_exclusions_are_subtracted_in_either_order(read, group, order):
    text = asap(*[("_0", square(0, 0, 100)), (group, square(20, 20, 10))][::order])
    assert (read(text).tumour.area, read(text).area.area, read(text, reader=read_region).area) == (9900, 10_000, 9900)


def test_tumour_drawn_inside_normal_tissue_is_kept(read):
    assert read(asap(("normal", square(0, 0, 500)), ("Tumor", square(100, 100, 10)))).tumour.area == 100


def test_an_unknown_class_is_asked_about(read):
    text = qupath(("Tumor", square(0, 0, 10)), ("Stroma", square(50, 0, 20)), (None, square(100, 0, 30)))
    with pytest.raises(UnknownClassError) as raised:
        read(text)
    assert raised.value.names == ["Stroma", "unnamed"]
    corrections = read(text, {"stroma": Meaning.NOT_TUMOUR, "unnamed": Meaning.SKIP})
    assert (corrections.tumour.area, corrections.area.area) == (100, 500)


def test_imagescope_ellipses_holes_and_rulers(read):
    ellipse, hole = (2, 0, [(100, 100), (300, 200)]), (1, 1, [(190, 140), (210, 140), (210, 160), (190, 160)])
    corrections = read(imagescope([hole, ellipse], [(4, 0, [(0, 0), (900, 900)]), (3, 0, [(5, 5), (50, 50)])]))
    assert corrections.tumour.area == pytest.approx(math.pi * 100 * 50 - 400, rel=1e-3)
    with pytest.raises(UnknownClassError, match="'layer 1', 'layer 2'"):
        read(imagescope([ellipse], [ellipse]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(read, encoding):
    shape = square(0.5, 0.5, 10)
    for text in (qupath(("Tumor", shape)), asap(("tumor", shape)).replace(".", ",")):
        assert read(text, encoding=encoding).tumour.equals(shape)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ('{"name": "settings"}', "'type' is missing"),
        (asap(("tumor", square(0, 0, 9)))[:-30], "damaged"),
        (asap(("tumor", square(0, 0, 9))).replace("9.0", "inf"), "not a number"),
        (asap(("tumor", square(0, 0, 9))).replace("9.0", "1e308"), "far beyond any slide"),
        (imagescope([(2, 0, [(0, 0), (1e308, 9)])]), "far beyond any slide"),
        (qupath(("Tumor", square(0, 0, 9))).replace("9.0", "9" * 400), "too large"),
        (f"<Annotations>{'<Annotation>' * 30_000}{'</Annotation>' * 30_000}</Annotations>", "inside another"),
        (qupath(("two\nlines" * 900, square(0, 0, 9))), r"\A.{,900}--skip\.\Z"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "damaged"),
        ('<Annotations><Annotation><Region><V X="1" Y="2"/></Region></Annotation></Annotations>', "HALO"),
        ("<svg/>", "another kind"),
        (qupath(("Tumor", shapely.Point(4, 4))), "no outline of an area"),
        (qupath(("Tumor", square(5000, 0, 50))), "belong to another"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(AnnotationError, match=cause):
        read(text)


def test_every_real_file_is_read_or_refused_by_name(real_data):
    folder = real_data / "formats"
    for name, expected in json.loads((folder / "expected.json").read_text())["annotations"].items():
        if expected["format"] == "halo":
            with pytest.raises(AnnotationError, match="HALO"):
                read_outlines(folder / name, FRAME)
            continue
        outlines = [shape for shape in read_outlines(folder / name, FRAME) if shape.region.area]
        if expected["format"] == "asap":
            holes = sum(outline.name == "negative" for outline in outlines)
            assert (len(outlines) - holes, holes) == (expected["polygons"], expected["holes"]), name
        elif "TCGA" in name and expected["format"] == "aperio":  # its freehand lines cross themselves
            assert len(outlines) == expected["polygons"]
        elif "NP391" in name:  # two of its three holes open on to the outside; the file states each area
            assert [o.region.area for o in outlines] == [
                pytest.approx(172_764_736 - 109_652 - 79_695 - 48_707, rel=1e-4)
            ]
        else:
            parts = polygons([outline.region for outline in outlines])
            assert (len(parts), sum(len(part.interiors) for part in parts)) == (
                expected["polygons"],
                expected["holes"],
            ), name


def test_the_negative_pen_excludes_also_from_a_layer_of_its_own(read):
    drawn, negative = (1, 0, [(0, 0), (100, 100)]), (1, 1, [(50, 0), (200, 100)])
    corrections = read(imagescope([drawn], [negative]))
    assert (corrections.tumour.area, corrections.area.area) == (5000, 20_000)


def test_detected_cells_without_a_class_are_not_taken_for_tumour(read):
    with pytest.raises(UnknownClassError, match="unclassified detection"):
        read(qupath((None, square(0, 0, 9))).replace('"classification": null', '"objectType": "cell"'))


places = st.integers(0, 4000).map(lambda quarter: quarter / 4)
scribbles = st.lists(st.tuples(places, places), min_size=3, max_size=9)
overwrites_its_file = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@overwrites_its_file
@given(scribbles, st.tuples(st.integers(0, 99_999), st.integers(0, 99_999)), st.text(min_size=1, max_size=9))
def test_any_exported_outline_reads_back_in_its_place_under_its_name(tmp_path, points, origin, name):
    drawn = valid_area(shapely.Polygon(points))
    assume(drawn.area > 0.1 * drawn.length)
    write_geojson(tmp_path / "a.json", [feature(drawn, origin, name, (0, 0, 0), {}, {})], {})
    (outline,) = read_outlines(tmp_path / "a.json", FRAME._replace(origin=origin))
    assert (outline.name, outline.region.is_valid) == (name.strip(), True)
    assert (outline.region ^ drawn).area <= 0.01 * drawn.length


@overwrites_its_file
@given(scribbles, scribbles)
def test_the_three_formats_agree_on_any_outline_with_an_exclusion(read, first, second):
    outline, hole = shapely.Polygon(first), shapely.Polygon(second)
    assume(not valid_area(hole).contains_properly(valid_area(outline)))
    assume((expected := valid_area(outline) - valid_area(hole)).area > 1)
    named = [("tumor", outline), ("negative", hole)]
    for text in (qupath(*named), asap(*named), imagescope([(0, 0, first + first[:1]), (0, 1, second + second[:1])])):
        assert (read(text).tumour ^ expected).area < 1e-6


def cells(text, *names):
    """Make detected cells of the features of these classes."""
    collection = json.loads(text)
    for properties in (each["properties"] for each in collection["features"]):
        if (properties["classification"] or {}).get("name") in names:
            properties["objectType"] = "cell"
    return json.dumps(collection)


@pytest.mark.parametrize("name", ["Stroma", "DCIS", "Tumor: DCIS", "Possible control", "HER2 3+"])
def test_a_region_asks_about_a_class_as_corrections_do(read, name):
    text = qupath(("Tumor", square(0, 0, 100)), (name, square(50, 0, 100)))
    with pytest.raises(UnknownClassError) as raised:
        read(text, reader=read_region)
    assert raised.value.names == [name]
    areas = [read(text, {name: meaning}, read_region).area for meaning in ("tumour", "not tumour", "skip")]
    assert areas == [15_000, 5000, 10_000]


@pytest.mark.parametrize("name", ["Ignore*", "Necrosis*", "Left out"])
def test_an_ignored_class_is_cut_out_and_says_nothing_of_what_lies_there(read, name):
    text = qupath(("Tumor", square(0, 0, 100)), (name, square(50, 0, 100)))
    assert (read(text, reader=read_region).area, read(text).tumour.area, read(text).area.area) == (5000,) * 3
    with pytest.raises(AnnotationError, match="no region"):
        read(qupath((name, square(0, 0, 100))), reader=read_region)


def test_a_cells_stain_is_not_taken_for_whether_it_is_tumour(read):
    stained = ("Negative", square(10, 10, 5)), ("Positive", square(20, 20, 5))
    in_tumour = cells(qupath(("Tumor", square(0, 0, 100)), *stained), "Negative", "Positive")
    in_search_area = cells(qupath((None, square(0, 0, 100)), stained[0]), "Negative")
    assert [read(in_tumour).tumour.area, *(read(t, reader=read_region).area for t in (in_tumour, in_search_area))] == [
        10_000
    ] * 3
    for text, unknown in ((in_search_area, "unnamed"), (qupath(("Tumor", square(0, 0, 100)), *stained), "Positive")):
        with pytest.raises(UnknownClassError) as raised:
            read(text)
        assert raised.value.names == ["Negative", unknown]


def test_objects_inside_others_are_read(read):
    parent, child = json.loads(qupath((None, square(0, 0, 500)), ("Tumor", square(9, 9, 10))))["features"]
    parent["properties"]["childObjects"] = [child]
    with pytest.raises(UnknownClassError, match="unnamed"):
        read(json.dumps(parent))
    assert read(json.dumps(parent), {"unnamed": "skip"}).tumour.area == 100


def test_compressed_exports_are_read_and_other_archives_are_named(tmp_path):
    text = qupath(("Tumor", square(0, 0, 10)))
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(text.encode()))
    archives = {"a": ["a.geojson", "__MACOSX/._a.geojson"], "two": ["a.geojson", "b.geojson"], "set": ["a.roi"]}
    for name, members in archives.items():
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            for member in members:
                archive.writestr(member, text)
    assert [read_outlines(tmp_path / name, FRAME)[0].region.area for name in ("a.geojson.gz", "a.zip")] == [100, 100]
    (tmp_path / "cut.gz").write_bytes(gzip.compress(text.encode())[:40])
    for name, cause in {"two.zip": "holds 2 files", "set.zip": "ImageJ", "cut.gz": "damaged"}.items():
        with pytest.raises(AnnotationError, match=cause):
            read_outlines(tmp_path / name, FRAME)


def test_a_regions_own_label_comes_before_its_layers_name(read):
    text = imagescope([(1, 0, [(0, 0), (10, 10)]), (1, 0, [(100, 0), (200, 100)])]).replace('Name=""', 'Name="Tumor"')
    labelled = text.replace("<Region ", '<Region  Text="1.2 mm" ', 1).replace(
        "<Region Type", '<Region Text="normal" Type'
    )
    assert (read(labelled).tumour.area, read(labelled).area.area) == (100, 10_100)
    named = asap(("None", square(0, 0, 10))).replace("<Annotation ", '<Annotation Name="normal" ')
    assert read(named).tumour.area == 0


def test_open_strokes_are_joined_end_to_end_or_refused(read):
    ring = shapely.Point(500, 500).buffer(300).exterior.coords
    strokes = [(0, 0, points) for points in (ring[:20], ring[43:], ring[21:43][::-1])]
    assert read(imagescope(strokes)).tumour.area == pytest.approx(math.pi * 300**2, rel=0.01)
    assert read(imagescope([(0, 0, ring[:56])])).tumour.area == pytest.approx(math.pi * 300**2, rel=0.03)
    with pytest.raises(AnnotationError, match="is not closed"):
        read(imagescope(strokes[:1]))


def test_tumour_wholly_inside_an_ignored_part_is_no_region_but_stays_a_deposit(read):
    text = qupath(("Tumor", square(0, 0, 10)), ("Tumor", square(200, 200, 20)), ("Ignore*", square(100, 100, 500)))
    assert (read(text, reader=read_region).area, read(text).tumour.area) == (100, 500)


def ndpa(*marks):
    """Each mark is a title, a colour and what is inside its annotation."""
    states = (
        f'<ndpviewstate><title>{title}</title><annotation type="{"circle" if "radius" in body else "freehand"}" '
        f'color="{colour}">{body}</annotation></ndpviewstate>'
        for title, colour, body in marks
    )
    return f"<annotations>{''.join(states)}</annotations>"


def freehand(corners, closed=1):
    points = (
        f"<point><x>{2_000_000 + 500 * (x - 500)}</x><y>{500 * (y - 500) - 500_000}</y></point>" for x, y in corners
    )
    return f"<closed>{closed}</closed><pointlist>{''.join(points)}</pointlist>"


BOX = [(200, 200), (800, 200), (800, 600), (200, 600)]


def test_ndpa_is_placed_by_the_scans_offset_on_the_glass(read):
    hole = "<x>2000000</x><y>-550000</y><radius>25000</radius>"
    line = freehand([(x, 900) for x in range(0, 900, 30)], closed=0)
    found = read(ndpa(("tumor", "#000000", freehand(BOX)), ("normal", "#000000", hole), ("", "#ff0000", line)))
    assert (found.tumour.bounds, found.lines) == ((200, 200, 800, 600), 1)
    assert found.tumour.area == pytest.approx(240_000 - math.pi * 50**2, rel=1e-4)
    assert not found.tumour.intersects(shapely.Point(500, 400))


def test_ndpa_asks_about_untitled_colours_and_needs_its_own_scan(read, tmp_path):
    with pytest.raises(UnknownClassError, match="colour #00ff00"):
        read(ndpa(("", "#000000", freehand(BOX)), ("", "#00ff00", freehand(BOX))))
    with pytest.raises(AnnotationError, match="only the NDPI file"):
        read_outlines(tmp_path / "outlines", Frame(FRAME.canvas))
