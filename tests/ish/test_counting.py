from functools import partial

import cv2
import imagecodecs
import numpy as np
import pytest
import shapely
import tifffile
import vendor_files
from making import empty_slide, held_open, spoil_tile, write_tiff
from PIL import Image
from synthetic.ish import around, draw_field

from napari_her2 import Her2Error, count_signals, load_model, open_case
from napari_her2.assays.ish.nucleus import SkipReason
from napari_her2.guidelines.kits import KITS

CENTRES = [(90 + 130 * (n % 6), 90 + 130 * (n // 6)) for n in range(24)]


@pytest.fixture(scope="module")
def count():
    model = load_model("nuclei", "cpu")
    return lambda *arguments, **options: count_signals(*arguments, model=model, **options)


def saved(path, image):
    Image.fromarray(image).save(path)
    return path


def plain_field(her2, cen17=((-15, 20), (15, 20))):
    """Red, green and blue: 24 equal nuclei with discs of radius 3, or as given, at these offsets."""
    channels = np.zeros((3, 570, 830), np.float32)
    for x, y in CENTRES:
        cv2.circle(channels[2], (x, y), 42, 140, -1)
        for plane, spots in zip(channels, (her2, cen17), strict=False):
            for across, down, *radius in spots:
                cv2.circle(
                    plane, ((x + across) * 16, (y + down) * 16), round(16 * (radius or [3])[0]), 190, -1, shift=4
                )
    noisy = cv2.GaussianBlur(np.dstack(channels), (0, 0), 0.8) + np.random.default_rng(0).normal(14, 2, (570, 830, 3))
    return noisy.clip(0, 255).astype(np.uint8)


THREE = ((-25, -5), (0, -28), (26, -3))


@pytest.mark.parametrize(("seed", "kit"), list(enumerate(KITS)))
def test_every_kit_gives_the_drawn_counts_and_skips_other_cells(count, tmp_path, seed, kit):
    field = draw_field(KITS[kit], around(6, 2), seed, (640, 800), 70, 55)
    result = count(saved(tmp_path / "field.png", field.image), kit=kit)
    pairs = [
        (n, true) for n in result.counted for true in field.nuclei if true.outline.contains(shapely.Point(n.point))
    ]
    assert (result.group, result.status, {true.kind for _, true in pairs}) == (1, "positive", {"tumour"})
    assert np.mean([np.abs(np.subtract(n.counts, (true.her2, true.cen17))) for n, true in pairs]) < 0.3
    assert result.fields[0].nucleus_px == pytest.approx(70, rel=0.15)


def test_a_cluster_is_estimated_against_single_signals(count, tmp_path):
    """Three dots, and a blob of six dots' area. OpenCV draws a disc half a pixel wider than its radius."""
    result = count(saved(tmp_path / "a.png", plain_field([*THREE, (0, 0, 3.5 * 6**0.5 - 0.5)])), kit="dako")
    assert {nucleus.estimated for nucleus in result.counted} == {(True, False)}
    assert (len(result.counted), result.tally.her2_per_nucleus) == (24, pytest.approx(9, abs=1))


def test_a_doublet_counts_as_one(count, tmp_path):
    result = count(saved(tmp_path / "a.png", plain_field([(-24, -10), (14, -20), (23, -20)])), kit="dako")
    assert {nucleus.counts for nucleus in result.counted} == {(2, 2)}


def test_signals_on_any_plane_of_a_deep_stack_are_counted(count, tmp_path):
    planes = np.stack([plain_field([], []), plain_field([]), plain_field(THREE, [])]).astype(np.uint16) * 16
    names = {"axes": "ZCYX", "Channel": {"Name": ["DAPI", "SpectrumGreen", "SpectrumOrange"]}}
    tifffile.imwrite(
        tmp_path / "a.ome.tif", np.moveaxis(planes[..., ::-1], 3, 1), metadata=names, photometric="minisblack"
    )
    assert {nucleus.counts for nucleus in count(tmp_path / "a.ome.tif", kit="pathvysion").counted} == {(3, 2)}


def test_files_of_single_channels_are_one_field(count, tmp_path):
    channels = zip(("TexasRed", "FITC", "DAPI"), cv2.split(plain_field(THREE)), strict=True)
    result = count([saved(tmp_path / f"a_{name}.png", plane) for name, plane in channels], kit="dako")
    assert (len(result.fields), result.tally.her2, result.tally.cen17) == (1, 72, 48)


def test_unnamed_channels_are_asked_for(count, tmp_path):
    tifffile.imwrite(
        tmp_path / "a.ome.tif",
        np.moveaxis(plain_field(THREE), 2, 0),
        metadata={"axes": "CYX"},
        photometric="minisblack",
    )
    with pytest.raises(Her2Error, match="No single channel"):
        count(tmp_path / "a.ome.tif", kit="dako")
    assert count(tmp_path / "a.ome.tif", her2="1", cen17="2").tally.ratio == 1.5


def test_regions_give_the_same_counts_as_the_whole_and_fields_are_pooled(count, tmp_path):
    path, case = saved(tmp_path / "a.png", plain_field(THREE)), tmp_path / "case"
    assert count(path, case, kit="dako", roi=(0, 0, 400, 570)).status == "not_assessable"
    assert count(path, case, kit="dako", roi=(400, 0, 830, 570)).to_json()["her2_total"] == 72
    assert count(saved(tmp_path / "b.png", plain_field(THREE[:1])), case, kit="dako").tally.her2 == 96


@pytest.mark.parametrize(
    "image", [plain_field([]), np.random.default_rng(0).poisson(20, (400, 500, 3)).astype(np.uint8)]
)
def test_a_failed_probe_or_an_empty_field_is_not_negative(count, tmp_path, image):
    facts = count(saved(tmp_path / "a.png", image), kit="dako").to_json()
    assert (facts["status"], facts["nuclei_counted"], facts["her2_total"], facts["ratio"]) == (
        "not_assessable",
        0,
        None,
        None,
    )


def test_an_unreadable_part_is_not_negative(count, tmp_path):
    path = write_tiff(tmp_path / "a.tif", np.tile(plain_field(THREE), (2, 1, 1)), mpp=0.12)
    spoil_tile(path, 8)
    result = count(path, kit="dako")
    assert (result.status, SkipReason.UNREADABLE in result.fields[0].nuclei.values()) == ("not_assessable", True)


def test_what_cannot_be_counted_is_refused_before_a_case_is_made(count, tmp_path, sample):
    fish = saved(tmp_path / "fish.png", plain_field(THREE))
    for image, options, message in (
        (fish, {"kit": "ventana"}, "is a fluorescence image"),
        (fish, {}, "Name the kit"),
        (fish, {"her2": "red", "cen17": "orange"}, "both be read"),
        (fish, {"kit": "dako", "ihc": "4+"}, "not an IHC score"),
        (sample, {"kit": "dako", "mpp": 0.25}, "is a bright-field image"),
        (sample, {"kit": "ventana", "mpp": 0.25}, "looks like H&E"),
        (sample, {"kit": "ventana"}, "too coarse"),
        (empty_slide(tmp_path / "slide.tif", mpp=0.25), {"kit": "ventana"}, "outline a smaller region"),
    ):
        with pytest.raises(Her2Error, match=message):
            count(image, tmp_path / "case", **options)
    assert not (tmp_path / "case").exists()


def test_the_model_predicts_at_the_size_of_any_image():
    model = load_model("nuclei", "cpu")
    found = model.predict(plain_field(THREE)[..., 2].astype(np.uint16) * 200)[model.classes.index("background")] < 0.5
    assert np.mean(found == (plain_field([], [])[..., 2] > 80)) > 0.98


@pytest.mark.parametrize("name", ["fish1", "fish3", "fish4", "dish2", "dish3", "dish5"])
def test_real_fields_nuclei_cover_the_marked_area(count, real_data, name):
    result = count(real_data / f"ish/fields/{name}.jpg", kit="ventana" if "dish" in name else "pathvysion")
    rows, columns = np.asarray(Image.open(real_data / f"ish/fields/{name}_regions.png").convert("L"))[
        ::4, ::4
    ].nonzero()
    found = shapely.union_all([nucleus.outline for nucleus in result.fields[0].nuclei])
    assert shapely.contains_xy(found, 4 * columns + 0.5, 4 * rows + 0.5).mean() >= 0.85


@pytest.fixture(scope="module")
def ten_nuclei():
    return draw_field(KITS["dako"], lambda _: (2, 2), 3, (520, 640), 70, 18).image


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("copy.tif", lambda image: image),
        ("copy.jpg", lambda image: image),
        ("crop.png", lambda image: image[60:, 90:]),
        ("slide.png", lambda image: np.pad(cv2.resize(image, None, fx=0.9, fy=0.9), [(0, 40), (0, 0), (0, 0)])),
        ("small.png", lambda image: cv2.resize(image, None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA)),
    ],
)
def test_a_copy_of_a_field_adds_no_nuclei(count, tmp_path, ten_nuclei, name, change):
    alone = count(saved(tmp_path / "a.png", ten_nuclei), tmp_path / "case", kit="dako")
    both = count(saved(tmp_path / name, change(ten_nuclei)), tmp_path / "case", kit="dako")
    assert 10 <= alone.tally.nuclei <= both.tally.nuclei == both.automatic.nuclei < 20
    assert both.tally.nuclei - alone.tally.nuclei <= (name == "slide.png")  # its caption bar moves the image's edge
    assert (both.status, "are also in another image" in both.verdict.comment) == ("not_assessable", True)


def test_overlapping_fields_count_each_nucleus_once_and_other_fields_add_up(count, tmp_path):
    images = [draw_field(KITS["dako"], around(3, 2), seed, (600, 1000), 70, 60).image for seed in (0, 1)]
    wholes = [saved(tmp_path / f"{n}.png", image) for n, image in enumerate(images)]
    each = [count(path, kit="dako").tally.nuclei for path in wholes]
    halves = [saved(tmp_path / "left.png", images[0][:, :700]), saved(tmp_path / "right.png", images[0][:, 300:])]
    assert count(halves, kit="dako").tally.nuclei == pytest.approx(each[0], abs=1)
    assert count(wholes, kit="dako").tally.nuclei == sum(each)


def test_whoever_ran_the_count_is_its_first_observer(count, tmp_path, ten_nuclei, monkeypatch):
    monkeypatch.setenv("NAPARI_HER2_AUTHOR", "Jane Smith")
    nucleus = count(saved(tmp_path / "a.png", ten_nuclei), tmp_path / "case", kit="dako").counted[0]
    monkeypatch.setenv("NAPARI_HER2_AUTHOR", "Bob")
    review = open_case(tmp_path / "case").ish_review()
    with pytest.raises(Her2Error, match="first observer"):
        review.count_again(nucleus, (2, 2), "Smith, Jane")
    review.count_again(nucleus, (2, 2), "Bob")
    assert len(review.result.second) == 1


@pytest.mark.parametrize("write", [vendor_files.ndpi, partial(vendor_files.dicom, mpp=0.16)])
def test_signals_on_any_focal_plane_of_a_scanners_file_are_counted(count, tmp_path, write):
    planes = [plain_field(spots) for spots in (THREE[:2], THREE[2:], ((-10, 0), (10, 0)))]
    result = count(write(tmp_path / "a.ndpi", planes), kit="dako")
    assert (result.tally.her2_per_nucleus, result.status) == (5, "positive")
    assert not held_open(tmp_path)


@pytest.mark.parametrize(
    ("her2", "planes", "status"), [(2, 1, "negative"), (2, 5, "not_assessable"), (5, 5, "positive")]
)
def test_one_plane_of_several_gives_no_negative(count, tmp_path, her2, planes, status):
    tiles = vendor_files.tiles_of(
        np.pad(plain_field([*THREE, (-10, 0), (10, 0)][:her2]), [(0, 198), (0, 194), (0, 0)], constant_values=14), 256
    )
    encoded = {y // 256 * 4 + x // 256: imagecodecs.png_encode(tile) for (x, y), tile in tiles.items()}
    result = count(vendor_files.mirax(tmp_path / "a.mrxs", encoded, (), planes), kit="dako")
    assert result.status == status
    assert ("one of its 5 focal planes" in " ".join(result.lines())) == (planes > 1)


def test_one_scan_of_several_gives_no_negative(count, tmp_path):
    result = count(
        vendor_files.czi(tmp_path / "a.czi", [(plain_field(THREE[:2]), {"S": s}) for s in (0, 1)]), kit="dako"
    )
    assert (result.status, "2 scans" in result.verdict.comment) == ("not_assessable", True)
