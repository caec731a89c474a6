"""Random training samples for the quality step's networks."""

import cv2
import numpy as np
from quality_images import SIDE, Picture, crop, resized
from synthetic.artefacts import blend, bubbled, cover, defocused, folded, inked, patch
from synthetic.texture import clouds

from napari_her2.inference.squares import views_of
from napari_her2.networks.quality import CONDITIONS, PATCH_STAINS, SQUARE_PX, STAIN_PATCH_PX
from napari_her2.training.augment import DENSITY_OF, compressed, spread

Groups = dict[str, list[Picture]]
SQUARES = SIDE // SQUARE_PX
SECTION_SHARES = {"slides": 0.36, "tiles": 0.1, "patches": 0.12, "cores": 0.15, "restained": 0.22, "nodes": 0.03}
SECTION_SHARES |= {"other": 0.02}
PATCH_SHARES = {"slides": 0.12, "tiles": 0.07, "patches": 0.08, "cores": 0.12, "restained": 0.42, "nodes": 0.01}
PATCH_SHARES |= {"other": 0.02, "ish": 0.06, "drawn ish": 0.1}
MOST_BLUR_UM = 6


def artefact_sample(groups: Groups, random: np.random.Generator, uneven: float = 0) -> tuple[np.ndarray, ...]:
    """A section with artefacts, by squares: close-ups, thumbnails, tissue, the share of each condition, and blur.

    The share `uneven` of the sections also have dark tissue that is no artefact.
    """
    group = random.choice(list(SECTION_SHARES), p=list(SECTION_SHARES.values()))
    image = _section(groups[group], random)
    if random.random() < 0.3:  # other tissue of the same slide, as where a carcinoma lies in a node
        alike = group if group in ("cores", "restained", "other") else random.choice(["slides", "tiles", "patches"])
        image = blend(image, _section(groups[alike], random), cover(patch(SIDE, random), 6))
    if uneven and random.random() < uneven:
        image = _uneven(image, random)
    if random.random() < 0.3:  # the section's edge
        image = blend(image, np.full_like(image, 243), cover(patch(SIDE, random), 3))
    image = recoloured(image, random)
    tissue = _by_square(image[..., 1] < min(232, np.percentile(image[::9, ::9, 1], 99.5) - 8)) > 0.03
    conditions, blur = np.zeros((SQUARES, SQUARES, len(CONDITIONS)), np.float32), np.zeros(tissue.shape, np.float32)
    if random.random() < 0.5:
        blur += (sigma := spread(0.4, 3.2, random))
        image = defocused(image, sigma, random)
    if random.random() < 0.35:
        sigma, share = spread(0.8, 10, random), cover(patch(SIDE, random), spread(5, 100, random))
        image = blend(image, defocused(image, sigma, random), share)
        blur = np.hypot(blur, sigma * _by_square(share) ** 3)
    for index, lay in enumerate((folded, inked, bubbled), 1):
        if random.random() < 0.3:
            image = lay(image, depth := patch(SIDE, random), random)
            share = _by_square(depth > 0)
            conditions *= 1 - share[..., None]
            conditions[..., index] = share
    conditions[..., 0] = np.clip(1 - conditions.sum(axis=2), 0, 1)
    tissue = cv2.dilate(tissue.view(np.uint8), np.ones((random.choice([1, 3]),) * 2, np.uint8)) > 0
    if random.random() < 0.2:  # a small field
        top, left, side = *random.integers(SQUARES - 3, size=2), round(spread(2, 14, random))
        window = np.zeros_like(tissue)
        window[top : top + side, left : left + side] = True
        tissue &= window
    views = views_of(rescanned(image, random), np.ones_like(tissue))
    return *views, tissue, conditions, np.minimum(blur, MOST_BLUR_UM)


def _section(pictures: list[Picture], random: np.random.Generator) -> np.ndarray:
    """Tissue at about 1 µm a pixel. Patches that fill only one square are set beside others of a like colour."""
    picture = pictures[random.integers(len(pictures))]
    if len(picture.pixels) < 2 * SQUARE_PX:
        some = [pictures[index].pixels for index in random.choice(len(pictures), 300)]
        colour = picture.pixels[::8, ::8].mean((0, 1))
        some.sort(key=lambda pixels: np.abs(np.subtract(cv2.mean(pixels)[:3], colour)).sum())
        squares = np.array([crop(some[random.integers(25)], SQUARE_PX, random) for _ in range(SQUARES**2)])
        return squares.reshape(SQUARES, SQUARES, SQUARE_PX, SQUARE_PX, 3).swapaxes(1, 2).reshape(SIDE, SIDE, 3)
    zoom = picture.mpp * (spread(0.7, 1.05 if picture.mpp > 0.8 else 1.4, random) if random.random() < 0.6 else 1)
    pixels = resized(picture.pixels, zoom)[random.integers(SQUARE_PX) :, random.integers(SQUARE_PX) :]
    return crop(np.rot90(pixels, random.integers(4))[:: random.choice([1, -1])], SIDE, random)


