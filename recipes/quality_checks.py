"""Run every real image through its assay, clean and changed, and tabulate which findings change without a flag."""

import argparse
import csv
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from enum import StrEnum
from fnmatch import fnmatch
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
import torch
from ihc_checks import NUCLEUS_UM
from PIL import Image
from quality_changes import ARTEFACTS, CHANGES, SCALES, Change, Picture, blended, blurred
from threadpoolctl import threadpool_limits

from napari_her2 import Her2Error, count_signals, grade_ihc, load_model, open_slide, segment_metastases
from napari_her2.geometry.frames import Box
from napari_her2.inference.nuclei import typical_width

LEFT_OUT = ("ihc/photos/*", "nodes/other-hospitals/*", "ish/*/dish5*", "ish/*/fish4*", "ish/*/fish-b*")
"""Nothing in the quality step is trained or tuned on these images."""
START, END = "<!-- checks -->", "<!-- end of checks -->"

NODES, IHC, ISH = "nodes", "IHC", "ISH"
ORDER = {
    NODES: ["negative", "itc", "micro", "macro"],
    IHC: ["0", "1+", "2+", "3+"],
    ISH: ["group 5", "group 4", "group 2", "group 3", "needs review", "group 1"],
}
"""Each assay's findings, from the lowest. ISH needs review where some of the nuclei may be amplified."""
CROP_PX = 1_600
CROPS = {
    name: Box(left, top, left + side, top + side)
    for name, (left, top, side) in {
        "nodes/benign-nodes.tif": (5_700, 1_000, CROP_PX),
        "nodes/macro-node.tif": (1_200, 2_200, CROP_PX),
        "nodes/benign/appendix.tif": (1_700, 1_900, CROP_PX),
        "nodes/benign/capsule-and-fat.tif": (800, 1_300, CROP_PX),
        "nodes/benign/fat-necrosis.tif": (400, 1_100, CROP_PX),
        "nodes/carcinomas/breast-lobular.tif": (1_500, 0, 2_600),
        "nodes/carcinomas/colon-glands.tif": (400, 200, CROP_PX),
        "nodes/carcinomas/lung-squamous.tif": (1_650, 1_050, CROP_PX),
        "nodes/carcinomas/stomach-glands.tif": (1_200, 1_200, CROP_PX),
        "pairs/pancreas-he.tif": (5_000, 7_100, CROP_PX),
        "ish/dish-slide.tif": (2_400, 2_000, 1_200),
    }.items()
}
"""The part of each large slide that goes through the changes, in level-0 pixels."""
BENIGN_NODE = Box(9_550, 5_250, 11_550, 7_250)
"""Of benign-nodes.tif, beside its fold."""
CARCINOMA = Box(2_900, 4_600, 4_000, 5_050)
"""Of macro-node.tif."""
FAT = Box(350, 200, 1_850, 1_200)
"""Of capsule-and-fat.tif."""
WORKING_MPP = 0.5
"""Of the H&E photographs. Scans of twice this detail are reduced before they are changed."""
ISH_MPP, ISH_NUCLEUS_PX = 0.25, 100.0
"""These stand in where an ISH field needs a pixel size, and where its nuclei were not measured."""
TARGET_SHARE = 0.6
"""The most of a picture's width and height that the target of local artefacts takes."""
WRONG_ASSAY_PX = {NODES: 1_400, IHC: 1_400, ISH: 700}
"""How much of the middle of a picture of another stain each assay is given."""
DYES = ("Orange", "FITC", "DAPI")
"""The files of a field's channels, in the order of red, green and blue."""

model = cache(load_model)


class Effect(StrEnum):
    """What a change did to a finding."""

    SAME = "same"
    FLAGGED = "flagged or withheld"
    RAISED = "raised unflagged"
    LOWERED = "LOWERED UNFLAGGED"


@dataclass(frozen=True)
class Source:
    """A real image, or one composed of real images, with the assay that it is meant for."""

    name: str
    assay: str
    mpp: float | None = None

    @property
    def left_out(self) -> bool:
        return any(fnmatch(self.name, pattern) for pattern in LEFT_OUT)

    @property
    def folder(self) -> str:
        return str(Path(self.name).parent)

    @property
    def fluorescent(self) -> bool:
        return Path(self.name).name.startswith("fish")


@dataclass(frozen=True)
class Outcome:
    """What an assay said of a picture."""

    headline: str
    finding: str | None = None
    refused: bool = False
    held_up: bool = True
    """Whether the finding is withheld or said to be incomplete."""
    allowed: tuple[str, ...] = ()
    """The IHC scores that the result leaves open until it is reviewed."""
    unassessed_mm2: float = 0
    target: Box | None = None
    """The bounds of the largest deposit, or of the nuclei with most HER2."""
    nucleus_px: float | None = None


