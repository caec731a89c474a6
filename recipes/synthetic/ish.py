"""Drawn FISH and DISH fields whose every signal is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import affinity

from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import rasterise
from napari_her2.guidelines.kits import Kit
from napari_her2.training.augment import blurred, compressed
from synthetic.microscopes import brightfield, fluorescence, photograph
from synthetic.node import blob
from synthetic.texture import Plane, clouds

Copies = Callable[[np.random.Generator], tuple[int, int]]
"""Draws the HER2 and CEN17 copies of one nucleus."""


@dataclass(frozen=True)
class DrawnNucleus:
    """A simulated nucleus, with its true counts."""

    outline: shapely.Polygon
    kind: str
    """"tumour", "lymphocyte" or "spindle"."""
    her2: int
    cen17: int
    clustered: bool


@dataclass(frozen=True)
class DrawnField:
    """A simulated ISH image, with its nuclei."""

    image: NDArray[np.uint8]
    nuclei: list[DrawnNucleus]


def around(her2: float, cen17: float) -> Copies:
    """Copies that scatter about these means, as they do when a section cuts through nuclei."""

    def draw(mean: float, random: np.random.Generator) -> int:
        return max(1, int(random.normal(mean, 0.35 * np.sqrt(mean)) + random.random()))

    return lambda random: (draw(her2, random), draw(cen17, random))


def draw_field(
    kit: Kit, copies: Copies, seed: int = 0, shape: tuple[int, int] = (1024, 1360), width: float = 80, cells: int = 60
) -> DrawnField:
    """A JPEG photograph of up to `cells` nuclei about `width` pixels wide, lymphocytes and spindle cells among them.

    It has doublets, clusters where there are many copies, and dust.
    """
    random = np.random.default_rng(seed)
    chromatin, inside = np.zeros(shape, np.float32), np.zeros(shape, bool)
    probes = [np.zeros(shape, np.float32), np.zeros(shape, np.float32)]
    radii = [width / random.uniform(38, 50), width / random.uniform(32, 44)]
    if kit.brightfield:
        radii = [width / random.uniform(*((32, 44) if colour == "black" else (22, 30))) for colour in kit[:2]]
    texture = (
        1 + random.uniform(0.05, 0.18) * clouds(shape, width / 12, random) + 0.08 * clouds(shape, width / 4, random)
    )
    nuclei = []
    for outline, kind in _layout(shape, width, cells, random):
        box = Box.around(outline.bounds).clipped(Box(0, 0, *shape[::-1]))
        own = rasterise([outline], box, 1)
        chromatin[box.slices] += (
            own * texture[box.slices] * random.uniform(0.65, 1.1) * (1.3 if kind == "lymphocyte" else 1)
        )
        inside[box.slices] |= own
        wanted = copies(random) if kind == "tumour" else (2, 2)
        clustered = wanted[0] >= 10 and random.random() < 0.6
        her2 = _place(probes[0], outline, wanted[0], radii[0], clustered, [], random)
        cen17 = _place(probes[1], outline, wanted[1], radii[1], False, her2, random)
        nuclei.append(DrawnNucleus(outline, kind, len(her2), len(cen17), clustered))
    for x, y in random.uniform(0, shape[::-1], (random.integers(30), 2)):
        radius = max(radii) * random.uniform(0.8, 1.6)
        if not kit.brightfield:
            for probe in probes:
                _dot(probe, complex(x, y), radius, random.uniform(0.6, 1))
        elif not inside[int(y), int(x)]:
            _dot(probes[kit.index("black")], complex(x, y), radius, 1)
    chromatin = blurred(chromatin, width / 50)
    if kit.brightfield:
        black, red = (np.minimum(probes[kit.index(colour)], 1.3) for colour in ("black", "red"))
        light = brightfield(chromatin, inside, black, red, width, random)
    else:
        red, green = probes[:: -1 if kit.her2 == "green" else 1]
        light = fluorescence(chromatin, red, green + 0.25 * red * ("orange" in kit), width, random)
    return DrawnField(compressed(photograph(light), int(random.integers(85, 98))), nuclei)


def _layout(
    shape: tuple[int, int], width: float, cells: int, random: np.random.Generator
) -> list[tuple[shapely.Polygon, str]]:
    sizes = {"tumour": (1, 1.25), "lymphocyte": (0.55, 1.05), "spindle": (0.7, 3.4)}
    placed: list[tuple[shapely.Polygon, str]] = []
    for _ in range(20 * cells):
        kind = str(random.choice(list(sizes), p=(0.88, 0.07, 0.05)))
        size, stretch = width * sizes[kind][0] * random.lognormal(0, 0.08), sizes[kind][1] ** random.uniform(0.4, 0.6)
        x, y = random.uniform(0, shape[::-1])
        outline = affinity.rotate(
            blob(x, y, size * stretch, size / stretch, int(random.integers(2**31))), random.uniform(0, 180)
        )
        if (
            len(placed) < cells
            and not shapely.intersects(outline.buffer(-0.02 * width), [other for other, _ in placed]).any()
        ):
            placed.append((outline, kind))
    return placed


def _place(
    probe: Plane,
    outline: shapely.Polygon,
    copies: int,
    radius: float,
    clustered: bool,
    others: list[complex],
    random: np.random.Generator,
) -> list[complex]:
    """Returns the places of as many copies as there was room for, each distinct by the guideline's rule."""
    left, top, right, bottom = outline.bounds
    tries = random.uniform((left, top), (right, bottom), (60 * copies + 60, 2))
    tries = tries[shapely.contains_xy(outline.buffer(-2 * radius), *tries.T)] @ np.array([1, 1j])
    places: list[complex] = []
    if clustered and len(tries):
        middle = (tries[0] + 2 * complex(*outline.centroid.coords[0])) / 3
        turns = np.arange(copies - 3)
        places = list(middle + 1.15 * radius * np.sqrt(turns + 0.3) * np.exp(2.4j * turns))
    grouped = len(places)
    for place in tries:
        apart = all(abs(place - other) > 6.5 * radius for other in places)
        if len(places) < copies and apart and all(abs(place - other) > 2.5 * radius for other in others):
            places.append(place)
    for index, place in enumerate(places):
        height = random.lognormal(0, 0.17)
        if index >= grouped and random.random() < 0.1:
            offset = random.uniform(1.1, 1.5) * radius * np.exp(1j * random.uniform(0, np.pi))
            for half in (place + offset, place - offset):
                _dot(probe, half, 0.9 * radius, 0.85 * height)
        else:
            _dot(probe, place, radius * random.lognormal(0, 0.08), height)
    return places


def _dot(plane: Plane, place: complex, radius: float, height: float) -> None:
    x, y = int(place.real), int(place.imag)
    box = Box(x, y, x + 1, y + 1).grown(int(4 * radius)).clipped(Box(0, 0, *plane.shape[::-1]))
    rows, columns = np.ogrid[box.slices]
    if box.area:
        plane[box.slices] += height * np.exp(
            -(np.abs(columns + 0.5 + 1j * (rows + 0.5) - place) ** 2) / (2 * radius**2)
        )
