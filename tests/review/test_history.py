"""Random edits, undo, redo and reopening, against a list of the results that each edit gave."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from making import outlined_slide, reviewed_slide, square
from making_her2 import counted_field, graded_slide, middle, shares

from napari_her2 import Her2Error, open_case
from napari_her2.assays.ish.nucleus import Probe
from napari_her2.guidelines.nodes import Category, Site


def place(n):
    return square(70 * n, 40 + 30 * (n % 3), 90 + 50 * (n % 4))


def nucleus(review, n):
    nuclei = list(review.result.fields[0].nuclei)
    return nuclei[n % len(nuclei)]


NODES = [
    lambda review, n: review.add(place(n)),
    lambda review, n: review.remove(place(n)),
    lambda review, n: review.mark_checked(place(n)),
    lambda review, n: [review.accept(find) for find in review.result.finds[n % 2 :][:1]],
    lambda review, n: [review.reject(find) for find in review.result.finds[n % 2 :][:1]],
    lambda review, n: review.set_sensitivity(n % 7 - 3),
    lambda review, n: review.set_category([None, *Category][n % 5]),
]
OUTLINES = [
    *NODES[:2],
    lambda review, n: review.add_node(place(n)),
    lambda review, n: review.split_node(shapely.LineString([(70 * n + 30, 0), (70 * n + 30, 900)])),
    lambda review, n: review.merge_nodes(review.result.nodes[n % 2 :][:2]),
    lambda review, n: [review.remove_node(node) for node in review.result.nodes[n % 2 :][:1]],
    lambda review, n: [review.name_node(node, "AB"[n % 2]) for node in review.result.nodes[:1]],
    lambda review, n: review.confirm_nodes(),
    lambda review, n: [review.set_site(d, [*Site][n % 3]) for d in review.result.deposits[:1] if d.decided],
]
IHC = [
    lambda review, n: review.relabel(place(n), ["other", "0", "1.5", "3+"][n % 4]),
    lambda review, n: review.outline_area(place(n), invasive=n % 2),
    lambda review, n: review.set_thresholds(0.5 + n / 25, n + 1),
    lambda review, n: review.set_final_score([None, "0", "2+"][n % 3]),
    lambda review, n: review.confirm_area(),
]
ISH = [
    lambda review, n: review.toggle_signal(1, Probe(n % 2), middle(n), 25),
    lambda review, n: review.set_count(nucleus(review, n), Probe(n % 2), n or None),
    lambda review, n: review.set_included(nucleus(review, n), n % 2),
    lambda review, n: review.count_again(nucleus(review, n), (n + 1, 2), "second"),
    lambda review, n: review.draw(1, place(n)),
    lambda review, n: review.merge(1, place(n)),
    lambda review, n: review.split(1, shapely.LineString([(middle(n)[0], 50), (middle(n)[0], 150)])),
    lambda review, n: review.outline_area(1, place(n), invasive=n % 2),
    lambda review, n: review.settle_colours(swap=n % 2),
]
ASSAYS = {
    "nodes": (NODES, lambda folder: reviewed_slide(folder, [(place(1), 0.95), (place(7), 0.7)], width=999, height=999)),
    "outlines": (OUTLINES, lambda folder: outlined_slide(folder, [place(0), place(3)], [(place(1), 0.95)])),
    "ihc": (IHC, lambda folder: graded_slide(folder, shares(one=20, two=5, three=9))),
    "ish": (ISH, lambda folder: counted_field(folder, [(2 + n % 5, 2) for n in range(22)])),
}
steps = st.tuples(st.sampled_from(["edit"] * 4 + ["undo"] * 2 + ["redo", "sign", "reopen"]), *[st.integers(0, 9)] * 2)


@pytest.fixture(scope="module", params=ASSAYS)
def assay(request, tmp_path_factory):
    edits, make = ASSAYS[request.param]
    return edits, make(tmp_path_factory.mktemp("start"))[0].folder


def reopened(folder):
    return (case := open_case(folder)).any_review(case.slides[0])


def seen(review):
    fields = getattr(review.result, "fields", [])
    nuclei = [(n.number, n.point, n.counts, n.automatic, skip) for f in fields for n, skip in f.nuclei.items()]
    return review.result.to_json(), nuclei


@settings(max_examples=15)
@given(st.lists(steps, min_size=8, max_size=16))
def test_undo_redo_and_reopening_give_exactly_the_results_seen_before(assay, script):
    edits, start = assay
    with tempfile.TemporaryDirectory() as scratch:
        review = reopened(folder := shutil.copytree(start, Path(scratch) / "case"))
        done, undone = [seen(review)], []
        for action, which, n in script:
            if action == "undo":
                review.undo()
                undone += [done.pop()] if done[1:] else []
            elif action == "redo":
                review.redo()
                done += [undone.pop()] if undone else []
            elif action == "reopen":
                review = reopened(folder)
            else:
                with suppress(Her2Error):  # a refused edit must then change nothing
                    review.mark_reviewed() if action == "sign" else edits[which % len(edits)](review, n)
                if len(review.log.edits) == len(done):
                    done, undone = [*done, seen(review)], []
                    assert review.result.reviewed == (action == "sign")
            assert (seen(review), len(review.log.edits)) == (done[-1], len(done) - 1)
            assert bool(review.log.next_to_redo) == bool(undone)
        assert seen(reopened(folder)) == done[-1]
