"""One run over a camera field, or over a region of a scanned slide."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import affinity

from napari_her2.assays.base import Request
from napari_her2.assays.invasive import AREA_EDITS, area_edit
from napari_her2.assays.ish.artefacts import find_artefacts
from napari_her2.assays.ish.colours import chromogenic_probes, fluorescent_probes, without_surround
from napari_her2.assays.ish.flaws import find_flaws
from napari_her2.assays.ish.nucleus import Probe, Signal, SkipReason
from napari_her2.assays.ish.orientation import Orientation
from napari_her2.assays.ish.probes import Probes, find_probes, stain_refusal
from napari_her2.assays.ish.signals import find_spots, obscured, without_debris
from napari_her2.assays.ish.stored import NAME, CountOutcome, CountSettings
from napari_her2.assays.quality import Overruling, unusable_areas
from napari_her2.cases.database import Database
from napari_her2.cases.edits import EditLog, author
from napari_her2.cases.runs import UnusableArea, finish_run, start_run
from napari_her2.cases.slides import add_slide, slide_record
from napari_her2.errors import Her2Error, KitError, ModelError, PixelSizeError
from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import polygons
from napari_her2.guidelines.her2 import COARSEST_ISH_MPP, LEAST_NUCLEI
from napari_her2.guidelines.kits import choose_kit
from napari_her2.guidelines.quality import Artefact
from napari_her2.inference.model import Model
from napari_her2.inference.nuclei import WIDTHS, find_nuclei, typical_width
from napari_her2.progress import Progress, Work
from napari_her2.slides.slide import Slide

MAX_MEGAPIXELS = 64
"""Of one run, which is read whole so that no count depends on tiles. About 4 mm² at 40x."""
_LEAST_WIDTH = 18
"""In narrower nuclei, signals cannot be told apart."""
_WORKING_WIDTH = 46
"""Images of larger nuclei are reduced before signals are sought."""
_SURROUNDINGS = 200
"""In pixels. A region is read with this margin, so that the nuclei on its border are whole."""
_OUT_OF_FOCUS = "Its signals are out of focus, and would be counted too low."


@dataclass(frozen=True)
class Count:
    """What the program sees in an image, in level-0 pixels."""

    width: float | None
    outlines: list[shapely.Polygon] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    flaws: list[SkipReason | None] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    artefacts: dict[Artefact, shapely.Geometry] = field(default_factory=dict)


def check_input(request: Request, model: Model) -> None:
    """Refuse what can be known to fail before any work starts."""
    slide, area, width = request.slide, request.slide.part(request.area), request.nucleus_px
    if model.card.task != "nuclei":
        raise ModelError(f"The model {model.name} is not made for finding nuclei.")
    if width is not None and not _LEAST_WIDTH <= width <= WIDTHS[1]:
        raise Her2Error(f"The width of a nucleus must be from {_LEAST_WIDTH} to {WIDTHS[1]} pixels.")
    if slide.mpp and slide.mpp > COARSEST_ISH_MPP:
        raise PixelSizeError(
            f"Pixels of {slide.mpp:.3g} µm are too coarse to count signals: that needs {COARSEST_ISH_MPP} µm or finer."
        )
    if (megapixels := sum(box.area for box in _boxes(slide, area)) / 1e6) > MAX_MEGAPIXELS:
        raise Her2Error(
            f"That is {megapixels:,.0f} megapixels of {slide.name}, and one count takes {MAX_MEGAPIXELS} at most: "
            "outline a smaller region of invasive tumour."
        )
    find_probes(slide, request.kit or choose_kit(None, None, None))
    if not request.overrule and (refusal := stain_refusal(slide)):
        raise KitError(f"{refusal} If it is DISH, give --overrule: that goes on the record.")


def count(database: Database, request: Request, model: Model) -> Work[int]:
    """Count the nuclei in a checked request's area, or all, into the case. Returns the run's id."""
    slide, area, width = request.slide, request.slide.part(request.area), request.nucleus_px
    kit = request.kit or choose_kit(None, None, None)
    probes, overruling = find_probes(slide, kit), Overruling(request.overrule)
    if request.overrule and (refusal := stain_refusal(slide)):
        overruling.sets_aside(refusal)
    settings = CountSettings(
        kit=kit.name,
        probes=probes.names,
        channels=probes.channels,
        author=author(),
        overruled_by=overruling.by,
        **model.provenance(),
    )
    run_id = start_run(database, record := add_slide(database, slide, NAME), NAME, area, settings)
    boxes = _boxes(slide, area)
    findings, flaws, unread, widths = [], [], [], []
    unusable: list[UnusableArea] = []
    countable = 0
    for done, box in enumerate(boxes):
        yield Progress("Counting", done, len(boxes))
        pixels, gaps = read_field(slide, box)
        found = count_field(pixels, probes, model, gaps, slide.mpp, width)
        outlines = shapely.transform(np.array(found.outlines, object), lambda xy: xy + box[:2])  # noqa: B023
        wanted = np.flatnonzero((area is None) | shapely.intersects(area, shapely.centroid(outlines)))
        findings += [(outlines[index], found.scores[index]) for index in wanted]
        flaws += [found.flaws[index] for index in wanted]
        signals = np.array(found.signals).reshape(-1, 4) + np.array([box.left, box.top, 0, 0])
        findings += zip(shapely.points(signals[:, :3]), signals[:, 3].tolist(), strict=True)
        countable += _countable(found, wanted)
        unread.append(shapely.transform(gaps, lambda xy: xy + box[:2]))  # noqa: B023
        widths += [found.width] if found.width else []
        artefacts = {kind: affinity.translate(part - gaps, *box[:2]) for kind, part in found.artefacts.items()}
        unusable += unusable_areas(artefacts, area)
    blurred = countable < LEAST_NUCLEI and flaws.count(SkipReason.OUT_OF_FOCUS) > flaws.count(None)
    if blurred and overruling.sets_aside(_OUT_OF_FOCUS):
        flaws, blurred = [None if flaw is SkipReason.OUT_OF_FOCUS else flaw for flaw in flaws], False
    small = widths and max(widths) < _LEAST_WIDTH
    lack = "Its nuclei are too small to count signals in." if small else "No nucleus was found in it."
    outcome = CountOutcome(
        nucleus_px=float(np.median(widths)) if widths else None,
        flaws={flaw.name: [n for n, has in enumerate(flaws) if has is flaw] for flaw in set(flaws) if flaw},
        unread_planes=slide.unread_planes,
        other_scenes=slide.other_scenes - slide.stacked_scenes,
        inconclusive=countable < LEAST_NUCLEI,
        reason=_OUT_OF_FOCUS if blurred else None if flaws else lack,
        overrulable=blurred,
        overruled=tuple(overruling.refusals),
        unusable=tuple(unusable),
    )
    finish_run(database, run_id, outcome, findings, shapely.union_all(unread) & (area or shapely.box(*boxes[0])))
    if area is not None and request.outlines_tumour and slide_record(database, record.id).assay == NAME:
        EditLog(database, None, NAME, AREA_EDITS).append(area_edit(record, area, invasive=True))
    return run_id


def _countable(found: Count, wanted: NDArray[np.integer]) -> int:
    """How many of the wanted nuclei are whole and hold both probes."""
    outlines = shapely.STRtree([found.outlines[index] for index in wanted if found.flaws[index] is None])
    signals = np.array(found.signals).reshape(-1, 4)
    holders = [
        set(outlines.query(shapely.points(signals[signals[:, 2] == probe, :2]), "intersects")[1]) for probe in Probe
    ]
    return len(holders[0] & holders[1])


def _boxes(slide: Slide, area: shapely.Geometry | None) -> list[Box]:
    """Rectangles that hold the area with its surroundings, and do not meet."""
    if area is None:
        return [slide.scanned]
    parts = polygons(shapely.envelope(shapely.buffer(polygons(area), _SURROUNDINGS, quad_segs=1)))
    while len(joined := polygons(shapely.union_all(parts))) < len(parts):
        parts = list(shapely.envelope(joined))
    return [Box.around(part.bounds).clipped(slide.grids[0].box) for part in parts]


def read_field(slide: Slide, box: Box) -> tuple[NDArray[Any], shapely.Geometry]:
    """The pixels with the signals of every plane, and the unreadable parts from the box's corner."""
    pixels, gaps = slide.read(0, box, 0)
    combine = np.maximum if slide.is_fluorescence else np.minimum
    for plane in range(1, slide.planes):
        values, unread = slide.read(0, box, plane)
        pixels, gaps = combine(pixels, values), gaps + unread
    if pixels.dtype == np.uint16 and not slide.is_fluorescence:
        pixels = np.minimum(pixels, np.uint16(slide.white))  # a scale bar can be far brighter than the glass
    if pixels.dtype not in (np.uint8, np.uint16):
        pixels = np.maximum(np.nan_to_num(pixels.astype(np.float32) * np.float32(255 / slide.white), posinf=0), 0)
    return pixels, shapely.union_all([shapely.box(*gap.moved(-box.left, -box.top)) for gap in gaps])


