"""A toy assay, defined and registered here alone, works everywhere. It measures the area of tissue."""

import csv
import json
from dataclasses import dataclass

import pytest
from distributed import LocalCluster

from napari_her2 import Her2Error, analyse, open_case, open_slide
from napari_her2.assays.base import Assay, SlideResult
from napari_her2.assays.registry import ASSAYS
from napari_her2.assays.review import Review
from napari_her2.cases.runs import RunOutcome, RunSettings, coverage, finish_run, start_run
from napari_her2.cases.slides import add_slide
from napari_her2.cli import main
from napari_her2.inference.tissue import find_tissue
from napari_her2.slides.brightfield import Brightfield


@dataclass(frozen=True)
class AreaResult(SlideResult):
    @property
    def assessable(self):
        return self.coverage.reason is None

    def headline(self):
        return f"{self.coverage.tissue_mm2:.2f} mm² of tissue." if self.assessable else self.coverage.reason

    def to_json(self):
        return super().to_json() | {"area_mm2": self.coverage.tissue_mm2}


class AreaReview(Review):
    def _derive(self, kept):
        (slide,), (history,) = self.slides, self.runs.values()
        return AreaResult(slide, coverage(slide, history.standing(slide.mpp), history, "measured"))


class Area(Assay):
    name, task, review = "area", "metastasis", AreaReview
    title, action, subject = "Area of tissue", "Measure", "any stain"
    tables = {"areas": "case slide area_mm2 status"}

    def check(self, request, model):
        request.slide.require_mpp()

    def run(self, database, request, model):
        record = add_slide(database, request.slide, self.name)
        run_id = start_run(database, record, self.name, None, RunSettings(**model.provenance()))
        tissue = yield from find_tissue(Brightfield(request.slide), request.slide.mpp)
        return finish_run(database, run_id, RunOutcome(tissue_mm2=tissue.mm2()))


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(ASSAYS, Area.name, Area())
    monkeypatch.setattr("torch.set_num_threads", lambda _: None)  # a worker in this process would set them for all


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as end:
            main([str(argument) for argument in arguments])
        assert end.value.code == 0
        return capsys.readouterr().out

    return run


def test_it_runs_through_the_api_batch_show_the_tables_and_the_report(registered, run, sample, tmp_path):
    result = analyse("area", sample)
    assert 1 < result.coverage.tissue_mm2 < 2.3  # the whole image has 2.3 mm²

    fish = sample.with_name("synthetic-fish.jpg")
    (tmp_path / "m.csv").write_text(f"case,path,assay,kit\nA,{sample},Area,\nA,{fish},ish,dako")
    # Workers in this process share its registry.
    with LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, host="127.0.0.1", protocol="tcp://", dashboard_address=None
    ) as cluster:
        said = run("batch", tmp_path / "m.csv", "--out", tmp_path, "--scheduler", cluster.scheduler_address)
    assert said.startswith("2 done")

    case = open_case(tmp_path / "A")
    case.any_review(case.slides[0]).mark_reviewed()
    shown = json.loads(run("show", case.folder, "--json"))
    assert (shown["area"], shown["her2_status"]) == ({"slides": [result.to_json()], "reviewed": True}, "positive")
    assert f"{sample.name} (reviewed): {result.headline()}" in run("show", case.folder)

    run("export", case.folder, "--to", tmp_path / "out")
    with (tmp_path / "out" / "areas.csv").open(encoding="utf-8-sig") as file:
        cells = ["A", sample.name, str(result.coverage.tissue_mm2), "reviewed"]
        assert [list(row.values()) for row in csv.DictReader(file)] == [cells]
    section = (tmp_path / "out" / "A.html").read_text("utf-8").split("<h2>Area of tissue</h2>")[1]
    assert all(part in section for part in (result.headline(), "data:image/jpeg", "by tester"))


def test_an_assay_that_is_not_registered_raises(sample, tmp_path, monkeypatch):
    case = open_case(tmp_path, create=True)
    for unknown in (lambda: analyse("area", sample), lambda: case.add_slide(open_slide(sample), "area")):
        with pytest.raises(Her2Error, match="'area' is not an assay"):
            unknown()
    with monkeypatch.context() as patch:
        patch.setitem(ASSAYS, Area.name, Area())
        analyse("area", sample, case)
    with pytest.raises(Her2Error, match="'area' is not an assay"):
        case.to_json()
