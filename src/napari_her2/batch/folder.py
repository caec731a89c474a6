"""A cohort from a folder: each folder in it is a case, and so is each slide that lies loose."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from napari_her2.assays.registry import ASSAYS
from napari_her2.batch.entries import Cohort, Entry, checked
from napari_her2.batch.manifest import entry_of
from napari_her2.cases.database import FILE_NAME, PREDICTIONS, is_case
from napari_her2.errors import ManifestError, reason
from napari_her2.slides.fields import find_fields
from napari_her2.slides.omezarr import is_zarr
from napari_her2.slides.opening import SLIDE_EXTENSIONS, is_slide_folder
from napari_her2.slides.refusals import REFUSED
from napari_her2.slides.vendors import detect_vendor

_NO_SLIDE = re.compile(
    r".*\.(txt|md|rtf|log|csv|tsv|xls[xmb]?|ods|docx?|odt|pptx?|pdf|html?|xml|(geo)?json(\.gz|\.zip)?|ya?ml|ini|db|lnk|url"
    r"|md5|sha\d*|ndpa|annotations|qpdata|qpproj|groovy|py|sh|bat|safetensors)|readme|licen[cs]e|dicomdir",
    re.IGNORECASE,
)
"""Any other file may be a slide in a format that cannot be read, without which its case must get no result."""
_MOST_NAMED = 20


def read_folder(folder: Path, defaults: dict[str, str]) -> Cohort:
    """List a folder's slides. Their names or a default must give the assay: a stain cannot tell HER2 from ER."""
    entries, folder = [], folder.absolute()
    try:
        files = list(_files(folder))
    except OSError as error:
        raise ManifestError(f"{error.filename} cannot be read: {reason(error)}.") from error
    slides = [path for path in files if not _NO_SLIDE.fullmatch(path.name)]
    groups, notes = find_fields(slides)
    group_of = {path: group for group in groups for path in group}
    tops = Counter(path.relative_to(folder).parts[0] for path in slides)
    for path in (path for path in slides if path in group_of):
        parts, group = path.relative_to(folder).parts, group_of[path]
        in_one_folder = all(file.is_relative_to(folder / parts[0]) for file in group)  # and not in one for each dye
        case = parts[0] if in_one_folder and (parts[1:] or tops[parts[0]] > 1) else group[0].stem
        named = [
            name
            for part in (*parts[::-1], folder.name)
            for name, each in reversed(ASSAYS.items())  # an ISH image may well have HER2 in its name
            if re.search(rf"(?<![a-z])({each.name_words or name})(?![a-z])", part.lower())
        ]
        if group[1:]:  # a channel may be named HER2
            named.sort(key=lambda name: not ASSAYS[name].needs_kit)
        if assay := defaults.get("assay") or next(iter(named), None):
            entries.append(entry_of({"case": case, "path": str(path), "assay": assay}, defaults, folder, path.name))
        elif path.is_dir() or path.suffix.lower() in SLIDE_EXTENSIONS - REFUSED.keys():
            raise ManifestError(f"The name of {path.name} does not say node, IHC or ISH: give --assay, or a manifest.")
        else:
            entries.append(Entry(case, (path,), "", path.name))
    if not entries:
        raise ManifestError(f"There is no slide in {folder}.")
    others = [str(path.relative_to(folder)) for path in files if _NO_SLIDE.fullmatch(path.name)]
    more = f" and {len(others) - _MOST_NAMED:,} more" * (len(others) > _MOST_NAMED)
    notes += [f"These are not slides: {', '.join(others[:_MOST_NAMED])}{more}."] * bool(others)
    return checked(entries, notes)


def _files(folder: Path, above: tuple[Path, ...] = (), is_dicom: bool = False) -> Iterator[Path]:
    """Every file, and every folder that is one slide. Other slides may lie among the files of a DICOM slide."""
    if (real := folder.resolve()) in above:  # a link back up
        return
    for path in sorted(folder.iterdir()):
        of_case = path.name.startswith((FILE_NAME, PREDICTIONS)) and is_case(folder)
        if path.name.startswith(".") or of_case or (path.is_dir() and (folder / f"{path.name}.mrxs").exists()):
            continue
        if not path.is_dir():
            if not (is_dicom and (path.suffix.lower() == ".dcm" or detect_vendor(path) == "dicom")):
                yield path
        elif is_zarr(path) or (path / "Slidedat.ini").is_file():
            yield path
        else:
            if holds_dicom := is_slide_folder(path):
                yield path
            yield from _files(path, (*above, real), holds_dicom)
