"""A cohort from a table, as spreadsheets save it."""

import csv
import io
import os.path
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from napari_her2.batch.entries import Entry, checked
from napari_her2.errors import Her2Error, ManifestError, reason
from napari_her2.geometry.units import require_plausible
from napari_her2.guidelines.her2 import Score
from napari_her2.guidelines.kits import choose_kit
from napari_her2.results.requests import TASKS

REQUIRED, OPTIONAL = ("case", "path", "assay"), ("mpp", "kit", "ihc", "node", "roi", "her2", "cen17")
MAX_BYTES = 20_000_000
_TITLE_ROWS = 20


def read_manifest(path: Path, defaults: dict[str, str]) -> list[Entry]:
    """`defaults` fill the cells that are empty. Paths start from the manifest's folder."""
    entries = [
        entry_of(defaults | cells, path.absolute().parent, f"{path.name}, row {number}")
        for number, cells in _rows(path)
    ]
    if not entries:
        raise ManifestError(f"{path.name} lists no slide.")
    return checked(entries)


def entry_of(cells: dict[str, str], folder: Path, source: str) -> Entry:
    try:
        if missing := [name for name in REQUIRED if name not in cells]:
            raise ManifestError(f"The {missing[0]} is empty.")
        if (assay := cells["assay"].lower()) not in TASKS:
            raise ManifestError(f"'{cells['assay']}' is not an assay: give {', '.join(TASKS)}.")
        slide, roi = (
            Path(os.path.normpath(folder / cells.get(name, "").replace("\\", "/"))) for name in ("path", "roi")
        )
        return Entry(
            unicodedata.normalize("NFC", cells["case"]),
            (slide,),
            assay,
            source,
            require_plausible(_number(cells["mpp"])) if "mpp" in cells else None,
            choose_kit(*map(cells.get, ("kit", "her2", "cen17"))) if assay == "ish" else None,
            Score.of(cells["ihc"]) if "ihc" in cells else None,
            cells.get("node"),
            roi if "roi" in cells else None,
        )
    except Her2Error as error:
        raise ManifestError(f"{source}: {str(error)[0].lower()}{str(error)[1:]}") from error


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ManifestError(f"'{text}' is not a pixel size in microns.") from None


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The cells that are not empty, under their headers, with the number of each row."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ManifestError(f"{path.name} is over {MAX_BYTES // 10**6} MB, which no manifest is.")
        rows, first = _table(path.read_text("utf-8-sig"), path.name)
    except UnicodeDecodeError as error:
        raise ManifestError(f"{path.name} is not UTF-8 text: save it from the spreadsheet as 'CSV UTF-8'.") from error
    except OSError as error:
        raise ManifestError(f"{path} cannot be read: {reason(error)}.") from error
    except csv.Error as error:
        raise ManifestError(f"{path.name} is not a sound CSV file: {error}.") from error
    headers = [cell.lower() for cell in rows[first]]
    if twice := [name for name in REQUIRED + OPTIONAL if headers.count(name) > 1]:
        raise ManifestError(f"{path.name} has two columns called '{twice[0]}'.")
    for number, cells in enumerate(rows[first + 1 :], first + 2):
        if any(cells[len(headers) :]):
            raise ManifestError(f"{path.name}, row {number}: it has more cells than the header; is a comma unquoted?")
        if any(cells) and [cell.lower() for cell in cells] != headers:
            yield number, {name: cell for name, cell in zip(headers, cells, strict=False) if cell}


def _table(text: str, name: str) -> tuple[list[list[str]], int]:
    """The separator is the one under which a row names the required columns. Also gives that row's index."""
    for separator in ",;\t|":
        top = csv.reader(text.splitlines()[:_TITLE_ROWS], delimiter=separator, skipinitialspace=True)
        if any(map(_is_header, top)):
            reader = csv.reader(io.StringIO(text + "\n\n"), delimiter=separator, skipinitialspace=True)
            rows = [[cell.strip() for cell in cells] for cells in reader]
            if rows[-1]:  # the blank line went into a cell, and so did any rows before it
                raise ManifestError(f"{name}, row {len(rows)}: a quotation mark is never closed.")
            return rows, next((index for index, cells in enumerate(rows) if _is_header(cells)), 0)
    raise ManifestError(f"{name} has no header row with the columns {', '.join(REQUIRED)}.")


def _is_header(cells: list[str]) -> bool:
    return {cell.strip().lower() for cell in cells}.issuperset(REQUIRED)
