import json
import subprocess
import sys

import numpy as np
import pytest
import shapely
from making import bar, write_tiff

from napari_her2.cli import main


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as end:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return end.value.code, json.loads(out) if "--json" in arguments else out, err

    return run


def test_help_loads_neither_torch_nor_qt():
    script = "import sys, napari_her2.cli as c\ntry: c.main(['--help'])\nfinally: print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "segment" in words
    assert not {"torch", "qtpy", "napari", "numpy"} & set(words)


def test_info(run, sample):
    code, facts, _ = run("info", sample, "--json")
    expected = {
        "width": 3584,
        "height": 2560,
        "mpp": 0.5,
        "downsamples": [1, 2, 4, 8],
        "channels": ["red", "green", "blue"],
    }
    assert (code, {key: facts[key] for key in expected}) == (0, expected)
    assert "0.5 µm" in run("info", sample)[1]


def test_models(run):
    listed = run("models", "--json")[1]
    assert [model["name"] for model in listed["models"]] == ["ihc", "metastasis", "nuclei"]
    assert {"name": "modified-fcn", "parameters": 134_309_699} in listed["architectures"]
    assert "PatchCamelyon" in run("models")[1]


def test_segment_annotate_show_and_export(run, sample, tmp_path):
    case = tmp_path / "case"
    code, result, _ = run("segment", sample, "--case", case, "--json")
    (slide,) = result["slides"]
    assert (code, result["pn_stage"], slide["category"], slide["reviewed"]) == (0, "pN1mi", "micro", False)
    largest = max(slide["deposits"], key=lambda deposit: deposit["size_mm"])
    assert (largest["x"], largest["y"]) == pytest.approx((1250, 1050), abs=300)
    assert run("show", case, "--json")[1]["metastasis"] == result

    outline = {"type": "Feature", "geometry": bar(100, 2400, 3000).__geo_interface__, "properties": {"name": "A"}}
    (tmp_path / "a.geojson").write_text(json.dumps(outline))
    code, _, err = run("annotate", sample, tmp_path / "a.geojson", "--case", case)
    assert (code, "unknown meaning ('A')" in err) == (1, True)
    assert (
        "largest deposit 1.500 mm"
        in run("annotate", sample, tmp_path / "a.geojson", "--case", case, "--tumour", "A")[1]
    )
    assert "1.500 mm" in run("show", case)[1]
    run("export", case, "--to", tmp_path / "out", "--geojson", "--masks")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "synthetic-node.metastases.geojson",
        "synthetic-node.metastases.ome.tif",
    ]


def test_a_region_without_tumour_is_not_a_negative_slide(run, sample, tmp_path):
    (tmp_path / "roi.geojson").write_text(shapely.to_geojson(shapely.box(1800, 600, 2400, 1000)))
    result = run("segment", sample, "--case", tmp_path / "case", "--roi", tmp_path / "roi.geojson", "--json")[1]
    assert (result["pn_stage"], result["slides"][0]["category"]) == (None, None)
    assert result["slides"][0]["reason"] == "Only a region of it was analysed."


@pytest.mark.parametrize(
    ("kind", "status", "sentence"),
    [
        ("text", 1, "is not a slide"),
        ("uncalibrated", 1, "does not give a usable pixel size"),
        ("blank", 0, "Not assessable: no tissue"),
        ("brown", 0, "and the model needs H&E"),
        ("no model", 1, "no model file"),
    ],
)
def test_what_cannot_be_analysed_gets_one_sentence(run, tmp_path, benign_pixels, kind, status, sentence):
    pixels = {"blank": np.full_like(benign_pixels, 240), "brown": benign_pixels[..., [0, 2, 1]]}.get(
        kind, benign_pixels
    )
    path = write_tiff(tmp_path / "a.tif", pixels, mpp=None if kind == "uncalibrated" else 0.5)
    if kind == "text":
        path.write_text("minutes of the meeting")
    code, out, err = run("segment", path, "--case", tmp_path / "case", *["--model", "gone"] * (kind == "no model"))
    assert (code, len(err.splitlines())) == (status, status)
    assert sentence in (err or out)
    assert "negative" not in (out + err).lower()


def test_a_misspelt_command_is_named(run):
    code, _, err = run("segmnt", "a.tif", "--case", "x")
    assert (code, err.startswith("'segmnt' is neither")) == (1, True)


