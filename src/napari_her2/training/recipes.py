"""The named ways to train: ours, and those of the two papers."""

from dataclasses import dataclass, replace
from typing import Literal

from napari_her2.networks.architectures import ARCHITECTURES
from napari_her2.training.optimiser import Optimiser

FINE_TUNE = "fine-tune"


@dataclass(frozen=True)
class Recipe:
    """A way to train: the network, the optimiser, the augmentation and the split."""

    optimiser: Optimiser
    learning_rate: float
    steps: int | None
    """None for three passes over the data."""
    architecture: str = ""
    """Empty keeps that of the model to start from."""
    pretrained: bool = False
    side: int = 384
    """The side in pixels of the mosaic that makes a batch."""
    balanced: bool = True
    turns: Literal["any", "quarter", "none"] = "any"
    colours: Literal["ours", "macenko", "none"] = "ours"
    seven_classes: bool = False
    holds_out: float = 1 / 5
    keeps_best: bool = False
    """Whether the checkpoint that does best on the held-out data is kept, and not the last."""


# The paper's rate of 1e-10 is for a loss summed over a 512 x 512 tile. Ours is a mean.
_FCN_RATE = 1e-10 * 512**2
_FCN = Recipe(
    Optimiser.FCN_PAPER, _FCN_RATE, 20_000, pretrained=True, side=512, turns="none", colours="none", holds_out=1 / 9
)
_GRADER = Recipe(Optimiser.CLASSIFIER_PAPER, 0.01, None, pretrained=True)
_DATA_SETS = {
    "ds0": replace(_GRADER, balanced=False, turns="none", colours="none"),
    "ds1": replace(_GRADER, turns="quarter", colours="none"),
    "ds2": replace(_GRADER, turns="quarter", colours="macenko"),
    "ds3": replace(_GRADER, turns="quarter", colours="macenko", seven_classes=True),
}

_PAPERS = {
    **{name: replace(_FCN, architecture=name, keeps_best=True) for name in ("d-fcn2s", "dsl-fcn2s")},
    "dsl-fcn2s-no-selection": replace(_FCN, architecture="dsl-fcn2s"),
    **{name: replace(_FCN, architecture=name) for name in ("modified-fcn", "sl-fcn", "dilated-fcn", "dilated-sl-fcn")},
    **{
        f"{data}-{name}": replace(recipe, architecture=name)
        for data, recipe in _DATA_SETS.items()
        for name, settings in ARCHITECTURES.items()
        if settings.library
    },
}


def recipes_for(compact: str) -> dict[str, Recipe]:
    """Return the recipes, by name, of a task whose own architecture is `compact`: those for graders, or the others."""
    grades = ARCHITECTURES[compact].is_grader
    return {
        FINE_TUNE: Recipe(Optimiser.HEAD, 1e-4, 400),
        "continue": Recipe(Optimiser.MUON, 1e-3, 2_000),
        "compact": Recipe(Optimiser.MUON, 4e-3, 10_000, compact),
        **{name: each for name, each in _PAPERS.items() if ARCHITECTURES[each.architecture].is_grader == grades},
    }
