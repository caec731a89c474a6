"""Where the case of a slide lives when nobody has named a folder for it."""

import json
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from napari_her2.cases.database import FILE_NAME, is_case
from napari_her2.cases.slides import SlideRecord
from napari_her2.errors import Her2Error
from napari_her2.results.case import Case, open_case
from napari_her2.slides.slide import Slide
from napari_her2.writing import replacing


def cases_folder() -> Path:
    """Where new cases go: not beside the slides, whose folders are often shared, and not where anything syncs."""
    return library_folders()[0]


def library_folders() -> list[Path]:
    """`cases_folder`, then the one that version 0.3.0 used. OneDrive and iCloud often upload that."""
    if chosen := os.environ.get("NAPARI_HER2_CASES"):
        return [Path(chosen)]
    local = platformdirs.user_data_path("napari-her2", appauthor=False, roaming=False)
    return [local / "cases", platformdirs.user_documents_path() / "napari-her2"]


def neighbouring_folders(folder: Path) -> list[Path]:
    """The folders whose cases are listed, and retrained on, together with those in `folder`."""
    library = [each.resolve() for each in library_folders()]
    return [each for each in library if cases_in(each)] if folder.resolve() in library else [folder]


def new_case(slide: Slide) -> Case:
    """A case of its own, so that two patients' slides are never staged together by default."""
    return open_case(cases_folder() / _own_name(slide), create=True)


def last_case(slide: Slide) -> Case | None:
    """The case that the slide was last worked on in, if that still holds it."""
    noted = map(Path, _read_notes(Path(".last-case", slide.identity[:32])))
    folders = [*noted, *(folder / _own_name(slide) for folder in library_folders())]
    cases = (open_case(folder) for folder in folders if is_case(folder))
    return next((case for case in cases if case.find(slide)), None)


def remember_case(slide: Slide, case: Case) -> None:
    """Only a convenience: the case itself holds everything."""
    with suppress(Her2Error):
        _write_note(Path(".last-case", slide.identity[:32]), str(case.folder))


def remember_files(slide: SlideRecord) -> None:
    """Note on this computer where a slide lies, so that an export need not say it."""
    _write_note(Path(".files", slide.identity[:32]), json.dumps(list(map(str, slide.paths))))


def remembered_files(identity: str) -> list[Path]:
    """What `remember_files` noted for the slide of this identity, if anything."""
    return [Path(file) for note in _read_notes(Path(".files", identity[:32]))[:1] for file in json.loads(note)]


def cases_in(folder: Path) -> list[Path]:
    """The cases that lie directly in a folder."""
    return sorted(path.parent for path in folder.glob(f"*/{FILE_NAME}"))


def models_folder() -> Path:
    """Where the panel keeps the models that it has retrained."""
    return cases_folder() / "models"


def retrained_models(task: str) -> list[Path]:
    """The files that the panel has written for a task."""
    pattern = f"models/{task}-*.safetensors"
    return [path for folder in library_folders()[::-1] for path in sorted(folder.resolve().glob(pattern))]


def chosen_model(task: str) -> str:
    """The model that the panel uses for a task: the file that the user has adopted, or else the bundled one."""
    return next(iter(_read_notes(Path("models", f".chosen-{task}"))), task)


def choose_model(task: str, path: Path | None) -> None:
    """None goes back to the bundled model."""
    _write_note(Path("models", f".chosen-{task}"), str(path.resolve()) if path else task)


def _own_name(slide: Slide) -> str:
    return f"{slide.path.stem[:100]}-{slide.identity[:8]}"


def _read_notes(name: Path) -> list[str]:
    notes = []
    for folder in library_folders():
        with suppress(OSError):
            notes.append((folder / name).read_text("utf-8", "surrogateescape"))
    return notes


def _write_note(name: Path, text: str) -> None:
    with replacing(cases_folder() / name) as partial:
        partial.write_text(text, "utf-8", "surrogateescape")
