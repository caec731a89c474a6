"""Random careless sequences through the API and `batch`, against three things that must never happen."""

import shutil
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import shapely
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from making import bar

from napari_her2 import Her2Error, count_signals, grade_ihc, load_model, open_case, open_slide, segment_metastases
from napari_her2.batch.cohort import run_cohort
from napari_her2.batch.manifest import read_manifest
from napari_her2.progress import finish

FILES = {"1.tif": "micro", "2.tif": "benign", "3.tif": "other benign", "4.tif": "ihc", "5.tif": "amplified"}
RIGHT_ASSAYS = {"ihc": "ihc", "amplified": "ish", "normal": "ish"}
ANALYSES = {
    "metastasis": (segment_metastases, "metastasis", {}),
    "ihc": (grade_ihc, "ihc", {}),
    "ish": (count_signals, "nuclei", {"kit": "dako"}),
}
cases, files, numbers = st.sampled_from("AB"), st.sampled_from(list(FILES)), st.integers(0, 5)
assays = st.sampled_from([None, None, *ANALYSES])
"""None is the right one for what the file holds."""
routes = st.sampled_from(["inbox", "drive"])
model = cache(lambda task: load_model(task, "cpu"))


class Cancelled(Exception):  # noqa: N818
    pass


def cancel(progress):
    if progress.stage in ("Finding tissue", "Counting", "Analysing"):
        raise Cancelled


def signed_results(case):
    """Whatever reads as reviewed, with what it says."""
    summary = case.summary()
    slides = {r.slide.identity: (r.category, [d.size_mm for d in r.deposits]) for r in summary.nodes if r.reviewed}
    slides |= {r.slide.identity: (r.score, r.final_score, r.note) for r in summary.ihc if r.reviewed}
    stage = summary.stage
    wholes = {
        "stage": stage.reviewed and (stage.lowest, stage.highest, stage.reason is None),
        "ish": summary.ish and summary.ish.reviewed and (summary.ish.status, summary.ish.tally.summary()),
        "case": summary.reviewed and (stage.value, stage.at_least, summary.her2 and summary.her2.status),
    }
    return slides | {name: said for name, said in wholes.items() if said}


