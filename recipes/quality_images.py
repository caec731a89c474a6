"""The pictures behind the quality step's networks: parts of real slides, and other stains drawn from them."""

import io
import zipfile
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import tifffile
from metastasis_images import HELD_OUT_NODE
from PIL import Image
from synthetic.ihc import cell_walls, counterstain, cytoplasm, membranes
from synthetic.ish import around, draw_field
from synthetic.node import blob, draw_node
from synthetic.texture import clouds, fibres

from napari_her2.guidelines.kits import choose_kit
from napari_her2.training.augment import blurred, spread

SIDE = 1536
SLIDES = {
    "nodes/benign-nodes.tif": 5,
    "nodes/macro-node.tif": 4,
    "nodes/benign/*.tif": 1,
    "nodes/carcinomas/*.tif": 1,
    "nodes/subtle-deposit.tif": 1,
    "pairs/pancreas-he.tif": 1,
}
"""The H&E slides, and how many parts are taken from each."""
BROWNS = np.array([(0.45, 0.74, 1), (0.15, 0.5, 1), (0.45, 0.95, 1), (0.7, 0.85, 1), (0.35, 0.5, 1)])
BLUES = np.array([(1, 0.92, 0.42), (1, 0.6, 0.2), (1, 1.0, 0.5), (1, 0.8, 0.6), (1, 0.75, 0.35)])
OTHER_DYES = np.array([(0.05, 1, 0.45), (0.1, 1, 0.6), (1, 0.3, 0.9), (0.8, 0.15, 1)])
"""The optical densities of DAB, of haematoxylin, and of red and green chromogens."""


class Picture(NamedTuple):
    """An RGB picture of one stain. `marked` is where that stain shows, if the rest is only counterstain."""

    stain: str
    mpp: float
    pixels: np.ndarray
    marked: np.ndarray | None = None


def pack(data: Path, archive: Path) -> None:
    """Gather the parts of the real images that training uses into one small file."""
    random = np.random.default_rng(0)
    with zipfile.ZipFile(archive, "w") as files:

        def keep(group: str, mpp: float, pixels: np.ndarray) -> None:
            with files.open(f"{group}/{mpp:.3f}/{len(files.namelist())}.jpg", "w") as file:
                Image.fromarray(pixels).save(file, "JPEG", quality=84)

        for pattern, count in (SLIDES | {"pairs/pancreas-keratin-red.tif": 1, "ish/dish-slide.tif": 3}).items():
            for path in sorted(data.glob(pattern)):
                with tifffile.TiffFile(path) as tiff:
                    pixels, mpp = tiff.asarray(), 1e4 / tiff.pages[0].resolution[0]
                if path.name == "benign-nodes.tif":
                    pixels[HELD_OUT_NODE] = 244
                group = "slides" if pattern in SLIDES else "ish" if "dish" in pattern else "other"
                if group == "slides" and mpp < 0.9:
                    pixels, mpp = resized(pixels, mpp), 1
                for part in _fullest_parts(pixels, count):
                    keep(group, mpp, part)
        for path in sorted(data.glob("nodes/masked/bcss-*.jpg")):
            keep("tiles", 0.5, np.asarray(Image.open(path))[:1024, :1024])
        for path in sorted(data.glob("ihc/cores/[0-3g]*.jpg")):
            keep("cores", 0.6, np.asarray(Image.open(path).resize((2278, 2278), Image.Resampling.HAMMING)))
        for name, group, mpp, count in (
            ("cells-brca", "tiles", 0.5, 90),
            ("pcam-train-normal", "patches", 1, 800),
            ("pcam-train-tumour", "patches", 1, 600),
        ):
            with zipfile.ZipFile(data / "nodes" / f"{name}.zip") as source:
                for member in random.permutation([each for each in source.namelist() if each.endswith("jpg")])[:count]:
                    files.writestr(f"{group}/{mpp}/{len(files.namelist())}.jpg", source.read(member))


def _fullest_parts(pixels: np.ndarray, count: int) -> list[np.ndarray]:
    stained = (pixels[::16, ::16, 1] < 225).astype(np.float32)
    parts, side = [], SIDE // 16
    for _ in range(count):
        fullness = cv2.blur(stained, (side, side), anchor=(0, 0), borderType=cv2.BORDER_CONSTANT)
        top, left = np.unravel_index(fullness.argmax(), fullness.shape)
        top, left = (max(0, min(at, length - side)) for at, length in zip((top, left), stained.shape, strict=True))
        parts.append(pixels[16 * top : 16 * top + SIDE, 16 * left : 16 * left + SIDE])
        stained[top : top + side, left : left + side] = -0.5
    return parts


def unpack(archive: Path) -> dict[str, list[Picture]]:
    """Read what `pack` wrote, by groups."""
    groups: dict[str, list[Picture]] = {}
    with zipfile.ZipFile(archive) as files:
        for name in files.namelist():
            group, mpp, _ = name.split("/")
            pixels = np.asarray(Image.open(io.BytesIO(files.read(name))))
            stain = {"cores": "membranous", "ish": "DISH", "other": "other"}.get(group, "H&E")
            red, green, blue = cv2.split(pixels.astype(np.int16))
            marked = {"cores": red > blue + 8, "other": red > green + 45, "ish": green < 90}.get(group)
            groups.setdefault(group, []).append(Picture(stain, float(mpp), pixels, marked))
    return groups


def resized(pixels: np.ndarray, zoom: float) -> np.ndarray:
    """Resample a picture as the engine does."""
    size = [max(1, round(side * zoom)) for side in pixels.shape[1::-1]]
    method = Image.Resampling.HAMMING if zoom < 1 else Image.Resampling.BICUBIC
    return np.asarray(Image.fromarray(pixels).resize(size, method))


