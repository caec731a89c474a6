"""The cells of a workbook, as the text that a CSV file would hold."""

import re
import zipfile
import zlib
from datetime import date, time, timedelta
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CellError,
    PasswordError,
    SheetVisibleEnum,
    load_workbook,
)

from napari_her2.errors import ManifestError

WORKBOOK_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
"""Of .xlsx, .xlsb and .ods, and of .xls and any workbook with a password."""
MAX_UNPACKED_BYTES = 200_000_000
_MOST_CELLS = 5_000_000  # from A1 to a sheet's last cell; every one of them is built, even if it is empty
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')
_PADDED = re.compile(rb'formatCode="([^".,]*00)"')


class Date(str):
    """A cell that the spreadsheet holds as a date or a time, whatever was typed into it."""


def read_workbook(path: Path) -> tuple[dict[str, list[list[str]]], list[str]]:
    """The rows of each sheet that is shown and not empty, by its name, and notes on what is not read."""
    try:
        notes = _inspect(path) if zipfile.is_zipfile(path) else []
        with load_workbook(path) as book:
            shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            notes += [f"The hidden sheet '{n}' of {path.name} is ignored." for n in book.sheet_names if n not in shown]
            merges = path.suffix.lower() != ".ods"  # calamine does not read them there
            sheets = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in shown]
            return {sheet.name: _rows(sheet, merges) for sheet in sheets if sheet.end}, notes
    except PasswordError as error:
        raise ManifestError(f"{path.name} is protected by a password: save a copy without one.") from error
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ManifestError(f"{path.name} is damaged, or is not the workbook that its name says ({error}).") from error


def _inspect(path: Path) -> list[str]:
    """Refuse or note what calamine hides: a formula without a value reads as empty, and a number loses its format."""
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ManifestError(f"{path.name} unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB, as no manifest does.")
        content = b"".join(archive.read(n) for n in archive.namelist() if n.startswith(("xl/worksheets", "xl/styles")))
    if formula := _UNCALCULATED.search(content):
        raise ManifestError(
            f"{path.name}, cell {formula[1].decode()}: its formula has no value yet; open it in Excel and save it."
        )
    padding = f"{path.name} has a format that pads numbers with zeros, but a number shown as 007 is read as 7."
    return [padding] * bool(_PADDED.search(content))


def _rows(sheet: CalamineSheet, merges: bool) -> list[list[str]]:
    last_row, last_column = sheet.end or (0, 0)
    if (last_row + 1) * (last_column + 1) > _MOST_CELLS:
        raise ManifestError(f"The sheet '{sheet.name}' reaches row {last_row + 1} and column {last_column + 1}.")
    rows = [list(map(_text, cells)) for cells in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for cells in rows[top + 1 : bottom + 1]:  # a merged cell speaks for each of its rows
            cells[left : left + 1] = rows[top][left : left + 1]
    return rows


def _text(cell: object) -> str:
    if isinstance(cell, date | time | timedelta):
        return Date(cell)
    if isinstance(cell, float):
        return f"{cell:.15G}"  # the digits that Excel keeps
    return cell.value if isinstance(cell, CellError) else str(cell).strip()
