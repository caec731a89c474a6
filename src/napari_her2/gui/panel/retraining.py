"""Training in a process of its own: torch's optimisers can crash one that has drawn, and the viewer stays free."""

import json
import os
import sys
from itertools import count
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, QProcess, QProcessEnvironment, Qt, Signal

from napari_her2.results.library import chosen_model, models_folder, retrained_models


class Retraining(QObject):
    """One run of `napari-her2 train`, whose progress arrives as signals."""

    progressed = Signal(dict)
    ended = Signal()

    def __init__(self, task: str, cases: list[Path], minutes: int, device: str, parent: QObject) -> None:
        """The same request after a crash or a cancellation has the same `out`, and so carries on."""
        super().__init__(parent)
        self.task = task
        taken = {path.name for path in retrained_models(task)}
        self.out = models_folder() / next(name for n in count(1) if (name := f"{task}-{n}.safetensors") not in taken)
        self.report: dict[str, Any] | None = None
        self.problem = ""
        self._process = QProcess(self)
        environment = QProcessEnvironment.systemEnvironment()
        environment.insert("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 2) // 2)))
        environment.insert("PYTHONUTF8", "1")
        self._process.setProcessEnvironment(environment)
        self._process.readyReadStandardOutput.connect(self._read)
        self._process.finished.connect(self._on_finished)
        self._process.errorOccurred.connect(self._on_error, Qt.ConnectionType.QueuedConnection)
        options = {"out": self.out, "from": chosen_model(task), "minutes": minutes, "device": device}
        arguments = [f"--{name}={value}" for name, value in options.items()] + [f"--data={case}" for case in cases]
        self._process.start(sys.executable, ["-P", "-m", "napari_her2", "train", task, "--events", *arguments])

    def cancel(self) -> None:
        """Stop the training. Its checkpoint stays."""
        self.problem = "Cancelled. Retrain with the same choices to carry on from here."
        self._process.kill()
        self._process.waitForFinished()

    def _read(self) -> None:
        while self._process.canReadLine():
            line = bytes(self._process.readLine().data())
            if line.startswith(b"{"):
                event = json.loads(line)
                self.report = event.get("report")
                if self.report is None:
                    self.progressed.emit(event)

    def _on_error(self, error: QProcess.ProcessError) -> None:
        if error == QProcess.ProcessError.FailedToStart:  # the one failure after which Qt reports no end
            self.problem = f"Training could not be started: {self._process.errorString()}."
            self.ended.emit()

    def _on_finished(self) -> None:
        self._read()
        if self.report is None and not self.problem:
            said = bytes(self._process.readAllStandardError().data()).decode(errors="replace").strip().splitlines()
            refused = said and self._process.exitStatus() == QProcess.ExitStatus.NormalExit
            self.problem = said[-1] if refused else "Training crashed. Retrain with the same choices to carry on."
        self.ended.emit()