def drawn_ish(random: np.random.Generator) -> Picture:
    """A simulated DISH field."""
    copies = around(spread(1.5, 16, random), spread(1.5, 6, random))
    field = draw_field(choose_kit("ventana", None, None), copies, int(random.integers(2**31)), (512, 512), 60, 45)
    return Picture("DISH", 0.16, field.image)


def drawn_node(random: np.random.Generator) -> Picture:
    """A simulated node."""
    return Picture("H&E", 0.5, draw_node(1024, 1024, [blob(500, 500, 400, 300)], int(random.integers(2**31))))


def restained(real: Picture | None, random: np.random.Generator, side: int = 448) -> Picture:
    """IHC at 0.5 µm a pixel on the nuclei of a real picture, or on drawn ones: membranous, nuclear or not DAB."""
    shape = (side, side)
    tumour = clouds(shape, spread(60, 300, random), random) > random.uniform(-2, 0.3)
    if real is None:
        blue, centres = counterstain(tumour, np.ones(shape, bool), random)
        stroma = blurred(fibres(shape, 6, random), 1)
    else:
        zoomed = cv2.resize(crop(real.pixels, round(side * 0.5 / real.mpp), random), shape, None, 0, 0, cv2.INTER_CUBIC)
        red, green, _ = cv2.split(np.log(246 / (zoomed + np.float32(4))).clip(0))
        red = np.maximum(red - np.quantile(red, 0.05), 0)
        blue, stroma = (red / max(np.quantile(red, 0.98), 0.3)) ** random.uniform(1, 1.8), green / (green.max() + 0.1)
        peaks = blurred(blue, 4) - blurred(blue, 12)
        window = np.ones((int(random.integers(13, 25)),) * 2)
        centres = np.argwhere((peaks == cv2.dilate(peaks, window)) & (peaks > 0))[:, ::-1]
    if len(centres) < 8 or not tumour.any():
        return restained(None, random)
    walls, cells = cell_walls(centres, tumour, random)
    stain = random.choice(["membranous", "nuclear", "other", "counterstain"], p=(0.46, 0.34, 0.1, 0.1))
    dye = np.zeros(shape, np.float32)
    if stain == "nuclear":
        dye = _nuclear(blue, centres, random)
    elif stain != "counterstain":
        strength = spread(0.1, 4.5, random) * np.exp(random.uniform(0, 0.4) * clouds(shape, 100, random))
        lines = membranes(walls, cells, strength, min(1, random.uniform(0.3, 1.6)), random)
        filling = cytoplasm(walls, cells, blue, random)
        filling += random.uniform(0, 0.7) * (cells > 0) * (random.random() < 0.4)  # thick sections hide no nucleus
        only_cytoplasm = random.random() < 0.25
        dye = (
            filling * spread(0.12, 0.9, random) if only_cytoplasm else lines + filling * strength * random.random() / 2
        )
    marked = dye > (0.15 if stain == "membranous" else 0.3)
    blue = blue * spread(0.25, 1.5, random) * (1 - random.uniform(0.2, 0.8) * np.minimum(dye, 1))
    brown = stroma * spread(0.02, 0.35, random) * (random.random() < 0.5)
    hue, brown_hue = _mixture(BLUES, random), _mixture(BROWNS, random)
    dye_hue = OTHER_DYES[random.integers(len(OTHER_DYES))] if stain == "other" else brown_hue
    amounts = cv2.merge([np.float32(plane) for plane in (blue + stroma * random.uniform(0, 0.2), dye, brown)])
    density = cv2.transform(blurred(amounts, random.uniform(0.3, 0.8)), np.column_stack([hue, dye_hue, brown_hue]))
    return Picture(str(stain), 0.5, np.clip(244 * np.exp(-density), 0, 255).astype(np.uint8), marked)


def _nuclear(blue: np.ndarray, centres: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """DAB in some of the nuclei, each with its own strength: on their real shapes, or on plain ovals."""
    chosen = centres[random.random(len(centres)) < spread(0.05, 1.5, random)]
    ovals, usual, radius = np.zeros_like(blue, np.float32), spread(0.4, 7, random), spread(5, 16, random)
    for x, y in chosen.tolist():
        axes = 2 * radius * np.exp(random.normal(0, 0.2, 2))
        cv2.ellipse(ovals, ((x, y), tuple(axes), random.uniform(0, 180)), (usual * np.exp(random.normal(0, 0.5)),), -1)
    if random.random() < 0.55:
        low, high = np.quantile(smooth := blurred(blue, 1.2), (0.6, 0.88))
        ovals = cv2.dilate(ovals, np.ones((5, 5))) * np.clip((smooth - low) / (high - low + 0.02), 0, 1)
    grain = 1 + random.uniform(0, 0.35) * clouds(blue.shape, random.uniform(2, 7), random)
    return blurred(ovals * np.maximum(grain, 0), random.uniform(0.5, 1.3))


def _mixture(hues: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return random.dirichlet(np.full(len(hues), 0.4)) @ hues


def crop(pixels: np.ndarray, side: int, random: np.random.Generator) -> np.ndarray:
    """A random square of a picture, which is mirrored at its edges if it is too small."""
    top, left = (int(random.integers(max(1, length - side + 1))) for length in pixels.shape[:2])
    part = np.ascontiguousarray(pixels[top : top + side, left : left + side])
    return cv2.copyMakeBorder(part, 0, side - len(part), 0, side - part.shape[1], cv2.BORDER_REFLECT)
