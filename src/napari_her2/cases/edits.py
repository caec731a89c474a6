"""The ordered log of a person's edits to one assay."""

import getpass
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

import shapely
from pydantic import BeforeValidator

from napari_her2.cases.claims import claim_by_edit
from napari_her2.cases.database import Database, now
from napari_her2.cases.stored import Stored, geometry
from napari_her2.errors import Her2Error

_OF_SLIDE = "slide_id = :slide AND assay = :assay"
_OF_CASE = (
    "(area IS NULL OR slide_id IN (SELECT id FROM slides WHERE assay = :assay AND NOT removed)) AND assay = :assay"
)
"""An edit without an area concerns the case, and outlasts the slide that it was made on."""


class Details(Stored):
    """What an edit says besides its place. Each kind of edit has a class of details."""

    def fits(self, area: shapely.Geometry | None, outline: shapely.Geometry | None) -> bool:
        """Whether an edit with these details has the geometry that it needs."""
        return True


class Placed(Details):
    """The details of an edit that speaks for an area."""

    def fits(self, area: shapely.Geometry | None, outline: shapely.Geometry | None) -> bool:
        return area is not None


RunTimes = Annotated[list[str], BeforeValidator(lambda times: [time for time in times if time is not None])]
"""Runs, by when they finished. Format 1 also lists unfinished ones, as null."""
SomeDetails = TypeVar("SomeDetails", bound=Details)


class OwnResult(Details):
    """A result that a person gave a slide in place of the program's, and what the program's rested on just then."""

    runs: RunTimes | None = None
    """None before format 3."""
    mpp: float | None = None

    def has_seen(self, runs: list[str], mpp: float | None) -> bool:
        """Whether it was given after these runs, and at this pixel size."""
        return (self.runs, self.mpp) == (runs, mpp)


@dataclass(frozen=True)
class Edit(Generic[SomeDetails]):
    """One thing that a person did. The assay gives `kind` its meaning."""

    kind: str
    details: SomeDetails
    area: shapely.Geometry | None = None
    """The place that the edit speaks for."""
    outline: shapely.Geometry | None = None
    """What the person says is there."""
    slide_id: int = 0
    """Needed only in a log over several slides."""
    author: str = ""
    time: str = ""


class EditLog:
    """Every change is on the disk when its call returns. No row is ever deleted."""

    def __init__(
        self, database: Database, slide_id: int | None, assay: str, kinds: Mapping[str, type[Details]]
    ) -> None:
        """Without `slide_id`, one log runs over all the case's slides of the assay."""
        self._database, self._ours, self._kinds = database, _OF_CASE if slide_id is None else _OF_SLIDE, kinds
        self._key: dict[str, Any] = {"slide": slide_id, "assay": assay}
        self.ids: list[int] = []
        self.edits: list[Edit[Any]] = []
        """Those in force, oldest first, as of the last `refresh`."""
        self.next_to_redo: str | None = None
        """The kind of the edit that was last undone, if it can be brought back."""

    def append(self, edit: Edit[Any]) -> None:
        """Store an edit, which claims its slide and drops whatever could be redone."""
        values: dict[str, Any] = self._key | {
            "on": self._key["slide"] or edit.slide_id,
            "kind": edit.kind,
            "author": author(),
            "time": now(),
            "details": edit.details.text(),
            "area": shapely.to_wkb(edit.area),
            "outline": shapely.to_wkb(edit.outline),
        }
        try:  # an edit that cannot be read back would lock its author out of the case
            self._parse(values | {"slide_id": values["on"]})
        except ValueError as error:
            raise Her2Error(f"That edit cannot be kept: {error}.") from error
        with self._database.writing() as connection:
            if self._key["slide"] or edit.area is not None:
                claim_by_edit(connection, values["on"], self._key["assay"])
            connection.execute(f"UPDATE edits SET state = 'dropped' WHERE {self._ours} AND state = 'undone'", self._key)
            connection.execute(
                """INSERT INTO edits (slide_id, assay, kind, author, time, details, area, outline)
                VALUES (:on, :assay, :kind, :author, :time, :details, :area, :outline)""",
                values,
            )

    def undo(self) -> None:
        """Take back the last edit, whoever made it."""
        self._switch("max", "live", "undone")

    def redo(self) -> None:
        """Bring back the edit that was last undone."""
        self._switch("min", "undone", "live")

    def refresh(self) -> None:
        """Catch up with the disk, whoever wrote to it."""
        with self._database.reading() as connection:
            ours = f"FROM edits WHERE {self._ours} AND state"
            # As one row, thousands of ids are read several times as fast.
            (listed,) = connection.execute(f"SELECT json_group_array(id) {ours} = 'live'", self._key).fetchone()
            ids = sorted(json.loads(listed))
            undone = connection.execute(f"SELECT kind {ours} = 'undone' ORDER BY id", self._key).fetchone()
            self.next_to_redo = undone and undone["kind"]
            kept = len(os.path.commonprefix([ids, self.ids]))
            rows = connection.execute(
                f"SELECT * {ours} = 'live' AND id > :last ORDER BY id",
                self._key | {"last": ids[kept - 1] if kept else 0},
            )
            self.edits[kept:] = list(map(self._parse, rows))
        self.ids = ids

    def of(self, details: type[SomeDetails]) -> list[Edit[SomeDetails]]:
        """The edits in force that have this class of details."""
        return [edit for edit in self.edits if isinstance(edit.details, details)]

    def last(self, details: type[SomeDetails]) -> SomeDetails | None:
        """The latest details of this class that concern the whole slide."""
        return next((edit.details for edit in reversed(self.of(details)) if edit.area is None), None)

    def _parse(self, row: Mapping[str, Any]) -> Edit[Any]:
        details = self._kinds[row["kind"]].read(row["details"])
        area, outline = geometry(row["area"]), geometry(row["outline"])
        if not details.fits(area, outline):
            raise ValueError(f"an edit of the kind '{row['kind']}' lacks its outline")
        time = datetime.fromisoformat(row["time"]).isoformat(timespec="microseconds")
        return Edit(row["kind"], details, area, outline, row["slide_id"], str(row["author"]), time)

    def _switch(self, end: str, old: str, new: str) -> None:
        with self._database.writing() as connection:
            if self._key["slide"] and new == "live":
                claim_by_edit(connection, self._key["slide"], self._key["assay"])
            chosen = f"SELECT {end}(id) FROM edits WHERE {self._ours} AND state = :old"
            connection.execute(
                f"UPDATE edits SET state = :new WHERE id = ({chosen})",
                self._key | {"old": old, "new": new},
            )


def author() -> str:
    """The name under which this program's edits are recorded."""
    try:
        return os.environ.get("NAPARI_HER2_AUTHOR") or getpass.getuser()
    except (OSError, KeyError, ImportError):  # a user without a name, as in a container
        return "unknown"
