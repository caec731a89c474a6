"""Finding the signals of one probe, and how many copies each stands for.

Sizes and contrasts are learnt from each image, since they differ with the kit, the exposure and the camera.
"""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from napari_her2.assays.ish.colours import Colour, Plane

# Peaks. Contrasts are in standard deviations of the noise, and lengths in signal radii, unless stated.
_CANDIDATE, _ABOVE_NOISE = 3, 4.5  # the contrast at which a peak is looked at, and at which it may be a signal
_CLEARLY_ABOVE_NOISE = 7.0  # a probe whose usual signal is fainter has failed, and none of its spots count
_BLUR_RADII, _GROUND_RADII = 0.6, 3.2  # a band-pass filter: finer detail is noise, and broader is ground
_NOISE_QUANTILES, _NOISE_SPAN = (0.4, 0.7), 0.78  # in normal noise these quantiles lie 0.78 deviations apart
_RING_RADII, _RING_WIDTHS = (3.5, 6), 0.3  # rings to compare a peak with; the last, in nucleus widths, suits clusters
_TYPICAL_QUANTILE = 0.65  # of the nuclei's brightest peaks: above the middle, as some nuclei have no signal
_USUAL_SHARE = 0.4  # of that typical peak; fainter ones play no part in setting the usual contrast
_LOCAL_RANGE = (0.6, 1.5)  # of that typical peak: limits how far a nucleus's own brightest peak moves its threshold
# Clusters. Areas and light are in those of the image's single signals.
_STRONG, _HEIGHT_QUANTILE = 0.6, 0.4  # single signals are measured on peaks this strong, at this quantile of height
_ASSUMED_WIDTH, _ASSUMED_LIGHT = 0.6, 2.6  # with none to measure: of the widest single, and of half height times area
_CLUSTER_AREA, _ONE_PEAK_FACTOR = 3.6, 1.2  # the least area of a cluster, and how much more if it has only one peak
_CORE_HEIGHT, _CORE_AREA = 0.72, 1.5  # a cluster's area above this share of its height; a haloed signal has less
_LEAST_COPIES, _COPIES_PER_PEAK = 3.5, 1.3  # a blob with less light than either is counted by its peaks
_MOST_SINGLE_PEAKS = 3  # a large blob with more peaks is a cluster whatever its light
_MOST_COPIES_PER_AREA = 1.5  # keeps one very bright signal from counting as many
# Doublets and debris.
_TOUCHING_DIAMETERS, _DOUBLET_WIDTHS = 1.05, 0.14  # even wide signals join within these diameters or nucleus widths
_ALIKE_FACTOR = 2.5  # between the strengths of two signals "of one size"
_SAME_PLACE_PX, _SAME_PLACE_DIAMETERS = 0.7, 0.25  # spots of two colours within either distance coincide
_BLEED = 0.45  # of the other colour's strength at the same place; a weaker spot has bled through
_DUST_DENSITY = 0.25  # two-colour spots are dust if they lie between the nuclei at this share of their density within
_RIPPLE_DIAMETERS, _RIPPLE_STRENGTH, _RIPPLE_HEIGHT = 1.4, 0.55, 0.3  # a JPEG ripple is near, weak, and far lower
_OBSCURED_DEVIATIONS = 4  # median absolute deviations of the nuclei's levels, so that their usual spread hides nothing


@dataclass(frozen=True)
class Spots:
    """The signals and clusters of one probe in one image."""

    places: NDArray[np.float64]  # x and y in pixels
    strengths: NDArray[np.float64]  # 1 for the usual contrast
    copies: NDArray[np.int64]  # more than 1 for a cluster, and then an estimate
    diameter: float = 0  # of a single signal, in pixels
    height: float = np.inf  # of a single signal above its ground

    def only(self, kept: NDArray[np.bool_]) -> "Spots":
        """Select the spots for which `kept` is true."""
        return replace(self, places=self.places[kept], strengths=self.strengths[kept], copies=self.copies[kept])

    def at(self, image: NDArray[Any]) -> NDArray[Any]:
        """Look up the value of `image` under each spot."""
        columns, rows = np.clip(self.places.astype(int), 0, np.array(image.shape[1::-1]) - 1).T
        return np.asarray(image[rows, columns])


