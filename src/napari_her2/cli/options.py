"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Mpp = Annotated[float | None, typer.Option(help="Microns per pixel, where the file lacks them or is wrong.")]
Slides = Annotated[list[Path], typer.Argument(metavar="SLIDE...")]
Roi = Annotated[Path | None, typer.Option(help="Analyse only what this file outlines.")]
ModelName = Annotated[str, typer.Option(help="A bundled model's name, or a model file.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
CaseFolder = Annotated[Path, typer.Option("--case", help="The case's folder; made if it does not exist.")]