class Carelessness(RuleBasedStateMachine):
    def __init__(self, scheduler, images, start):
        super().__init__()
        self.scheduler, self.images = scheduler, images
        self.folder = Path(shutil.copytree(start, Path(tempfile.mkdtemp()) / "lab"))
        try:
            (self.folder / "drive").symlink_to("inbox", target_is_directory=True)
        except OSError:  # on Windows, links need a privilege
            shutil.copytree(self.folder / "inbox", self.folder / "drive")
        self.tumour = {"A": [], "B": []}
        """For each case, a point in each deposit that a person drew or accepted, with its slide's identity."""
        self.signed = {"A": {}, "B": {}}

    def teardown(self):
        shutil.rmtree(self.folder.parent)

    def case(self, name):
        return open_case(self.folder / "out" / name)

    def record(self, name, number):
        records = self.case(name).slides
        return records[number % len(records)] if records else None

    def right_assay(self, file):
        content = (self.folder / "inbox" / file).read_bytes()
        return next(RIGHT_ASSAYS.get(name, "metastasis") for name, image in self.images.items() if image == content)

    def stored(self, name):
        return {path: path.read_bytes() for path in (self.folder / "out" / name).rglob("*") if path.is_file()}

    @contextmanager
    def command(self, *named):
        """Run one step, which may be refused or cancelled, and then check the three promises."""
        others = {name: self.stored(name) for name in "AB" if name not in named}
        with suppress(Her2Error, Cancelled):
            yield
        assert {name: self.stored(name) for name in others} == others, "a case that was not named has changed"
        for name in "AB":
            case = self.case(name)
            results = {result.slide.identity: result for result in case.node_results()}
            for identity, point in self.tumour[name]:
                assert identity in results, "a slide with a person's tumour has left the stage"
                assert any(deposit.holds(point) for deposit in results[identity].deposits)
                assert case.stage().at_least is not None
            now, before = signed_results(case), self.signed[name]
            assert all(now[key] == before[key] for key in now.keys() & before.keys()), "a signed result has changed"
            self.signed[name] = now

    @initialize(draw=st.sampled_from([False, False, True]), sign=st.sampled_from([False, True]))
    def begin(self, draw, sign):
        for name in "AB":
            if draw:
                self.draw(name, 1)
            if sign:
                self.sign(name)

    @rule(
        name=cases,
        route=routes,
        file=files,
        assay=assays,
        cancelled=st.booleans(),
        mpp=st.sampled_from([None] * 3 + [0.3]),
    )
    def analyse(self, name, route, file, assay, cancelled, mpp):
        analysis, task, options = ANALYSES[assay or self.right_assay(file)]
        with self.command(name):
            path = self.folder / route / file
            analysis(
                path, self.case(name), model=model(task), mpp=mpp, progress=cancel if cancelled else None, **options
            )

    @rule(
        rows=st.dictionaries(files, st.tuples(cases, routes, assays), min_size=1, max_size=3),
        cancelled=st.sampled_from([False] * 3 + [True]),
    )
    def batch(self, rows, cancelled):
        lines = [
            f"{name},{route}/{file},{assay or self.right_assay(file)}" for file, (name, route, assay) in rows.items()
        ]
        (self.folder / "m.csv").write_text("\n".join(["case,path,assay", *lines]))
        with self.command(*(name for name, *_ in rows.values())):
            entries = read_manifest(self.folder / "m.csv", {"kit": "dako", "mpp": "0.2"}).entries
            finish(run_cohort(entries, self.folder / "out", scheduler=self.scheduler), cancel if cancelled else None)

    @rule(name=cases, number=numbers, route=routes, names_old_case=st.booleans())
    def relist(self, name, number, route, names_old_case):
        """List one of a case's files under the other case."""
        if record := self.record(name, number):
            rows = {"3.tif": (name, route, None)} if names_old_case else {}
            self.batch(rows | {record.name: ("B" if name == "A" else "A", route, None)}, cancelled=False)

    @rule(file=files, image=st.sampled_from([*FILES.values(), "normal"]))
    def overwrite(self, file, image):
        with self.command():
            (self.folder / "inbox" / file).write_bytes(self.images[image])

    @rule(one=files, other=files)
    def swap_names(self, one, other):
        with self.command():
            one, other, spare = (self.folder / "inbox" / name for name in (one, other, "spare"))
            if one != other:
                one.rename(spare), other.rename(one), spare.rename(other)

    @rule()
    def move_everything(self):
        with self.command("A", "B"):
            self.folder = self.folder.rename(self.folder.with_name(self.folder.name + "x"))

    @rule(name=cases, file=files)
    def add(self, name, file):
        with self.command(name):
            self.case(name).add_slide(open_slide(self.folder / "inbox" / file))

    @rule(name=cases, number=numbers)
    def draw(self, name, number):
        with self.command(name):
            if (record := self.record(name, number)) and not record.is_placeholder:
                self.case(name).review(record).add(bar(20, 60, 400))
                self.tumour[name].append((record.identity, (200, 60)))

    @rule(name=cases, number=numbers)
    def accept(self, name, number):
        with self.command(name):
            if (record := self.record(name, number)) and (review := self.case(name).review(record)).result.finds:
                review.accept(find := review.result.finds[0])
                self.tumour[name].append((record.identity, find.point))

    @rule(name=cases, file=files)
    def annotate(self, name, file):
        (outlines := self.folder / "a.geojson").write_text(shapely.to_geojson(bar(20, 450, 400)))
        with self.command(name):
            case, slide = self.case(name), open_slide(self.folder / "inbox" / file)
            case.annotate(slide, outlines)
            if case.record(slide).assay == "metastasis":
                self.tumour[name].append((slide.identity, (200, 450)))

    @rule(name=cases)
    def sign(self, name):
        for record in (case := self.case(name)).slides:
            with self.command(name):
                review = case.any_review(record)
                while getattr(review.result, "candidates", ()):
                    review.reject(review.result.candidates[0])
                if record.assay == "ihc" and not review.result.area_confirmed:
                    review.confirm_area()
            with self.command(name):
                case.any_review(record).mark_reviewed()

    @rule(name=cases, number=numbers)
    def remove(self, name, number):
        with self.command(name):
            if record := self.record(name, number):
                self.case(name).remove_slide(record)
                self.tumour[name] = [entry for entry in self.tumour[name] if entry[0] != record.identity]
        assert not self.signed[name]


def test_no_careless_sequence_loses_tumour_changes_a_signed_result_or_touches_another_case(cluster, images, tmp_path):
    (tmp_path / "lab" / "inbox").mkdir(parents=True)
    for file, image in FILES.items():
        (tmp_path / "lab" / "inbox" / file).write_bytes(images[image])
    rows = "A,inbox/1.tif,nodes", "A,inbox/2.tif,nodes", "B,inbox/4.tif,ihc", "B,inbox/5.tif,ish"
    (manifest := tmp_path / "lab" / "m.csv").write_text("\n".join(["case,path,assay", *rows]))
    entries = read_manifest(manifest, {"kit": "dako"}).entries
    finish(run_cohort(entries, tmp_path / "lab" / "out", scheduler=cluster.scheduler_address))
    run_state_machine_as_test(
        lambda: Carelessness(cluster.scheduler_address, images, tmp_path / "lab"),
        settings=settings(max_examples=15, stateful_step_count=15, suppress_health_check=list(HealthCheck)),
    )
