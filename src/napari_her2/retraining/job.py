"""Training a model from start to finish: it ends with old against new, and resumes after a crash."""

import copy
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from napari_her2.errors import ModelError, TrainingError
from napari_her2.guidelines.patches import CLASSES
from napari_her2.inference.devices import choose_device
from napari_her2.inference.model import Model, load_model
from napari_her2.inference.runner import Runner
from napari_her2.networks.architectures import ARCHITECTURES
from napari_her2.networks.building import Network, pretrained_network
from napari_her2.networks.cards import ModelCard, find_model, read_card
from napari_her2.networks.fcn import FCN
from napari_her2.networks.modelfile import read_model, read_second_look, write_model
from napari_her2.progress import Progress, Work, finish
from napari_her2.retraining.batches import make_sampler, with_equivocal_classes
from napari_her2.retraining.checkpoint import Checkpoint
from napari_her2.retraining.gathering import find_task, gather
from napari_her2.training.adapting import adapt
from napari_her2.training.examples import Example, split, thinned
from napari_her2.training.grades import FIVE_CLASSES
from napari_her2.training.loop import Schedule, Trainer, diverged, new_network
from napari_her2.training.optimiser import Optimiser
from napari_her2.training.recipes import FINE_TUNE, Recipe, recipes_for
from napari_her2.training.replay import can_replay, fill_replay_buffer
from napari_her2.training.scoring import Evaluation
from napari_her2.training.task import Task

_CHECKS = 8
"""How often during a run the held-out data are scored."""
_CHECKED, _COMPARED = 40, 400
"""The most held-out examples for a check during training, and for the comparison at its end."""
_ADAPTED_ON = 24
"""The mosaics that a second look is adapted to."""
_CHECKING_SHARE = 0.2
"""A run with a time budget skips checks while they have taken more than this share of its time."""
_TRAINING_SHARE = 0.85
"""The share of the time budget that training gets, after the time for scoring both models is set aside."""


@dataclass(frozen=True)
class Plan:
    """A request to train a model. The fields are the options of the `train` command."""

    task: str
    data: tuple[Path, ...]
    out: Path
    start: str | None = None
    recipe: str = FINE_TUNE
    minutes: float | None = None
    steps: int | None = None
    learning_rate: float | None = None
    tile: int | None = None
    pretrained: bool = True
    seed: int = 0
    mpp: float | None = None
    device: str = "auto"


def train_model(plan: Plan) -> Work[dict[str, Any]]:
    """Write a new model to `plan.out`, and return the report. The previews of its progress are a `History`."""
    began, task = time.monotonic(), find_task(plan.task)
    recipe = _recipe(plan, task)
    old = load_model(plan.start or plan.task, plan.device)
    task.require_fit(old)
    data = yield from gather(plan.task, plan.data, plan.mpp)
    network, card = _first_network(plan, recipe, old)
    if recipe.optimiser is Optimiser.HEAD and getattr(network, "replay_buffer", None) is None:
        raise TrainingError(f"The model {old.name} has no memory for fine-tuning: use the recipe 'continue'.")
    examples = [with_equivocal_classes(e, old, card.mpp) if recipe.seven_classes else e for e in data.examples]
    _require_classes(examples, card, recipe)
    training, held_out, note = split(examples, recipe.holds_out, plan.seed)
    compared, scoring = thinned(held_out, _COMPARED), time.monotonic()
    before = (yield from task.scorer(old).evaluate(compared)) if compared else None
    scoring = time.monotonic() - scoring

    saved = Checkpoint(plan.out, (replace(plan, device=""), old.checksum, [(e.name, e.kind) for e in examples]))
    sampler, batches = make_sampler(task, training, card, recipe, plan.seed + saved.step)
    seconds = _TRAINING_SHARE * (60 * plan.minutes - (time.monotonic() - began) - scoring) if plan.minutes else np.inf
    steps = plan.steps or recipe.steps or 3 * batches
    schedule = Schedule(steps, plan.learning_rate or recipe.learning_rate, recipe.optimiser, max(seconds, 1), plan.seed)
    trainer = Trainer(network, sampler, schedule, choose_device(plan.device))
    yield from _train(task, trainer, card, thinned(held_out, _CHECKED), recipe, saved)

    network = trainer.network.eval()
    if saved.best:
        network.load_state_dict(saved.best)
    after = (yield from _evaluate(task, network, card, compared)) if compared else None
    report = _report(plan, before, after, trainer, card) | {"notes": [*data.notes, note], "examples": len(training)}
    if not trainer.replay and isinstance(network, FCN) and can_replay(network):
        network.replay_buffer = fill_replay_buffer(network, sampler, min(4_000, 2 * trainer.step + 50))
    if second_look := None if recipe.architecture else read_second_look(find_model(plan.start or plan.task)):
        adapt(second_look.to(choose_device(plan.device)), sampler, min(_ADAPTED_ON, trainer.step))
    cases = f"{len({e.group for e in training}):,} cases or images of the user's, by the recipe {plan.recipe}"
    earlier = () if recipe.architecture else old.card.training_data
    figures = {f"held_out_{after.metric}": after.score} if after else {}
    _require_free(plan.out)
    card = card.model_copy(update={"training_data": (*earlier, cases), "figures": figures})
    write_model(plan.out, network, card, second_look)
    saved.path.unlink(missing_ok=True)
    return report


