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
    """The losses and the held-out scores of a training run, each with its step."""

    losses: list[tuple[int, float]] = field(default_factory=list)
    checks: list[tuple[int, float]] = field(default_factory=list)

    def smoothed(self) -> list[list[float]]:
        """Return the losses as at most 60 means, for plotting."""
        return [part.mean(axis=0).tolist() for part in np.array_split(np.array(self.losses), min(60, len(self.losses)))]


class Checkpoint:
    """A training run's state, in a file beside the model `out`. Only a run with the same `inputs` resumes it."""

    def __init__(self, out: Path, inputs: object) -> None:
        self.path = out.with_name(out.name + ".unfinished")
        self._key, self._due = hashlib.sha256(repr(inputs).encode()).hexdigest(), 0.0
        self.history, self._state = History(), {}
        with suppress(OSError, SafetensorError), safe_open(self.path, "pt") as file:
            if (file.metadata() or {}).get("key") == self._key:
                self.history = History(**json.loads(file.metadata()["history"]))
                self._state = safetensors.torch.load_file(self.path)
        self.best = {key.removeprefix("best/"): value for key, value in self._state.items() if key.startswith("best/")}
        self.step = len(self.history.losses)

    def restore(self, trainer: Trainer) -> None:
        """Put the trainer back where the saved run stopped, if there was one."""
        if self._state:
            trainer.restore(self._state)
        self._state = {}

    def save_if_due(self, trainer: Trainer) -> None:
        """Save on the first call, then every 5 seconds or more, so that saving takes at most 1/30 of the time."""
        if (start := time.monotonic()) >= self._due:
            state = trainer.state() | {f"best/{key}": value for key, value in self.best.items()}
            tensors = {key: each.cpu().clone(memory_format=torch.contiguous_format) for key, each in state.items()}
            metadata = {"key": self._key, "history": json.dumps(vars(self.history))}
            with replacing(self.path) as partial:
                partial.write_bytes(safetensors.torch.save(tensors, metadata))
            self._due = start + max(5, 30 * (time.monotonic() - start))
