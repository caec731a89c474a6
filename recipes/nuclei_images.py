"""Real outlined nuclei, rearranged and rendered as FISH and DISH for the `nuclei` recipe."""

import zipfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage
from synthetic.microscopes import brightfield, fluorescence, photograph
from synthetic.texture import clouds

from napari_her2.stains.counterstain import NUCLEUS_PIXELS as WIDTH
from napari_her2.training.augment import blurred, compressed, spread

Outlined = tuple[np.ndarray, np.ndarray]
SIDE = 256


def read_outlined(archive: Path, folder: str) -> dict[str, Outlined]:
    """The images of `folder`/images with their namesakes in `folder`/labels."""
    with zipfile.ZipFile(archive) as files:
        names = {
            part: {Path(name).stem: name for name in files.namelist() if name.startswith(f"{folder}/{part}/")}
            for part in ("images", "labels")
        }
        return {
            stem: tuple(np.asarray(Image.open(files.open(names[part][stem]))) for part in names)
            for stem in sorted(names["images"].keys() & names["labels"].keys())
        }


def whole_nuclei(images: list[Outlined]) -> list[list[Outlined]]:
    """For each image, cut-outs of its nuclei that the edge does not touch, scaled to a brightness of 1."""
    groups = []
    for image, labels in images:
        stain, group = image.astype(np.float32) - np.percentile(image, 5), []
        for number, window in enumerate(ndimage.find_objects(labels), 1):
            if window and all(side.start > 0 and side.stop < n for side, n in zip(window, labels.shape, strict=True)):
                own = labels[window] == number
                if own.sum() > 120 and stain[window][own].mean() > 15:
                    nearest = ndimage.distance_transform_edt(~np.pad(own, 3), return_indices=True)[1]
                    texture = np.pad(stain[window], 3)[tuple(nearest)] / stain[window][own].mean()
                    group.append((texture.astype(np.float32), np.pad(own, 3).astype(np.float32)))
        groups += [group] * (len(group) >= 5)
    return groups


def crowd(nuclei: list[Outlined], random: np.random.Generator) -> Outlined:
    """Cut-outs set against each other, some overlapping, with dim ones from other depths behind them."""
    side, box = SIDE + 4 * WIDTH, 3 * WIDTH
    stain, labels = np.zeros((side, side), np.float32), np.zeros((side, side), np.int32)
    overlap, variety, adding = random.uniform(0.02, 0.25), random.uniform(0.05, 0.45), random.uniform(0, 0.7)
    room = clouds(stain.shape, 3 * WIDTH, random) > random.uniform(-2, 0.5)
    focus = random.uniform(0.4, 1.3)
    for number in range(1, int(spread(60, 900, random))):
        top, left = random.integers(0, side - box, 2)
        texture, own = nuclei[random.integers(len(nuclei))]
        matrix = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), np.exp(random.normal(0, 0.15)))
        matrix[:, :2] *= np.exp(random.normal(0, 0.12, 2))
        matrix[:, 2] = box / 2 - matrix[:, :2] @ np.array(own.shape[::-1]) / 2
        window = np.s_[top : top + box, left : left + box]
        shape = blurred(cv2.warpAffine(own, matrix, (box, box)), 0.8) > 0.5
        if not room[top + box // 2, left + box // 2] or (labels[window][shape] > 0).sum() > overlap * shape.sum():
            continue
        texture = cv2.warpAffine(texture, matrix, (box, box), borderMode=cv2.BORDER_REPLICATE)
        free = shape & (labels[window] == 0)
        body = texture * np.exp(random.normal(0, variety)) * np.where(free, 1, adding * shape)
        stain[window] += blurred(body, focus * spread(0.7, 1.6, random))
        labels[window][free] = number
    stain += np.rot90(blurred(stain, random.uniform(4, 9))) * random.uniform(0, 0.3) * random.integers(2)
    kept = np.s_[2 * WIDTH : -2 * WIDTH, 2 * WIDTH : -2 * WIDTH]
    return stain[kept], labels[kept]


def signals(labels: np.ndarray, radius: float, random: np.random.Generator) -> np.ndarray:
    """Dots in nuclei and on their rims, in some nuclei clusters, and a little dirt outside."""
    each = random.exponential(spread(0.8, 7, random), labels.max() + 1) / (0.8 * WIDTH**2)
    each[0] = spread(0.005, 0.15, random) / WIDTH**2
    rate = each[cv2.dilate(labels.astype(np.float32), np.ones((3, 3))).astype(int)]
    rate *= np.where(
        (labels > 0) & (cv2.erode(labels.astype(np.float32), np.ones((5, 5))) == 0), random.uniform(1, 2.5), 1
    )
    if random.random() < 0.25:
        rate *= 1 + 20 * (clouds(labels.shape, WIDTH / 3, random) > 1.1) * (labels > 0)
    dots = (random.random(labels.shape) < rate) * random.uniform(0.3, 1.3, labels.shape)
    return np.minimum(blurred(dots, radius) * 2 * np.pi * radius**2, 1.4)


def as_dish(stain: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> Outlined:
    """Sections show pale nuclei beside dark ones, flat or with a dark rim and clear spaces."""
    inside, count = labels > 0, labels.max() + 1
    numbers = labels.astype(np.float32)
    rim = cv2.morphologyEx(numbers, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0
    flat = random.uniform(0, 1)
    texture = flat + (1 - flat) * np.clip(stain / (stain[inside].mean() if inside.any() else 1), 0, 2)
    texture *= 1 - random.uniform(-0.3, 0.8) * np.clip(clouds(labels.shape, random.uniform(2, 6), random), 0, 1)
    pallor = np.clip(np.exp(random.normal(-0.3, random.uniform(0.2, 0.8), count)), 0.14, 2)
    chromatin = (texture + random.uniform(-0.3, 1.1) * rim) * pallor[labels] * inside
    chromatin = blurred(chromatin, random.uniform(0.4, 1.1))
    black, red = (signals(labels, random.uniform(*radii), random) for radii in ((0.5, 1.4), (0.8, 2)))
    light = brightfield(chromatin, inside, black, red, WIDTH, random, (0.07, 1))
    return compressed(photograph(blurred(light, random.uniform(0.1, 0.7))), int(random.integers(85, 101))), labels


def as_fish(stain: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> Outlined:
    """Render outlined nuclei as FISH, and return the blue channel with the labels."""
    chromatin = stain / (np.percentile(stain[labels > 0], 80) if labels.any() else 1)
    red, green = (signals(labels, random.uniform(0.5, 1.1), random) for _ in range(2))
    light = fluorescence(chromatin.astype(np.float32), red, green, WIDTH, random)
    return photograph(light)[..., 2], labels