def _recipe(plan: Plan, task: Task) -> Recipe:
    recipes = recipes_for(task.compact_architecture)
    if (recipe := recipes.get(plan.recipe.lower())) is None:
        raise TrainingError(f"There is no recipe '{plan.recipe}' for {task.name}: choose {', '.join(recipes)}.")
    _require_free(plan.out)
    if any(value is not None and not 0 < value < np.inf for value in (plan.minutes, plan.steps, plan.learning_rate)):
        raise TrainingError("The minutes, the steps and the learning rate must each be above 0.")
    if plan.tile is not None and plan.tile not in range(64, 2049, 64):
        raise TrainingError("The tile must be a multiple of 64 pixels, up to 2,048.")
    return replace(recipe, side=plan.tile or recipe.side)


def _require_free(path: Path) -> None:
    if path.exists():
        raise TrainingError(f"{path} exists, and a model is never overwritten: choose another name.")


def _require_classes(examples: list[Example], card: ModelCard, recipe: Recipe) -> None:
    """Corrections may all be rejections: the model's replay buffer then stands in for the other classes."""
    if (recipe.optimiser is Optimiser.HEAD and any(e.place for e in examples)) or len({e.kind for e in examples}) > 1:
        return
    if not any(len(np.unique(labels[labels >= 0])) > 1 for labels in (e.load(card.mpp).labels for e in examples)):
        raise TrainingError("All the labels are of a single class, and a model needs at least two to learn from.")


def _first_network(plan: Plan, recipe: Recipe, old: Model) -> tuple[Network, ModelCard]:
    if not recipe.architecture:
        return read_model(find_model(plan.start or plan.task))
    settings = ARCHITECTURES[recipe.architecture]
    changes: dict[str, Any] = {"architecture": recipe.architecture, "settings": settings}
    if settings.library:  # the seven-class paper's pixel size and classes
        changes |= {"mpp": 0.25, "classes": CLASSES if recipe.seven_classes else FIVE_CLASSES}
    card = read_card(find_model(plan.task)).model_copy(update=changes)
    if recipe.pretrained and plan.pretrained:
        torch.manual_seed(plan.seed)
        return pretrained_network(settings, len(card.classes)), card
    return new_network(card, plan.seed), card


def _evaluate(task: Task, network: Network, card: ModelCard, examples: list[Example]) -> Work[Evaluation]:
    return task.scorer(Model("new", "", card, Runner(network, next(network.parameters()).device))).evaluate(examples)


def _train(
    task: Task, trainer: Trainer, card: ModelCard, checked: list[Example], recipe: Recipe, saved: Checkpoint
) -> Work[None]:
    saved.restore(trainer)
    history, checking = saved.history, 0.0

    def check() -> None:
        try:
            score = finish(_evaluate(task, trainer.network, card, checked)).score
        except ModelError as error:
            raise diverged(trainer.step) from error
        if recipe.keeps_best and all(score >= earlier for _, earlier in history.checks):
            saved.best = copy.deepcopy(trainer.network.state_dict())
        history.checks.append((trainer.step, score))

    for loss in trainer.losses():
        history.losses.append((trainer.step, loss))
        due = trainer.progress * _CHECKS >= len(history.checks) + 1 - 1e-9
        if checked and due and (checking < _CHECKING_SHARE * trainer.seconds or not trainer.is_timed):
            start = time.monotonic()
            check()
            checking += time.monotonic() - start
        saved.save_if_due(trainer)
        yield Progress("Training", trainer.progress, 1, history)
    if recipe.keeps_best and history.checks and history.checks[-1][0] < trainer.step:
        check()


def _report(
    plan: Plan, before: Evaluation | None, after: Evaluation | None, trainer: Trainer, card: ModelCard
) -> dict[str, Any]:
    network = trainer.network
    recall = trainer.replay.recall(network) if trainer.replay and isinstance(network, FCN) else {}
    kept = {card.classes[label]: {"old": round(old, 3), "new": round(new, 3)} for label, (old, new) in recall.items()}
    summary = []
    if before and after:
        summary.append(f"Held-out {after.metric}: old {before.score:.3f}, new {after.score:.3f}.")
    if kept:
        name, worst = min(kept.items(), key=lambda item: item[1]["new"] - item[1]["old"])
        summary.append(
            f"On its earlier training data the greatest loss is in '{name}': "
            f"{worst['old']:.1%} right before, {worst['new']:.1%} now."
        )
    return {
        "model": str(plan.out),
        "task": plan.task,
        "recipe": plan.recipe,
        "steps": trainer.step,
        "old": before and before.figures,
        "new": after and after.figures,
        "remembered": kept or None,
        "summary": summary,
    }
