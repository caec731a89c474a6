"""The ordered log of a person's edits to one assay."""

import getpass
import json
import os
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import shapely

from napari_her2.cases.claims import claim_by_edit
from napari_her2.cases.columns import facts, geometry
from napari_her2.cases.database import Database, now
from napari_her2.errors import Her2Error

_OF_SLIDE = "slide_id = :slide AND assay = :assay"
_OF_CASE = (
    "(area IS NULL OR slide_id IN (SELECT id FROM slides WHERE assay = :assay AND NOT removed)) AND assay = :assay"
)
"""An edit without an area concerns the case, and outlasts the slide that it was made on."""


@dataclass(frozen=True)
class Edit:
    """The assay gives `kind` its meaning."""

    kind: str
    area: shapely.Geometry | None = None
    """The place that the edit speaks for."""
    outline: shapely.Geometry | None = None
    """What the person says is there."""
    details: dict[str, Any] = field(default_factory=dict)
    slide_id: int = field(default=0, compare=False)
    """Needed only in a log over several slides."""
    author: str = field(default="", compare=False)
    time: str = field(default="", compare=False)


class EditLog:
    """Every change is on the disk when its call returns. No row is ever deleted."""

    def __init__(self, database: Database, slide_id: int | None, assay: str) -> None:
        """Without `slide_id`, one log runs over all the case's slides of the assay."""
        self._database, self._ours = database, _OF_CASE if slide_id is None else _OF_SLIDE
        self._key: dict[str, Any] = {"slide": slide_id, "assay": assay}
        self._ids: list[int] = []
        self.edits: list[Edit] = []
        """Those in force, oldest first, as of the last `refresh`."""
        self.can_redo = False

    def append(self, edit: Edit) -> None:
        values: dict[str, Any] = self._key | {
            "on": self._key["slide"] or edit.slide_id,
            "kind": edit.kind,
            "author": author(),
            "time": now(),
            "details": json.dumps(edit.details),
            "area": shapely.to_wkb(edit.area),
            "outline": shapely.to_wkb(edit.outline),
        }
        try:  # an edit that cannot be read back would lock its author out of the case
            facts(values["details"])
            geometry([values["area"], values["outline"]])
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
        self._switch("max", "live", "undone")

    def redo(self) -> None:
        self._switch("min", "undone", "live")

    def refresh(self) -> int:
        """Catch up with the disk, whoever wrote to it. Returns how many of the edits held before still stand."""
        with self._database.reading() as connection:
            query = f"SELECT id FROM edits WHERE {self._ours} AND state = :state ORDER BY id"
            ids = [row[0] for row in connection.execute(query, self._key | {"state": "live"})]
            self.can_redo = connection.execute(query, self._key | {"state": "undone"}).fetchone() is not None
            kept = len(os.path.commonprefix([ids, self._ids]))
            rows = connection.execute(
                f"SELECT * FROM edits WHERE {self._ours} AND state = 'live' AND id > :last ORDER BY id",
                self._key | {"last": ids[kept - 1] if kept else 0},
            )
            self.edits[kept:] = [
                Edit(
                    row["kind"],
                    geometry(row["area"]),
                    geometry(row["outline"]),
                    facts(row["details"]),
                    row["slide_id"],
                    str(row["author"]),
                    datetime.fromisoformat(row["time"]).isoformat(timespec="microseconds"),
                )
                for row in rows
            ]
        self._ids = ids
        return kept

    def last(self, kind: str) -> dict[str, Any]:
        """The details of the latest edit of a kind that concerns the whole slide; empty if there is none."""
        return next((edit.details for edit in reversed(self.edits) if edit.kind == kind and edit.area is None), {})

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
