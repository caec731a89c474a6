"""Time the segmentation of a slide with default settings, beside WSInfer if its Python is given."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OURS = """
import sys, time
from napari_her2 import segment_metastases
began = time.perf_counter()
result = segment_metastases(sys.argv[1], sys.argv[2])
print(f'{{"seconds": {time.perf_counter() - began}, "tissue_mm2": {result.tissue_mm2}}}')
"""


def measure(command: list[str], slide: Path) -> dict[str, float]:
    """`seconds` runs from opening the slide to the stored result; `process_seconds` adds start-up and imports."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen([*command, slide, folder], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - began
        output.seek(0)
        lines = output.read().splitlines()
    if status:
        sys.exit("\n".join(lines))
    report = next(line for line in reversed(lines) if line.startswith('{"seconds"'))
    return json.loads(report) | {"process_seconds": elapsed, "peak_mb": usage.ru_maxrss / 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--wsinfer", metavar="PYTHON", help="a Python that has wsinfer, torchvision and tiffslide")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    commands = {"napari-her2": [sys.executable, "-c", OURS]}
    if options.wsinfer:
        commands["WSInfer"] = [options.wsinfer, str(Path(__file__).with_name("wsinfer_peer.py"))]
    rounds = [
        {name: measure(c, options.slide.resolve()) for name, c in commands.items()} for _ in range(options.repeats)
    ]
    for name in commands:
        medians = {key: statistics.median(each[name][key] for each in rounds) for key in rounds[0][name]}
        print(name, ", ".join(f"{key} {value:.1f}" for key, value in medians.items()))


if __name__ == "__main__":
    main()
