"""What must not pass for a slide: previews, and known formats that cannot be read, several of which hold one."""

import re
from pathlib import Path

from napari_her2.errors import SlideError

_PHOTOGRAPH = re.compile(r"(.* - )?(thumbnail|label|macro|overview|preview|map)([ _]?(image|#?\d+|\d+x\d+))*", re.I)
_QUPATH = "open it in QuPath and export it as OME-TIFF"
_FORMATS = {
    ".vsi .ets": ("Olympus VSI", _QUPATH),
    ".isyntax .i2syntax": ("Philips iSyntax", "export it from Philips' software as TIFF or DICOM"),
    ".kfb .kfbf": ("KFBIO KFB", "convert it to SVS with KFBIO's converter"),
    ".mds .mdsx": ("Motic MDS", "export it from Motic's viewer as SVS"),
    ".sdpc .tmap .tron .zyp": ("a scanner's own format", "export it from the scanner's viewer as SVS or TIFF"),
    ".afi": ("Aperio AFI", "open the SVS files that it lists, one for each dye, together"),
    ".lif .nd2 .zvi .oir .oib .ims": ("a microscope's own format", _QUPATH),
    ".dng .nef .cr2 .cr3 .arw .orf .pef .rw2": ("a camera's raw format", "save it as TIFF or JPEG"),
}
REFUSED = {extension: format for extensions, format in _FORMATS.items() for extension in extensions.split()}


def refuse_if_known(path: Path) -> None:
    """Raise a `SlideError` that names a file's format and says how to convert it, if it is one of these."""
    if (extension := path.suffix.lower()) in REFUSED:
        name, remedy = REFUSED[extension]
        raise SlideError(f"{path.name} cannot be read, as it is in {name} ({extension}): {remedy}.")


def is_photograph(name: str) -> bool:
    """Whether the name of an image within a file is that of a label or a preview. A scan's may well begin alike."""
    return bool(_PHOTOGRAPH.fullmatch(name.strip()))


def only_photographs(path: Path) -> SlideError:
    """The error for a file that holds no scan."""
    return SlideError(f"{path.name} holds only a label or a preview, and not the slide itself.")
