"""Which paths this plugin opens."""

from pathlib import Path

from napari_her2.cases.database import FILE_NAME, is_case
from napari_her2.slides.opening import SLIDE_EXTENSIONS, is_slide_folder


def case_folder(path: Path) -> Path | None:
    """The case that a folder, or the database in it, stands for."""
    folder = path.parent if path.name == FILE_NAME else path
    return folder if is_case(folder) else None


def is_ours(path: Path) -> bool:
    """Whether a path looks like a case or a slide."""
    return bool(case_folder(path)) or (
        is_slide_folder(path) if path.is_dir() else path.suffix.lower() in SLIDE_EXTENSIONS
    )
