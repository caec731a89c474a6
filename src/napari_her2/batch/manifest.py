"""A cohort from a table, as spreadsheets save it."""

import csv
import io
import math
import os.path
import re
import unicodedata
from pathlib import Path

import charset_normalizer

from napari_her2.assays.registry import ASSAYS, find_assay
from napari_her2.batch.entries import Cohort, Entry, checked
from napari_her2.batch.sheets import WORKBOOK_STARTS, Date, read_workbook
from napari_her2.errors import Her2Error, ManifestError, reason
from napari_her2.geometry.units import require_plausible
from napari_her2.guidelines.her2 import IHC_SCORE, given_score
from napari_her2.guidelines.kits import choose_kit

REQUIRED = ("case", "path", "assay")
_COLUMNS = {
    "case": "case(id|name|no|number)?|accession(no|number)?",
    "path": "(slide|image)?(file)?path|(slide|image)?file(name)?",
    "assay": "assay(type)?|stain|test",
    "mpp": "mpp|pixelsize(um|μm)?|(um|μm|microns?)(per)?(px|pixel)",
    "kit": "(ish|fish|dish|probe)?kit",
    IHC_SCORE: "(her2)?(ihc|immunohistochemistry)(her2)?(score|result|grade|status)?|her2score|scoreihc",
    "node": "(lymph)?node(id|name|no|number)?",
    "field": "field(id|name|no|number)?",
    "roi": "(roi|region)(file|path)?",
    "her2": "her2(colou?r|channel)?",
    "cen17": "ce[np]17(colou?r|channel)?",
}
"""The headings of each column, in small letters and without spaces or punctuation."""
MAX_BYTES = 20_000_000
_TITLE_ROWS = 20
"""The header must be among so many first lines."""
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""Of Excel's 'CSV UTF-8', 'Unicode Text' and 'CSV'. A manifest has too few accents to tell more code pages apart."""
_MOST_SHOWN = 5  # cells with accents, which is enough to recognise a wrong code page
_ERROR_VALUE = re.compile(r"#(N/?[ADV]|[A-Z/0]+[!?])")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d")


def read_manifest(path: Path, defaults: dict[str, str]) -> Cohort:
    """Read a table of slides. `defaults` fill the cells that are empty. Paths start from the manifest's folder."""
    tables, notes = _tables(path)
    entries = []
    for name, table in tables.items():
        rows, ignored = _rows(table, name)
        entries += [entry_of(cells, defaults, path.absolute().parent, f"{name}, row {n}") for n, cells in rows.items()]
        notes += [f"These columns of {name} are ignored: {', '.join(ignored)}."] * bool(ignored)
    if not entries:
        raise ManifestError(f"{path.name} lists no slide.")
    unused = [entry.source for entry in entries if entry.node and ASSAYS[entry.assay].review.listed_column != "node"]
    return checked(entries, notes + [f"{source}: only a node slide takes a node's name." for source in unused])


def entry_of(cells: dict[str, str], defaults: dict[str, str], folder: Path, source: str) -> Entry:
    """Check the cells of one row, under the names of `_COLUMNS`."""
    try:
        _require_as_typed(cells)
        own_mpp, default_mpp = (require_plausible(_number(c["mpp"])) if "mpp" in c else None for c in (cells, defaults))
        cells = defaults | cells
        if missing := [name for name in REQUIRED if name not in cells]:
            raise ManifestError(f"The {missing[0]} is empty.")
        assay = find_assay(cells["assay"])
        if re.fullmatch(r"0|[0-3] *\+" if "cen17" in cells else r"[0-3] *\+?", cells.get("her2", "")):
            raise ManifestError(
                "The column 'her2' is for the probe's colour, or with 'cen17' its channel, and not for IHC."
            )
        slide, roi = (
            Path(os.path.normpath(folder / cells.get(name, "").replace("\\", "/"))) for name in ("path", "roi")
        )
        return Entry(
            unicodedata.normalize("NFC", cells["case"]),
            (slide,),
            assay.name,
            source,
            own_mpp,
            choose_kit(*map(cells.get, ("kit", "her2", "cen17"))) if assay.needs_kit else None,
            given_score(cells[IHC_SCORE].removesuffix(".0")) if IHC_SCORE in cells else None,
            cells.get("node"),
            roi if "roi" in cells else None,
            default_mpp,
            cells.get("field"),
        )
    except Her2Error as error:
        raise ManifestError(f"{source}: {str(error)[0].lower()}{str(error)[1:]}") from error


def _require_as_typed(cells: dict[str, str]) -> None:
    for name, cell in cells.items():
        if _ERROR_VALUE.fullmatch(cell):
            raise ManifestError(f"The {name} is the spreadsheet's error {cell}.")
        if isinstance(cell, Date) or _ROUNDED.fullmatch(cell):
            kind = "date" if isinstance(cell, Date) else "rounded number"
            raise ManifestError(f"The {name} has become the {kind} {cell}: format the column as text and retype it.")


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ManifestError(f"'{text}' is not a pixel size in microns.") from None


