"""A picture of a slide to draw a result on. No label or macro photograph is ever read."""

import base64
import math
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_her2.geometry.frames import Box
from napari_her2.geometry.regions import polygons
from napari_her2.slides.display import Display

_FONT = cv2.FONT_HERSHEY_SIMPLEX


class Canvas:
    """The level-0 pixels in `box`, scaled so that the longer side has `side` pixels."""

    def __init__(self, display: Display, box: Box, side: int = 1100) -> None:
        self.box, self.scale, self._mpp = box, side / max(box.shape), display.slide.mpp
        self.pixels: NDArray[Any] = display.picture(box, side).copy()

    def outline(self, regions: Any, colour: tuple[int, int, int], width: int = 2) -> None:
        """Draw round regions of the slide."""
        if parts := polygons(regions):
            rings = [self.place(shapely.get_coordinates(ring), 8) for ring in shapely.get_rings(parts)]
            cv2.polylines(self.pixels, rings, True, colour, width, cv2.LINE_AA, 3)

    def label(self, point: tuple[float, float], text: str, colour: tuple[int, int, int]) -> None:
        """Write a few letters or digits in white on a disc, at a point of the slide."""
        (x, y), ((width, height), _) = self.place(point).tolist(), cv2.getTextSize(text, _FONT, 1, 2)
        cv2.circle(self.pixels, (x, y), max(width, height) * 2 // 3 + 4, colour, -1, cv2.LINE_AA)
        cv2.putText(self.pixels, text, (x - width // 2, y + height // 2), _FONT, 1, (255, 255, 255), 2, cv2.LINE_AA)

    def place(self, points: Any, fineness: int = 1) -> NDArray[np.int32]:
        """Where points of the slide lie in the picture, in parts of a pixel."""
        return np.asarray(np.rint(((np.asarray(points) - self.box[:2]) * self.scale - 0.5) * fineness), np.int32)

    def scale_bar(self) -> tuple[str, float]:
        """A round length in words, and its share of the picture's width in percent."""
        length = self.box.width * (self._mpp or 1)
        power = 10 ** math.floor(math.log10(length / 4))
        bar = max(power * factor for factor in (1, 2, 5) if power * factor <= length / 4)
        words = f"{bar:g} pixels" if self._mpp is None else f"{bar:g} µm" if bar < 1000 else f"{bar / 1000:g} mm"
        return words, 100 * bar / length

    def data_url(self) -> str:
        """The picture as a JPEG that a page can hold."""
        encoded = cv2.imencode(".jpg", self.pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
        return f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}"