_NONE = Spots(np.empty((0, 2)), np.empty(0), np.empty(0, np.int64))


def find_spots(colour: Colour, owners: NDArray[np.int32], width: float) -> Spots:
    """Find one probe's signals and clusters. `owners` is a label image of nuclei about `width` pixels wide."""
    inside = owners[::2, ::2] > 0
    plane = colour.signals - np.median(colour.signals[::2, ::2][inside])
    peaks = _peaks(plane, colour, inside, owners, width)
    peaks = peaks.only(peaks.at(plane) > colour.dye.least)
    if not (in_nucleus := peaks.at(owners) > 0).any():
        return _NONE
    plane -= np.maximum(_between_signals(plane, owners, int(owners.max())), 0).take(owners)  # a glow is no cluster
    return _with_clusters(plane, peaks, in_nucleus, colour.dye.widest_single * width, width)


def _peaks(plane: Plane, colour: Colour, inside: NDArray[np.bool_], owners: NDArray[np.int32], width: float) -> Spots:
    radius = max(1, colour.dye.radius * width)
    sharp = cv2.GaussianBlur(plane, (0, 0), _BLUR_RADII * radius)
    side = 2 * round(_GROUND_RADII * radius) + 1
    response = np.asarray(sharp - cv2.blur(sharp, (side, side)))
    sample = response[::2, ::2][inside]
    # Signals pull their surroundings below zero, so the noise is read from the middle of the range.
    low, high = np.quantile(sample, _NOISE_QUANTILES)
    noise = float(high - low) / _NOISE_SPAN + 1e-3 * abs(float(sample.max())) + 1e-9  # above 0 even without noise
    found = (response > _CANDIDATE * noise) & (response == cv2.dilate(response, np.ones((2 * round(radius) + 1,) * 2)))
    found[[0, -1]] = found[:, [0, -1]] = False
    rows, columns = np.divmod(np.flatnonzero(found), plane.shape[1])
    # The corner of a nucleus stands out too, but not on every side.
    spotlike = _above_surroundings(
        colour.whole, rows, columns, (*np.multiply(_RING_RADII, radius), _RING_WIDTHS * width)
    )
    contrast, nucleus = np.minimum(response[rows, columns], spotlike), owners[rows, columns]
    brightest = np.zeros(owners.max() + 1)
    np.maximum.at(brightest, nucleus, contrast)
    clear = brightest[1:][brightest[1:] > _ABOVE_NOISE * noise]
    if not len(clear):
        return _NONE
    typical = np.quantile(clear, _TYPICAL_QUANTILE)
    usual = np.median(contrast[(contrast > _USUAL_SHARE * typical) & (nucleus > 0)])
    if usual < _CLEARLY_ABOVE_NOISE * noise:
        return _NONE
    # Light is uneven and nuclei lie at different depths, so each nucleus has some say in its own threshold.
    local = np.clip(brightest / typical, *_LOCAL_RANGE) ** 0.5
    local[0] = 1
    offsets = []  # to the top of a parabola through each peak and its two neighbours
    for down, across in ((0, 1), (1, 0)):
        before, after = (response[rows + sign * down, columns + sign * across] for sign in (-1, 1))
        offsets.append(0.5 * (after - before) / (2 * response[rows, columns] - before - after + 1e-12))
    places = np.column_stack([columns, rows]) + 0.5 + np.clip(np.column_stack(offsets), -0.49, 0.49)
    peaks = Spots(places, contrast / usual, np.ones(len(places), np.int64))
    return peaks.only(contrast > np.maximum(colour.dye.faintest * usual * local[nucleus], _ABOVE_NOISE * noise))