def _spelt(text: str) -> str | None:
    plain = re.sub(r"\(.*\)|[\W_]", "", text.casefold())
    return next((name for name, pattern in _COLUMNS.items() if re.fullmatch(pattern, plain)), None)


def _columns(headings: list[str], file: str) -> list[str | None]:
    """What each column holds. Beside a column that bears the plain name, one that is spelt otherwise is not read."""
    # An IHC score that is ignored could flip the status.
    plain = {heading.lower() for heading in headings} - {IHC_SCORE}
    spelt = ((heading.lower(), _spelt(heading)) for heading in headings)
    columns = [None if name in plain and heading != name else name for heading, name in spelt]
    for name in _COLUMNS:
        if len(twins := [f"'{h}'" for h, column in zip(headings, columns, strict=True) if column == name]) > 1:
            raise ManifestError(f"{file} has two columns for the {name}: {' and '.join(twins[:2])}.")
    return columns


def _tables(path: Path) -> tuple[dict[str, list[list[str]]], list[str]]:
    """The rows of each table that has a header, by what messages call it, and notes on how the file was read."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ManifestError(f"{path.name} is over {MAX_BYTES // 10**6} MB, which no manifest is.")
        if (data := path.read_bytes()).startswith(WORKBOOK_STARTS):
            sheets, notes = read_workbook(path)
            tables = {f"{path.name}, sheet '{n}'" if len(sheets) > 1 else path.name: s for n, s in sheets.items()}
        else:
            text, notes = _decoded(data, path.name)
            tables = {path.name: _table(text, path.name)}
    except OSError as error:
        raise ManifestError(f"{path} cannot be read: {reason(error)}.") from error
    except csv.Error as error:
        raise ManifestError(f"{path.name} is not a sound CSV file: {error}.") from error
    if not (headed := {name: rows for name, rows in tables.items() if any(map(_is_header, rows))}):
        raise ManifestError(f"{path.name} has no header row with the columns {', '.join(REQUIRED)}.")
    return headed, notes + [f"{name} has no header row, and is ignored." for name in tables if name not in headed]


def _decoded(data: bytes, name: str) -> tuple[str, list[str]]:
    """A Windows CSV file does not state its code page, so a note shows how its accents were read."""
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if (match := min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)) is None:
        raise ManifestError(f"{name} is not text in a known encoding: save it as .xlsx or as 'CSV UTF-8'.")
    accented = [word for word in dict.fromkeys(re.split(r'[,;\t|"\r\n]', str(match))) if not word.isascii()]
    note = (
        f"{name} was read as Western European Windows text, with {', '.join(accented[:_MOST_SHOWN])}. "
        "If that is misspelt, save it as .xlsx or as 'CSV UTF-8'."
    )
    return str(match), [note] * (match.encoding == "cp1252" and bool(accented))


def _rows(rows: list[list[str]], file: str) -> tuple[dict[int, dict[str, str]], list[str]]:
    """The cells that are not empty, by column and by the number of their row, and the columns that are not read."""
    first = next(index for index, cells in enumerate(rows) if _is_header(cells))
    headings, columns = rows[first], _columns(rows[first], file)
    read, filled = {}, set()
    for number, cells in enumerate(rows[first + 1 :], first + 2):
        if any(cells[len(headings) :]):
            raise ManifestError(f"{file}, row {number}: it has more cells than the header; is a comma unquoted?")
        if any(cells) and list(map(str.lower, cells)) != list(map(str.lower, headings)):
            read[number] = {name: cell for name, cell in zip(columns, cells, strict=False) if name and cell}
            filled |= {index for index, cell in enumerate(cells) if cell}
    return read, [
        f"'{heading}'" if heading else f"number {index + 1}"
        for index, heading in enumerate(headings)
        if not columns[index] and (heading or index in filled)
    ]


def _table(text: str, name: str) -> list[list[str]]:
    """The separator is the one under which a row names the required columns. Without such a row, there are none."""
    for separator in ",;\t|":
        top = csv.reader(text.splitlines()[:_TITLE_ROWS], delimiter=separator, skipinitialspace=True)
        if any(map(_is_header, top)):
            reader = csv.reader(io.StringIO(text + "\r\n\n", None), delimiter=separator, skipinitialspace=True)
            rows = [[cell.strip() for cell in cells] for cells in reader]
            if rows[-1]:  # the blank line went into a cell, and so did any rows before it
                raise ManifestError(f"{name}, row {len(rows)}: a quotation mark is never closed.")
            return rows
    return []


def _is_header(cells: list[str]) -> bool:
    return {_spelt(cell) for cell in cells}.issuperset(REQUIRED)