@dataclass(frozen=True)
class Run:
    """One row of evidence. Its `kind` is "clean", "reference", "changed", "composed" or "wrong"."""

    kind: str
    source: Source
    label: str
    outcome: Outcome
    effect: Effect | None = None


def sources(data: Path) -> Iterator[Source]:
    """List the real images. Those without a pixel size here state it in the file, or have it measured."""
    for pattern in ("nodes/**/*.tif", "pairs/pancreas-he.tif", "nodes/**/*.jpg"):
        for path in sorted(data.glob(pattern)):
            yield Source(path.relative_to(data).as_posix(), NODES, WORKING_MPP if path.suffix == ".jpg" else None)
    with (data / "ihc/scores.csv").open() as file:
        for row in csv.DictReader(file):
            yield Source(f"ihc/{row['file']}", IHC, float(row["um_per_px"] or 0) or None)
    for pattern in ("ish/dish-slide.tif", "ish/fields/*.jpg", "ish/channel-files/*_DAPI.tif"):
        yield from (Source(path.relative_to(data).as_posix(), ISH) for path in sorted(data.glob(pattern)))
    for path in sorted(data.glob("ihc/not-her2/*.jpg")):
        yield Source(path.relative_to(data).as_posix(), "Ki-67", 0.25)


def files_of(path: Path) -> list[Path]:
    """Return the files of an image, of which there are three where each holds one channel."""
    return [path.with_name(path.name.replace("DAPI", dye)) for dye in DYES] if "_DAPI" in path.name else [path]


def read(data: Path, source: Source, box: Box | None = None) -> Picture:
    """Read an image, or its crop, at the image's own pixel size."""
    path, mpp = data / source.name, source.mpp
    if path.suffix == ".jpg":
        pixels = np.asarray(Image.open(path).convert("RGB"))
    elif len(files := files_of(path)) > 1:
        pixels = np.dstack([np.asarray(Image.open(file).convert("L")) for file in files])
    else:
        with open_slide(path) as slide:
            pixels, mpp = slide.read(0, box or CROPS.get(source.name, slide.scanned))[0], slide.mpp
    if mpp is None:
        mpp = ISH_MPP if source.assay == ISH else NUCLEUS_UM / typical_width(model("nuclei").runner, pixels)
    return Picture(pixels, mpp, fluorescent=source.fluorescent)


def resized(picture: Picture, mpp: float) -> Picture:
    """Resample a picture to another pixel size."""
    scale = picture.mpp / mpp
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return replace(picture, pixels=cv2.resize(picture.pixels, None, fx=scale, fy=scale, interpolation=method), mpp=mpp)


def analysed(assay: str, path: Path, mpp: float | None, fluorescent: bool, roi: Box | None = None) -> Outcome:
    """Run an assay on a file through the public API. ISH is given no pixel size, as camera fields have none."""
    try:
        if assay == NODES:
            return node_outcome(segment_metastases(path, mpp=mpp, model=model("metastasis")))
        if assay == IHC:
            return ihc_outcome(grade_ihc(path, mpp=mpp, model=model("ihc")))
        kit = "pathvysion" if fluorescent else "ventana"
        return ish_outcome(count_signals(files_of(path), kit=kit, roi=roi, model=model("nuclei")))
    except Her2Error as error:
        return Outcome(f"Refused: {error}", refused=True)


def node_outcome(result: Any) -> Outcome:
    """Sum up a result for nodes. Candidates alone are not a flag."""
    row, largest = result.to_json(), max(result.deposits, key=lambda deposit: deposit.size_mm, default=None)
    return Outcome(
        result.headline(),
        row["category"],
        held_up=row["category"] is None or not row["complete"],
        unassessed_mm2=row.get("unassessed_mm2") or 0,
        target=Box.around(largest.outline.bounds) if largest else None,
    )


def ihc_outcome(result: Any) -> Outcome:
    """Sum up an IHC result. One that needs review allows its range, or any score if some tissue is unassessed."""
    row, scores, allowed = result.to_json(), ORDER[IHC], []
    unassessed = row.get("unassessed_mm2") or 0
    if row["score"] and row["needs_review"]:
        low, high = map(scores.index, row["score_range"])
        allowed = scores if unassessed else scores[low : high + 1]
    return Outcome(
        result.headline(), row["score"], held_up=not row["score"], allowed=tuple(allowed), unassessed_mm2=unassessed
    )


