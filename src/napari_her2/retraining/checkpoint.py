"""Training that has not finished, saved so that it can carry on."""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from napari_her2.training.loop import Trainer
from napari_her2.writing import replacing


@dataclass
class History:
    losses: list[tuple[int, float]] = field(default_factory=list)
    checks: list[tuple[int, float]] = field(default_factory=list)
    """The held-out merit at some steps."""

    def smoothed(self) -> list[list[float]]:
        """The losses as at most 60 means."""
        return [part.mean(axis=0).tolist() for part in np.array_split(np.array(self.losses), min(60, len(self.losses)))]


class Unfinished:
    """It lies beside the model to be, and is taken up only for the same `inputs`."""

    def __init__(self, out: Path, inputs: object) -> None:
        self.path = out.with_name(out.name + ".unfinished")
        self._key, self._due = hashlib.sha256(repr(inputs).encode()).hexdigest(), 0.0
        self.history, self.best, self._state = History(), {}, {}
        with suppress(OSError, SafetensorError), safe_open(self.path, "pt") as file:
            if (file.metadata() or {}).get("key") == self._key:
                self.history = History(**json.loads(file.metadata()["history"]))
                self._state = safetensors.torch.load_file(self.path)
        self.best = {key.removeprefix("best/"): value for key, value in self._state.items() if key.startswith("best/")}
        self.step = len(self.history.losses)

    def restore(self, trainer: Trainer) -> None:
        if self._state:
            trainer.restore(self._state)
        self._state = {}

    def save_if_due(self, trainer: Trainer) -> None:
        """At once, and then often enough to lose little, but for no more than a thirtieth of the time."""
        if (start := time.monotonic()) >= self._due:
            state = trainer.state() | {f"best/{key}": value for key, value in self.best.items()}
            tensors = {
                key: value.detach().cpu().clone(memory_format=torch.contiguous_format) for key, value in state.items()
            }
            with replacing(self.path) as partial:
                partial.write_bytes(
                    safetensors.torch.save(tensors, {"key": self._key, "history": json.dumps(vars(self.history))})
                )
            self._due = start + max(5, 30 * (time.monotonic() - start))
