"""Which assay a slide belongs to, and what of a person's work rests on it.

A slide is listed under the assay that was last tried on it. It is claimed by its first edit, or by a run that
succeeds. Until then nobody knows what it is, and it holds back the case's stage.
"""

import sqlite3
from typing import NamedTuple

from napari_her2.errors import CaseError

_LIVE = "FROM edits WHERE state = 'live'"
OF_WHOLE_CASE = "assay = 'ish' AND area IS NULL"
"""The edits that concern all a case's ISH. Each is stored with any one of its fields, and says nothing of that one."""
_OF_SLIDE = f"slide_id = :slide AND NOT ({OF_WHOLE_CASE})"


class Claim(NamedTuple):
    """The assay that a slide is listed under, and whether a result or an edit bears that out."""

    assay: str | None
    claimed: bool

    def excludes(self, assay: str) -> bool:
        """Whether another assay has claimed the slide."""
        return self.claimed and self.assay != assay


def claim_on(connection: sqlite3.Connection, slide_id: int) -> Claim:
    """Where the slide stands now."""
    (assay,) = connection.execute("SELECT assay FROM slides WHERE id = ?", [slide_id]).fetchone()
    values = {"slide": slide_id, "assay": assay}
    succeeded = """SELECT 1 FROM runs WHERE slide_id = :slide AND assay = :assay
        AND CASE WHEN json_valid(outcome) THEN json_extract(outcome, '$.reason') IS NULL END"""
    if connection.execute(succeeded, values).fetchone():
        return Claim(assay, True)
    # In format 1 a slide that was outlined by hand can be listed under no assay, or under one that was cancelled.
    edited = connection.execute(f"SELECT assay {_LIVE} AND {_OF_SLIDE} ORDER BY assay IS NOT :assay", values).fetchone()
    return Claim(edited[0], True) if edited else Claim(assay, False)


def has_work(connection: sqlite3.Connection, slide_id: int) -> bool:
    """Whether a person has corrected, scored or signed the slide. A node's name or a setting is not such work.

    The one mark on all of a case's ISH fields names each of them by its identity.
    """
    query = f"""SELECT 1 {_LIVE} AND assay = :assay AND (
        slide_id = :slide AND (area IS NOT NULL OR kind IN ('category', 'score', 'reviewed'))
        OR kind = 'reviewed' AND instr(details, (SELECT identity FROM slides WHERE id = :slide)))"""
    values = {"slide": slide_id, "assay": claim_on(connection, slide_id).assay}
    return connection.execute(query, values).fetchone() is not None


def list_under(connection: sqlite3.Connection, slide_id: int, assay: str, name: str) -> None:
    """Note that `assay` is about to be tried. A slide that is claimed stays where it is until that succeeds."""
    claim = claim_on(connection, slide_id)
    if claim.assay != assay and has_work(connection, slide_id):
        raise CaseError(
            f"{name} has been corrected or reviewed under another assay ({claim.assay}): "
            "undo that, or use another case."
        )
    _set_assay(connection, slide_id, claim.assay if claim.claimed else assay)


def claim_by_edit(connection: sqlite3.Connection, slide_id: int, assay: str) -> None:
    """Refuses an edit that would count for nothing, because the slide has left the case or is another assay's."""
    if connection.execute("SELECT removed FROM slides WHERE id = ?", [slide_id]).fetchone()[0]:
        raise CaseError("That slide is no longer in the case.")
    claim = claim_on(connection, slide_id)
    if claim.excludes(assay):
        raise CaseError(f"That slide belongs to another assay ({claim.assay}), so it takes no edit for {assay}.")
    _set_assay(connection, slide_id, assay)


def claim_by_run(connection: sqlite3.Connection, run_id: int, inconclusive: bool) -> None:
    """A slide goes to the assay that last succeeded on it, so a click on the wrong button is put right by the next."""
    slide_id, assay = connection.execute("SELECT slide_id, assay FROM runs WHERE id = ?", [run_id]).fetchone()
    claim = claim_on(connection, slide_id)
    if has_work(connection, slide_id):  # another program may have edited it meanwhile
        return
    if claim.excludes(assay):
        if inconclusive:
            return
        withdraw_reviews(connection)
    _set_assay(connection, slide_id, assay)


def release(connection: sqlite3.Connection, run_id: int) -> None:
    """List a run's slide under no assay, unless one has claimed it."""
    (slide_id,) = connection.execute("SELECT slide_id FROM runs WHERE id = ?", [run_id]).fetchone()
    if not claim_on(connection, slide_id).claimed:
        _set_assay(connection, slide_id, None)


def withdraw_reviews(connection: sqlite3.Connection, slide_id: int | None = None) -> None:
    """Drop the marks of review on one slide, or on the whole case. Neither undo nor redo brings them back."""
    connection.execute(
        "UPDATE edits SET state = 'dropped' WHERE kind = 'reviewed' AND slide_id = coalesce(?, slide_id)", [slide_id]
    )


def _set_assay(connection: sqlite3.Connection, slide_id: int, assay: str | None) -> None:
    connection.execute("UPDATE slides SET assay = ? WHERE id = ?", [assay, slide_id])
