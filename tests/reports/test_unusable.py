import csv

from making import SETTINGS, blurred, record_run, reviewed_slide, square

from napari_her2.cli.commands import app
from napari_her2.progress import finish
from napari_her2.reports.exporting import export_cases

REFUSAL = "It looks like <another stain>."


def exported(case, folder):
    paths = finish(export_cases([case.folder], folder, ["csv", "report"]))
    texts = {path.name: path.read_text("utf-8-sig") for path in paths}
    return {name: list(csv.DictReader(text.splitlines())) if "csv" in name else text for name, text in texts.items()}


def shown(case, capsys):
    app(["show", str(case.folder)], standalone_mode=False)
    return capsys.readouterr().out


def test_every_export_gives_the_unassessed_area_and_its_entries(tmp_path, capsys):
    unusable = blurred(square(0, 0, 1000), square(2000, 0, 500), square(0, 1500, 100))
    case, _, review = reviewed_slide(tmp_path, [], unusable=unusable, width=3000, height=2000)
    review.clear(review.result.queue[1])
    files = exported(case, tmp_path / "out")
    assert [files["slides.csv"][0][name] for name in ("category", "unassessed_mm2", "to_look_at")] == ["", "1.26", "1"]
    assert [(row["artefacts"], row["area_mm2"], row["cleared"]) for row in files["unassessed.csv"]] == [
        ("out of focus", "1.0", "no"),
        ("out of focus", "0.25", "yes"),
    ]
    for text in (files["case.html"], shown(case, capsys)):
        assert "could not judge: 1.26 mm²" in text
        assert "Look here yourself: out of focus, 1.41 mm across, at x 500, y 500." in text


def test_every_export_says_who_overruled_which_refusal(tmp_path, capsys, monkeypatch):
    case, slide, _ = reviewed_slide(tmp_path, [], width=3000, height=2000)
    record_run(case, slide, [], reason=REFUSAL, overrulable=True)
    assert "--overrule" in shown(case, capsys)
    monkeypatch.setattr("making.SETTINGS", SETTINGS.model_copy(update={"overruled_by": "Dr Roe"}))
    facts = record_run(case, slide, [], overruled=[REFUSAL]).result.to_json()
    assert facts["overruled"] == [{"slide": "slide.tif", "by": "Dr Roe", "refusal": REFUSAL}]
    files, note = exported(case, tmp_path / "out"), f"Dr Roe overruled this refusal: {REFUSAL}"
    assert [files[name][0]["overruled"] for name in ("slides.csv", "cases.csv")] == [note, note]
    assert "Dr Roe overruled this refusal: It looks like &lt;another" in files["case.html"]
    assert note in shown(case, capsys)
    assert record_run(case, slide, []).result.overruled == ()
