"""The totals of a set of nuclei, and what their spread says."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from napari_her2.guidelines.her2 import LEAST_NUCLEI, ish_group

_MORE_HER2, _HIGHER_RATIO = 1.9, 2.4
"""Amplified nuclei with under these multiples of the others' HER2 and ratio are only the upper end of a spread."""


@dataclass(frozen=True, eq=False)
class Tally:
    """The signal counts of a set of nuclei, with their totals, ratio and ASCO/CAP group."""

    counts: NDArray[np.int64]  # HER2 and CEN17 for each nucleus

    @classmethod
    def of(cls, counts: Iterable[tuple[int, int]]) -> Self:
        """Make a tally from each nucleus's HER2 and CEN17 counts."""
        return cls(np.array(list(counts), np.int64).reshape(-1, 2))

    @property
    def nuclei(self) -> int:
        return len(self.counts)

    @property
    def her2(self) -> int:
        return int(self.counts[:, 0].sum())

    @property
    def cen17(self) -> int:
        return int(self.counts[:, 1].sum())

    @property
    def ratio(self) -> float | None:
        return self.her2 / self.cen17 if self.cen17 else None

    @property
    def her2_per_nucleus(self) -> float | None:
        return self.her2 / self.nuclei if self.nuclei else None

    @property
    def group(self) -> int | None:
        return ish_group(self.her2, self.cen17, self.nuclei) if self.nuclei >= LEAST_NUCLEI and self.cen17 else None

    @property
    def ratio_interval(self) -> tuple[float, float] | None:
        """The ratio's 95% confidence interval by the delta method, which allows only for the sampling of nuclei."""
        if self.ratio is None:
            return None
        her2, cen17 = self.counts.T
        return _interval(self.ratio, (her2 - self.ratio * cen17) / cen17.mean())

    @property
    def her2_interval(self) -> tuple[float, float] | None:
        return _interval(self.her2_per_nucleus or 0, self.counts[:, 0])

    @property
    def amplified(self) -> NDArray[np.bool_]:
        """The nuclei that would each be in group 1 or 3."""
        her2, cen17 = self.counts.T
        return np.asarray((her2 >= 6) | ((her2 >= 4) & (her2 >= 2 * cen17)))

    def populations(self, always: bool = False) -> "tuple[Tally, Tally] | None":
        """Split into the amplified nuclei and the others, if over 10% are amplified and may be diluted by the rest."""
        amplified = self.amplified
        high, low = Tally(self.counts[amplified]), Tally(self.counts[~amplified])
        if not always and (self.group in (None, 1) or 10 * high.nuclei <= self.nuclei or not low.nuclei):
            return None
        more = high.her2 * low.nuclei >= _MORE_HER2 * low.her2 * high.nuclei
        steeper = high.her2 * low.cen17 >= _HIGHER_RATIO * low.her2 * high.cen17
        return (high, low) if always or self.group == 5 or more or steeper else None

    def summary(self) -> str:
        """State the ratio, the mean HER2 count and the number of nuclei in one line."""
        ratio, mean = rounded_down(self.ratio), rounded_down(self.her2_per_nucleus)
        return f"ratio {ratio}, {mean} HER2 a nucleus, {self.nuclei:,} nuclei"

    def to_json(self) -> dict[str, Any]:
        """Give the totals, means, intervals and group as plain values."""
        return {
            "nuclei_counted": self.nuclei,
            "her2_total": self.her2 if self.nuclei else None,
            "cen17_total": self.cen17 if self.nuclei else None,
            "ratio": self.ratio,
            "ratio_interval": self.ratio_interval,
            "her2_per_nucleus": self.her2_per_nucleus,
            "her2_per_nucleus_interval": self.her2_interval,
            "cen17_per_nucleus": self.cen17 / self.nuclei if self.nuclei else None,
            "group": self.group,
        }


def rounded_down(value: float | None, digits: int = 2) -> str:
    """Format a number without ever rounding up, so that 1.996 cannot read as 2.00."""
    return "unknown" if value is None else f"{math.floor(value * 10**digits + 1e-9) / 10**digits:.{digits}f}"


def _interval(mean: float, values: NDArray[Any]) -> tuple[float, float] | None:
    if len(values) < 2:
        return None
    from scipy.special import stdtrit  # slow to import, and only ISH needs it

    half = float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / math.sqrt(len(values)))
    return round(max(0, mean - half), 3), round(mean + half, 3)
