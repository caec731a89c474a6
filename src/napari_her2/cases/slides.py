"""The slides of a case. The case holds where they are and what they are, never their pixels."""

import json
import os.path
import sqlite3
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import shapely

from napari_her2.cases.database import Database
from napari_her2.errors import Her2Error, SlideError, SlideMovedError
from napari_her2.geometry.regions import valid_area
from napari_her2.geometry.units import is_plausible
from napari_her2.slides.limits import MAX_SIDE
from napari_her2.slides.opening import open_slide
from napari_her2.slides.slide import Slide

_UNOPENED = "unopened "
_BY_HAND, _BY_COHORT = 1, 2
"""The values of `removed`."""


@dataclass(frozen=True)
class SlideRecord:
    id: int
    identity: str
    paths: tuple[Path, ...]
    """Beside the case if the files are there, as after moving both together; else where they were last seen."""
    width: int
    height: int
    origin: tuple[int, int]
    mpp: float | None
    assay: str | None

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
        """It stands for a file of a cohort that could not be opened."""
        return self.identity.startswith(_UNOPENED)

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
            slide = replace(slide, content=slide.littered_content)
        if slide.identity != self.identity:
            raise SlideMovedError(f"The file at {self.path} is no longer the slide that this case was made with.")
        return self.calibrated(slide)

    def calibrated(self, slide: Slide) -> Slide:
        if slide.identity != self.identity:
            raise SlideError(f"{slide.name} is a different slide from the case's {self.name}.")
        return slide if slide.mpp == self.mpp else slide.with_mpp(self.mpp)


def list_slides(database: Database) -> list[SlideRecord]:
    with database.reading() as connection:
        return [_record(database, row) for row in connection.execute("SELECT * FROM slides WHERE NOT removed")]


def slide_record(database: Database, slide_id: int) -> SlideRecord:
    with database.reading() as connection:
        return _record(database, connection.execute("SELECT * FROM slides WHERE id = ?", [slide_id]).fetchone())


def add_slide(database: Database, slide: Slide, assay: str | None = None) -> SlideRecord:
    """Enter a slide, or note its new place. A pixel size that a person gave replaces the one remembered."""
    paths = [Path(os.path.normpath(path)) for path in slide.paths]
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
        "assay": assay,
    }
    with database.writing() as connection:
        connection.execute("UPDATE slides SET removed = ? WHERE identity = ?", [_BY_COHORT, _unopened(paths[0])])
        connection.execute(
            """INSERT INTO slides (identity, paths, relative_paths, width, height, origin_x, origin_y, mpp, assay)
            VALUES (:identity, :paths, :relative, :width, :height, :x, :y, :mpp, :assay)
            ON CONFLICT (identity) DO UPDATE SET paths = :paths, relative_paths = :relative, removed = 0,
                mpp = CASE WHEN :manual THEN :mpp ELSE coalesce(mpp, :mpp) END, assay = coalesce(assay, :assay)""",
            values,
        )
        return _record(
            database, connection.execute("SELECT * FROM slides WHERE identity = :identity", values).fetchone()
        )


def add_placeholder(database: Database, paths: tuple[Path, ...], assay: str) -> None:
    listed = json.dumps([str(path) for path in paths])
    with database.writing() as connection:
        connection.execute(
            """INSERT INTO slides (identity, paths, relative_paths, width, height, origin_x, origin_y, assay)
            VALUES (?, ?, ?, 1, 1, 0, 0, ?) ON CONFLICT (identity) DO UPDATE SET removed = removed = ?""",
            [_unopened(paths[0]), listed, listed, assay, _BY_HAND],
        )


def remove_slide(database: Database, record: SlideRecord, by_hand: bool = True) -> None:
    """Leave a slide out of the case. Adding it again brings its results and corrections back."""
    with database.writing() as connection:
        connection.execute(
            "UPDATE slides SET removed = ? WHERE id = ?", [_BY_HAND if by_hand else _BY_COHORT, record.id]
        )


def was_taken_out(database: Database, slide: Slide) -> bool:
    """By a person."""
    with database.reading() as connection:
        query = "SELECT 1 FROM slides WHERE identity = ? AND removed = ?"
        return connection.execute(query, [slide.identity, _BY_HAND]).fetchone() is not None


def _unopened(path: Path) -> str:
    """SQLite takes only Unicode, which a file's name need not be."""
    return f"{_UNOPENED}{path}".encode(errors="backslashreplace").decode()


def _relative(path: Path, folder: Path) -> str:
    with suppress(ValueError):  # Windows has no relative path between drives
        path = Path(os.path.relpath(path.parent.resolve() / path.name, folder))
    return path.as_posix()


def _record(database: Database, row: sqlite3.Row) -> SlideRecord:
    paths = [Path(os.path.normpath(database.folder / path)) for path in json.loads(row["relative_paths"])]
    if not os.path.exists(paths[0]):  # noqa: PTH110 - unlike Path.exists, it never raises
        # The case may have been made on Windows.
        paths = [Path(p.replace("\\", "/") if PureWindowsPath(p).drive else p) for p in json.loads(row["paths"])]
    width, height, x, y = sizes = [row[name] for name in ("width", "height", "origin_x", "origin_y")]
    if not (paths and all(type(size) is int and 0 <= size <= MAX_SIDE for size in sizes) and width and height):
        raise ValueError("a slide has no file or no size")
    if row["mpp"] is not None and not is_plausible(row["mpp"]):
        raise ValueError(f"a slide's pixel size is {row['mpp']}")
    return SlideRecord(row["id"], str(row["identity"]), tuple(paths), width, height, (x, y), row["mpp"], row["assay"])
