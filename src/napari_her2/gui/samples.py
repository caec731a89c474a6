"""The synthetic images that come with the plugin."""

from pathlib import Path
from typing import NamedTuple

_FOLDER = Path(__file__).parents[1] / "sample_data"


class Sample(NamedTuple):
    """A bundled image, with its kit if it is of ISH."""

    title: str
    path: Path
    kit: str | None = None


NODE = Sample("lymph node", _FOLDER / "synthetic-node.tif")
IHC = Sample("HER2 IHC", _FOLDER / "synthetic-ihc.tif")
FISH = Sample("FISH", _FOLDER / "synthetic-fish.jpg", "pathvysion")
DISH = Sample("DISH", _FOLDER / "synthetic-dish.jpg", "ventana")
SAMPLES = (NODE, IHC, FISH, DISH)


def kit_of_sample(path: Path) -> str | None:
    """The kit of a bundled image; None for any other file."""
    return next((sample.kit for sample in SAMPLES if sample.path.resolve() == path.resolve()), None)
