"""The case's SQLite file: its format, and transactions that survive crashes and other programs."""

import json
import os.path
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from shapely.errors import ShapelyError

from napari_her2.cases.activity import Activity
from napari_her2.errors import MALFORMED, CaseError, fault, reason

FILE_NAME = "case.sqlite"
PREDICTIONS = "predictions"
FORMAT_VERSION = 4
_APPLICATION_ID = int.from_bytes(b"HER2")
_WAIT_S = 20
"""How long a write waits for another program's to end."""
_ACTIVITIES = WeakValueDictionary[Path, Activity]()
_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_READONLY: "its folder is read-only",
    sqlite3.SQLITE_CANTOPEN: "its folder is gone or cannot be written to",
    sqlite3.SQLITE_BUSY: "another program is holding it",
    sqlite3.SQLITE_IOERR: "the disk reported an error or is full",
    sqlite3.SQLITE_NOTADB: f"{FILE_NAME} is damaged",
    sqlite3.SQLITE_CORRUPT: f"{FILE_NAME} is damaged",
}


def is_case(folder: Path) -> bool:
    """Whether a folder holds a case."""
    return os.path.isfile(folder / FILE_NAME)  # noqa: PTH113 - unlike Path.is_file, it never raises


def now() -> str:
    """The time as the case stores it."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


class Database:
    """Each transaction has its own connection, so any thread may use this and no file stays locked.

    The journal is SQLite's default. WAL does not work on network shares.
    """

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder = folder.resolve()
        self.activity = _ACTIVITIES.setdefault(self.folder, Activity())
        if create:
            with self.explained():
                self.folder.mkdir(parents=True, exist_ok=True)
                if not is_case(self.folder):
                    (self.folder / FILE_NAME).touch()
        if not is_case(self.folder):
            raise CaseError(f"There is no case at {folder}.")
        with self.reading() as connection:
            ready = self._has_tables(connection)
        if not ready:
            with self.writing() as connection:
                if not self._has_tables(connection):
                    _create_tables(connection)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view of the case, within which its rows are parsed."""
        with self.explained(), self.interpreting(), closing(self._connect()) as connection:
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, one program at a time, and on the disk when the block ends."""
        with self.explained(), closing(self._connect()) as connection:
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("BEGIN IMMEDIATE")
            _upgrade(connection)
            yield connection
            connection.execute("COMMIT")

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the disk's errors into a sentence."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            cause = _CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, str(error))
            raise CaseError(f"The case {self.folder.name} cannot be used: {cause}.") from error
        except OSError as error:
            raise CaseError(f"The case {self.folder.name} cannot be written: {reason(error)}.") from error

    @contextmanager
    def interpreting(self) -> Iterator[None]:
        """Wrap the parsing of rows, and nothing else: what fails there is damage, and elsewhere a fault of ours."""
        try:
            yield
        except (*MALFORMED, ShapelyError) as error:
            raise CaseError(f"The case {self.folder.name} seems to be damaged ({fault(error)}).") from error

    def bookmark(self, name: str) -> Any:
        """Where the user left off. No result depends on a bookmark."""
        with self.reading() as connection:
            row = connection.execute("SELECT value FROM bookmarks WHERE name = ?", [name]).fetchone()
        with suppress(*MALFORMED):  # there is none, or it is damaged
            return json.loads(row["value"])
        return None

    def set_bookmark(self, name: str, value: Any) -> None:
        """Note where the user is, if the case can be written to."""
        with suppress(CaseError), self.writing() as connection:  # a read-only case can still be looked through
            connection.execute("REPLACE INTO bookmarks VALUES (?, ?)", [name, json.dumps(value)])

    def listed(self, name: str) -> Any:
        """What a cohort's list last gave under this name; None if it has given nothing."""
        with self.writing() as connection, self.interpreting():  # which upgrades a case of format 1
            row = connection.execute("SELECT value FROM listed WHERE name = ?", [name]).fetchone()
            return row and json.loads(row["value"])

    def set_listed(self, name: str, value: Any) -> None:
        """Note what a cohort's list gives now."""
        with self.writing() as connection:
            unless_there = "REPLACE INTO listed SELECT ?, ? EXCEPT SELECT * FROM listed"  # spares the disk a write
            connection.execute(unless_there, [name, json.dumps(value)])

    def _connect(self) -> sqlite3.Connection:
        path = self.folder / FILE_NAME
        path.stat()  # connecting would replace a case that has vanished with an empty one
        connection = sqlite3.connect(path, _WAIT_S, isolation_level=None)
        connection.row_factory = sqlite3.Row
        return connection

    def _has_tables(self, connection: sqlite3.Connection) -> bool:
        if not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            return False
        if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise CaseError(f"The {FILE_NAME} in {self.folder.name} belongs to another program.")
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise CaseError(
                f"The case {self.folder.name} was saved by a newer napari-her2 (format {version}; this one "
                f"reads up to {FORMAT_VERSION}): upgrade to open it."
            )
        return True


def _create_tables(connection: sqlite3.Connection) -> None:
    # `executescript` would commit first, and a crash could then leave half the tables.
    for statement in Path(__file__).with_name("schema.sql").read_text("utf-8").split(";\n"):
        connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _upgrade(connection: sqlite3.Connection) -> None:
    """Done with the first write, so that a case which is only read, or is read-only, stays as it is."""
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version == 1:
        connection.execute("ALTER TABLE slides ADD COLUMN file_mpp REAL")
        connection.execute("ALTER TABLE slides ADD COLUMN note TEXT")
        connection.execute("CREATE TABLE listed (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
        connection.execute(
            "INSERT INTO listed SELECT substr(name, 10), value FROM bookmarks WHERE name LIKE 'manifest %'"
        )
        connection.execute("DELETE FROM bookmarks WHERE name LIKE 'manifest %'")
    # Later formats have the same tables, but older programs would call unusable tissue, or fat with no node, negative.
    if 0 < version < FORMAT_VERSION:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
