from pathlib import Path

import numpy as np
import pytest
import tifffile
from making import write_tiff
from PIL import Image
from scipy import ndimage
from synthetic.ish import around, draw_field

from napari_her2 import Her2Error, count_signals, load_model, open_case, open_slide
from napari_her2.batch.folder import read_folder
from napari_her2.batch.manifest import read_manifest
from napari_her2.guidelines.kits import KITS
from napari_her2.slides.fields import find_fields, possible_fields
from napari_her2.slides.identity import identify
from napari_her2.slides.monochrome import is_lone_channel
from napari_her2.stains.dyes import dye_colour, probe_named

TINTS = np.array([(0, 0, 1), (0, 1, 0), (1, 0.5, 0)])


@pytest.fixture(scope="module")
def fields():
    return [draw_field(KITS["pathvysion"], around(8, 2), seed, (560, 700), 55, 70).image for seed in range(3)]


@pytest.fixture(scope="module")
def count():
    model = load_model("nuclei", "cpu")
    return lambda *arguments, **options: count_signals(*arguments, model=model, **options)


def saved(path, image):
    path.parent.mkdir(exist_ok=True, parents=True)
    Image.fromarray(np.ascontiguousarray(image, np.uint8)).save(path, quality=92)
    return path


def channel_files(folder, names, image, tinted=True):
    """The counterstain, the green probe and the orange one."""
    planes = np.moveaxis(image[..., ::-1], 2, 0)
    pictures = [plane[..., None] * tint for plane, tint in zip(planes, TINTS, strict=True)] if tinted else planes
    return [saved(folder / f"{name}.jpg", picture) for name, picture in zip(names, pictures, strict=True)]


@pytest.mark.parametrize(
    ("pattern", "marks"),
    [
        ("f{n}_{}", "DAPI,SpGr,SpOr"),
        ("f{n}_{}", "dapi,spg,spo"),
        ("f{n} {}", "Hoechst 33342,Sp. Green,Sp. Orange"),
        ("f{n}-{}", "DAPI,SpectrumGreen,SpRed"),
        ("f{n}.{}", "DAPI,ZyGreen,ZyOrange"),
        ("Fred{n}{}", "DAPI,SpGr,TxRed"),
        ("{}_Greenwood scored {n}", "DAPI,FITC,TexasRed"),
        ("HER2 {n}_{}_63x", "Blue,Green,Red"),
        ("f{n}_{}", "B,G,O"),
        ("slide_B_c{n}_{}", "w1DAPI,w2FITC,w3Cy3"),
        ("img{n}-{}", "DAPI 2 (387),FITC 2 (485),TRITC 2 (560)"),
        ("f{n}_{}", "405,488nm,AF555"),
        ("f{n}_{}", "DAPI,CEP17_SpGr,HER2_SpOr"),
        ("img_50{n}_{}", "DAPI,FITC,Orange"),
        ("c{n}/{}", "DAPI,FITC,Cy3"),
        ("{}/f{n}", "DAPI,FITC,Orange"),
        ("{0}/f{n}_{0}", "DAPI,FITC,Orange"),
    ],
)
def test_channel_files_are_joined_and_their_colours_known(tmp_path, fields, pattern, marks):
    names = [[pattern.format(mark, n=n) for mark in marks.split(",")] for n in (1, 2)]
    groups = [channel_files(tmp_path, *each) for each in zip(names, fields, strict=False)]
    assert find_fields([*groups[0], *groups[1]]) == (groups, [])
    assert list(map(dye_colour, open_slide(groups[0]).channels)) == ["blue", "green", "red"]


@pytest.mark.parametrize(
    "names", ["a_ch00 a_ch01 a_ch02", "a_c1 a_c2 a_c3", "a_C001T1 a_C002T1 a_C003T1", "C1-a C2-a C3-a"]
)
def test_numbered_channels_are_joined_in_the_order_of_their_numbers(tmp_path, fields, names):
    files = channel_files(tmp_path, names.split(), fields[0], tinted=False)
    assert find_fields(files[::-1]).groups == [files]


def test_channels_may_bear_the_names_of_the_probes(tmp_path, fields):
    files = channel_files(tmp_path / "A" / "FISH", ["f_DAPI", "f_CEP17", "f_HER2"], fields[0])
    assert [(e.assay, set(e.paths)) for e in read_folder(tmp_path, {"kit": "dako"}).entries] == [("ish", set(files))]
    assert list(map(probe_named, open_slide(files).channels)) == [None, "CEN17", "HER2"]


@pytest.mark.parametrize("kit", ["pathvysion", "zytolight"])
def test_a_probes_name_says_which_it_is_under_any_kit(count, tmp_path, fields, kit):
    files = channel_files(tmp_path, ["f_DAPI", "f_CEP17", "f_HER2"], fields[0], tinted=False)
    assert count(files, kit=kit).group == 1


