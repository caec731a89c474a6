"""What a case's counted nuclei add up to."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from napari_her2.assays.base import Result
from napari_her2.assays.ish.nucleus import Nucleus, SkipReason
from napari_her2.assays.ish.tally import Tally, rounded_down
from napari_her2.assays.unassessed import Unassessed
from napari_her2.cases.slides import SlideRecord
from napari_her2.geometry.regions import Point
from napari_her2.guidelines.her2 import (
    IHC_SCORE,
    LEAST_NUCLEI,
    Score,
    Status,
    Verdict,
    ish_group,
    ish_status,
    needs_more_nuclei,
)

_FEW_CLUSTERED = 0.2  # share of the nuclei; clusters in more of them are the tumour's own, and not stray debris


@dataclass(frozen=True)
class FieldResult:
    """The nuclei of one image."""

    slide: SlideRecord
    nuclei: dict[Nucleus, SkipReason | None]
    """Each with the reason why it is not counted, if it is not."""
    invasive: shapely.Geometry | None
    colours: tuple[str, ...]
    reason: str | None
    """Why it gives no nuclei, or not all that were asked for."""
    complete: bool
    kit: str | None
    model: str | None
    nucleus_px: float | None
    channels: tuple[int, int, int] | None
    counted_share: float
    """How much of the outlined tumour lies in what was counted."""
    unassessed: Unassessed

    def to_json(self) -> dict[str, Any]:
        """As the commands print it with `--json`."""
        return {
            "path": str(self.slide.path),
            "notes": self.slide.notes,
            "kit": self.kit,
            **dict(zip(("her2_colour", "cen17_colour"), self.colours or (None, None), strict=True)),
            "nucleus_px": self.nucleus_px and round(self.nucleus_px, 1),
            "nuclei_found": len(self.nuclei),
            "skipped": dict(Counter(skip.value for skip in self.nuclei.values() if skip)),
            "model": self.model,
            "reason": self.reason,
            **self.unassessed.to_json(),
        }


@dataclass(frozen=True)
class SecondCount:
    """A second observer's HER2 and CEN17 counts for one nucleus."""

    outline: shapely.Polygon
    slide_id: int
    counts: tuple[int, int]
    observer: str

    @cached_property
    def point(self) -> Point:
        return self.outline.point_on_surface().coords[0]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class IshResult(Result):
    """The counts, group and status of all a case's ISH images together."""

    fields: tuple[FieldResult, ...]
    automatic: Tally
    """Of the nuclei that the program would count, without any correction."""
    second: tuple[SecondCount, ...]
    ihc: Score | None
    ultralow: bool
    """Whether `ihc` was given as 0+."""
    colours_confirmed: bool
    population: str | None
    """"all" or "amplified", once a person has chosen."""
    before_choice: Tally

    @cached_property
    def counted(self) -> list[Nucleus]:
        return [nucleus for field in self.fields for nucleus, skip in field.nuclei.items() if skip is None]

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(nucleus.counts for nucleus in self.counted)

    @cached_property
    def second_tally(self) -> Tally:
        return Tally.of(count.counts for count in self.second)

    def second_counts(self, nucleus: Nucleus) -> tuple[int, int] | None:
        """The second observer's counts for a nucleus, if they have given any."""
        return next((c.counts for c in self.second if c.slide_id == nucleus.slide_id and nucleus.holds(c.point)), None)

    @cached_property
    def clusters(self) -> tuple[int, int]:
        """How many counted nuclei have an estimate for HER2, and for CEN17."""
        return Tally.of(nucleus.estimated for nucleus in self.counted).counts.sum(axis=0).tolist()  # type: ignore[no-any-return]

    @cached_property
    def populations(self) -> tuple[Tally, Tally] | None:
        return self.before_choice.populations(always=self.population == "amplified")

    @property
    def colours_in_doubt(self) -> bool:
        """CEN17 is neither clustered nor far above HER2 unless the colours are the other way round."""
        tally = self.before_choice
        clustered = self.clusters[1] > max(1, 0.1 * tally.nuclei, 0.5 * self.clusters[0])
        far_above = tally.cen17 >= max(1.7 * tally.her2, 3.2 * tally.nuclei, 1)
        return (clustered or far_above or self._fields_disagree) and not self.colours_confirmed

    @property
    def _fields_disagree(self) -> bool:
        colours = [field.colours for field in self.fields if field.colours]
        return any(pair[::-1] in colours for pair in colours)

    @cached_property
    def _repeats(self) -> str | None:
        """What to say where images show the same cells."""
        counts = {field.slide.name: [*field.nuclei.values()].count(SkipReason.REPEATED) for field in self.fields}
        names = ", ".join(name for name, count in counts.items() if count)
        return (
            f"{sum(counts.values()):,} nuclei in {names} are also in another image, and count once." if names else None
        )

    @cached_property
    def _rests_on_clusters(self) -> str | None:
        """What to say while a few clusters that nobody has checked decide the group. Debris can look like one."""
        unchecked = np.array([any(nucleus.estimated) and not nucleus.decided for nucleus in self.counted], bool)
        if self.reviewed or not unchecked.any() or max(self.clusters) > _FEW_CLUSTERED * len(unchecked):
            return None
        rest = Tally(self.tally.counts[~unchecked])
        if (group := ish_group(rest.her2, rest.cen17, rest.nuclei)) == self.tally.group:
            return None
        return (
            f"The group rests on clusters, which may be debris, in {unchecked.sum():,} of the nuclei (marked ~), and "
            f"is {group} without them: count, correct or skip each of those."
        )

    @cached_property
    def _held_back(self) -> str | None:
        """What to say while tissue that could change the group has not been looked at."""
        return next((f"{f.slide.name}: {reason}" for f in self.fields if (reason := f.unassessed.reason())), None)

    @cached_property
    def verdict(self) -> Verdict:
        group, incomplete = self.tally.group, next((field for field in self.fields if not field.complete), None)
        if self.colours_in_doubt and self._fields_disagree:
            return Verdict(
                Status.NEEDS_REVIEW, "The fields were counted with opposite colours: count the wrong ones again."
            )
        if self.colours_in_doubt:
            question = "CEN17 is in clusters or far above HER2, so the colours may be swapped: confirm or swap them."
            return Verdict(Status.NEEDS_REVIEW, question)
        if group is None:
            causes = [f" {field.slide.name}: {field.reason}" for field in self.fields if field.reason]
            causes += [f" {self._held_back}"] * bool(self._held_back)
            outside = sum(skip is SkipReason.OUTSIDE for field in self.fields for skip in field.nuclei.values())
            causes += [f" {outside:,} lie outside the outlined tumour."] * bool(outside)
            causes += [f" {self._repeats}"] * bool(self._repeats)
            few = f"Only {self.tally.nuclei} nuclei with both colours can be counted, and {LEAST_NUCLEI} are needed."
            return Verdict(Status.NOT_ASSESSABLE, few + "".join(causes[:1]))
        if incomplete and group != 1:
            return Verdict(Status.NOT_ASSESSABLE, f"{incomplete.slide.name}: {incomplete.reason}")
        if self.populations and self.population is None:
            share = self.populations[0].nuclei / self.tally.nuclei
            return Verdict(
                Status.NEEDS_REVIEW,
                f"{share:.0%} of the nuclei are amplified ({self.populations[0].summary()}) and the rest may dilute "
                "them: outline the tumour, or choose which nuclei count.",
            )
        if self._held_back:
            return Verdict(Status.NOT_ASSESSABLE, f"{self._held_back} It could hide amplified nuclei.")
        if self._rests_on_clusters:
            return Verdict(Status.NEEDS_REVIEW, self._rests_on_clusters)
        return ish_status(group, self.ihc, self.second_tally.group)

    @property
    def status(self) -> Status:
        return self.verdict.status

    @property
    def group(self) -> int | None:
        return None if self.colours_in_doubt or self.status is Status.NOT_ASSESSABLE else self.tally.group

    @property
    def prompts(self) -> list[str]:
        tally, prompts = self.tally, []
        if self.group and needs_more_nuclei(tally.her2, tally.cen17, tally.nuclei):
            prompts.append(f"The ratio is between 1.8 and 2.2: count {2 * LEAST_NUCLEI} nuclei in all.")
        if self.status is Status.NEEDS_RECOUNT and self.second:
            prompts.append(f"The second count has {len(self.second)} of {LEAST_NUCLEI} nuclei.")
        return prompts + [
            f"Only {field.counted_share:.0%} of the tumour outlined in {field.slide.name} has been counted."
            for field in self.fields
            if field.counted_share < 0.99
        ]

    @property
    def name(self) -> str:
        return "ISH"

    @property
    def models(self) -> dict[SlideRecord, str | None]:
        return {field.slide: field.model for field in self.fields}

    @property
    def assessable(self) -> bool:
        return self.group is not None

    @property
    def unassessed_by_slide(self) -> dict[SlideRecord, Unassessed]:
        return {field.slide: field.unassessed for field in self.fields}

    @property
    def needs_attention(self) -> bool:
        return False  # that is for the combined status to say, which IHC 3+ can settle alone

    @property
    def gallery(self) -> list[Nucleus]:
        """Up to 40 of the counted nuclei, evenly spread."""
        count = len(self.counted)
        return [self.counted[index] for index in np.linspace(0, count - 1, min(40, count), dtype=int)]

    def lines(self) -> list[str]:
        return list(filter(None, [self.verdict.comment, *self.prompts, *self.details()]))

    def headline(self) -> str:
        status = self.status.label
        status = status[0].upper() + status[1:]
        return f"{status}, group {self.group}: {self.tally.summary()}." if self.group else f"{status}."

    @property
    def question(self) -> str | None:
        """What a person must settle before there is a status: "colours", "population" or "clusters"."""
        if self.colours_in_doubt:
            return "colours"
        if self.group and self.populations and not self.population:
            return "population"
        return "clusters" if self.group and self._rests_on_clusters else None

    def details(self) -> list[str]:
        """What the headline rests on."""
        found, tally = sum(len(field.nuclei) for field in self.fields), self.tally
        colours = " or ".join(dict.fromkeys("HER2 {}, CEN17 {}".format(*f.colours) for f in self.fields if f.colours))
        images = f"{len(self.fields)} image{'s' * (len(self.fields) > 1)}"
        lines = [f"{tally.nuclei:,} of {found:,} nuclei counted in {images} ({colours})."] if found else []
        if (ratio := tally.ratio_interval) and (mean := tally.her2_interval):
            lines.append(f"{tally.her2:,} HER2 and {tally.cen17:,} CEN17 signals.")
            ends = map(rounded_down, ratio + mean)
            lines.append("95% intervals: ratio {} to {}, HER2 a nucleus {} to {}.".format(*ends))
        lines += [f"{field.slide.name}: {field.reason}" for field in self.fields if field.reason and self.group]
        lines += [f"{field.slide.name}: {line}" for field in self.fields for line in field.unassessed.lines()]
        if self._repeats and self.group:
            lines.append(self._repeats)
        if self.populations:
            lines.append("Amplified: {}. Others: {}.".format(*(part.summary() for part in self.populations)))
        if self.clusters[0]:
            lines.append(f"HER2 is estimated from clusters in {self.clusters[0]:,} of the nuclei.")
        if self.second:
            observers = ", ".join(dict.fromkeys(count.observer for count in self.second))
            lines.append(f"Second count, by {observers}: {self.second_tally.summary()}.")
        return lines

    def to_json(self) -> dict[str, Any]:
        observers = sorted({count.observer for count in self.second})
        return {
            **self.tally.to_json(),
            **self.refusals_json(),
            "group": self.group,
            "status": self.status,
            "reason": self.verdict.comment,
            "prompts": self.prompts,
            IHC_SCORE: self.ihc,
            "nuclei_with_clusters": self.clusters[0],
            "colours_in_doubt": self.colours_in_doubt,
            "population": self.population,
            "populations": self.populations
            and dict(zip(("amplified", "others"), (part.to_json() for part in self.populations), strict=True)),
            "automatic": self.automatic.to_json() | {"group": self.group and self.automatic.group},
            "second_count": self.second_tally.to_json() | {"observers": observers} if self.second else None,
            "fields": [field.to_json() for field in self.fields],
            "reviewed": self.reviewed,
        }
