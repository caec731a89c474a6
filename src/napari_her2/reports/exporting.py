"""An export of one case or many: complete or absent."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from napari_her2.errors import Her2Error
from napari_her2.progress import Progress, Work
from napari_her2.reports.tables import Tables, table_columns
from napari_her2.results.case import open_case
from napari_her2.writing import require_absent, staged

FORMS = ("csv", "geojson", "masks", "report")


def export_cases(
    cases: Sequence[Path], folder: Path, forms: Collection[str], overwrite: bool = False
) -> Work[list[Path]]:
    """Write the cases in these of `FORMS`. They are opened one at a time, so memory does not grow with their number."""
    names = [open_case(case).folder.name for case in cases]
    if len({name.casefold() for name in names}) < len(names):
        raise Her2Error("Two of these cases have the same name, so their exports would overwrite each other.")
    written = [Path(f"{table}.csv") for table in table_columns() if "csv" in forms]
    require_absent([] if overwrite else [folder / path for path in written])
    with staged(folder) as partial_folder, ExitStack() as stack:
        tables = stack.enter_context(Tables(partial_folder)) if "csv" in forms else None
        for done, case in enumerate(map(open_case, cases)):
            yield Progress("Exporting", done, len(cases))
            own = Path(case.folder.name if cases[1:] else "")
            files = case.exports(forms) if {"geojson", "masks"} & {*forms} else {}
            writers = {own / name: write for name, write in files.items()}
            if "report" in forms:
                from napari_her2.reports.report import write_report

                writers[Path(f"{case.folder.name}.html")] = partial(write_report, case)
            require_absent([] if overwrite else [folder / path for path in writers])
            for path, write in writers.items():
                write(partial_folder / path)
            written += writers
            if tables:
                tables.add(case)
    return [folder / path for path in written]
