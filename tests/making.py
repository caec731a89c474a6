"""Small slides and cases with known content."""

import zlib

import cv2
import numpy as np
import psutil
import shapely
import tifffile

from napari_her2 import open_case, open_slide
from napari_her2.assays.metastasis.stored import SegmentationOutcome, SegmentationSettings
from napari_her2.cases.runs import StoredOutline, UnusableArea, finish_run, start_run

MODEL = {"model": "made-up", "model_checksum": "0" * 64}
SETTINGS = SegmentationSettings(**MODEL, confident_score=0.9, candidate_score=0.6)
QUADRANTS = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (200, 200, 30)]], np.uint8)


def noise(*shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def quadrants(side=512):
    return QUADRANTS.repeat(side // 2, 0).repeat(side // 2, 1)


def write_tiff(path, *levels, mpp=1.0, **options):
    """A lossless tiled pyramid."""
    options = {"tile": (128, 128), "compression": "zlib", "metadata": None} | options
    if mpp:
        options = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"} | options
    with tifffile.TiffWriter(path) as tiff:
        for index, level in enumerate(levels):
            tiff.write(level, subfiletype=int(index > 0), **options)
    return path


def empty_slide(path, width=20_000, height=20_000, mpp=1.0):
    """A large slide that takes almost no room; its name makes it differ from every other."""
    white = zlib.compress(b"\xff" * 3 * 1024**2, 1)
    with tifffile.TiffWriter(path) as tiff:
        for level in range((max(width, height) // 512).bit_length()):
            shape = (max(1, height >> level), max(1, width >> level), 3)
            tiff.write(
                iter([white] + [b""] * (-(-shape[0] // 1024) * -(-shape[1] // 1024) - 1)),
                shape=shape,
                dtype=np.uint8,
                tile=(1024, 1024),
                compression="zlib",
                resolution=(1e4 / mpp,) * 2,
                resolutionunit="centimeter",
                subfiletype=int(level > 0),
                description=ascii(path.name),
                metadata=None,
            )
    return path


def spoil_tile(path, index, level=0, keep=0):
    with tifffile.TiffFile(path) as tiff:
        offset, count = tiff.pages[level].dataoffsets[index], tiff.pages[level].databytecounts[index]
    with path.open("r+b") as file:
        file.seek(offset + keep)
        file.write(bytes(count - keep))


def square(x, y, side):
    return shapely.box(x, y, x + side, y + side)


def bar(x, y, length):
    """A shape whose greatest extent is `length`."""
    return shapely.Polygon([(x, y), (x + length / 2, y - 20), (x + length, y), (x + length / 2, y + 20)])


def blurred(*outlines):
    return [UnusableArea.of("out of focus", outline) for outline in outlines]


def record_run(case, slide, findings, area=None, gaps=None, **outcome):
    """Enter a finished run, as if a model had found `findings`."""
    run = start_run(case.database, case.add_slide(slide, "metastasis"), "metastasis", area, SETTINGS)
    finish_run(case.database, run, SegmentationOutcome(tissue_mm2=10, **outcome), findings, gaps)
    return case.review(slide)


def outlined_slide(folder, nodes, findings=(), name="slide.tif", cells=None, **outcome):
    """As `reviewed_slide`, from a run that has outlined `nodes` and counted `cells`, by the findings' places."""
    case, slide = open_case(folder / "case", create=True), open_slide(empty_slide(folder / name))
    nodes = [StoredOutline(wkt=node.wkt) for node in nodes]
    return case, slide, record_run(case, slide, findings, nodes=nodes, cells=cells or {}, **outcome)


def reviewed_slide(folder, findings, name="slide.tif", unusable=(), **size):
    """A case, a slide at 1 µm a pixel, and its review."""
    case, slide = open_case(folder / "case", create=True), open_slide(empty_slide(folder / name, **size))
    return case, slide, record_run(case, slide, findings, unusable=unusable)


def section(height=768, width=1024, seed=0):
    """Blotches of two stains on glass, with detail at every scale and no two places alike."""
    random = np.random.default_rng(seed)
    noises = (random.random((2, height // size + 2, width // size + 2), np.float32) for size in (3, 12, 48))
    amounts = sum(cv2.resize(np.dstack(each), (width, height), interpolation=cv2.INTER_CUBIC) for each in noises)
    density = np.maximum(amounts - 1.3, 0) @ np.array([(1.0, 0.9, 0.4), (0.45, 0.75, 1.0)])
    return (240 * np.exp(-density)).astype(np.uint8)


def reduced(image, step):
    return cv2.resize(image, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)


def as_ycc(image):
    return np.ascontiguousarray(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]])


def padded(image, value=255):
    return np.pad(image, [(0, -side % 128) for side in image.shape[:2]] + [(0, 0)], constant_values=value)


def held_open(folder):
    """The files under a folder that this process has open, which Windows could neither move nor delete."""
    return [file.path for file in psutil.Process().open_files() if file.path.startswith(str(folder))]
