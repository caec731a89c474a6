"""Second manifests that list slides under other names, paths and cases."""

import sys

import pytest
from making import bar

from napari_her2 import open_case
from napari_her2.batch.cohort import run_cohort
from napari_her2.batch.folder import read_folder
from napari_her2.batch.manifest import read_manifest
from napari_her2.progress import finish


class Laboratory:
    def __init__(self, folder, cluster, images):
        self.folder, self._cluster, self._images = folder, cluster, images
        (folder / "inbox").mkdir()

    def save(self, **files):
        for name, image in files.items():
            (self.folder / "inbox" / f"{name}.tif").write_bytes(self._images[image])

    def batch(self, *rows, **defaults):
        (self.folder / "m.csv").write_text("\n".join(["case,path,assay,ihc,mpp", *rows]))
        return self.run(read_manifest(self.folder / "m.csv", {"kit": "dako"} | defaults).entries)

    def run(self, entries):
        self.outcomes = finish(run_cohort(entries, self.folder / "out", scheduler=self._cluster.scheduler_address))
        return [outcome.state for outcome in self.outcomes]

    def case(self, name):
        return open_case(self.folder / "out" / name)

    def sign(self, name):
        for record in (case := self.case(name)).slides:
            while (review := case.review(record)).result.candidates:
                review.reject(review.result.candidates[0])
            review.mark_reviewed()


@pytest.fixture
def lab(tmp_path, cluster, images):
    """With a case A of a positive and a negative node."""
    lab = Laboratory(tmp_path, cluster, images)
    lab.save(a="micro", b="benign")
    assert (lab.batch(*A), lab.case("A").stage().value) == (["done"] * 2, "pN1mi")
    return lab


A = "A,inbox/a.tif,nodes", "A,inbox/b.tif,nodes"


def test_another_slide_saved_under_an_old_name_leaves_the_old_case_alone(lab):
    lab.sign("A")
    before = (lab.folder / "out/A/case.sqlite").read_bytes()
    lab.save(a="other benign")
    assert lab.batch("B,inbox/a.tif,nodes") == ["done"]
    assert (lab.folder / "out/A/case.sqlite").read_bytes() == before
    assert lab.batch("B,inbox/a.tif,nodes", A[1]) == ["unchanged", "unchanged", "unlisted"]
    assert lab.case("A").stage().headline().startswith("pN1mi, reviewed.")


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_through_a_linked_folder_a_slide_moves_and_a_rescan_replaces(lab):
    (lab.folder / "drive").symlink_to("inbox")
    lab.save(b="other benign")
    assert lab.batch("B,drive/a.tif,nodes", "A,drive/b.tif,nodes") == ["done", "done", "removed"]
    assert [[record.name for record in lab.case(name).slides] for name in "AB"] == [["b.tif"], ["a.tif"]]


@pytest.mark.parametrize("signed", [False, True])
def test_a_slide_is_not_taken_from_a_case_that_is_not_named_or_has_reviewed_it(lab, signed):
    if signed:
        lab.sign("A")
    before = lab.case("A").to_json()
    lab.save(renamed="micro", c="other benign")
    rows = "B,inbox/renamed.tif,nodes", "B,inbox/c.tif,nodes", *A[1:] * signed
    assert lab.batch(*rows)[:2] == ["failed", "done"]
    assert ("in the case A" in lab.outcomes[0].reason, lab.case("A").to_json()) == (True, before)
    assert lab.case("B").stage().value is None
    lab.case("A").remove_slide(lab.folder / "inbox/renamed.tif")
    assert (lab.batch(*rows)[0], lab.case("B").stage().value) == ("done", "pN1mi")


def test_a_rescan_does_not_take_drawn_tumour_out_of_the_stage(lab):
    case = lab.case("A")
    case.remove_slide("a.tif")
    case.review(case.slides[0]).add(bar(50, 250, 400))
    lab.save(b="other benign")
    assert (lab.batch(*A), case.stage().value, case.stage().at_least) == (["unchanged", "failed"], None, "pN1mi")
    case.remove_slide(lab.folder / "inbox/b.tif")
    assert (lab.batch(*A), case.stage().value) == (["unchanged", "done"], "pN0")


def test_slides_that_swap_names_keep_their_results(lab):
    lab.sign("A")
    lab.save(b="micro", a="benign")
    assert (lab.batch(*A), lab.case("A").stage().headline()[:16]) == (["unchanged"] * 2, "pN1mi, reviewed.")


def test_the_default_pixel_size_fills_only_what_is_missing(lab):
    lab.save(f="amplified")
    assert lab.batch(*A, "A,inbox/f.tif,FISH", mpp="0.2") == ["unchanged", "unchanged", "done"]
    assert [record.mpp for record in lab.case("A").slides] == [1, 1, 0.2]
    lab.batch(f"{A[0]},,0.8", A[1])
    assert (lab.case("A").slides[0].mpp, "its file says 1 µm" in lab.outcomes[0].reason) == (0.8, True)
    lab.batch(*A)
    assert (lab.case("A").slides[0].mpp, lab.case("A").to_json()["notes"]) == (1, [])


def test_a_later_list_without_the_ihc_score_does_not_take_it_back(lab):
    lab.save(f="normal")
    for row in ("C,inbox/f.tif,FISH,3+", "C,inbox/f.tif,FISH,"):
        lab.batch(row)
        assert lab.case("C").to_json()["her2_status"] == "needs_review"


def test_a_node_slide_listed_under_the_wrong_assay_holds_back_the_stage(lab):
    lab.save(c="other benign")
    assert lab.batch(*A, "A,inbox/c.tif,ihc")[2] == "done"
    assert ("looks like H&E" in lab.outcomes[2].reason, lab.case("A").stage().value) == (True, None)


def test_a_slide_that_could_not_be_opened_holds_back_its_case_until_another_stands_for_it(lab):
    lab.save(c="other benign", f="normal")
    lab.batch(*A, "A,inbox/mistyped.tif,nodes")
    assert (lab.batch(*A, "A,inbox/f.tif,ish")[-1], lab.case("A").stage().value) == ("unlisted", None)
    lab.save(d="ihc")
    assert "removed" not in lab.batch("A,inbox/d.tif,nodes")
    for name in ("d.tif", "f.tif"):
        lab.case("A").remove_slide(name)
    assert ("removed" in lab.batch(*A, "A,inbox/c.tif,nodes"), lab.case("A").stage().value) == (True, "pN1mi")


def test_a_slide_that_comes_back_is_analysed_again(lab):
    for image in ("ihc", "other benign", "ihc"):
        lab.save(i=image)
        assert lab.batch("C,inbox/i.tif,ihc") == ["done"]
    assert lab.case("C").summary().ihc[0].score is not None


@pytest.mark.parametrize("name", ["node 2.isyntax", "scan.kfb"])
def test_a_folders_slide_in_an_unknown_format_holds_back_its_case(tmp_path, cluster, images, name):
    (tmp_path / "in" / "A").mkdir(parents=True)
    (tmp_path / "in" / "A" / "node 1.tif").write_bytes(images["benign"])
    (tmp_path / "in" / "A" / name).write_bytes(b"\0\1")
    lab = Laboratory(tmp_path, cluster, images)
    assert (lab.run(read_folder(tmp_path / "in", {}).entries), lab.case("A").stage().value) == (
        ["done", "failed"],
        None,
    )