def test_a_kit_that_contradicts_the_probes_names_is_refused(count, tmp_path, fields):
    files = channel_files(tmp_path, ["f_DAPI", "f_CEP17_SpGr", "f_HER2_SpOr"], fields[0])
    assert count(files, kit="pathvysion").group == 1
    with pytest.raises(Her2Error, match="name the one of HER2"):
        count(files, kit="zytolight")


@pytest.mark.parametrize(
    "names",
    [
        "field_1 field_2 field_3",
        "slide_B slide_G slide_R",
        "a_c1 a_c2 a_c3",
        "IMG_405 IMG_488 IMG_647",
        "a_scored a_Fred a_Greenwood",
        "Green_1 Gold_1 Blue_1",
        "a_HER2 a_CEP17 a_ERBB2",
    ],
)
def test_colour_fields_are_not_joined(tmp_path, fields, names):
    files = [saved(tmp_path / f"{name}.jpg", field) for name, field in zip(names.split(), fields, strict=True)]
    assert (find_fields(files), possible_fields(files)) == (([[file] for file in files], []), [])


def test_a_colour_field_with_faint_signals_is_a_whole_field(tmp_path, fields):
    assert not is_lone_channel(open_slide(saved(tmp_path / "a.jpg", fields[0] * [0.35, 0.35, 1])))


def test_sections_named_after_their_inks_are_not_joined(tmp_path, benign_pixels):
    files = [saved(tmp_path / f"node_{ink}.jpg", benign_pixels) for ink in ("blue", "green", "red")]
    assert find_fields(files).groups == [[file] for file in files]


def test_channels_of_different_fields_are_not_joined():
    files = [Path(f"{name}.tif") for name in ("c1_DAPI", "c1_FITC", "c2_TRITC")]
    assert find_fields(files).groups == [files[:2], files[2:]]


@pytest.mark.parametrize(
    ("name", "colour"),
    {"SpAqua": "cyan", "DEAC": "cyan", "SpGold": "yellow", "Red": "red", "Brightfield": None, "470": None}.items(),
)
def test_the_colour_of_a_name(name, colour):
    assert dye_colour(name) == colour


@pytest.mark.parametrize("name", ["f1", "f1_Merge", "f1_DAPI+FITC+SpOr", "merged/f1"])
def test_a_merged_picture_is_named_and_left_out(tmp_path, fields, name):
    files = channel_files(tmp_path, ["f1_DAPI", "f1_FITC", "f1_SpOr"], fields[0])
    merged, other = saved(tmp_path / f"{name}.jpg", fields[0]), saved(tmp_path / "f1_2.jpg", fields[1])
    note = f"{merged.name} is left out: it is a merged picture of the field of f1_DAPI.jpg."
    assert find_fields([merged, *files, other]) == ([files, [other]], [note])
    cohort = read_folder(tmp_path, {"assay": "ish", "kit": "dako"})
    assert (sorted(len(entry.paths) for entry in cohort.entries), cohort.notes) == ([1, 3], [note])


def test_a_folder_for_each_dye_is_no_case(tmp_path, fields):
    channel_files(tmp_path, ["DAPI/A", "FITC/A", "TRITC/A"], fields[0])
    assert [(e.case, len(e.paths)) for e in read_folder(tmp_path, {"assay": "ish", "kit": "dako"}).entries] == [
        ("A", 3)
    ]


INVERSIONS = {
    "grey": lambda plane: 255 - plane,
    "12 bits": lambda plane: 4095 - 16 * plane.astype(np.uint16),
    "16 bits": lambda plane: 65535 - 257 * plane.astype(np.uint16),
    "12 bits in 16": lambda plane: 65535 - 16 * plane.astype(np.uint16),
    "its own range": lambda plane: 9 * (plane.max() - plane.astype(np.uint16)),
    "blue on white": lambda plane: 255 - plane[..., None] * np.array([1, 1, 0], np.uint8),
    "yellow on white": lambda plane: 255 - plane[..., None] * np.array([0, 0, 1], np.uint8),
    "black on blue": lambda plane: (255 - plane)[..., None] * np.array([0, 0, 1], np.uint8),
}


@pytest.mark.parametrize("kind", INVERSIONS)
@pytest.mark.parametrize("inverted", [1, 3])
def test_inverted_channels_are_turned_back(tmp_path, fields, kind, inverted):
    planes, files = np.moveaxis(fields[0][..., ::-1], 2, 0), [tmp_path / f"a_{letter}.tif" for letter in "BGO"]
    for index, (file, plane) in enumerate(zip(files, planes, strict=True)):
        tifffile.imwrite(file, INVERSIONS[kind](plane) if index < inverted else plane)
    slide = open_slide(files)
    for read, plane in zip(np.moveaxis(np.asarray(slide.levels[0]), 2, 0), planes, strict=True):
        assert np.corrcoef(read.ravel(), plane.ravel())[0, 1] > 0.999
    assert slide.identity == identify(files)


