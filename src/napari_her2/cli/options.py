"""The options that several commands share."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from napari_her2.annotations.meanings import Meanings

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Tumour = Annotated[list[str] | None, typer.Option(metavar="CLASS", help="A class of outline that is tumour.")]
NotTumour = Annotated[list[str] | None, typer.Option(metavar="CLASS", help="A class of outline that is not.")]
SkipClass = Annotated[list[str] | None, typer.Option(metavar="CLASS", help="A class of outline to pass over.")]


def meanings_of(tumour: Tumour, not_tumour: NotTumour, skip: SkipClass) -> "Meanings":
    """The three options for classes of outline as one mapping."""
    from napari_her2.annotations.meanings import Meaning

    classes = {Meaning.TUMOUR: tumour, Meaning.NOT_TUMOUR: not_tumour, Meaning.SKIP: skip}
    return {name: meaning for meaning, names in classes.items() for name in names or []}
