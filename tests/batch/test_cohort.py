import os
import shutil
import signal
import threading
import time

import numpy as np
import pytest
from distributed import Client
from making import square, write_tiff
from PIL import Image

from napari_her2 import count_signals, grade_ihc, open_case, segment_metastases
from napari_her2.batch.cohort import run_cohort
from napari_her2.batch.manifest import read_manifest
from napari_her2.progress import finish


@pytest.fixture
def batch(cluster, tmp_path):
    def batch(*rows):
        (tmp_path / "m.csv").write_text("\n".join(["case,path,assay,kit,ihc,node", *rows]))
        entries = read_manifest(tmp_path / "m.csv", {}).entries
        work = run_cohort(entries, tmp_path / "out", scheduler=cluster.scheduler_address)
        batch.outcomes = finish(work)
        return [outcome.state for outcome in batch.outcomes]

    return batch


def test_a_cohort_outlives_a_worker_killed_in_mid_slide_and_equals_single_runs(batch, cluster, sample, tmp_path, model):
    ihc, fish = sample.with_name("synthetic-ihc.tif"), sample.with_name("synthetic-fish.jpg")
    killed = []

    def kill_the_segmenting_worker():
        with Client(cluster, set_as_default=False) as client:
            processes, deadline = client.run(os.getpid), time.monotonic() + 120
            while not list(tmp_path.glob("out/.unfinished/A*/predictions/*/0/c/*/*")) and time.monotonic() < deadline:
                time.sleep(0.005)
            (address,) = [address for address, keys in client.processing().items() if any(":A-" in key for key in keys)]
            os.kill(processes[address], signal.SIGKILL)
            killed.append(address)

    killer = threading.Thread(target=kill_the_segmenting_worker)
    killer.start()
    states = batch(f"A,{sample},metastasis,,,", f"B,{ihc},ihc,,,", f"B,{fish},ish,pathvysion,2+,")
    killer.join()
    assert (states, len(killed), (tmp_path / "out/.unfinished").exists()) == (["done"] * 3, 1, False)
    a, b = (open_case(tmp_path / "out" / name).to_json() for name in "AB")
    assert a["metastasis"]["slides"] == [segment_metastases(sample, model=model).to_json()]
    assert b["ihc"]["slides"] == [grade_ihc(ihc).to_json()]
    assert b["ish"] == count_signals(fish, kit="pathvysion", ihc="2+").to_json()


def test_a_bad_slide_holds_back_its_case_and_a_second_run_does_only_what_is_missing(batch, tmp_path, benign_pixels):
    write_tiff(tmp_path / "a.tif", benign_pixels, mpp=0.5)
    (tmp_path / "b.tif").write_bytes(b"not a slide")
    rows = ("A,a.tif,metastasis,,,one", "A,b.tif,metastasis,,,two")
    assert batch(*rows) == ["done", "failed"]
    case = open_case(tmp_path / "out/A")
    assert (case.stage().value, case.node_results()[1].reason) == (None, "Its file could not be opened.")
    review = case.review(case.slides[0])
    review.add(square(100, 100, 600))
    review.set_node("three")
    write_tiff(tmp_path / "b.tif", np.flip(benign_pixels, 0), mpp=0.5)
    assert [batch(*rows), batch(*rows)] == [["unchanged", "done"], ["unchanged"] * 2]
    assert (case.stage().value, [result.node for result in case.node_results()]) == ("pN1mi", ["three", "two"])


def test_a_run_from_before_the_quality_step_is_done_again_unless_a_person_has_worked_on_it(batch, tmp_path, images):
    for name in ("benign", "other benign"):
        (tmp_path / f"{name}.tif").write_bytes(images[name])
    rows = ("A,benign.tif,metastasis,,,", "A,other benign.tif,metastasis,,,")
    batch(*rows)
    case = open_case(tmp_path / "out/A")
    with case.database.writing() as connection:
        connection.execute("UPDATE runs SET outcome = json_remove(outcome, '$.unusable')")
    case.review(case.slides[0]).add(square(100, 100, 100))
    assert [batch(*rows), batch(*rows)] == [["unchanged", "done"], ["unchanged"] * 2]


def test_a_changed_kit_or_case_takes_the_place_of_the_old_one(batch, tmp_path, sample):
    shutil.copy(sample.with_name("synthetic-fish.jpg"), tmp_path / "f.jpg")
    statuses = []
    for kit in ("dako", "zytolight", "dako"):
        assert batch(f"A,f.jpg,ish,{kit},,") == ["done"]
        statuses.append(open_case(tmp_path / "out/A").to_json()["her2_status"])
    assert statuses == ["positive", "needs_review", "positive"]
    assert (batch("A,f.jpg,ish,ventana,,"), open_case(tmp_path / "out/A").to_json()["her2_status"]) == (
        ["failed"],
        "not_assessable",
    )
    assert batch("B,f.jpg,ish,dako,,", "A,other.jpg,ish,dako,,") == ["done", "failed", "removed"]
    open_case(tmp_path / "out/A").remove_slide("other.jpg")
    assert (open_case(tmp_path / "out/A").slides, batch("B,gone.jpg,ish,dako,,")) == ([], ["failed", "unlisted"])


def test_channel_files_that_nothing_joins_are_not_counted_as_fields(batch, tmp_path, sample):
    field = np.asarray(Image.open(sample.with_name("synthetic-fish.jpg")))
    for index, tint in enumerate(np.eye(3, dtype=np.uint8)):
        Image.fromarray(field * tint).save(tmp_path / f"img{index}.png")
    assert batch(*(f"A,img{index}.png,ish,dako,," for index in range(3))) == ["failed"] * 3
    assert all("one dye alone" in outcome.reason for outcome in batch.outcomes)
    assert open_case(tmp_path / "out/A").to_json()["her2_status"] == "not_assessable"


def test_a_client_that_dies_loses_no_finished_work(batch, tmp_path, sample, monkeypatch):
    row = f"A,{sample.with_name('synthetic-fish.jpg')},ish,dako,,"
    with monkeypatch.context() as patch:
        patch.setattr(
            "napari_her2.batch.cohort.file_result", lambda *_: signal.default_int_handler(signal.SIGINT, None)
        )
        with pytest.raises(KeyboardInterrupt):
            batch(row)
    finished = open_case(next(tmp_path.glob("out/.unfinished/*"))).ish_review().run_times
    assert open_case(tmp_path / "out/A").to_json()["her2_status"] == "not_assessable"
    assert (batch(row), open_case(tmp_path / "out/A").ish_review().run_times) == (["done"], finished)


def test_the_old_assays_result_does_not_stand_when_the_new_assay_fails(batch, tmp_path, sample):
    shutil.copy(sample.with_name("synthetic-fish.jpg"), tmp_path / "f.jpg")
    seen = []
    for row in ("A,f.jpg,ish,dako,,", "A,f.jpg,ihc,,,", "A,f.jpg,ish,dako,,"):
        seen.append((batch(row), open_case(tmp_path / "out/A").to_json()["her2_status"]))
    assert seen == [(["done"], "positive"), (["failed"], "not_assessable"), (["done"], "positive")]
