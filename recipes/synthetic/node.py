"""A drawn H&E section of a lymph node in fat, with nests of carcinoma."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import rasterise
from synthetic.texture import Plane

MPP = 0.5
_GLASS = 243
_HAEMATOXYLIN = (0.62, 0.80, 0.30)
_EOSIN = (0.13, 0.88, 0.30)


def blob(x: float, y: float, width: float, height: float, seed: int = 0) -> shapely.Polygon:
    """An uneven oval."""
    random, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 180, endpoint=False)
    radii = 0.5 + sum(0.045 / wave * np.sin(wave * angles + random.uniform(0, 7)) for wave in range(2, 8))
    return shapely.Polygon(np.column_stack([x + width * radii * np.cos(angles), y + height * radii * np.sin(angles)]))


def draw_node(width: int, height: int, tumours: Sequence[shapely.Polygon] = (), seed: int = 0) -> NDArray[np.uint8]:
    """RGB at `MPP`, with a node filling most of the image and carcinoma in `tumours` (pixels)."""
    section = _Section(Box(0, 0, width, height), np.random.default_rng(seed))
    node = blob(width / 2, height / 2, width * 0.74, height * 0.74, seed)
    tumour = shapely.union_all([shapely.Polygon(), *tumours])
    section.fat(blob(width / 2, height / 2, width * 0.9, height * 0.9, seed + 1) - node)
    section.capsule(node.buffer(70) - node)
    section.lymphoid(node - tumour)
    section.carcinoma(tumour)
    return section.scan()


class _Section:
    """Amounts of the two stains, pixel by pixel."""

    def __init__(self, box: Box, random: np.random.Generator) -> None:
        self._box, self._random = box, random
        self._haematoxylin: Plane = np.zeros(box.shape, np.float32)
        self._eosin: Plane = np.zeros(box.shape, np.float32)

    def fat(self, region: shapely.Geometry) -> None:
        self._fill(region, 0.0, 0.55 * self._walls(region, 120, 1.6))

    def capsule(self, region: shapely.Geometry) -> None:
        self._fill(region, 0.04, 0.6 + 0.22 * self._noise(3))
        self._nuclei(region, spacing=55, radius=4.5, elongation=2.2, stain=1.2)

    def lymphoid(self, region: shapely.Geometry) -> None:
        self._fill(region, 0.22 + 0.04 * self._noise(120), 0.33 + 0.13 * self._noise(2.5))
        self._nuclei(region, spacing=13, radius=4.9, elongation=1.1, stain=1.55)

    def carcinoma(self, region: shapely.Geometry) -> None:
        if region.area:
            cytoplasm = 0.62 + 0.07 * self._noise(2) + 0.06 * self._noise(14) + 0.1 * self._walls(region, 32, 1.2)
            self._fill(region, 0.25, cytoplasm)
            self._nuclei(region, spacing=29, radius=10.0, elongation=1.2, stain=0.72, nucleoli=True)

    def scan(self) -> NDArray[np.uint8]:
        grain = 1 + 0.16 * self._noise(1)
        amounts = cv2.GaussianBlur(np.dstack([self._haematoxylin * grain, self._eosin]).clip(0), (0, 0), 0.7)
        light = np.exp(-amounts @ np.array([_HAEMATOXYLIN, _EOSIN], np.float32))
        pixels: NDArray[np.uint8] = (_GLASS * light).astype(np.uint8)
        return pixels

    def _fill(self, region: shapely.Geometry, haematoxylin: Any, eosin: Any) -> None:
        inside = rasterise([region], self._box, 1)
        np.copyto(self._haematoxylin, haematoxylin, where=inside)
        np.copyto(self._eosin, eosin, where=inside)

    def _noise(self, size: float) -> Plane:
        coarse = self._random.standard_normal(self._box.scaled(0.5 / size).grown(1).shape, np.float32)
        return np.asarray(cv2.resize(coarse, (self._box.width, self._box.height), interpolation=cv2.INTER_CUBIC))

    def _lattice(self, spacing: float) -> NDArray[np.float64]:
        x, y = np.meshgrid(np.arange(0, self._box.width, spacing), np.arange(0, self._box.height, spacing * 0.87))
        x = x + np.arange(len(x))[:, None] % 2 * spacing / 2
        return self._random.normal(np.column_stack([x.ravel(), y.ravel()]), spacing * 0.17)

    def _walls(self, region: shapely.Geometry, spacing: float, thickness: float) -> Plane:
        """The borders between cells of about `spacing` pixels."""
        rows, columns = rasterise([region], self._box, 1).nonzero()
        distances, _ = KDTree(self._lattice(spacing)).query(np.column_stack([columns, rows]), 2)
        walls = np.zeros(self._box.shape, np.float32)
        walls[rows, columns] = np.exp(-(((distances[:, 1] - distances[:, 0]) / 2 / thickness) ** 2))
        return walls

    def _nuclei(
        self,
        region: shapely.Geometry,
        spacing: float,
        radius: float,
        elongation: float,
        stain: float,
        nucleoli: bool = False,
    ) -> None:
        random, centres = self._random, self._lattice(spacing)
        for x, y in centres[shapely.contains_xy(region, *centres.T)]:
            size, depth = 2 * radius * random.lognormal(0, 0.14), stain * random.lognormal(0, 0.16)
            shape = ((x, y), (size * elongation, size / elongation), random.uniform(0, 180))
            cv2.ellipse(self._eosin, shape, (0.3,), -1)
            cv2.ellipse(self._haematoxylin, shape, (depth,), -1)
            if nucleoli:
                cv2.ellipse(self._haematoxylin, shape, (depth * 1.5,), 1)
                spot = (round(x + random.normal(0, 2)), round(y + random.normal(0, 2)))
                cv2.circle(self._haematoxylin, spot, 2, (depth * 2,), -1)
