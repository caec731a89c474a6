"""Real processes, really killed or starved of disk."""

import multiprocessing
import os
import sys
import time

import pytest
from making import reviewed_slide, square

from napari_her2 import open_case, segment_metastases
from napari_her2.errors import CaseError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses fork, file size limits and user ids")


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["napari_her2.results.analyses"])
    return context


def start(processes, script, **names):
    """Run `script` with `names` and a pipe's `send` in scope."""
    ours, theirs = processes.Pipe()
    prelude = "import os, signal, resource, shapely, napari_her2 as her2\n"
    process = processes.Process(target=exec, args=(prelude + script, names | {"send": theirs.send}))
    process.start()
    theirs.close()
    return process, ours


def received(process, pipe):
    process.join(120)
    messages = []
    try:
        while True:
            messages.append(pipe.recv())
    except (EOFError, OSError):
        return messages


EDITOR = """
case = her2.open_case(folder)
review = case.review(case.slides[0])
try:
    for column in range(count):
        review.add(shapely.Point(100 + column * 200, y).buffer(30, 64))
        send(column)
except her2.Her2Error as error:
    send(str(error))
"""


def in_row(case, y):
    return [d for d in open_case(case.folder).node_results()[0].deposits if abs(d.point[1] - y) < 50]


def test_every_acknowledged_edit_survives_a_kill_at_any_moment(tmp_path, processes):
    case, *_ = reviewed_slide(tmp_path, [], width=200_000)
    for attempt in range(20):
        y = 100 + attempt * 200
        process, pipe = start(processes, EDITOR, folder=case.folder, count=900, y=y)
        pipe.recv()
        time.sleep(attempt * 0.0014)
        process.kill()
        assert len(in_row(case, y)) - (1 + len(received(process, pipe))) in (0, 1)
    with case.database.reading() as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone()[0] == "ok"


def test_a_run_killed_at_any_point_leaves_a_case_that_opens_and_resumes(tmp_path, processes, sample, model):
    expected = segment_metastases(sample, model=model)
    script = """
import sys, threading
seen = 0
def die(event, arguments):
    global seen
    if event in ("os.mkdir", "os.rename", "os.link", "sqlite3.connect"):
        seen += 1
        if seen == moment:
            os.kill(os.getpid(), signal.SIGKILL)
model = her2.load_model("metastasis", "cpu")
sys.addaudithook(die)
her2.segment_metastases(slide, folder, model=model)
"""
    categories = []
    for moment in range(2, 200, 6):
        process, _ = start(processes, script, slide=sample, folder=(folder := tmp_path / str(moment)), moment=moment)
        process.join(120)
        if process.exitcode == 0:
            break
        categories += [result.category for result in open_case(folder).node_results()]
        resumed = segment_metastases(sample, folder, model=model)
        assert [d.size_mm for d in resumed.deposits] == pytest.approx([d.size_mm for d in expected.deposits], abs=0.001)
    assert process.exitcode == 0
    assert categories.count(None) >= 5
    assert set(categories) <= {None, "micro"}


def test_two_programs_editing_one_case_lose_nothing(tmp_path, processes):
    case, *_ = reviewed_slide(tmp_path, [])
    running = [start(processes, EDITOR, folder=case.folder, count=40, y=y) for y in (100, 900)]
    assert [received(*each) for each in running] == [list(range(40))] * 2
    assert len(in_row(case, 100)) == len(in_row(case, 900)) == 40


def test_a_full_disk_loses_only_the_edit_that_it_refuses(tmp_path, processes):
    case, *_ = reviewed_slide(tmp_path, [])
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (120_000, 120_000))"
    *done, message = received(*start(processes, limit + EDITOR, folder=case.folder, count=90, y=100))
    assert "full" in message
    assert 0 < len(done) == len(in_row(case, 100))


def test_a_full_disk_during_a_run_gives_a_sentence_and_no_result(tmp_path, processes, sample):
    script = """
def fill_disk(progress):
    if progress.stage == "Segmenting":
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
try:
    her2.segment_metastases(slide, folder, progress=fill_disk)
except her2.Her2Error as error:
    send(str(error))
"""
    (message,) = received(*start(processes, script, slide=sample, folder=tmp_path / "case"))
    assert "cannot be written" in message
    assert open_case(tmp_path / "case").node_results()[0].category is None


def test_a_read_only_case_opens_and_refuses_edits(tmp_path, monkeypatch):
    case, slide, review = reviewed_slide(tmp_path, [(square(0, 0, 500), 0.99)])
    # Permissions do not bind root, so there the folder is made read-only for another user.
    folders = [folder for folder in case.folder.parents if os.geteuid() == 0 and "pytest-of" in str(folder)]
    modes = {path: path.stat().st_mode for path in (*folders, case.folder, case.folder / "case.sqlite")}
    for path in modes:
        path.chmod(0o555)
    user = os.geteuid()
    os.seteuid(user or 65_534)
    try:
        review = open_case(case.folder).review(slide)
        review.queue.step()
        with pytest.raises(CaseError, match="read-only"):
            review.reject(review.queue.current)
    finally:
        os.seteuid(user)
        for path, mode in modes.items():
            path.chmod(mode)
    assert review.result.category == "micro"