def test_grade_count_and_show_make_one_case(run, sample, tmp_path):
    case = tmp_path / "case"
    (graded,) = run("grade", sample.with_name("synthetic-ihc.tif"), "--case", case, "--json")[1]["slides"]
    assert (graded["score"], graded["needs_review"]) == ("2+", True)
    assert sum(graded["fractions"].values()) == pytest.approx(1)
    field = sample.with_name("synthetic-fish.jpg")
    counted = run("count", field, "--case", case, "--kit", "pathvysion", "--ihc", "2", "--json")[1]
    assert (counted["group"], counted["ratio"]) == (1, counted["her2_total"] / counted["cen17_total"])
    shown = run("show", case, "--json")[1]
    assert (shown["metastasis"], shown["ish"], shown["her2_status"]) == (None, counted, "positive")
    assert run("show", case)[1].endswith("HER2 positive, provisional.\n")
    assert [run("export", case, "--to", tmp_path, "--csv", *more)[0] for more in ([], [], ["--overwrite"])] == [0, 1, 0]


def test_batch_starts_its_own_workers_and_says_that_a_slide_failed(run, sample, tmp_path):
    (tmp_path / "m.csv").write_text(
        f"case,path,assay\n01,{sample.with_name('synthetic-fish.jpg')},ish\n02,gone.svs,ihc\n"
    )
    code, report, _ = run("batch", tmp_path / "m.csv", "--out", tmp_path / "out", "--kit", "dako", "--json")
    assert (code, [slide["state"] for slide in report["slides"]]) == (1, ["done", "failed"])


def test_data_takes_several_paths(run, tmp_path):
    for name in ("normal", "tumour"):
        (tmp_path / name / name).mkdir(parents=True)
        write_tiff(tmp_path / name / name / "a.tif", np.full((96, 96, 3), 200, np.uint8))
    figures = run("evaluate", "metastasis", "--data", tmp_path / "normal", tmp_path / "tumour", "--json")[1]
    assert (figures["images"], figures["auc"]) == (2, 0.5)
    text = run("evaluate", "metastasis", "--data", tmp_path / "normal", tmp_path / "tumour")[1]
    assert "\nauc: 0.5\n" in text
    assert "\nnotes:\n  The images in normal " in text


def test_a_contradicted_pixel_size_is_said_aloud_and_remove_takes_a_slide_out(run, sample, tmp_path):
    case = tmp_path / "case"
    _, result, err = run("segment", sample, "--case", case, "--mpp", "0.39", "--json")
    assert all("its file says 0.5 µm" in text for text in (err, result["slides"][0]["notes"][0], run("show", case)[1]))
    run("export", case, "--to", tmp_path / "out", "--csv", "--report")
    assert all("its file says" in (tmp_path / "out" / name).read_text("utf-8") for name in ("case.html", "slides.csv"))
    assert run("remove", "other.tif", "--case", case)[0] == 1
    code, result, _ = run("remove", sample.name, "--case", case, "--json")
    assert (code, result["removed"], result["metastasis"]) == (0, [str(sample)], None)


def test_a_regions_classes_are_named_on_the_command_line(run, sample, tmp_path):
    region = {"type": "Feature", "geometry": shapely.box(0, 0, 400, 400).__geo_interface__, "properties": {"name": "A"}}
    (tmp_path / "a.json").write_text(json.dumps(region))
    count = (
        "count",
        sample.with_name("synthetic-fish.jpg"),
        "--case",
        tmp_path,
        "--kit",
        "dako",
        "--roi",
        tmp_path / "a.json",
    )
    assert "unknown meaning ('A')" in run(*count)[2]
    assert run(*count, "--tumour", "A", "--json")[1]["status"] == "not_assessable"


def test_a_refused_stain_can_be_overruled_on_the_record(run, tmp_path, sample):
    (refused,) = run("grade", sample, "--case", tmp_path, "--json")[1]["slides"]
    assert (refused["score"], refused["overrulable"], refused["unassessed_mm2"]) == (None, True, None)
    (graded,) = run("grade", sample, "--case", tmp_path, "--overrule", "--json")[1]["slides"]
    assert graded["overruled"] == [{"slide": sample.name, "by": "tester", "refusal": refused["reason"]}]
    assert (graded["overrulable"], graded["tissue_mm2"] > 0) == (False, True)
