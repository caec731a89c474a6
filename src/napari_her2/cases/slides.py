"""The slides of a case. The case holds where they are and what they are, never their pixels."""

import json
import os.path
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import shapely

from napari_her2.cases.claims import claim_on, has_work, list_under, withdraw_reviews
from napari_her2.cases.database import Database
from napari_her2.errors import CaseError, Her2Error, SlideError, SlideMovedError
from napari_her2.geometry.regions import valid_area
from napari_her2.geometry.units import contradiction, is_plausible
from napari_her2.slides.identity import same_place
from napari_her2.slides.limits import MAX_SIDE
from napari_her2.slides.opening import open_slide
from napari_her2.slides.slide import Slide

_UNOPENED = "unopened "
_BY_HAND, SUPERSEDED = 1, 2
"""The values of `removed`."""
_REPLACES = "It took the place of an earlier image, whose file it had overwritten."


@dataclass(frozen=True)
class SlideRecord:
    """What a case knows of one of its slides."""

    id: int
    identity: str
    paths: tuple[Path, ...]
    """Beside the case if the files are there, as after moving both together; else where they were last seen."""
    width: int
    height: int
    origin: tuple[int, int]
    mpp: float | None
    assay: str | None
    """The one that it is listed under."""
    claimed: bool
    """Whether a result or an edit bears `assay` out."""
    file_mpp: float | None
    """The pixel size that its file states."""
    note: str | None
    """How it came into the case; for a placeholder, why it did not."""

    @property
    def notes(self) -> list[str]:
        """What a reader must know beside the slide's result."""
        return list(filter(None, [contradiction(self.mpp, self.file_mpp), None if self.is_placeholder else self.note]))

    @property
    def path(self) -> Path:
        return self.paths[0]

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def canvas(self) -> shapely.Polygon:
        return shapely.box(0, 0, self.width, self.height)

    @property
    def is_placeholder(self) -> bool:
        """It stands for a file of a cohort that could not be opened, or could not be let in."""
        return self.identity.startswith(_UNOPENED)

    def lies_at(self, paths: Iterable[Path]) -> bool:
        """Whether it was last seen at one of these paths, by whatever links or drive letters they lead there."""
        return any(same_place(own, path) for path in paths for own in self.paths)

    def clip(self, region: shapely.Geometry) -> shapely.Geometry:
        """What lies on the slide of something that a person drew."""
        if not (area := valid_area(region, self.canvas)).area:
            raise Her2Error(f"That lies outside {self.name}, or has no area.")
        return area

    def open(self) -> Slide:
        """The slide itself, with the pixel size that the case remembers."""
        if not all(map(os.path.exists, self.paths)):
            raise SlideMovedError(f"The slide {self.name} is no longer in {self.path.parent}.")
        slide = open_slide(self.paths)
        if slide.identity != self.identity:
            raise SlideMovedError(f"The file at {self.path} is no longer the slide that this case was made with.")
        return self.calibrated(slide)

    def calibrated(self, slide: Slide) -> Slide:
        """The open slide with the pixel size that the case remembers, provided that it is this one."""
        if slide.identity != self.identity:
            raise SlideError(f"{slide.name} is a different slide from the case's {self.name}.")
        if (slide.width, slide.height) != (self.width, self.height):  # DICOM names a slide whichever levels are there
            raise SlideError(
                f"{slide.name} is not of the size that it had in this case: one of its files may be missing."
            )
        return slide if slide.mpp == self.mpp else slide.with_mpp(self.mpp)


def list_slides(database: Database) -> list[SlideRecord]:
    """The slides that count, in the order in which they came."""
    with database.reading() as connection:
        return _records(database, connection)


def slide_record(database: Database, slide_id: int) -> SlideRecord:
    """One slide, also if it has been taken out."""
    with database.reading() as connection:
        return _record(database, connection, slide_id)