def _above_surroundings(
    plane: Plane, rows: NDArray[np.int64], columns: NDArray[np.int64], radii: tuple[float, ...]
) -> Plane:
    """How far each place rises above nearly all of a ring around it, for the ring that it suits best."""
    rings = np.outer(radii, np.exp(2j * np.pi * np.arange(12) / 12))
    y, x = (
        np.clip(places[:, None, None] + np.rint(steps).astype(int), 0, side - 1)
        for places, steps, side in zip((rows, columns), (rings.imag, rings.real), plane.shape, strict=True)
    )
    return np.asarray(plane[rows, columns] - np.sort(plane[y, x])[..., -3].min(axis=1), np.float32)


def _with_clusters(plane: Plane, peaks: Spots, in_nucleus: NDArray[np.bool_], widest: float, width: float) -> Spots:
    heights = peaks.at(plane).astype(np.float64)
    strong = in_nucleus & (peaks.strengths >= min(_STRONG, peaks.strengths[in_nucleus].max()))
    level = 0.5 * np.quantile(heights[strong], _HEIGHT_QUANTILE)
    bright = plane > level
    count, blobs = cv2.connectedComponents(bright.view(np.uint8))
    blob = peaks.at(np.asarray(blobs)).astype(np.int64)
    lobes, tallest = np.bincount(blob, minlength=count), np.zeros(count)
    np.maximum.at(tallest, blob, heights)
    lit = np.flatnonzero(bright)
    members, values = np.asarray(blobs.ravel()[lit], np.int64), plane.ravel()[lit]
    # With their skirts, which hold more of a single signal's light than of a cluster's.
    grown = cv2.dilate(blobs.astype(np.float32), np.ones((5, 5), np.uint8)).ravel()
    grown[lit] = members
    skirted = np.flatnonzero(grown > 0)
    masses = np.bincount(grown[skirted].astype(np.int64), np.maximum(plane.ravel()[skirted], 0), count)
    # At half its own height, so that a bright signal is no larger than a faint one.
    tops = np.minimum(tallest[members], 4 * level)  # at most twice a single signal's height
    areas = np.bincount(members, values > 0.5 * tops, count)

    alone = blob[(lobes[blob] == 1) & (blob > 0) & strong]
    alone = alone[areas[alone] < np.pi * max(widest, width / 5) ** 2 / 4]
    area = np.median(areas[alone]) if len(alone) else np.pi * (_ASSUMED_WIDTH * widest) ** 2 / 4
    mass = np.median(masses[alone]) if len(alone) else _ASSUMED_LIGHT * level * area
    estimate = np.minimum(masses / mass, _MOST_COPIES_PER_AREA * areas / area)
    large = areas > np.maximum(_CLUSTER_AREA * area * np.where(lobes > 1, 1, _ONE_PEAK_FACTOR), np.pi * widest**2 / 4)
    # One signal in a halo is as large, but only its tip is bright.
    solid = np.bincount(members, values > _CORE_HEIGHT * tops, count) > _CORE_AREA * area
    bright_enough = estimate > np.maximum(_LEAST_COPIES, _COPIES_PER_PEAK * lobes)
    cluster = (lobes > 0) & large & ((solid & bright_enough) | (lobes > _MOST_SINGLE_PEAKS))
    cluster[0] = False
    sizes = np.bincount(members, minlength=count)[cluster]
    y, x = (np.bincount(members, axis, count)[cluster] / sizes for axis in np.divmod(lit, plane.shape[1]))
    singles = _join_doublets(replace(peaks, diameter=2 * np.sqrt(area / np.pi)).only(~cluster[blob]), width)
    return Spots(
        np.vstack([singles.places, np.column_stack([x, y]) + 0.5]),
        np.append(singles.strengths, tallest[cluster] / (2 * level)),
        np.append(singles.copies, np.rint(np.maximum(estimate, areas / area))[cluster].astype(np.int64)),
        singles.diameter,
        2 * level,
    )


