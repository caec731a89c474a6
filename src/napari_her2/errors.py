"""Errors meant for the user: each message is one sentence that names the cause."""

from pathlib import Path

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What Python raises on data of another form than the code expects."""
_END_LENGTH = 400  # characters kept at each end of an overlong message


def reason(error: OSError) -> str:
    """The system's explanation of a failed file operation, in lower case for use within a sentence."""
    return (error.strerror or str(error)).lower()


def fault(error: Exception) -> str:
    """Say what is wrong with malformed data, given the error that reading it raised."""
    if hasattr(error, "errors"):  # pydantic's own text runs over many lines, and ends with a link
        return ": ".join([*map(str, error.errors()[0]["loc"]), error.errors()[0]["msg"]])
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


class Her2Error(Exception):
    """Something the user can put right; shown without a traceback."""

    def __str__(self) -> str:
        """One line of a readable length, whatever it quotes from a file."""
        line = " ".join(super().__str__().splitlines())
        return line if len(line) <= 2 * _END_LENGTH else f"{line[:_END_LENGTH]} ... {line[-_END_LENGTH:]}"


class SlideError(Her2Error):
    """A file cannot be read as a slide."""


class PixelSizeError(Her2Error):
    """The pixel size is missing, implausible or too coarse for the analysis."""


class ModelError(Her2Error):
    """A model is missing, damaged or made for another task."""


class DeviceError(Her2Error):
    """The requested processor is absent or has too little memory."""


class SlideMovedError(SlideError):
    """A case's slide is no longer where the case last saw it."""


class AnnotationError(Her2Error):
    """Outlines cannot be read, or do not fit the slide."""


class UnknownClassError(AnnotationError):
    """Outlines bear class names whose meaning only the user knows."""

    def __init__(self, message: str, names: list[str]) -> None:
        super().__init__(message)
        self.names = names


class UnknownAssayError(Her2Error):
    """Nothing says which assay a slide is of, or the one named does not exist."""


class KitError(Her2Error):
    """The probes' colours are not given, or do not fit the image."""


class TrainingError(Her2Error):
    """Data cannot be trained on, or training has gone wrong."""


class ManifestError(Her2Error):
    """A cohort's list of slides cannot be understood."""


class FileInTheWayError(Her2Error):
    """An export would replace a file, and nobody has asked for that."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} exists: choose another folder, or allow replacing it (--overwrite).")
        self.path = path


class CaseError(Her2Error):
    """A case folder cannot be opened or written."""
