"""The options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from napari_her2.annotations.meanings import Meanings

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Mpp = Annotated[float | None, typer.Option(help="Microns per pixel, where the file lacks them or is wrong.")]
Slides = Annotated[list[Path], typer.Argument(metavar="SLIDE...")]
Roi = Annotated[Path | None, typer.Option(help="Analyse only what this file outlines.")]
ModelName = Annotated[str, typer.Option(help="A bundled model's name, or a model file.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
CaseFolder = Annotated[Path, typer.Option("--case", help="The case's folder; made if it does not exist.")]
Tumour = Annotated[list[str] | None, typer.Option(metavar="CLASS", help="A class of outline that is tumour.")]
NotTumour = Annotated[list[str] | None, typer.Option(metavar="CLASS", help="A class of outline that is not.")]
SkipClass = Annotated[list[str] | None, typer.Option(metavar="CLASS", help="A class of outline to pass over.")]


def meanings_of(tumour: Tumour, not_tumour: NotTumour, skip: SkipClass) -> "Meanings":
    """The three options for classes of outline as one mapping."""
    from napari_her2.annotations.meanings import Meaning

    classes = {Meaning.TUMOUR: tumour, Meaning.NOT_TUMOUR: not_tumour, Meaning.SKIP: skip}
    return {name: meaning for meaning, names in classes.items() for name in names or []}