def count_field(
    pixels: NDArray[Any], probes: Probes, model: Model, gaps: shapely.Geometry, mpp: float | None, width: float | None
) -> Count:
    """Find the nuclei and signals in an image. `width` is that of a nucleus in pixels, if a person has given it."""
    planes = [cv2.extractChannel(pixels, index) for index in probes.channels] if probes.channels else [pixels]
    way = Orientation.of(planes[2] if probes.channels else cv2.extractChannel(pixels, 2))
    found = _count_planes([*map(way.laid, planes)], probes, model, shapely.transform(gaps, way.there), mpp, width)
    outlines = shapely.transform(np.array(found.outlines, object), way.back)
    order = np.argsort(shapely.bounds(outlines)[:, 1], kind="stable")  # nuclei are numbered from the top
    places = way.back(np.reshape(found.signals, (-1, 4))[:, :2]).tolist()
    return Count(
        found.width,
        list(outlines[order]),
        [found.scores[index] for index in order],
        [found.flaws[index] for index in order],
        [Signal(x, y, *signal[2:]) for (x, y), signal in zip(places, found.signals, strict=True)],
        {artefact: shapely.transform(outline, way.back) for artefact, outline in found.artefacts.items()},
    )


def _count_planes(
    planes: list[NDArray[Any]],
    probes: Probes,
    model: Model,
    gaps: shapely.Geometry,
    mpp: float | None,
    width: float | None,
) -> Count:
    """`planes` is a bright-field picture alone, or the channels of both probes and the counterstain."""
    channels = planes if probes.channels else None
    counterstain, surround = (planes[2], None) if channels else without_surround(planes[0])
    given, width = width, width or typical_width(model.runner, counterstain)
    if width is None or width < _LEAST_WIDTH:
        return Count(width)
    nuclei = find_nuclei(model.runner, counterstain, width, adjust=not given)
    width = nuclei.width if len(nuclei.scores) >= 10 and not given else width
    if not len(nuclei.scores):
        return Count(width)
    zoom = 1 if width < 1.1 * _WORKING_WIDTH else _WORKING_WIDTH / width
    with ThreadPoolExecutor(min(2, cv2.getNumThreads())) as threads:
        reduce = partial(cv2.resize, dsize=None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        reduced = list(threads.map(reduce, channels or [counterstain]))
        tracing = threads.submit(nuclei.outlines)
        size = reduced[0].shape[1::-1]
        owners = np.asarray(cv2.resize(nuclei.labels, size, interpolation=cv2.INTER_NEAREST), np.int32)
        inside = np.flatnonzero(owners > 0)[::5]
        if channels:
            colours = fluorescent_probes(reduced, inside, width * zoom)
        else:
            chromogens = chromogenic_probes(reduced[0], inside, width * zoom)
            colours = [chromogens[name] for name in probes.names]
        her2, cen17 = threads.map(partial(find_spots, owners=owners, width=width * zoom), colours)
    outlines = tracing.result()
    spots = without_debris(her2, cen17, owners) if channels else [her2, cen17]
    if surround is not None:
        outside = cv2.resize(surround.view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
        spots = [found.only(found.at(outside) == 0) for found in spots]
    hidden = obscured(colours[0], her2, owners, len(outlines)) | obscured(colours[1], cen17, owners, len(outlines))
    signals = [
        Signal(x, y, probe, copies)
        for probe, found in enumerate(spots)
        for (x, y), copies in zip((found.places / zoom).tolist(), found.copies.tolist(), strict=True)
    ]
    shares = find_artefacts(reduced, list(zip(colours, spots, strict=True)), owners, width * zoom, surround)
    artefacts = {kind: affinity.scale(part, *planes[0].shape[1::-1], origin=(0, 0)) for kind, part in shares.items()}
    flaws = find_flaws(outlines, nuclei, gaps, hidden, artefacts, mpp, surround)
    return Count(width, outlines, nuclei.scores.tolist(), flaws, signals, artefacts)