def _uneven(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Darken the tissue in places, as where cells are crowded or cut thickly, or strew it with grains of pigment."""
    where = np.clip(0.4 + random.uniform(0.3, 0.9) * clouds(image.shape, spread(200, 900, random), random), 0, 1)
    if random.random() < 0.3:
        grains = clouds(image.shape, spread(4, 12, random), random) + 2 * where - random.uniform(1.6, 2.4)
        return blend(image, np.full_like(image, 20), np.clip(2 * grains, 0, 0.95))
    darker = np.minimum(243 * (np.arange(256) / 243) ** random.uniform(1.2, 1.8), 255).astype(np.uint8)
    return blend(image, cv2.LUT(image, darker), where)


def _by_square(plane: np.ndarray) -> np.ndarray:
    return cv2.resize(plane[::4, ::4].astype(np.float32), (SQUARES, SQUARES), interpolation=cv2.INTER_AREA)


def recoloured(image: np.ndarray, random: np.random.Generator, hue: float = 0.07) -> np.ndarray:
    """Another laboratory's stain, and what is left of another lamp once the light has been corrected."""
    mixing = np.eye(3) + random.normal(0, hue, (3, 3))
    mixing = mixing + random.uniform(-0.4, 0.3) * (1 / 3 - mixing)  # towards grey, or away from it
    mixing *= np.exp(random.normal(0, 0.3)) if random.random() < 0.93 else random.uniform(0.25, 0.6)
    tint = random.normal(0, random.choice([0.02, 0.05]), 3) + random.normal(0.07, 0.05)
    density = cv2.transform(cv2.LUT(image, DENSITY_OF - 0.05), np.column_stack([mixing, tint]))
    if len(image) == SIDE and random.random() < 0.2:  # uneven light
        density += cv2.merge([random.uniform(0, 0.07) * clouds(image.shape, 1200, random)] * 3)
    return cv2.convertScaleAbs(cv2.exp(-density), alpha=257)


def rescanned(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A camera's sharpening, noise and JPEG, all of which come after the blur and can pass for detail."""
    if random.random() < 0.25:
        amount = random.uniform(0, 1)
        image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), 0.8), -amount, 0)
    if random.random() < 0.4:
        noise = random.normal(0, spread(0.5, 5, random), (STAIN_PATCH_PX, STAIN_PATCH_PX, 3)).astype(np.float32)
        image = cv2.add(image, np.tile(noise, (len(image) // STAIN_PATCH_PX,) * 2 + (1,)), dtype=cv2.CV_8U)
    return compressed(image, int(random.integers(40, 95))) if random.random() < 0.6 else image


def stain_sample(groups: Groups, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A patch, and which of `PATCH_STAINS` are right for it. Where its stain hardly shows, "counterstain" is too."""
    pictures = groups[random.choice(list(PATCH_SHARES), p=list(PATCH_SHARES.values()))]
    picture = pictures[random.integers(len(pictures))]
    mpp = spread(0.11, 1.1, random) if picture.stain == "DISH" else spread(0.25, 1.6, random)
    side = min(round(STAIN_PATCH_PX * mpp / picture.mpp), *picture.pixels.shape[:2])
    top, left = (random.integers(length - side + 1) for length in picture.pixels.shape[:2])
    window = np.s_[top : top + side, left : left + side]
    if np.mean(picture.pixels[window][::3, ::3, 1] < 215) < 0.08:
        return stain_sample(groups, random)
    right = {picture.stain}
    if picture.marked is not None:
        share = picture.marked[window].mean()
        if share < (0.001 if picture.stain == "DISH" else 0.015):
            right = right | {"counterstain"} if share or picture.stain in ("DISH", "membranous") else {"counterstain"}
    if picture.stain in ("counterstain", "DISH") and (picture.stain == "counterstain" or mpp > 0.7):
        right |= {"counterstain"}
    image = np.rot90(resized(picture.pixels[window], STAIN_PATCH_PX / side), random.integers(4))
    image = recoloured(np.ascontiguousarray(image[:: random.choice([1, -1])]), random, hue=0.05)
    if random.random() < 0.3:
        sigma = spread(0.3, 0.6 if picture.stain == "DISH" else 4, random)
        image = defocused(image, sigma / mpp, random)
    if random.random() < 0.02:
        image, right = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), {"other"}
        return image, np.isin(PATCH_STAINS, list(right))
    return rescanned(image, random), np.isin(PATCH_STAINS, list(right))