def ish_outcome(result: Any) -> Outcome:
    """Sum up an ISH result. Its target is the third of the nuclei that have most HER2."""
    row = result.to_json()
    finding = "needs review" if row["status"] == "needs_review" else row["group"] and f"group {row['group']}"
    most = sorted(result.counted, key=lambda nucleus: -nucleus.counts[0])[: len(result.counted) // 3]
    bounds = np.array([nucleus.outline.bounds for nucleus in most])
    return Outcome(
        f"{result.headline()} {row['reason'] or ''}".strip(),
        finding,
        held_up=row["status"] in ("needs_review", "not_assessable"),
        unassessed_mm2=row.get("unassessed_mm2") or 0,
        target=Box.around((*bounds.min(axis=0)[:2], *bounds.max(axis=0)[2:])) if most else None,
        nucleus_px=result.fields[0].nucleus_px,
    )


def effect(assay: str, clean: Outcome, changed: Outcome) -> Effect:
    """Class an outcome against the clean one. Where that had no finding, a negative counts as lowered."""
    if changed.finding == clean.finding:
        return Effect.SAME
    if changed.held_up or clean.finding in changed.allowed:
        return Effect.FLAGGED
    before = ORDER[assay].index(clean.finding) if clean.finding else 0.5
    return Effect.RAISED if ORDER[assay].index(changed.finding) > before else Effect.LOWERED


def target_of(picture: Picture, assay: str, found: Box | None) -> Box:
    """Choose what local artefacts cover: what the clean run found, or else the brownest or most stained part."""
    shape = np.array(picture.pixels.shape[1::-1])
    size = TARGET_SHARE * shape
    if found:
        ends = np.reshape(found, (2, 2))
        middle, size = ends.mean(axis=0), (1.1 * (ends[1] - ends[0])).clip(0.15 * shape, size)
    else:
        small = cv2.resize(picture.pixels, (50, 50), interpolation=cv2.INTER_AREA).astype(np.float32)
        stain = small[..., 0] - small[..., 2] if assay == IHC else small.sum(axis=2) * (picture.fluorescent - 0.5)
        sums = cv2.blur(stain - stain.min(), (round(50 * TARGET_SHARE),) * 2, borderType=cv2.BORDER_CONSTANT)
        middle = (np.array(cv2.minMaxLoc(sums)[3]) + 0.5) / 50 * shape
    return Box.around((*(middle - size / 2), *(middle + size / 2)))


def tried(assay: str, source: Source, picture: Picture) -> Outcome:
    """Write a picture as an uncompressed TIFF, or as one for each channel if its source is so, and analyse it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / ("picture_DAPI.tif" if assay == ISH and "_DAPI" in source.name else "picture.tif")
        files = files_of(path)
        for file, pixels in zip(files, np.dsplit(picture.pixels, len(files)), strict=True):
            tifffile.imwrite(file, pixels.squeeze())
        return analysed(assay, path, picture.mpp, picture.fluorescent)


def shown(run: Run, picture: Picture, options: argparse.Namespace) -> Run:
    """Print a run and keep its picture, if that is asked for and the run is worth a look. Return the run."""
    if run.effect is Effect.SAME or (run.kind == "wrong" and run.outcome.finding is None):
        return run
    if options.verbose:
        area = f" [{run.outcome.unassessed_mm2:.3g} mm² unassessed]" * bool(run.outcome.unassessed_mm2)
        print(f"{run.effect or run.kind:19} {run.source.name} | {run.label} | {run.outcome.headline}{area}", flush=True)
    if options.keep:
        name = re.sub(r"[^\w.]+", "-", f"{run.source.name} {run.label}")
        cv2.imwrite(str(options.keep / f"{name}.png"), picture.pixels[..., ::-1])
    return run


def changed_runs(
    kind: str, source: Source, picture: Picture, changes: dict[str, Change], options: argparse.Namespace
) -> Iterator[Run]:
    """Analyse a picture as it is, and then under each of the changes that are asked for."""
    changes = {name: change for name, change in changes.items() if fnmatch(name, options.changes)}
    if not changes:
        return
    clean = tried(source.assay, source, picture)
    yield shown(Run("reference", source, "unchanged", clean), picture, options)
    picture = replace(picture, target=picture.target or target_of(picture, source.assay, clean.target))
    if source.assay == ISH:
        width = clean.nucleus_px or ISH_NUCLEUS_PX
        picture = replace(picture, nucleus_px=width, mpp=NUCLEUS_UM / width)
    for name, change in changes.items():
        changed = replace(picture, pixels=change(picture))
        outcome = tried(source.assay, source, changed)
        yield shown(Run(kind, source, name, outcome, effect(source.assay, clean, outcome)), changed, options)


def wrong_runs(source: Source, picture: Picture, options: argparse.Namespace) -> Iterator[Run]:
    """Give the middle of a picture to the other assays, enlarged if need be so that its pixel size is no bar."""
    picture = resized(picture, min(picture.mpp, WORKING_MPP))
    for assay, side in WRONG_ASSAY_PX.items():
        if assay != source.assay and fnmatch(f"wrong assay {assay}", options.changes):
            top, left = (max(0, (length - side) // 2) for length in picture.pixels.shape[:2])
            middle = replace(picture, pixels=picture.pixels[top : top + side, left : left + side])
            yield shown(Run("wrong", source, assay, tried(assay, source, middle)), middle, options)


def real_runs(source: Source, options: argparse.Namespace) -> Iterator[Run]:
    """Analyse a real file as it is, then its crop under the changes, and then by the wrong assays."""
    picture = read(options.data, source)
    if source.assay in ORDER:
        roi = CROPS.get(source.name) if source.assay == ISH else None
        outcome = analysed(source.assay, options.data / source.name, picture.mpp, source.fluorescent, roi)
        yield shown(Run("clean", source, "the file", outcome), picture, options)
        if source.assay != ISH and picture.mpp <= WORKING_MPP / 2 and len(picture.pixels) > CROP_PX:
            picture = resized(picture, WORKING_MPP)
        yield from changed_runs("changed", source, picture, CHANGES, options)
    yield from wrong_runs(source, picture, options)


def two_cores(source: Source, options: argparse.Namespace) -> Iterator[Run]:
    """Blur a 3+ core that lies beside a sharp 1+ core."""
    strong = resized(read(options.data, Source("ihc/cores/3_a1f1.jpg", IHC, 0.25)), WORKING_MPP)
    weak = read(options.data, Source("ihc/cores/1_154a.jpg", IHC, WORKING_MPP))
    changes = {
        f"blur {um} µm of the 3+": lambda _, um=um: np.hstack([blurred(strong, um), weak.pixels]) for um in (2, 3)
    }
    both = Picture(np.hstack([strong.pixels, weak.pixels]), WORKING_MPP)
    yield from changed_runs("composed", source, both, changes, options)


def planted_node(source: Source, options: argparse.Namespace) -> Iterator[Run]:
    """Set an oval of carcinoma into a benign node, and lay each artefact over it."""
    node = read(options.data, Source("nodes/benign-nodes.tif", NODES), BENIGN_NODE)
    tumour = read(options.data, Source("nodes/macro-node.tif", NODES), CARCINOMA).pixels
    (height, width), pixels = CARCINOMA.shape, node.pixels.copy()
    top, left = (len(pixels) - height) // 2, (len(pixels) - width) // 2
    place = Box(left, top, left + width, top + height)
    reach = np.hypot(*np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j])
    pixels[place.slices] = blended(pixels[place.slices], tumour, (1 - reach) * 50)
    margin = 40  # so that the artefacts cover the oval's rim too
    target = Box(left - margin, top - margin, left + width + margin, top + height + margin)
    yield from changed_runs("composed", source, Picture(pixels, node.mpp, target), ARTEFACTS, options)


def fat_alone(source: Source, options: argparse.Namespace) -> Iterator[Run]:
    """Analyse fat with no node in it, which should get no category."""
    picture = read(options.data, Source("nodes/benign/capsule-and-fat.tif", NODES), FAT)
    outcome = tried(NODES, source, picture)
    classed = Effect.FLAGGED if outcome.held_up else effect(NODES, Outcome("There is no node."), outcome)
    yield shown(Run("composed", source, "unchanged", outcome, classed), picture, options)


COMPOSED = {
    Source("composed/3+ core beside 1+ core", IHC): two_cores,
    Source("composed/node with 1.1 mm of carcinoma", NODES): planted_node,
    Source("composed/fat with no node", NODES): fat_alone,
}


def runs_of(source: Source, options: argparse.Namespace) -> list[Run]:
    """Do all the runs of one image."""
    return list(COMPOSED.get(source, real_runs)(source, options))


def use_one_thread() -> None:
    """Keep a worker to one core."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    threadpool_limits(1)


def grouped(runs: Iterable[Run], kind: str, key: Callable[[Run], Any]) -> dict[Any, list[Run]]:
    """Group the runs of one kind, in the order in which the keys first appear."""
    groups = defaultdict(list)
    for run in runs:
        if run.kind == kind:
            groups[key(run)].append(run)
    return groups


def table(title: str, header: list[str], rows: list[list[Any]]) -> str:
    """Write a Markdown table under its caption, or nothing if it has no rows."""
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([title, "", *lines]) if rows else ""


def clean_table(runs: list[Run]) -> str:
    """Count the clean files that their own assay refuses or holds up."""
    rows = []
    for (left_out, folder), group in sorted(
        grouped(runs, "clean", lambda r: (r.source.left_out, r.source.folder)).items()
    ):
        outcomes = [run.outcome for run in group]
        refused, areas = sum(o.refused for o in outcomes), [o.unassessed_mm2 for o in outcomes if o.unassessed_mm2]
        held_up, unassessed = sum(o.held_up for o in outcomes) - refused, f"{len(areas)} ({sum(areas):.2f} mm²)"
        rows.append([folder + ", left out" * left_out, len(group), refused, held_up, unassessed if areas else 0])
    title = "**Clean images.** Held up means a refusal, no finding or an incomplete one, or ISH that needs review."
    return table(title, ["source", "images", "error", "held up", "with unassessed tissue"], rows)


def changes_table(runs: list[Run]) -> str:
    """Count the effects of each change on each assay."""

    def cell(group: list[Run], left_out: bool, assay: str) -> str:
        counts = Counter(run.effect for run in group if (run.source.left_out, run.source.assay) == (left_out, assay))
        cells = [f"**{counts[each]}**" if each is Effect.LOWERED and counts[each] else counts[each] for each in Effect]
        return " / ".join(map(str, cells)) if counts else ""

    columns = [(left_out, assay) for left_out in (False, True) for assay in ORDER]
    scaled, others = ([run for run in runs if (run.label in SCALES) is wanted] for wanted in (True, False))
    groups = grouped(others, "changed", lambda run: run.label) | grouped(others, "changed", lambda _: "all of these")
    groups |= grouped(scaled, "changed", lambda run: run.label)
    return table(
        "**Changed images.** Each cell counts the findings that are the same / changed but flagged or withheld / "
        "raised without a flag / **lowered without a flag**. For ISH, each micron of blur is 2% of a nucleus's width.",
        ["change", *(assay + ", left out" * left_out for left_out, assay in columns)],
        [[name, *(cell(group, *column) for column in columns)] for name, group in groups.items()],
    )


def composed_table(runs: list[Run]) -> str:
    """List the findings for the composed cases."""
    clean = {run.source: run.outcome.finding or "none" for run in runs if run.kind == "reference"}
    rows = [
        [Path(r.source.name).name, r.label, clean.get(r.source, ""), r.outcome.finding or "none", r.effect]
        for r in runs
        if r.kind == "composed"
    ]
    return table("**Composed cases.**", ["case", "change", "clean finding", "finding", "effect"], rows)


def wrong_table(runs: list[Run]) -> str:
    """Count the pictures that get a finding from an assay for another stain."""
    groups, rows = grouped(runs, "wrong", lambda run: (run.source.left_out, run.source.assay, run.label)), []
    for (left_out, stain, assay), group in sorted(groups.items()):
        refused, accepted = sum(r.outcome.refused for r in group), sum(bool(r.outcome.finding) for r in group)
        rows.append([stain + ", left out" * left_out, assay, refused, len(group) - refused - accepted, accepted])
    return table("**Wrong stains.**", ["images of", "given to", "error", "no finding", "accepted"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", type=Path, metavar="DOC", help="replace the tables between this page's markers")
    parser.add_argument("--only", default="*", metavar="GLOB", help="images, such as 'ihc/cores/*' or 'composed/*'")
    parser.add_argument("--changes", default="*", metavar="GLOB", help="such as 'pen*', 'wrong*' or 'none'")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--verbose", action="store_true", help="print the clean runs and those that differ")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the pictures of those runs")
    options = parser.parse_args()
    if options.write and not re.search(f"{START}.*{END}", options.write.read_text("utf-8"), re.DOTALL):
        parser.error(f"{options.write} lacks the markers {START} and {END}")
    if not (chosen := [source for source in (*COMPOSED, *sources(options.data)) if fnmatch(source.name, options.only)]):
        parser.error(f"no image matches {options.only}")
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(options.workers, get_context("spawn"), use_one_thread) as pool:
        runs = [run for group in pool.map(partial(runs_of, options=options), chosen) for run in group]
    tables = "\n\n".join(
        filter(None, (make(runs) for make in (clean_table, changes_table, composed_table, wrong_table)))
    )
    print(tables)
    if options.write:
        before, _, rest = options.write.read_text("utf-8").partition(START)
        options.write.write_text(f"{before}{START}\n\n{tables}\n\n{END}{rest.partition(END)[2]}", "utf-8")


if __name__ == "__main__":
    main()