def add_slides(
    database: Database, slides: Sequence[Slide], assay: str | None = None, others: Collection[str | None] = ()
) -> list[SlideRecord]:
    """Enter all the slides or none, and note the new places of those that the case knows by their content.

    A pixel size that a person gave replaces the one remembered. `others` are the identities of further slides that
    are about to be entered: whatever now lies at their old paths, they have only been renamed.
    """
    for slide in slides:
        slide.require_unchanged()
    with database.writing() as connection, database.interpreting():
        staying = {*others, *(slide.identity for slide in slides)}
        ids = [_add(database, connection, slide, assay, staying) for slide in slides]
        return [_record(database, connection, slide_id) for slide_id in ids]


def add_slide(database: Database, slide: Slide, assay: str | None = None) -> SlideRecord:
    """As `add_slides`, for one."""
    return add_slides(database, [slide], assay)[0]


def add_placeholder(database: Database, paths: tuple[Path, ...], assay: str | None, why: str) -> None:
    """Keep the place of a slide that should be in the case and is not, so that the case does not look complete."""
    listed = json.dumps([str(path) for path in paths])
    with database.writing() as connection, database.interpreting():
        waiting = (r.identity for r in _records(database, connection) if r.is_placeholder and r.lies_at(paths))
        connection.execute(
            """INSERT INTO slides (identity, paths, relative_paths, width, height, origin_x, origin_y, assay, note)
            VALUES (?, ?, ?, 1, 1, 0, 0, ?, ?)
            ON CONFLICT (identity) DO UPDATE SET removed = 0, assay = excluded.assay, note = excluded.note""",
            [next(waiting, _unopened(paths[0])), listed, listed, assay, why],
        )


def remove_slide(database: Database, record: SlideRecord, by_hand: bool = True) -> None:
    """Leave a slide out of the case, whose review this withdraws. Adding it again brings its corrections back."""
    with database.writing() as connection:
        _take_out(connection, record, _BY_HAND if by_hand else SUPERSEDED)
        withdraw_reviews(connection)


def is_worked_on(database: Database, record: SlideRecord) -> bool:
    """Whether a person has corrected, scored or signed it, so that only a person may take it out."""
    with database.reading() as connection:
        return has_work(connection, record.id)


def was_taken_out(database: Database, slide: str | Path) -> bool:
    """Whether a person took out the slide of this identity, or the placeholder of this path."""
    with database.reading() as connection:
        query = "SELECT 1 FROM slides WHERE identity = ? AND removed = ?"
        identity = _unopened(slide) if isinstance(slide, Path) else slide
        return connection.execute(query, [identity, _BY_HAND]).fetchone() is not None


def _make_room(
    database: Database, connection: sqlite3.Connection, overwritten: list[SlideRecord], slide: Slide, is_new: bool
) -> str | None:
    """Take out the images whose file `slide` has overwritten. Returns the note that says so."""
    note = None
    for record in overwritten:
        if len(slide.paths) < len(record.paths):
            raise CaseError(f"{slide.name} is in the case already, as a channel of an image of several files.")
        if not has_work(connection, record.id):
            _take_out(connection, record, SUPERSEDED)
            note = note if record.is_placeholder else _REPLACES
            if not is_new:  # nothing else would be left to sign
                withdraw_reviews(connection)
        elif is_new:
            raise CaseError(
                f"{record.name} is no longer the image that was corrected or reviewed in the case "
                f"{database.folder.name}: take the earlier one out (napari-her2 remove), or give the new one another "
                "name to keep both."
            )
    return note


