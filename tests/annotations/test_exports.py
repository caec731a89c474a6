import json

import numpy as np
import pytest
import shapely
import vendor_files
from making import bar, empty_slide, quadrants, record_run, reviewed_slide, square

from napari_her2 import open_case, open_slide
from napari_her2.annotations.qupath import feature
from napari_her2.geometry.regions import polygons


def exported(case, folder):
    (path,) = case.export(folder, masks=False)
    return path, json.loads(path.read_text(), parse_constant=pytest.fail)["features"]


def test_geojson_is_as_qupath_wants_it_and_reads_back(tmp_path):
    ring = square(100, 100, 900) - square(300, 300, 200)
    case, *_ = reviewed_slide(tmp_path, [(ring, 0.99), (bar(3000, 100, 90), 0.7)])
    path, features = exported(case, tmp_path / "out")
    assert "null" not in path.read_text()
    assert [sorted(f["properties"]["classification"]) for f in features] == [["color", "name"]] * 2
    assert [f["properties"]["classification"]["name"] for f in features] == ["Tumor", "Candidate"]
    assert features[0]["properties"]["metadata"]["status"] == "provisional"
    other, slide = open_case(tmp_path / "other", create=True), open_slide(tmp_path / "slide.tif")
    other.annotate(slide, path)
    assert [deposit.outline.equals(ring) for deposit in other.review(slide).result.finds] == [True]


@pytest.mark.parametrize(
    ("region", "area"),
    [
        (shapely.box(0, 0, 500, 1), 500),
        (square(0, 0, 9) | square(9, 9, 9), 162),
        (shapely.Polygon([(0, 0), (8, 8), (8, 0), (0, 8)]), 32),
    ],
    ids=["line", "corner", "bow tie"],
)
def test_awkward_shapes_are_exported_valid(region, area):
    shape = shapely.geometry.shape(feature(region, (0, 0), "Tumor", (0, 0, 0), {}, {})["geometry"])
    assert (shape.is_valid, shape.area) == (True, area)


def test_qupaths_coordinates_start_at_the_scanned_part(tmp_path):
    slide = open_slide(vendor_files.leica(tmp_path / "a.scn", quadrants(), 600, 800))
    case = open_case(tmp_path / "case", create=True)
    (tmp_path / "in.geojson").write_text(shapely.to_geojson(square(0, 0, 512)))
    case.annotate(slide, tmp_path / "in.geojson", assay="metastasis")
    assert case.review(slide).result.deposits[0].bounds == slide.bounds
    assert shapely.geometry.shape(exported(case, tmp_path / "out")[1][0]["geometry"]).bounds == (0, 0, 512, 512)


def test_the_mask_is_a_calibrated_pyramid_that_lines_up_at_every_level(tmp_path):
    case, slide = (
        open_case(tmp_path / "case", create=True),
        open_slide(empty_slide(tmp_path / "a.tif", 3000, 2000, 0.25)),
    )
    findings = [(square(496, 1008, 32), 0.99), (square(1024, 0, 1200), 0.99), (square(2500, 1500, 99), 0.7)]
    record_run(case, slide, findings, gaps=square(0, 0, 64))
    mask = open_slide(*case.export(tmp_path / "out", geojson=False))
    assert (mask.format, mask.mpp, mask.downsamples) == ("OME-TIFF", 0.25, [1, 2, 4, 8])
    expected = np.zeros((2000, 3000), np.uint8)
    expected[1008:1040, 496:528], expected[:1200, 1024:2224], expected[:64, :64] = 1, 1, 2
    for level, step in zip(mask.levels, (1, 2, 4, 8), strict=True):
        np.testing.assert_array_equal(level[..., 0], expected[::step, ::step])


def test_slides_of_one_name_get_files_of_their_own(tmp_path):
    case = open_case(tmp_path / "case", create=True)
    for width in (1000, 2000):
        (tmp_path / str(width)).mkdir()
        record_run(case, open_slide(empty_slide(tmp_path / str(width) / "a.tif", width)), [])
    assert len(set(case.export(tmp_path / "out", masks=False))) == 2


def test_real_holes_survive_a_round_trip(tmp_path, real_data):
    source = real_data / "formats" / "annotations" / "qupath" / "polygon_many_holes.geojson"
    case, slide = open_case(tmp_path / "case", create=True), open_slide(empty_slide(tmp_path / "a.tif"))
    case.annotate(slide, source)
    features = [f for f in exported(case, tmp_path / "out")[1] if f["properties"]["classification"]["name"] == "Tumor"]
    parts = polygons([shapely.geometry.shape(f["geometry"]) for f in features])
    assert (len(parts), sum(len(part.interiors) for part in parts)) == (3, 26)
    assert shapely.area(parts).sum() == pytest.approx(shapely.from_geojson(source.read_text()).area, rel=1e-5)
