"""Changes of light, colour and focus, and artefacts, that `quality_checks.py` applies to real pictures.

They share nothing with the simulator that the quality step is trained on, so that they can test it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from napari_her2.geometry.frames import Box

ISH_BLUR_PER_UM = 0.02
"""The share of a nucleus's width by which ISH is blurred, for each micron by which the other assays are."""
WIDEST_FOLD_UM, WIDEST_STROKE_UM = 600, 1_000
BUBBLE_RIM_UM, BUBBLE_BLUR_UM, INK_BLUR_UM = 14, 3.0, 2.0
LEVELS = np.arange(256, dtype=np.float32)[:, None]


@dataclass(frozen=True)
class Picture:
    """An 8-bit RGB picture, with what the changes need to know about it."""

    pixels: np.ndarray
    mpp: float
    target: Box | None = None
    """The part that local artefacts cover."""
    nucleus_px: float | None = None
    """Given for ISH alone, whose blur is measured by it."""
    fluorescent: bool = False

    @property
    def glass(self) -> np.ndarray:
        """The colour of the brightest pixels."""
        return np.percentile(self.pixels[::8, ::8].reshape(-1, 3), 99.5, axis=0).astype(np.float32).clip(1)

    def offsets(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's and each column's distance from the middle of the target, in pixels."""
        left, top, right, bottom = self.target
        rows, columns = (np.arange(count, dtype=np.float32) for count in self.pixels.shape[:2])
        return rows[:, None] - (top + bottom) / 2, columns[None] - (left + right) / 2


Change = Callable[[Picture], np.ndarray]


def mapped(pixels: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Replace each value through a table of 256 rows, which has one column or one for each colour."""
    return cv2.LUT(pixels, np.broadcast_to(levels, (256, 3)).round().clip(0, 255).astype(np.uint8)[:, None].copy())


def blended(under: np.ndarray, over: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Lay one picture over another, with a weight for each pixel that is clipped to between 0 and 1."""
    weight = weight.clip(0, 1).astype(np.float32)
    return cv2.blendLinear(under, over, 1 - weight, weight)


def noise(shape: tuple[int, ...], down_px: float, across_px: float, seed: int) -> np.ndarray:
    """Return smooth noise of about unit spread, whose blobs have the given height and width."""
    coarse = np.random.default_rng(seed).standard_normal((int(shape[0] / down_px) + 2, int(shape[1] / across_px) + 2))
    return cv2.resize(coarse.astype(np.float32), shape[1::-1], interpolation=cv2.INTER_CUBIC)


def lit(picture: Picture, gains: tuple[float, ...]) -> np.ndarray:
    """Multiply the colours, as another exposure or white balance does. Bright parts may be clipped."""
    return mapped(picture.pixels, LEVELS * gains)


def compressed(picture: Picture, quality: int) -> np.ndarray:
    """Pass the picture through JPEG."""
    _, encoded = cv2.imencode(".jpg", picture.pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR)[..., ::-1]


def blurred(picture: Picture, sigma_um: float) -> np.ndarray:
    """Blur the whole picture with a Gaussian."""
    per_um = ISH_BLUR_PER_UM * picture.nucleus_px if picture.nucleus_px else 1 / picture.mpp
    return cv2.GaussianBlur(picture.pixels, (0, 0), sigma_um * per_um)


def faded(picture: Picture, share: float) -> np.ndarray:
    """Keep a share of the optical density, or of the brightness of fluorescence. The glass stays as it is."""
    if picture.fluorescent:
        return lit(picture, (share,))
    return mapped(picture.pixels, picture.glass * (LEVELS.clip(1) / picture.glass) ** share)


def rescaled(picture: Picture, zoom: float) -> np.ndarray:
    """Resample the picture while its stated pixel size stays, which is then wrong by that factor."""
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return cv2.resize(picture.pixels, None, fx=zoom, fy=zoom, interpolation=method)


def locally_blurred(picture: Picture, sigma_um: float) -> np.ndarray:
    """Blur a rounded patch, as where the section has lifted. Focus returns gradually outside the target."""
    (down, across), (height, width) = picture.offsets(), picture.target.shape
    reach = ((2 * down / height) ** 4 + (2 * across / width) ** 4) ** 0.25
    return blended(picture.pixels, blurred(picture, sigma_um), (1.25 - reach) / 0.2)


def under_bubble(picture: Picture) -> np.ndarray:
    """Trap air under the coverslip. Its meniscus is a dark ring, and what lies within is soft, flat and greyer."""
    (down, across), (height, width) = picture.offsets(), picture.target.shape
    tall, wide = max(height, 0.8 * width) / 2, max(width, 0.8 * height) / 2
    reach = np.hypot(down / tall, across / wide) + 0.015 * noise(picture.pixels.shape, tall, wide, 1)
    depth = (1 - reach) * min(tall, wide)
    veil = 0 if picture.fluorescent else 0.25 * picture.glass.mean()
    inside = blended(picture.pixels, mapped(blurred(picture, BUBBLE_BLUR_UM), 0.65 * LEVELS + veil), depth / 2)
    rim = min(BUBBLE_RIM_UM / picture.mpp, 0.06 * min(tall, wide))
    return blended(inside, np.full_like(inside, 20), 0.9 / (1 + np.square(np.square(depth / rim))))


def band(picture: Picture, widest_um: float, waviness: float, seed: int) -> np.ndarray:
    """Return each pixel's depth within a wavy band that runs along the target and tapers off beyond it."""
    (down, across), (height, width) = picture.offsets(), picture.target.shape
    if height > width:
        down, across, height, width = across, down, width, height
    half = min(height, widest_um / picture.mpp) / 2
    taper = np.sqrt((1 - (across / (0.75 * width)) ** 6).clip(0))
    edge = waviness * half * noise(picture.pixels.shape, half, half, seed)
    return (half + edge) * taper - np.abs(down - 0.1 * half * np.sin(3 * across / width)) - 1


def folded(picture: Picture) -> np.ndarray:
    """Pleat the section, so that three layers lie on one another. The upper two are out of the focal plane."""
    step, upper = round(min(*picture.target.shape, WIDEST_FOLD_UM / picture.mpp) / 3), blurred(picture, 2)
    layers = blurred(picture, 1)
    for shift in (step, -step):
        layer = np.roll(upper, (shift, shift // 2), axis=(0, 1))
        if picture.fluorescent:
            layers = cv2.add(layers, layer)
        else:
            layers = cv2.multiply(layers, mapped(layer, 255 * LEVELS / picture.glass), scale=1 / 255)
    return blended(picture.pixels, layers, band(picture, WIDEST_FOLD_UM, 0.06, 2) / 2)


def under_pen(picture: Picture, colour: tuple[int, int, int], opacity: float) -> np.ndarray:
    """Draw on the coverslip with a felt pen, whose ink is streaky and, lying above the tissue, has soft edges.

    The dye filters the light to `colour`. Pigment also hides the tissue, by the share `opacity`.
    """
    depth, (height, width) = band(picture, WIDEST_STROKE_UM, 0.03, 3), picture.target.shape
    streak = (40 / picture.mpp, 500 / picture.mpp)[:: -1 if height > width else 1]
    filtered = mapped(blurred(picture, INK_BLUR_UM), LEVELS * colour / 255)
    pigment = 0 if picture.fluorescent else picture.glass * colour / 255
    ink = mapped(filtered, (1 - opacity) * LEVELS + opacity * pigment)
    cover = 0.95 + 0.1 * (1 - opacity) * noise(depth.shape, *streak, 4) + 0.04 * opacity
    return blended(picture.pixels, ink, (depth / min(20 / picture.mpp, depth.max() / 4)).clip(0, 1) * cover)


def zeroed(picture: Picture) -> np.ndarray:
    """Set the last three quarters of the rows to zero, as in a file whose copying was interrupted."""
    pixels = picture.pixels.copy()
    pixels[len(pixels) // 4 :] = 0
    return pixels


HARMLESS: dict[str, Change] = {
    "turned 90°": lambda picture: np.rot90(picture.pixels),
    "mirrored": lambda picture: picture.pixels[:, ::-1],
    "warm 15%": partial(lit, gains=(1, 0.925, 0.85)),
    "cool 15%": partial(lit, gains=(0.85, 0.925, 1)),
    **{f"exposure {gain}": partial(lit, gains=(gain,)) for gain in (0.6, 0.8, 1.2)},
    "JPEG 50": partial(compressed, quality=50),
}
"""These should change no finding."""
BLURS: dict[str, Change] = {f"blur {um} µm": partial(blurred, sigma_um=um) for um in (1, 1.5, 3)}
ARTEFACTS: dict[str, Change] = {
    **{f"faded to {share}": partial(faded, share=share) for share in (0.5, 0.25)},
    **{f"local blur {um} µm": partial(locally_blurred, sigma_um=um) for um in (5, 8)},
    "bubble": under_bubble,
    "fold": folded,
    "pen, translucent green": partial(under_pen, colour=(50, 170, 120), opacity=0),
    "pen, translucent purple": partial(under_pen, colour=(140, 70, 190), opacity=0),
    "pen, translucent red": partial(under_pen, colour=(235, 70, 80), opacity=0),
    "pen, opaque blue": partial(under_pen, colour=(25, 50, 150), opacity=0.9),
    "pen, opaque black": partial(under_pen, colour=(30, 30, 35), opacity=0.9),
    "zeros": zeroed,
}
SCALES: dict[str, Change] = {
    "pixel size 25% too small": partial(rescaled, zoom=0.75),
    "pixel size 25% too large": partial(rescaled, zoom=1.25),
}
"""These are errors in what the program is told, and they change every size that it measures."""
CHANGES = HARMLESS | BLURS | ARTEFACTS | SCALES