def _add(
    database: Database, connection: sqlite3.Connection, slide: Slide, assay: str | None, staying: set[str | None]
) -> int:
    paths = [Path(os.path.normpath(path)) for path in slide.paths]
    present = _records(database, connection)
    known = next((record for record in present if record.identity == slide.identity), None)
    if known and known.claimed and assay not in (None, known.assay) and slide.mpp_is_manual and slide.mpp != known.mpp:
        raise CaseError(f"{slide.name} has a result under another assay ({known.assay}), at another pixel size.")
    overwritten = [record for record in present if record.identity not in staying and record.lies_at(paths)]
    if known and not known.lies_at(paths) and known.path.exists():  # the two may only have swapped names
        overwritten = [record for record in overwritten if record.is_placeholder]
    note = _make_room(database, connection, overwritten, slide, known is None)
    values = {
        "identity": slide.identity,
        "paths": json.dumps([str(path) for path in paths]),
        "relative": json.dumps([_relative(path, database.folder) for path in paths]),
        "width": slide.width,
        "height": slide.height,
        "x": slide.scanned.left,
        "y": slide.scanned.top,
        "mpp": slide.mpp,
        "manual": slide.mpp_is_manual,
        "file_mpp": slide.file_mpp,
        "note": note,
    }
    connection.execute(
        """INSERT INTO slides (identity, paths, relative_paths, width, height, origin_x, origin_y, mpp, file_mpp, note)
        VALUES (:identity, :paths, :relative, :width, :height, :x, :y, :mpp, :file_mpp, :note)
        ON CONFLICT (identity) DO UPDATE SET paths = :paths, relative_paths = :relative, removed = 0,
            mpp = CASE WHEN :manual THEN :mpp ELSE coalesce(mpp, :mpp) END, file_mpp = :file_mpp,
            note = CASE WHEN removed THEN :note ELSE coalesce(:note, note) END""",
        values,
    )
    slide_id: int = connection.execute("SELECT id FROM slides WHERE identity = :identity", values).fetchone()[0]
    if known is None:
        withdraw_reviews(connection, slide_id)
    if assay:
        list_under(connection, slide_id, assay, slide.name)
    return slide_id


def _take_out(connection: sqlite3.Connection, record: SlideRecord, how: int) -> None:
    connection.execute("UPDATE slides SET removed = ? WHERE id = ?", [how, record.id])


def _unopened(path: Path) -> str:
    """SQLite takes only Unicode, which a file's name need not be."""
    return f"{_UNOPENED}{path}".encode(errors="backslashreplace").decode()


def _relative(path: Path, folder: Path) -> str:
    with suppress(ValueError):  # Windows has no relative path between drives
        path = Path(os.path.relpath(path.parent.resolve() / path.name, folder))
    return path.as_posix()


def _records(database: Database, connection: sqlite3.Connection) -> list[SlideRecord]:
    ids = connection.execute("SELECT id FROM slides WHERE NOT removed").fetchall()
    return [_record(database, connection, slide_id) for (slide_id,) in ids]


def _record(database: Database, connection: sqlite3.Connection, slide_id: int) -> SlideRecord:
    row = dict(connection.execute("SELECT * FROM slides WHERE id = ?", [slide_id]).fetchone())
    paths = [Path(os.path.normpath(database.folder / path)) for path in json.loads(row["relative_paths"])]
    if not os.path.exists(paths[0]):  # noqa: PTH110 - unlike Path.exists, it never raises
        # The case may have been made on Windows.
        paths = [Path(p.replace("\\", "/") if PureWindowsPath(p).drive else p) for p in json.loads(row["paths"])]
    width, height, x, y = sizes = [row[name] for name in ("width", "height", "origin_x", "origin_y")]
    if not (paths and all(type(size) is int and 0 <= size <= MAX_SIDE for size in sizes) and width and height):
        raise ValueError("a slide has no file or no size")
    mpp, file_mpp, note = row["mpp"], row.get("file_mpp"), row.get("note")  # format 1 lacks the last two
    if not all(size is None or is_plausible(size) for size in (mpp, file_mpp)):
        raise ValueError(f"a slide's pixel size is {mpp}, and its file's {file_mpp}")
    claim = claim_on(connection, slide_id)
    return SlideRecord(
        slide_id, str(row["identity"]), tuple(paths), width, height, (x, y), mpp, *claim, file_mpp, note and str(note)
    )