def test_crowded_nuclei_and_a_bright_ground_are_not_taken_for_inverted(tmp_path, fields):
    crowded = np.max([field[..., 2] for field in fields], axis=0)
    planes = np.stack([crowded, 140 + fields[0][..., 1] // 3], axis=2)
    slide = open_slide([write_tiff(tmp_path / f"{n}.tif", planes[..., n]) for n in range(2)])
    np.testing.assert_array_equal(slide.levels[0], planes)


def test_an_inverted_counterstain_gives_the_same_count(count, tmp_path, fields):
    files = [saved(tmp_path / f"a_{n}.png", fields[0][..., i]) for i, n in enumerate(("SpOr", "SpGr", "DAPI"))]
    plain = count(files, kit="pathvysion")
    saved(files[2], 255 - fields[0][..., 2])
    result = count(files, kit="pathvysion")
    assert (len(result.fields), result.group, result.tally.her2) == (1, 1, plain.tally.her2)


@pytest.mark.parametrize("tinted", [True, False])
def test_channels_that_no_name_joins_are_refused_until_the_probes_files_are_named(count, tmp_path, fields, tinted):
    files = channel_files(tmp_path, ["img_1", "img_2", "img_3"], fields[0], tinted)
    for images in (files, files[2], [open_slide(file) for file in files]):
        with pytest.raises(Her2Error, match=r"one dye alone.*img_3\.jpg.*--her2 FILE --cen17 FILE"):
            count(images, tmp_path / "case", kit="pathvysion")
    assert not (tmp_path / "case").exists()
    with pytest.raises(Her2Error, match="the three files of one field"):
        count([*files, saved(tmp_path / "more.jpg", fields[1])], her2="img_3.jpg", cen17="img_2.jpg")
    result = count(files, her2="img_3.jpg", cen17=str(files[1]))
    assert (len(result.fields), result.group) == (1, 1)


def test_a_person_can_say_that_a_picture_of_one_hue_is_a_whole_field(count, tmp_path, fields):
    picture = saved(tmp_path / "a.png", fields[0] * [0, 0, 1])
    assert count(picture, kit="dako", counterstain="blue").status == "not_assessable"


def test_a_manifests_column_joins_such_channels(tmp_path, fields):
    files = channel_files(tmp_path / "A", ["img1", "img2", "img3"], fields[0])
    colour = [saved(tmp_path / f"colour{n}.jpg", fields[n]) for n in (1, 2)]
    rows = "".join(f"A,{file},ish,3,2,first\n" for file in (*files, *colour))
    (tmp_path / "m.csv").write_text(f"case,path,assay,her2,cen17,field\n{rows}")
    assert [list(e.paths) for e in read_manifest(tmp_path / "m.csv", {}).entries] == [files, colour[:1], colour[1:]]


def focal_planes(image):
    """Each has a third of the HER2 signals, and all else."""
    bands = np.arange(image.shape[1]) // 12 % 3
    ground = ndimage.grey_opening(image[..., 0], 11)
    return [np.dstack([np.where(bands == z, image[..., 0], ground), image[..., 1:]]) for z in range(3)]


@pytest.mark.parametrize("per_channel", [False, True])
def test_focal_planes_saved_as_files_are_one_field(count, tmp_path, fields, per_channel):
    files = []
    for z, plane in enumerate(focal_planes(fields[0])):
        names = [f"a_Z0{z}_{dye}" for dye in ("DAPI", "FITC", "SpOr")]
        files += channel_files(tmp_path, names, plane, False) if per_channel else [saved(tmp_path / f"z{z}.png", plane)]
    result = count(files, tmp_path / "case", kit="pathvysion")
    assert (len(result.fields), result.group, open_case(tmp_path / "case").slides[0].open().planes) == (1, 1, 3)


def test_zones_that_are_named_like_planes_stay_apart(tmp_path, fields):
    files = [saved(tmp_path / f"a_Z{n}.jpg", field) for n, field in enumerate(fields)]
    assert find_fields(files).groups == [[file] for file in files]


def test_focal_planes_that_no_name_joins_give_no_negative(count, tmp_path, fields):
    normal = draw_field(KITS["pathvysion"], around(2, 2), 0, (700, 900), 55, 90).image
    refocused = np.dstack([normal[..., 1], normal[..., 0], normal[..., 2]])  # the same nuclei, with other signals
    files = [saved(tmp_path / f"{n}.png", image) for n, image in enumerate((normal, refocused))]
    assert count(files[0], kit="pathvysion").status == "negative"
    result = count(files, kit="pathvysion")
    assert (result.status, "another focal plane" in result.verdict.comment) == ("not_assessable", True)


def test_a_scale_bar_is_not_taken_for_a_dye(tmp_path, fields):
    dim, tinted = fields[0] // 4, fields[0] * np.array([0, 0, 1], np.uint8)
    dim[-30:-22, -150:-20], tinted[-30:-22, -150:-20] = 255, (255, 0, 0)
    slides = [open_slide(saved(tmp_path / f"{n}.png", image)) for n, image in enumerate((dim, tinted))]
    assert list(map(is_lone_channel, slides)) == [False, True]
