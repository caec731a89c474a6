"""Where the case of a slide lives when nobody has named a folder for it."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from napari_her2.cases.database import FILE_NAME, is_case
from napari_her2.results.case import Case, open_case
from napari_her2.slides.slide import Slide
from napari_her2.writing import replacing


def cases_folder() -> Path:
    """Not beside the slides, whose folders are often shared or read-only."""
    return Path(os.environ.get("NAPARI_HER2_CASES") or platformdirs.user_documents_path() / "napari-her2")


def new_case(slide: Slide) -> Case:
    """A case of its own, so that two patients' slides are never staged together by default."""
    return open_case(_own_folder(slide), create=True)


def last_case(slide: Slide) -> Case | None:
    """The case that the slide was last worked on in, if that still holds it."""
    folders = [_own_folder(slide)]
    with suppress(OSError):
        folders.insert(0, Path(_note(slide).read_text("utf-8")))
    cases = (open_case(folder) for folder in folders if is_case(folder))
    return next((case for case in cases if case.find(slide)), None)


def remember_case(slide: Slide, case: Case) -> None:
    with suppress(OSError):  # only a convenience: the case itself holds everything
        _note(slide).parent.mkdir(parents=True, exist_ok=True)
        _note(slide).write_text(str(case.folder), "utf-8")


def _own_folder(slide: Slide) -> Path:
    return cases_folder() / f"{slide.path.stem[:100]}-{slide.identity[:8]}"


def _note(slide: Slide) -> Path:
    return cases_folder() / ".last-case" / slide.identity[:32]


def cases_in(folder: Path) -> list[Path]:
    return sorted(path.parent for path in folder.glob(f"*/{FILE_NAME}"))


def models_folder() -> Path:
    return cases_folder() / "models"


def chosen_model(task: str) -> str:
    """The model that the panel uses for a task: the file that the user has adopted, or else the bundled one."""
    try:
        return (models_folder() / f".chosen-{task}").read_text("utf-8")
    except (FileNotFoundError, NotADirectoryError):
        return task


def choose_model(task: str, path: Path | None) -> None:
    """None goes back to the bundled model."""
    note = models_folder() / f".chosen-{task}"
    with replacing(note) as partial:
        partial.write_text(str(path.resolve()) if path else task, "utf-8")