def _join_doublets(spots: Spots, width: float) -> Spots:
    """Two signals of one size with at most one diameter between them count as one.

    Chromogenic signals can be a quarter as wide as their nucleus. Those must nearly touch, or half of all
    normal nuclei would lose a signal.
    """
    places, kept = spots.places.copy(), np.ones(len(spots.places), bool)
    reach = min(2 * spots.diameter, max(_TOUCHING_DIAMETERS * spots.diameter, _DOUBLET_WIDTHS * width))
    pairs = KDTree(places).query_pairs(reach, output_type="ndarray")
    distances = np.linalg.norm(places[pairs[:, 0]] - places[pairs[:, 1]], axis=1)
    alike = np.abs(np.diff(np.log(spots.strengths[pairs]))[:, 0]) < np.log(_ALIKE_FACTOR)
    joined: set[int] = set()
    for index in distances.argsort():
        first, second = pairs[index].tolist()
        if (alike[index] or distances[index] < spots.diameter) and joined.isdisjoint((first, second)):
            joined |= {first, second}
            places[first] = (places[first] + places[second]) / 2
            kept[second] = False
    return replace(spots, places=places).only(kept)


def without_debris(first: Spots, second: Spots, owners: NDArray[np.int32]) -> list[Spots]:
    """Sort out the spots that shine in both colours at the very same place.

    A much weaker one has bled through. Two alike are dust or autofluorescence if such pairs also lie between
    the nuclei; otherwise they are the two probes side by side on one chromosome.
    """
    if not len(first.places) or not len(second.places):
        return [first, second]
    reach = max(_SAME_PLACE_PX, _SAME_PLACE_DIAMETERS * min(first.diameter, second.diameter))
    share, kept = np.mean(owners[::4, ::4] > 0), []
    for ours, theirs in ((first, second), (second, first)):
        distances, nearest = KDTree(theirs.places).query(ours.places)
        together = (distances < reach) & (ours.copies == 1)
        balance = ours.strengths / theirs.strengths[nearest]
        alike, inside = together & (balance > _BLEED) & (balance < 1 / _BLEED), ours.at(owners) > 0
        dusty = (alike & ~inside).sum() * share > _DUST_DENSITY * (alike & inside).sum() * (1 - share)
        # JPEG leaves ripples in every colour around a bright spot.
        weak = (ours.strengths < _RIPPLE_STRENGTH) & (balance * ours.height < _RIPPLE_HEIGHT * theirs.height)
        ripple = weak & (distances < _RIPPLE_DIAMETERS * theirs.diameter)
        kept.append(ours.only(~(together & (balance <= _BLEED) | alike & dusty | ripple & (ours.copies == 1))))
    return kept


def obscured(colour: Colour, spots: Spots, owners: NDArray[np.int32], count: int) -> NDArray[np.bool_]:
    """Tell for each of `count` nuclei whether it glows, or is stained, so much that its signals are hidden."""
    levels = _between_signals(colour.whole, owners, count)[1:]
    excess = levels - np.median(levels)
    return np.asarray(
        excess > max(colour.dye.obscuring * spots.height, _OBSCURED_DEVIATIONS * np.median(np.abs(excess)))
    )


def _between_signals(plane: Plane, owners: NDArray[np.int32], count: int) -> Plane:
    """The level of each nucleus, after a 0 for none. A low quantile, so that not even a large cluster raises it."""
    numbers, values = owners[::3, ::3], plane[::3, ::3]
    numbers, values = numbers[numbers > 0], values[numbers > 0]
    sizes = np.bincount(numbers, minlength=count + 1)
    ordered = np.append(values[np.argsort(numbers * (float(np.ptp(values)) + 1) + values)], 0)
    return np.asarray(ordered[(sizes.cumsum() - 0.6 * sizes).astype(int)] * (sizes > 0), np.float32)
