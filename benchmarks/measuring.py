"""Clocks that the benchmarks share."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import psutil

COMMAND = [sys.executable, "-m", "napari_her2"]


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def process(*command: object) -> dict[str, float]:
    """Its time, the peak memory of it and its children together, and the figures in its last line, if that is JSON."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        running = psutil.Popen([*map(str, command)], stdout=output, stderr=errors)
        while running.poll() is None:
            try:
                peak = max(peak, sum(each.memory_info().rss for each in (running, *running.children(recursive=True))))
                subprocess.Popen.wait(running, 0.1)
            except (psutil.NoSuchProcess, subprocess.TimeoutExpired):
                continue
        figures = {"process_s": time.perf_counter() - start, "peak_mb": peak / 1e6}
        output.seek(0), errors.seek(0)
        if running.returncode:
            sys.exit(errors.read())
        last = output.read().strip().rpartition("\n")[2]
    return figures | (json.loads(last) if last.startswith("{") else {})


def compare(commands: dict[str, Callable[[], dict[str, float]]], repeats: int) -> None:
    """Run them in turn, and print each one's medians."""
    rounds = [{name: measure() for name, measure in commands.items()} for _ in range(repeats)]
    for name in commands:
        show(name, {key: statistics.median(each[name][key] for each in rounds) for key in rounds[0][name]})


def show(name: str, figures: dict[str, float]) -> None:
    listed = (f"{key} {value:,.0f}" if value >= 100 else f"{key} {value:.3g}" for key, value in figures.items())
    print(f"{name}: {', '.join(listed)}", flush=True)
