"""Which case each of a cohort's slides belongs to. Slides are known by their content, never by their path."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from napari_her2.batch.entries import Entry, Outcome
from napari_her2.cases.slides import SlideRecord, is_worked_on, remove_slide
from napari_her2.errors import CaseError
from napari_her2.results.case import Case, open_case
from napari_her2.results.library import cases_in
from napari_her2.slides.identity import same_place
from napari_her2.slides.slide import Slide


class Membership:
    """The list of a cohort, beside what the cases in `out` held before it. Only the cases that it names may change."""

    def __init__(self, identities: Mapping[Entry, str | None], out: Path) -> None:
        """`identities` has each entry's, or None where its file cannot be opened."""
        self._identities, self._out = identities, out
        self.by_case: dict[str, list[Entry]] = {}
        self._listings: dict[str | None, list[Entry]] = {}
        for entry, identity in identities.items():
            self.by_case.setdefault(entry.case, []).append(entry)
            self._listings.setdefault(identity, []).append(entry)
        self._names = {name.casefold(): name for name in self.by_case}
        self._holders: dict[str | None, list[str]] = {}
        for folder in cases_in(out):
            with suppress(CaseError):  # it is reported if its slides are entered
                for record in open_case(folder).slides:
                    self._holders.setdefault(record.identity, []).append(self._name_of(folder))
        self.removed: list[Outcome] = []

    def listed_in(self, name: str) -> set[str | None]:
        """The identities of the slides that are listed under a case."""
        return {self._identities[entry] for entry in self.by_case[name]}

    def listed_before(self, entry: Entry) -> Entry | None:
        """An earlier row that has the same slide, under another name, for the same case."""
        identity = self._identities[entry]
        first = next(other for other in self._listings[identity] if other.case == entry.case)
        return first if identity and first is not entry else None

    def require_free(self, entry: Entry, slide: Slide) -> None:
        """Refuse a slide that would have to be taken from a case which must not be changed."""
        for case, record in self._left_behind(slide) if self.is_new(entry) else ():
            if why := self._why_it_stays(case, record):
                raise CaseError(
                    f"This slide is in the case {case.folder.name}, {why}. If it belongs here, take it out there "
                    "first (napari-her2 remove)."
                )

    def take_over(self, entry: Entry, slide: Slide) -> str | None:
        """Take a slide out of the cases that no longer list it, where allowed. Says if it is still in another."""
        others = {other.case for other in self._listings.get(slide.identity, ())} - {entry.case}
        for case, record in self._left_behind(slide):
            if self._why_it_stays(case, record):
                others.add(case.folder.name)
            else:
                self._remove(case, record, f"It is now listed under {entry.case}")
        return f"The same slide is in {', '.join(sorted(others)[:5])} too." if others else None

    def unlisted(self, name: str) -> list[Outcome]:
        """What a listed case holds besides. A placeholder goes only where a new slide plainly stands for it."""
        case, entries, outcomes = open_case(self._out / name), self.by_case[name], []
        newcomers = [entry for entry in entries if self._identities[entry] and self.is_new(entry)]
        listed, paths = self.listed_in(name), [path for entry in entries for path in entry.paths]
        unlisted = [record for record in case.slides if record.identity not in listed and not record.lies_at(paths)]
        restated = all(record.is_placeholder for record in unlisted)
        for record in unlisted:
            heir = next((entry for entry in newcomers if _stands_for(entry, record, restated)), None)
            if heir is None:
                note = "It is not in this list, but is in the case and still counts."
                outcomes.append(Outcome(_entry_of(case, record), "unlisted", note))
            else:
                newcomers.remove(heir)
                self._remove(case, record, f"It could never be opened, and {heir.paths[0].name} is listed instead")
        return outcomes

    def _name_of(self, folder: Path) -> str:
        """As the list has it: on Windows and macOS it may differ from the folder's in letter case."""
        name = self._names.get(folder.name.casefold(), folder.name)
        return name if same_place(self._out / name, folder) else folder.name

    def is_new(self, entry: Entry) -> bool:
        """Whether its case lacked it before this list."""
        return entry.case not in self._holders.get(self._identities[entry], ())

    def _left_behind(self, slide: Slide) -> Iterator[tuple[Case, SlideRecord]]:
        listed = {entry.case for entry in self._listings.get(slide.identity, ())}
        for case in (
            open_case(self._out / name) for name in self._holders.get(slide.identity, ()) if name not in listed
        ):
            if record := case.find(slide):
                yield case, record

    def _why_it_stays(self, case: Case, record: SlideRecord) -> str | None:
        if self._name_of(case.folder) not in self.by_case:
            return "which this list does not name"
        return "where it has been corrected or reviewed" if is_worked_on(case.database, record) else None

    def _remove(self, case: Case, record: SlideRecord, why: str) -> None:
        remove_slide(case.database, record, by_hand=False)
        note = f"{why}, so it was taken out, and any review of the case is withdrawn."
        self.removed.append(Outcome(_entry_of(case, record), "removed", note))


def _stands_for(entry: Entry, record: SlideRecord, restated: bool) -> bool:
    """Its file has been converted or, in a list that has all the case's other slides again, its path was mistyped."""
    mended = (restated and not record.path.exists()) or record.path.stem == entry.paths[0].stem
    return record.is_placeholder and record.assay == entry.assay and mended


def _entry_of(case: Case, record: SlideRecord) -> Entry:
    return Entry(case.folder.name, record.paths, record.assay or "", "the case")
